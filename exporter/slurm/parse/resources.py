"""TRES lists (`cpu=2,mem=4G,gres/gpu=1`) and GRES lists (`gpu:a100:2(IDX:0-1)`)."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from exporter.core.metrics import label_text
from exporter.slurm.model import SHARED_GRES, Allocation, GpuIndices, Gpus, Gres, Resources
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import index_ranges

MAX_GPU_INDEX = 1024

_GRES_ITEM = re.compile(r"(?:[^,(]++|\([^()]*+\))+")
_NAMED = re.compile(r"(?:gres[:/])?([\w.+-]+)(?:[:=](.*))?", re.DOTALL)
_DETAIL = re.compile(r"\((?:([A-Z]+):)?([^()]*)\)")
_NOT_GRES = frozenset({"cpu", "mem", "license"})  # TresPerTask can have them


class GresItem(NamedTuple):
    name: str
    type: str
    amount: int
    indices: tuple[int, ...] = ()  # of the devices in use
    has_shares: bool = False  # each device's use was given, as in `shard:3(3/4,0/4)`


# Counts by GRES name, and then by type.
Amounts = dict[str, Gpus]


class GpuRequest(NamedTuple):
    """The `TresPer*` fields, with the counts that multiply them."""

    per_job: str = ""
    per_node: str = ""
    per_socket: str = ""
    per_task: str = ""
    sockets_per_node: int | None = None
    tasks: int | None = None
    tasks_per_gpu: int | None = None  # scontrol shows it; squeue does not

    @property
    def most_parts(self) -> int:
        """Over how many nodes Slurm could spread the job, unless it named a number."""
        return max([self.tasks or 0, *(item.amount for item in gres_items(self.per_job))])


def tres(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (item.partition("=") for item in text.split(","))}


def gres_items(gres: str) -> list[GresItem]:
    """The items of a GRES list, in the spelling of any release."""
    items = []
    for item in _GRES_ITEM.findall(gres):
        found = _NAMED.fullmatch(_DETAIL.sub("", item))
        if not found or found[1] in _NOT_GRES or found[1] in values.NO_VALUES:
            continue
        details = dict(_DETAIL.findall(item))
        parts = [
            part for part in re.split("[:=]", found[2] or "") if part not in ("", "no_consume")
        ]
        amount = values.size(details.get("CNT") or (parts[-1] if parts else ""))
        if amount is not None and "CNT" not in details:
            parts.pop()
        has_shares = "/" in details.get("", "")
        indices = _shared_indices(details[""]) if has_shares else _indices(details)
        if amount is None:
            amount = len(indices) or 1  # old releases print `gpu(IDX:0-1)`
        kind = values.text(parts[0]) if parts else ""
        items.append(GresItem(label_text(found[1]), kind, amount, indices, has_shares))
    return items


def sum_items(items: Iterable[GresItem], times: int = 1) -> Amounts:
    """Leaves out what amounts to nothing."""
    counts: dict[str, Counter[str]] = {}
    for item in items:
        if item.amount * times > 0:
            counts.setdefault(item.name, Counter())[item.type] += item.amount * times
    return {name: tuple(sorted(by_type.items())) for name, by_type in counts.items()}


def tres_gres(amounts: dict[str, str]) -> Amounts:
    """`gres/NAME` is the total, and each `gres/NAME:TYPE` a part of it."""
    items = []
    untyped: Counter[str] = Counter()
    for key, text in amounts.items():
        if key.startswith("gres/"):
            name, _, kind = map(label_text, key.removeprefix("gres/").partition(":"))
            amount = values.size(text) or 0
            untyped[name] += -amount if kind else amount
            if kind:
                items.append(GresItem(name, kind, amount))
    return sum_items([*items, *(GresItem(name, "", rest) for name, rest in untyped.items())])


def other_gres(amounts: Amounts) -> Gres:
    return tuple(
        (name, kind, count)
        for name in sorted(amounts.keys() - {"gpu"})
        for kind, count in amounts[name]
    )


def allocation(
    node_list: str, gres: str, cpus: int | None = None, memory: int | None = None
) -> Allocation:
    """`gres` is a job's GRES on one node, as in `gpu:a100:2(IDX:0-1),tmpdisk(CNT:100)`."""
    return Allocation(node_list, cpus, memory, *_held_on_node(gres))


@functools.lru_cache(maxsize=1 << 12)  # saves 20% of the CPU time for saved jobs and sacct's rows
def resources(tres_list: str, request: GpuRequest | None = None, held: str = "") -> Resources:
    """A job's resources. `held` is JOB_GRES.

    A GRES is in the TRES only where accounting tracks it, and often without its type.
    """
    amounts = tres(tres_list)
    nodes = values.size(amounts.get("node", ""))
    counted, granted = tres_gres(amounts), sum_items(gres_items(held))
    asked = _requested(request, nodes or 1) if request else {}
    gres = {
        name: _typed(counted.get(name, ()), _typed(granted.get(name, ()), asked.get(name, ())))
        for name in counted | granted | asked
    }
    return Resources(
        cpus=values.size(amounts.get("cpu", "")),
        memory_bytes=values.size(amounts.get("mem", ""), "M"),
        nodes=nodes,
        billing=values.size(amounts.get("billing", "")),
        gpus=gres.get("gpu", ()),
        gres=other_gres(gres),
    )


def _typed(counted: Gpus, named: Gpus) -> Gpus:
    """The amount of `counted` if it has one, with the types of `named` where it lacks them."""
    untyped = counted and counted[0][0] == ""
    if not counted or (untyped and _total(named) == _total(counted) and named[0][0]):
        return named
    if untyped and len(counted) == len(named) == 1:
        return ((named[0][0], _total(counted)),)
    return counted


def _requested(request: GpuRequest, nodes: int) -> Amounts:
    """Where a GRES is in several fields, the last one here decides."""
    for_tasks = (request.tasks or 0) // request.tasks_per_gpu if request.tasks_per_gpu else 0
    fields = (
        ("gpu", for_tasks),
        (request.per_socket, nodes * (request.sockets_per_node or 1)),
        (request.per_node, nodes),
        (request.per_task, request.tasks or nodes),
        (request.per_job, 1),
    )
    asked: Amounts = {}
    for gres, times in fields:
        if times and gres not in values.NO_VALUES:
            asked |= sum_items(gres_items(gres), times)
    return asked


@functools.lru_cache(maxsize=1024)  # with that of `count_hosts`, it saves 15% for saved jobs
def _held_on_node(gres: str) -> tuple[GpuIndices, GpuIndices, Gres]:
    items = gres_items(gres)
    whole = tuple((i.type, index) for i in items if i.name == "gpu" for index in i.indices)
    shared = tuple((i.type, index) for i in items if i.name in SHARED_GRES for index in i.indices)
    return whole, shared, other_gres(sum_items(items))


def _shared_indices(shares: str) -> tuple[int, ...]:
    """From `3/4,0/4,-/4`, in which `-` is a GPU that some job holds whole."""
    used = (share.partition("/")[0] for share in shares.split(",")[:MAX_GPU_INDEX])
    return tuple(index for index, amount in enumerate(used) if values.integer(amount))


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
