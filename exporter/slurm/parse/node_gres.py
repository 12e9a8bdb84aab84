"""A node's GPUs and other GRES, from the four lists that scontrol and slurmrestd both give."""

import functools
from collections import Counter
from typing import NamedTuple

from exporter.slurm.model import SHARED_GRES, Gpus, Gres
from exporter.slurm.parse.resources import (
    Amounts,
    GresItem,
    gres_items,
    other_gres,
    sum_items,
    tres,
    tres_gres,
)

MAX_GRES_LENGTH = 1 << 14


class NodeGres(NamedTuple):
    """The fields of `Node` that have these names."""

    gpus: Gpus
    allocated_gpus: Gpus | None
    gres: Gres
    allocated_gres: Gres


def parse(gres: str, gres_used: str, tres_list: str, tres_used: str) -> NodeGres:
    """What is allocated has 0 for each idle type. ValueError past MAX_GRES_LENGTH."""
    if max(map(len, (gres, gres_used, tres_list, tres_used))) > MAX_GRES_LENGTH:
        raise ValueError(f"a GRES list is longer than the limit of {MAX_GRES_LENGTH} characters")
    # The TRES in use differ from node to node, so they stay out of the cache where they can.
    return _parse(gres, gres_used, tres_list, tres_used if "gres/" in tres_list else "")


@functools.lru_cache(maxsize=1024)
def _parse(gres: str, gres_used: str, tres_list: str, tres_used: str) -> NodeGres:
    tracked = tres_gres(tres(tres_list))
    installed = tracked | sum_items(gres_items(gres))
    used = gres_items(gres_used)
    by_tres, by_gres = tres_gres(tres(tres_used)), sum_items(used)
    listed = {item.name for item in used} - {item.name for item in used if _counts_gpus(item)}
    held: Amounts = {name: by_tres.get(name, ()) for name in tracked}
    held |= {name: by_gres.get(name, ()) for name in listed}
    if "gpu" in held:
        partly = _partly_held_gpus(installed, held, used)
        if partly is None:
            del held["gpu"]
        else:
            held["gpu"] = tuple((Counter(dict(held["gpu"])) + partly).items())
    allocated = {name: _by_type(installed[name], held[name]) for name in installed if name in held}
    return NodeGres(
        installed.get("gpu", ()), allocated.get("gpu"), other_gres(installed), other_gres(allocated)
    )


def _counts_gpus(item: GresItem) -> bool:
    """In Slurm 22.05, `shard:a100:2(IDX:0-1)` is two GPUs with any number of shards in use."""
    return item.name in SHARED_GRES and bool(item.indices) and not item.has_shares


def _partly_held_gpus(
    installed: Amounts, held: Amounts, used: list[GresItem]
) -> Counter[str] | None:
    """By type. None if shards or MPS may be in use, and nothing tells on how many GPUs."""
    whole = {index for item in used if item.name == "gpu" for index in item.indices}
    partly: Counter[str] = Counter()
    for name in SHARED_GRES.intersection(installed):
        busy = [item for item in used if item.name == name and item.amount]
        is_idle = held.get(name) == ()
        if not is_idle and not (busy and all(item.indices for item in busy)):
            return None
        for item in busy:
            # Shares are listed type by type, so their places are not the node's indices.
            partly[item.type] += len(item.indices if item.has_shares else {*item.indices} - whole)
    return partly


def _by_type(installed: Gpus, held: Gpus) -> Gpus:
    types, counts = [kind for kind, _ in installed], dict(held)
    if len(types) == 1:
        return ((types[0], sum(counts.values())),)
    if "" in counts and "" not in types:  # some of them are in use, and nothing tells which
        return held
    return tuple((dict.fromkeys(types, 0) | counts).items())
