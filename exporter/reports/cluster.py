"""The part of the status about nodes and partitions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.core.thresholds import Thresholds
from exporter.core.withholding import Withheld
from exporter.reports import cells
from exporter.reports.model import (
    Cell,
    Field,
    Finding,
    Grid,
    Link,
    Listing,
    Part,
    Row,
    Square,
    Table,
)
from exporter.slurm.causes import nodes as node_causes
from exporter.slurm.causes.nodes import closure
from exporter.slurm.cluster import NODE_STATUSES, Node, NodeStatus, Partition
from exporter.slurm.model import RUNNING_STATES, WAITING_STATES, Queue

MAX_SQUARES = 1000
MAX_REASONS = 20
MAX_NAMES = 8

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


def node_row(node: Node) -> Row:
    use = use_of([node])
    return {
        Field("node", "Node"): cells.named("node", node.name),
        Field("status", "Status"): cells.state(
            node.status.code, "" if node.status.takes_jobs else node.status.severity
        ),
        **{name: cell for name, cell in use.items() if name != IN_SERVICE},
        Field("reason", "Reason"): cells.text(node.reason),
        Field("since_time", "Since"): cells.instant(node.reason_time if node.reason else None),
        Field("partitions", "Partitions"): cells.named("partition", ",".join(node.partitions)),
    }


def _listing(key: str, title: str, nodes: Sequence[Node]) -> Listing:
    return Listing.of(key, title, nodes, node_row)


def _losses(nodes: Sequence[Node], limits: Thresholds) -> Iterator[Finding]:
    """One finding for each kind of loss, because many partitions may share the same nodes."""
    found = list(node_causes.losses(nodes, limits))
    lost = [n for n in nodes if (out := node_causes.outage(n, limits)) and out.is_lost_capacity]
    for kind in node_causes.LOSSES:
        for alike in _by_severity(found, kind):
            title = kind.meaning.removesuffix(".")
            names = {each.subject for each in alike}
            own = [node for node in lost if _is_in(node, kind, names)]
            evidence = " ".join(each.evidence for each in alike[:MAX_NAMES])
            if others := [each.subject for each in alike[MAX_NAMES:]]:
                evidence += f" The same holds for {cells.shortened(', '.join(others))}."
            cause = replace(alike[0], evidence=evidence, subject="")
            yield Finding(title, cause, every=_listing(f"{kind.code}-{cause.severity}", title, own))


def _is_in(node: Node, loss: Kind, subjects: set[str]) -> bool:
    if loss is node_causes.PARTITION_CAPACITY_LOST:
        return not subjects.isdisjoint(node.partitions)
    return loss is node_causes.MANY_NODES_LOST or not subjects.isdisjoint(dict(node.gpus))


def failing_part(users: Mapping[str, int], nodes: Sequence[Node], limits: Thresholds) -> Part:
    found = list(node_causes.failing(users, nodes, limits))
    return Part(
        [
            about("node", f"{words.count(len(alike), 'node fails', 'nodes fail')} jobs", alike)
            for alike in _by_severity(found, node_causes.FAILS_JOBS)
        ]
    )


def about(
    kind: Literal["node", "partition", "account"], title: str, alike: Sequence[Cause]
) -> Finding:
    """One finding for causes of the same kind. Their subjects are its links."""
    first, names = alike[0], list(dict.fromkeys(each.subject for each in alike if each.subject))
    evidence = " ".join(each.evidence for each in alike[:3])
    if others := list(dict.fromkeys(each.subject for each in alike[3:])):
        evidence += f" The same holds for {', '.join(others[: MAX_NAMES - 3])}"
        evidence += " and others." if len(others) > MAX_NAMES - 3 else "."

    def row(cause: Cause) -> Row:
        return {
            Field(kind, kind.title()): cells.named(kind, cause.subject),
            Field("evidence", "Evidence"): cells.text(cause.evidence),
        }

    rest = [each for each in alike if each.subject and each.subject not in names[:MAX_NAMES]]
    return Finding(
        title,
        replace(first, evidence=evidence, subject=""),
        [Link(kind, name) for name in names[:MAX_NAMES]],
        more=Listing.of(f"{first.code}-{first.severity}", title, rest, row),
    )


def _by_severity(found: Sequence[Cause], kind: Kind) -> list[list[Cause]]:
    """Causes of one kind differ in severity where a partition has disabled their alert."""
    groups = defaultdict(list)
    for each in found:
        if each.code == kind.code:
            groups[each.severity].append(each)
    return list(groups.values())


def _outages(nodes: Sequence[Node], limits: Thresholds) -> Iterator[Finding]:
    out = [(kind, node) for node in nodes if (kind := node_causes.outage(node, limits))]
    scopes = node_causes.limits_by_node(nodes, limits)
    for usual in node_causes.OUTAGES:
        by_kind = defaultdict(list)
        for node in (node for each, node in out if each is usual):
            by_kind[node_causes.as_tuned(usual, scopes[node.name])].append(node)
        for kind, own in by_kind.items():
            yield _outage(kind, own)


def _outage(kind: node_causes.OutageKind, nodes: Sequence[Node]) -> Finding:
    title = f"{words.count(len(nodes), 'node is', 'nodes are')} {kind.phrase}"
    key, groups = f"{kind.code}-{kind.severity}", _by_reason(nodes)
    sentences = [
        cells.joined(
            [_names(key, reason, alike), f': "{reason}".' if reason else ": no reason given."]
        )
        for reason, alike in groups[:3]
    ]
    if others := [node for _, alike in groups[3:] for node in alike]:
        more = cells.leading_to(_listing(key, title, others), cells.text(f"{len(others):,} more"))
        verb = "has" if len(others) == 1 else "have"
        reasons = f" {verb} {words.count(len(groups) - 3, 'other reason')}."
        sentences.append(cells.joined([more, reasons]))
    evidence = cells.joined(sentences, " ")
    links = [Link("node", nodes[0].name)] if len(nodes) == 1 else []
    every = None if links else _listing(f"all-{key}", title, nodes)
    return Finding(title, kind.because(evidence.text), links, pieces=evidence.pieces, every=every)


def _by_reason(nodes: Sequence[Node]) -> list[tuple[str, list[Node]]]:
    groups = defaultdict(list)
    for node in nodes:
        is_silent = "not_responding" in node.flags
        groups[cells.shortened(node.reason) or ("Not responding" if is_silent else "")].append(node)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _names(key: str, reason: str, nodes: Sequence[Node]) -> Cell:
    """Such as `c1, c2 and 12 more`. These nodes have the same reason."""
    shown = cells.joined([cells.named("node", each.name) for each in nodes[:MAX_NAMES]], ", ")
    title = f'Nodes with the reason "{reason}"' if reason else "Nodes without a reason"
    if rest := _listing(f"{key}-{reason}", title, nodes[MAX_NAMES:]):
        more = cells.leading_to(rest, cells.text(f"{rest.count:,} more"))
        shown = cells.joined([shown, " and ", more])
    return replace(shown, value=[each.name for each in nodes])


def _reasons(by_status: Mapping[str, Sequence[Node]], limits: Thresholds) -> Table:
    groups = [
        (status, reason, nodes)
        for status in reversed(NODE_STATUSES.values())
        if status.unavailable_state
        for reason, nodes in _by_reason(by_status.get(status.code, ()))
    ]

    def row(group: tuple[NodeStatus, str, list[Node]]) -> Row:
        status, reason, nodes = group
        return {
            Field("nodes", "Nodes"): _names(status.code, reason, nodes),
            Field("status", "Status"): cells.state(
                status.code, (node_causes.outage(nodes[0], limits) or status).severity
            ),
            Field("reason", "Reason"): cells.text(reason),
            Field("since_time", "Since"): cells.instant(
                min((node.reason_time for node in nodes if node.reason_time), default=None)
            ),
        }

    return Table.of("nodes_out_of_service", "Nodes out of service", groups, row, MAX_REASONS)


def _grid(nodes: Sequence[Node], by_status: Mapping[str, Sequence[Node]]) -> Grid:
    """In a large cluster a square stands for several nodes, which all have the same status."""
    lists = {
        status: _listing(status, f"Nodes with the status {words.label(status)}", by_status[status])
        for status in NODE_STATUSES
        if status in by_status
    }
    step = math.ceil(len(nodes) / MAX_SQUARES)
    if step <= 1:
        squares = [_square([node], 0) for node in nodes]
    else:
        squares = [
            _square(by_status[status][start : start + step], start)
            for status in lists
            for start in range(0, len(by_status[status]), step)
        ]
    return Grid("nodes", "Nodes", lists, squares, step)


def _square(nodes: Sequence[Node], start: int) -> Square:
    """`start` is the place of the first among the nodes of its status."""
    status, name = nodes[0].status.code, nodes[0].name
    if len(nodes) == 1:
        return Square(status, f"{name[:40]}: {words.label(status)}", Link("node", name))
    link = Link("list", status, (("rows", f"{start + 1}-{start + len(nodes)}"),))
    return Square(status, f"{name[:40]} and {len(nodes) - 1} more: {words.label(status)}", link)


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

    def row(partition: Partition) -> Row:
        name, use = partition.name, use_of(members[partition.name])
        own = _listing(f"partition-{name}", f"Nodes of the partition {name}", members[name])
        return {
            Field("partition", "Partition"): cells.named("partition", name),
            Field("state", "State"): cells.state(
                partition.state, "good" if partition.state == "up" else "warning"
            ),
            **use,
            IN_SERVICE: cells.leading_to(own, use[IN_SERVICE]),
            Field("running_jobs", "Running"): _count(counts, name, "running"),
            Field("waiting_jobs", "Waiting"): _count(counts, name, "waiting"),
            Field("time_limit_seconds", "Time limit"): cells.duration(partition.time_limit),
        }

    closed = defaultdict(list)
    for each in partitions:
        if kind := closure(each, members[each.name], limits):
            closed[kind].append(each)
    findings = [_closed(kind, alike, counts or Counter()) for kind, alike in closed.items()]
    return Part(findings, [Table.of("partitions", "Partitions", partitions, row, MAX_PARTITIONS)])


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
    who = f"Partition {names[0]} has" if len(names) == 1 else f"{len(names)} partitions have"
    if len(names) > 1:
        cause = replace(cause, evidence=f"{', '.join(names)}: {evidence}")
    return Finding(f"{who} the state {state}", cause, [Link("partition", each) for each in names])
