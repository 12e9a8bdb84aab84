"""The most that one job can ask for in its partition, so that advice is something sbatch takes."""

from collections.abc import Iterator
from typing import NamedTuple

from exporter.core import words
from exporter.slurm.causes.limits import LimitsByHolder, amount
from exporter.slurm.cluster import Limit, Node
from exporter.slurm.model import Job, Resources
from exporter.slurm.story import Surroundings


class Ceiling(NamedTuple):
    amount: float
    why: str  # such as "the partition cpu allows 48 h"


def limits_of(job: Job, around: Surroundings) -> list[Limit]:
    return LimitsByHolder(around).limits_of(job) if around.limits else []


def time(job: Job, around: Surroundings) -> Ceiling | None:
    """None if no limit is seen."""
    found = [
        Ceiling(longest, f"the partition {each.name} allows {words.duration(longest)}")
        for each in around.partitions
        if each.name == job.partition and (longest := each.time_limit)
    ]
    held = {"cpu": job.resources.cpus, "gres/gpu": job.resources.gpu_count}
    for limit in limits_of(job, around):
        if limit.name == "MaxWall":
            found.append(_of_limit(limit, limit.maximum, "time"))
        elif limit.name == "MaxTRESMinsPerJob" and (count := held.get(limit.resource)):
            found.append(_of_limit(limit, limit.maximum // count, "time"))
    return min(found, default=None)


def memory(job: Job, around: Surroundings) -> Ceiling | None:
    """On each of its nodes. None if no limit is seen."""
    found = [
        Ceiling(most, f"the partition {each.name} allows {words.size(most)} on a node")
        for each in around.partitions
        if each.name == job.partition and (most := each.max_memory_per_node)
    ]
    if largest := max((node.memory_bytes or 0 for node in _nodes(job, around)), default=0):
        why = f"the largest node of the partition {job.partition} has {words.size(largest)}"
        found.append(Ceiling(largest, why))
    for limit in limits_of(job, around):
        if limit.resource == "mem" and "Mins" not in limit.name and limit.name != "MinTRESPerJob":
            nodes = 1 if limit.name == "MaxTRESPerNode" else job.resources.nodes or 1
            found.append(_of_limit(limit, limit.maximum // nodes, "mem"))
    return min(found, default=None)


def too_large(job: Job, asked: Resources, around: Surroundings) -> str:
    """A sentence on what the nodes of its partition lack. Empty if nothing is seen."""
    if not (nodes := list(_nodes(job, around, with_any_gpus=True))):
        return ""
    count = asked.nodes or 1
    largest = {
        "node": (count, len(nodes)),
        "mem": (asked.memory_bytes, count * max(node.memory_bytes or 0 for node in nodes)),
        "gres/gpu": (asked.gpu_count, count * max(sum(n for _, n in node.gpus) for node in nodes)),
        "cpu": (asked.cpus, count * max(node.cpus or 0 for node in nodes)),
    }
    for resource, (wanted, most) in largest.items():
        if (wanted or 0) > most:
            on = "" if resource == "node" else f" on {words.count(count, 'node')}"
            return (
                f"It asked for {amount(resource, wanted or 0)}, and the partition {job.partition} "
                f"has at most {amount(resource, most)}{on}."
            )
    return ""


def _nodes(job: Job, around: Surroundings, *, with_any_gpus: bool = False) -> Iterator[Node]:
    partitions = set(job.partition.split(","))
    needs_gpus = job.resources.gpus and not with_any_gpus
    return (
        node
        for node in around.nodes
        if not partitions.isdisjoint(node.partitions) and (node.gpus or not needs_gpus)
    )


def _of_limit(limit: Limit, most: float, resource: str) -> Ceiling:
    holder = f"the QOS {limit.qos}" if limit.qos else f"the account {limit.account}"
    return Ceiling(most, f"the limit {limit.name} of {holder} allows {amount(resource, most)}")
