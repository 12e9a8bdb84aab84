"""The partitions' part of the status."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from exporter.core import words
from exporter.core.causes import Kind
from exporter.core.thresholds import Thresholds
from exporter.explain.reports import cells
from exporter.explain.reports.model import Cell, Field, Finding, Part, Table
from exporter.explain.reports.nodes import use_of
from exporter.slurm.causes.nodes import closure
from exporter.slurm.cluster_model import Node, Partition
from exporter.slurm.model import RUNNING_STATES, WAITING_STATES
from exporter.slurm.queue import Queue

MAX_PARTITIONS = 100


def part(
    partitions: Sequence[Partition] | None,
    nodes: Sequence[Node] | None,
    queue: Queue | None,
    limits: Thresholds,
) -> Part:
    """What is private or unknown is None. Saved nodes name their partitions too."""
    members = defaultdict(list)
    for node in nodes or ():
        for name in node.partitions:
            members[name].append(node)
    partitions = partitions or [Partition(name, "") for name in sorted(members)]
    counts = _jobs(queue) if queue and not queue.is_partial else None
    rows = [
        {
            Field("partition", "Partition"): cells.text(each.name),
            Field("state", "State"): cells.state(
                each.state, "good" if each.state == "up" else "warning"
            ),
            **use_of(members[each.name]),
            Field("running_jobs", "Running"): _count(counts, each.name, "running"),
            Field("waiting_jobs", "Waiting"): _count(counts, each.name, "waiting"),
            Field("time_limit_seconds", "Time limit"): cells.duration(each.time_limit),
        }
        for each in partitions[:MAX_PARTITIONS]
    ]
    closed = defaultdict(list)
    for each in partitions:
        if kind := closure(each, members[each.name], limits):
            closed[kind].append(each)
    findings = [_closed(kind, alike, counts or Counter()) for kind, alike in closed.items()]
    return Part(findings, [Table("partitions", "Partitions", rows, len(partitions) - len(rows))])


def _jobs(queue: Queue) -> Counter[tuple[str, str]]:
    """A waiting job counts in each partition in which it could start."""
    counts: Counter[tuple[str, str]] = Counter()
    kinds = Counter((job.partition, job.state, job.tasks or 0) for job in queue.jobs)
    for (names, state, tasks), records in kinds.items():
        if state in RUNNING_STATES or state in WAITING_STATES:
            for name in names.split(","):
                counts[name, "running" if state in RUNNING_STATES else "waiting"] += tasks * records
    return counts


def _count(counts: Counter[tuple[str, str]] | None, name: str, state: str) -> Cell:
    return cells.number(None if counts is None else counts[name, state])


def _closed(kind: Kind, alike: Sequence[Partition], counts: Counter[tuple[str, str]]) -> Finding:
    state, names = alike[0].state, [each.name for each in alike]
    has_jobs = state != "drain" and any(counts[name, "waiting"] for name in names)
    evidence = kind.meaning + (" Jobs are waiting in it." if has_jobs else "")
    cause = kind.because(evidence, next_step=kind.next_step.format(name=names[0]))
    return Finding(f"Partition {words.some(names)} has the state {state}", cause)
