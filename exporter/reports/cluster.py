"""The part of the status about nodes and partitions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.core.thresholds import Thresholds
from exporter.core.withholding import Withheld
from exporter.reports import cells
from exporter.reports.model import Cell, Field, Finding, Grid, Link, Part, Row, Square, Table
from exporter.slurm.causes import nodes as node_causes
from exporter.slurm.causes.nodes import closure
from exporter.slurm.cluster import NODE_STATUSES, Node, Partition
from exporter.slurm.model import RUNNING_STATES, WAITING_STATES, Queue

MAX_SQUARES = 2000
MAX_REASONS = 20

IN_SERVICE = Field("nodes_in_service", "Nodes in service")


def nodes_part(nodes: Sequence[Node], withheld: Withheld, limits: Thresholds) -> Part:
    totals = use_of(nodes)
    if withheld.labels:
        public = {name: cell for name, cell in totals.items() if name != IN_SERVICE}
        return Part(totals=public, notes=[f"Nodes are not shown, because {withheld.reason}."])
    by_status: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        by_status[node.status.code].append(node)
    sections = (_grid(nodes, by_status), _reasons(by_status, limits))
    return Part([*_losses(nodes, limits), *_outages(nodes, limits)], sections, totals)


def use_of(nodes: Sequence[Node]) -> Row:
    """A sum is unknown if one of its parts is."""
    installed = [node for node in nodes if node.state != "future"]
    held_gpus = (
        None if node.allocated_gpus is None else sum(count for _, count in node.allocated_gpus)
        for node in installed
        if node.gpus
    )
    return {
        IN_SERVICE: cells.part_of(
            sum(node.status.takes_jobs for node in installed), len(installed)
        ),
        Field("cpus_in_use", "CPUs in use"): cells.part_of(
            cells.total(node.allocated_cpus for node in installed),
            cells.total(node.cpus for node in installed),
        ),
        Field("gpus_in_use", "GPUs in use"): cells.part_of(
            cells.total(held_gpus), sum(count for node in installed for _, count in node.gpus)
        ),
    }


def _losses(nodes: Sequence[Node], limits: Thresholds) -> Iterator[Finding]:
    """One finding for each kind of loss, because many partitions may share the same nodes."""
    found = list(node_causes.losses(nodes, limits))
    for kind in node_causes.LOSSES:
        for alike in _by_severity(found, kind):
            yield Finding(kind.meaning.removesuffix("."), _as_one(alike))


def failing_part(users: Mapping[str, int], nodes: Sequence[Node], limits: Thresholds) -> Part:
    found, findings = list(node_causes.failing(users, nodes, limits)), []
    for alike in _by_severity(found, node_causes.FAILS_JOBS):
        title = f"{words.count(len(alike), 'node fails', 'nodes fail')} jobs"
        links = [Link("node", each.subject) for each in alike[:MAX_REASONS]]
        findings.append(Finding(title, _as_one(alike), links))
    return Part(findings)


def _by_severity(found: Sequence[Cause], kind: Kind) -> list[list[Cause]]:
    """Causes of one kind differ in severity where a partition has disabled their alert."""
    groups = defaultdict(list)
    for each in found:
        if each.code == kind.code:
            groups[each.severity].append(each)
    return list(groups.values())


def _as_one(alike: Sequence[Cause]) -> Cause:
    evidence = " ".join(each.evidence for each in alike[:3])
    if len(alike) > 3:
        evidence += f" The same holds for {words.some([each.subject for each in alike[3:]])}."
    return replace(alike[0], evidence=evidence, subject="")


def _outages(nodes: Sequence[Node], limits: Thresholds) -> Iterator[Finding]:
    out = [(kind, node) for node in nodes if (kind := node_causes.outage(node, limits))]
    scopes = node_causes.limits_by_node(nodes, limits)
    for usual in node_causes.OUTAGES:
        by_kind = defaultdict(list)
        for node in (node for each, node in out if each is usual):
            by_kind[node_causes.as_tuned(usual, scopes[node.name])].append(node)
        for kind, own in by_kind.items():
            groups = _by_reason(own)
            evidence = " ".join(
                f'{_names(alike)}: "{reason}".' if reason else f"{_names(alike)}: no reason given."
                for reason, alike in groups[:3]
            )
            if len(groups) > 3:
                evidence += f" The others have {words.count(len(groups) - 3, 'other reason')}."
            title = f"{words.count(len(own), 'node is', 'nodes are')} {kind.phrase}"
            yield Finding(title, kind.because(evidence))


def _by_reason(nodes: Sequence[Node]) -> list[tuple[str, list[Node]]]:
    groups = defaultdict(list)
    for node in nodes:
        is_silent = "not_responding" in node.flags
        groups[cells.shortened(node.reason) or ("Not responding" if is_silent else "")].append(node)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _names(nodes: Sequence[Node]) -> str:
    return words.some([node.name for node in nodes])


def _reasons(by_status: Mapping[str, Sequence[Node]], limits: Thresholds) -> Table:
    groups = [
        (status, reason, nodes)
        for status in reversed(NODE_STATUSES.values())
        if status.unavailable_state
        for reason, nodes in _by_reason(by_status.get(status.code, ()))
    ]
    rows = [
        {
            Field("nodes", "Nodes"): cells.names([node.name for node in nodes]),
            Field("status", "Status"): cells.state(
                status.code, (node_causes.outage(nodes[0], limits) or status).severity
            ),
            Field("reason", "Reason"): cells.text(reason),
            Field("since_time", "Since"): cells.instant(
                min((node.reason_time for node in nodes if node.reason_time), default=None)
            ),
        }
        for status, reason, nodes in groups[:MAX_REASONS]
    ]
    return Table("nodes_out_of_service", "Nodes out of service", rows, len(groups) - len(rows))


def _grid(nodes: Sequence[Node], by_status: Mapping[str, Sequence[Node]]) -> Grid:
    """In a large cluster a square stands for several nodes, which all have the same status."""
    order = [status for status in NODE_STATUSES if status in by_status]
    step = math.ceil(len(nodes) / MAX_SQUARES)
    if step <= 1:
        squares = [_square([node]) for node in nodes]
    else:
        squares = [
            _square(by_status[status][start : start + step])
            for status in order
            for start in range(0, len(by_status[status]), step)
        ]
    return Grid("nodes", "Nodes", {each: len(by_status[each]) for each in order}, squares, step)


def _square(nodes: Sequence[Node]) -> Square:
    status = nodes[0].status.code
    others = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
    return Square(status, f"{nodes[0].name[:40]}{others}: {status.replace('_', ' ')}")


MAX_PARTITIONS = 100


def partitions_part(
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
