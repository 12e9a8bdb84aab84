"""TRES lists (`cpu=2,mem=4G,gres/gpu=1`) and GRES lists (`gpu:a100:2(IDX:0-1)`)."""

import functools
import re
from collections import Counter
from typing import NamedTuple

from exporter.core.metrics import label_text
from exporter.slurm.model import Gpus, Resources
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import index_ranges

MAX_GPU_INDEX = 1024

_GRES_ITEM = re.compile(r"(?:[^,(]++|\([^()]*+\))+")
_GPU = re.compile(r"(?:gres[:/])?gpu(?:[:=](.*))?", re.DOTALL)
_DETAIL = re.compile(r"\(([A-Z]+):([^()]*)\)")


class GpuItem(NamedTuple):
    type: str
    amount: int
    indices: tuple[int, ...]


class GpuRequest(NamedTuple):
    """The `TresPer*` fields, with the counts that multiply them."""

    per_job: str = ""
    per_node: str = ""
    per_socket: str = ""
    per_task: str = ""
    sockets_per_node: int | None = None
    tasks: int | None = None
    tasks_per_gpu: int | None = None  # scontrol shows it; squeue does not


def tres(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (item.partition("=") for item in text.split(","))}


def gpu_items(gres: str) -> list[GpuItem]:
    """The GPUs of a GRES list, in any of its spellings; other resources are left out."""
    items = []
    for item in _GRES_ITEM.findall(gres):
        if found := _GPU.fullmatch(_DETAIL.sub("", item)):
            details = dict(_DETAIL.findall(item))
            parts = [part for part in re.split("[:=]", found[1] or "") if part != "no_consume"]
            amount = values.size(details.get("CNT") or parts[-1]) if parts else None
            if amount is not None and "CNT" not in details:
                parts.pop()
            kind = values.text(parts[0]) if parts else ""
            items.append(GpuItem(kind, 1 if amount is None else amount, _indices(details)))
    return items


def gpus(gres: str, times: int = 1) -> Gpus:
    counts: Counter[str] = Counter()
    for item in gpu_items(gres):
        counts[item.type] += item.amount * times
    return tuple(sorted((+counts).items()))


def tres_gpus(amounts: dict[str, str]) -> Gpus:
    """`gres/gpu` is the total, and each `gres/gpu:TYPE` a part of it."""
    counts = Counter(
        {
            label_text(name.removeprefix("gres/gpu:")): values.size(amount) or 0
            for name, amount in amounts.items()
            if name.startswith("gres/gpu:")
        }
    )
    counts[""] = (values.size(amounts.get("gres/gpu", "")) or 0) - counts.total()
    return tuple(sorted((+counts).items()))


@functools.lru_cache(maxsize=1 << 12)
def resources(tres_list: str, request: GpuRequest | None = None, held: str = "") -> Resources:
    """A job's resources. `held` is JOB_GRES.

    GPUs are in the TRES only where accounting tracks them, and often without their type.
    """
    amounts = tres(tres_list)
    nodes = values.size(amounts.get("node", ""))
    counted = tres_gpus(amounts)
    named = gpus(held) or (_requested(request, nodes or 1) if request else ())
    untyped = counted and counted[0][0] == ""
    if not counted or (untyped and _total(named) == _total(counted) and named[0][0]):
        counted = named
    elif untyped and len(counted) == len(named) == 1:
        counted = ((named[0][0], _total(counted)),)
    return Resources(
        cpus=values.size(amounts.get("cpu", "")),
        memory_bytes=values.size(amounts.get("mem", ""), "M"),
        nodes=nodes,
        billing=values.size(amounts.get("billing", "")),
        gpus=counted,
    )


def _requested(request: GpuRequest, nodes: int) -> Gpus:
    return (
        gpus(request.per_job)
        or gpus(request.per_task, request.tasks or nodes)
        or gpus(request.per_node, nodes)
        or gpus(request.per_socket, nodes * (request.sockets_per_node or 1))
        or (
            gpus("gpu", (request.tasks or 0) // request.tasks_per_gpu)
            if request.tasks_per_gpu
            else ()
        )
    )


def _total(counts: Gpus) -> int:
    return sum(count for _, count in counts)


def _indices(details: dict[str, str]) -> tuple[int, ...]:
    try:
        ranges = index_ranges(details.get("IDX", ""))
    except ValueError:
        return ()
    if sum(map(len, ranges)) > MAX_GPU_INDEX:
        return ()
    return tuple(index for each in ranges for index in each)
