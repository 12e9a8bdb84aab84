"""Why a node is out of service, and when that is a loss for a partition or the whole cluster."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.core.thresholds import Thresholds
from exporter.slurm.cluster import FAULT_FLAGS, NODE_STATUSES, Node, Partition


@dataclass(frozen=True, kw_only=True)
class OutageKind(Kind):
    """Why a node is out of service."""

    phrase: str  # goes on from "The node is"
    is_lost_capacity: bool = True


def _of_status(status: str, meaning: str) -> OutageKind:
    entry = NODE_STATUSES[status]
    return OutageKind(f"node_{status}", meaning, entry.next_step, entry.severity, phrase=status)


DOWN = _of_status("down", "A node is down.")
DRAINED = _of_status("drained", "A node is out of service.")
FAULT = replace(
    DRAINED,
    code="node_fault",
    meaning="A node is drained for a fault.",
    severity="warning",
    phrase="drained for a fault",
)
PLANNED = OutageKind(
    "node_planned_work",
    "A node is down or drained for planned work.",
    "Resume it with scontrol when the work is done.",
    "info",
    phrase="out for planned work",
    is_lost_capacity=False,
)
OUTAGES = (DOWN, FAULT, DRAINED, PLANNED)

_FIND_THE_REASON = "Read their reasons. If all are the same, check the health check itself."
MANY_NODES_LOST = Kind(
    "many_nodes_lost",
    "A large part of the nodes is down or drained.",
    "Look for what they share, such as a switch, a file system or a health check.",
    "critical",
)
PARTITION_CAPACITY_LOST = Kind(
    "partition_capacity_lost", "Much of a partition is down or drained.", _FIND_THE_REASON
)
GPU_CAPACITY_LOST = Kind(
    "gpu_capacity_lost",
    "Many GPUs of one type are on nodes that are down or drained.",
    _FIND_THE_REASON,
)
LOSSES = (MANY_NODES_LOST, PARTITION_CAPACITY_LOST, GPU_CAPACITY_LOST)

FAILS_JOBS = Kind(
    "node_fails_jobs",
    "Several users' jobs fail quickly on one node, and succeed elsewhere.",
    "Read the output of those jobs and the log of its slurmd. Drain the node until it is checked.",
)

_OPEN = "If that is not intended, run `scontrol update PartitionName={name} State=UP`."
CLOSED_PARTITIONS = {  # by the partition's state
    "down": Kind("partition_down", "It accepts jobs, but starts none.", _OPEN),
    "inactive": Kind("partition_inactive", "It neither accepts nor starts jobs.", _OPEN),
    "drain": Kind("partition_drain", "It accepts no new job.", _OPEN, "info"),
}

# The alert that tells the operators of each cause, by its code.
ALERTS = {
    DOWN.code: "SlurmNodeDown",
    **dict.fromkeys((FAULT.code, DRAINED.code, PLANNED.code), "SlurmNodeDrained"),
    FAILS_JOBS.code: "SlurmNodeFailsJobs",
    MANY_NODES_LOST.code: "SlurmManyNodesLost",
    PARTITION_CAPACITY_LOST.code: "SlurmPartitionCapacityLost",
    GPU_CAPACITY_LOST.code: "SlurmGpuCapacityLost",
    **{each.code: "SlurmPartitionDown" for each in CLOSED_PARTITIONS.values()},
}

SomeKind = TypeVar("SomeKind", bound=Kind)


def as_tuned(kind: SomeKind, scopes: Sequence[Thresholds]) -> SomeKind:
    """A cause is only information where the site has disabled its alert in all of these."""
    is_disabled = all(ALERTS[kind.code] in each.disabled for each in scopes)
    return replace(kind, severity="info") if is_disabled else kind


def limits_by_node(nodes: Sequence[Node], limits: Thresholds) -> dict[str, list[Thresholds]]:
    """Those of each node's smallest partitions, which are the ones that its alerts name."""
    sizes = _by_partition(nodes)

    @functools.cache
    def of_smallest(partitions: tuple[str, ...]) -> list[Thresholds]:
        least = min((sizes[name] for name in partitions), default=0)
        return [limits.of(name) for name in partitions if sizes[name] == least] or [limits]

    return {node.name: of_smallest(node.partitions) for node in nodes}


def reason_pattern(any_of: str) -> str:
    """For Python and PromQL. It matches a word's start: "planned" is not in "unplanned"."""
    return f"(?i)(.*[^a-z])?({any_of}).*"


def outage(node: Node, limits: Thresholds) -> OutageKind | None:
    """None unless the node's status is one that lasts until a person acts."""
    if not node.status.is_lost:
        return None
    is_fault = any(flag in node.flags for flag in FAULT_FLAGS) or re.fullmatch(
        reason_pattern(limits.fault_reasons), node.reason
    )
    if not is_fault and re.fullmatch(reason_pattern(limits.planned_reasons), node.reason):
        return PLANNED
    if node.status.code == "down":
        return DOWN
    return FAULT if is_fault else DRAINED


def losses(nodes: Sequence[Node], limits: Thresholds) -> Iterator[Cause]:
    """The subject is the partition or the type of GPU."""
    installed = [node for node in nodes if node.state != "future"]
    lost = [node for node in installed if (kind := outage(node, limits)) and kind.is_lost_capacity]
    if not lost:
        return
    if len(lost) >= max(limits.lost_nodes, limits.lost_node_share * len(installed)):
        yield as_tuned(MANY_NODES_LOST, [limits]).because(
            f"{len(lost):,} of {len(installed):,} nodes are down or drained, and start no new job."
        )
    members = _by_partition(installed)
    for name, count in _by_partition(lost).items():
        if count / members[name] >= limits.of(name).lost_capacity_share:
            whole = words.count(members[name], "node")
            yield as_tuned(PARTITION_CAPACITY_LOST, [limits.of(name)]).because(
                f"Down or drained: {count:,} of the {whole} of partition {name}.", name
            )
    gpus, own = _by_gpu_type(installed), limits_by_node(nodes, limits)
    scopes = [each for node in lost if node.gpus for each in own[node.name]]
    for name, count in _by_gpu_type(lost).items():
        share = count and count / gpus[name]
        if passed := [each for each in scopes if share >= each.lost_capacity_share]:
            whole = words.count(gpus[name], f"{name} GPU".strip())
            yield as_tuned(GPU_CAPACITY_LOST, passed).because(
                f"On nodes that are down or drained: {count:,} of the {whole}.", name
            )


def failing(users: Mapping[str, int], nodes: Sequence[Node], limits: Thresholds) -> Iterator[Cause]:
    """The subject is the node. `users` is what `QuickFailures` finds."""
    own = limits_by_node(nodes, limits) if users else {}
    for name, count in sorted(users.items()):
        if passed := [each for each in own.get(name, [limits]) if count >= each.failing_users]:
            yield as_tuned(FAILS_JOBS, passed).because(
                f"On {name}, jobs of {words.count(count, 'user')} failed soon after their start, "
                "although their jobs succeed elsewhere. No job has succeeded there since.",
                name,
            )


def closure(partition: Partition, members: Sequence[Node], limits: Thresholds) -> Kind | None:
    """Nobody has to act on a closed partition if all of its nodes are out for planned work."""
    if not (kind := CLOSED_PARTITIONS.get(partition.state)):
        return None
    planned = [
        node.status.code == "maintenance" or outage(node, limits) is PLANNED
        for node in members
        if node.state != "future"
    ]
    if members and all(planned):
        return replace(kind, severity="info")
    return as_tuned(kind, [limits.of(partition.name)])


def _by_partition(nodes: Sequence[Node]) -> Counter[str]:
    return Counter(name for node in nodes for name in node.partitions)


def _by_gpu_type(nodes: Sequence[Node]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for node in nodes:
        counts.update(dict(node.gpus))
    return counts
