"""The nodes' part of the status."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from exporter.core.withholding import Withheld
from exporter.explain import words
from exporter.explain.cause import Cause, Severity
from exporter.explain.reports import cells
from exporter.explain.reports.model import Field, Finding, Grid, Part, Row, Square, Table
from exporter.rules.thresholds import Thresholds
from exporter.slurm.cluster_model import Node

MAX_SQUARES = 2000
MAX_REASONS = 20

# The first status whose flags a node has is its status, as in the dashboards.
_STATUS_BY_FLAGS = (
    ("maintenance", {"maintenance", "reboot_requested", "reboot_issued"}),
    ("power_saving", {"power_down"}),
    ("drained", {"drain", "fail", "invalid_reg"}),
    ("power_saving", {"powered_down", "powering_down", "powering_up"}),
    ("down", {"not_responding"}),
)
_ORDER = ("allocated", "mixed", "idle", "power_saving", "maintenance", "drained", "down")
_LOST: dict[str, tuple[Severity, str]] = {
    "down": ("warning", "Check the machine and its slurmd, and then resume it with scontrol."),
    "drained": ("info", "Fix what the reason names, and then resume it with scontrol."),
}
IN_SERVICE = Field("nodes_in_service", "Nodes in service")


def status_of(node: Node) -> str:
    flagged = (status for status, flags in _STATUS_BY_FLAGS if not flags.isdisjoint(node.flags))
    status = next(flagged, node.state) if node.flags and node.state != "future" else node.state
    return "down" if status == "error" else status


def part(nodes: Sequence[Node], withheld: Withheld) -> Part:
    totals = use_of(nodes)
    if withheld.labels:
        public = {name: cell for name, cell in totals.items() if name != IN_SERVICE}
        return Part(totals=public, notes=[f"Nodes are not shown, because {withheld.reason}."])
    by_status: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        by_status[status_of(node)].append(node)
    sections = (_grid(nodes, by_status), _reasons(by_status))
    return Part(list(_findings(by_status)), sections, totals)


def use_of(nodes: Sequence[Node]) -> Row:
    """A sum is unknown if one of its parts is."""
    installed = [node for node in nodes if node.state != "future"]
    held_gpus = (
        None if node.allocated_gpus is None else sum(count for _, count in node.allocated_gpus)
        for node in installed
        if node.gpus
    )
    return {
        IN_SERVICE: cells.part_of(sum(node.is_in_service for node in installed), len(installed)),
        Field("cpus_in_use", "CPUs in use"): cells.part_of(
            cells.total(node.allocated_cpus for node in installed),
            cells.total(node.cpus for node in installed),
        ),
        Field("gpus_in_use", "GPUs in use"): cells.part_of(
            cells.total(held_gpus), sum(count for node in installed for _, count in node.gpus)
        ),
    }


def _findings(by_status: Mapping[str, Sequence[Node]]) -> Iterator[Finding]:
    installed = sum(len(nodes) for status, nodes in by_status.items() if status != "future")
    lost = sum(len(by_status.get(status, ())) for status in _LOST)
    if lost >= max(Thresholds.lost_nodes, Thresholds.lost_node_share * installed):
        evidence = f"{lost:,} of {installed:,} nodes are down or drained, and start no new job."
        next_step = "Look for what they share, such as a switch, a file system or a health check."
        cause = Cause("many_nodes_lost", evidence, next_step, "critical")
        yield Finding("A large part of the cluster is out of service", cause)
    for status, (severity, next_step) in _LOST.items():
        if nodes := by_status.get(status):
            groups = _by_reason(nodes)
            evidence = " ".join(
                f'{_names(alike)}: "{reason}".' if reason else f"{_names(alike)}: no reason given."
                for reason, alike in groups[:3]
            )
            if len(groups) > 3:
                evidence += f" The others have {words.count(len(groups) - 3, 'other reason')}."
            title = f"{words.count(len(nodes), 'node is', 'nodes are')} {status}"
            yield Finding(title, Cause(f"node_{status}", evidence, next_step, severity))


def _by_reason(nodes: Sequence[Node]) -> list[tuple[str, list[Node]]]:
    groups = defaultdict(list)
    for node in nodes:
        is_silent = "not_responding" in node.flags
        groups[cells.shortened(node.reason) or ("Not responding" if is_silent else "")].append(node)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _names(nodes: Sequence[Node]) -> str:
    return words.some([node.name for node in nodes])


def _reasons(by_status: Mapping[str, Sequence[Node]]) -> Table:
    groups = [
        (status, reason, nodes)
        for status in (*_LOST, "maintenance")
        for reason, nodes in _by_reason(by_status.get(status, ()))
    ]
    rows = [
        {
            Field("nodes", "Nodes"): cells.names([node.name for node in nodes]),
            Field("status", "Status"): cells.state(status, _LOST.get(status, ("info",))[0]),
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
    order = [status for status in dict.fromkeys((*_ORDER, *by_status)) if status in by_status]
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
    status = status_of(nodes[0])
    others = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
    return Square(status, f"{nodes[0].name[:40]}{others}: {status.replace('_', ' ')}")
