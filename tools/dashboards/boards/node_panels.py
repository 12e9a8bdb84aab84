"""The panels about nodes that the Cluster and Nodes dashboards share."""

from exporter.rules import promql
from exporter.rules.promql import SAME_NODE, each_node, nested, with_node_reason
from exporter.slurm.cluster import NODE_STATUSES
from tools.dashboards.board import unfiltered
from tools.dashboards.panels import (
    ANY_IS_NOTABLE,
    COUNT,
    INSTANT,
    RATIO,
    Levels,
    Panel,
    highest,
    split,
    stat,
    summed,
    summed_or,
)
from tools.dashboards.pictures import node_grid
from tools.dashboards.tables import Column, table

_UNUSABLE = promql.in_status(code for code, each in NODE_STATUSES.items() if each.unavailable_state)
# What 0.2.0 recorded has no status, so the state and the commonest flags stand in for it.
_BEFORE_0_3 = promql.node_status(
    ("maintenance", promql.flagged("maintenance")),
    ("down", promql.in_state("down")),
    ("drained", promql.flagged("drain")),
    ("power_saving", promql.flagged("powered_down")),
)
_STATUSES = f"slurm_node_status or {SAME_NODE} {nested(_BEFORE_0_3)}"
_NO_NODES = f"0 * {promql.once('slurm_node_status')}"
_IN_OTHER_PARTITIONS = f"""
    slurm_node_partition_info{{{unfiltered("partition")}}} @ end()
    unless {SAME_NODE} slurm_node_partition_info @ end()
"""


class Nodes:
    """With `by_partition`, the partition variable narrows the nodes, which have no such label."""

    def __init__(self, *, by_partition: bool) -> None:
        self._by_partition = by_partition
        self.statuses = self.chosen(_STATUSES)
        self.unusable = self.chosen(_UNUSABLE)

    def chosen(self, expression: str) -> str:
        if not self._by_partition:
            return nested(expression)
        return nested(f"{nested(expression)}\nunless {SAME_NODE} {nested(_IN_OTHER_PARTITIONS)}")

    def sum_of(self, name: str) -> str:
        return summed(self.chosen(f"slurm_node_{name}"))

    def allocated_share(self, resource: str) -> str:
        held, capacity = self.sum_of(f"allocated_{resource}"), self.sum_of(f"capacity_{resource}")
        return f"{held}\n/ {capacity}"

    def allocated(self, title: str, resource: str, width: int = 4) -> Panel:
        description = "What jobs hold, of all that the nodes have; nodes out of service count too."
        share, gate = self.allocated_share(resource), f"slurm_node_allocated_{resource}"
        return stat(title, description, share, RATIO, width=width, trend_while=gate)

    def count(self, title: str, description: str, nodes: str, levels: Levels, width: int) -> Panel:
        number = summed_or(_NO_NODES, each_node(self.chosen(nodes)))
        return stat(title, description, number, levels=levels, width=width)

    def count_unusable(self, width: int = 4) -> Panel:
        description = "Nodes that are down, drained or in maintenance: the rows of the table below."
        return self.count("Out of service", description, _UNUSABLE, ANY_IS_NOTABLE, width)

    def grid(self) -> Panel:
        return node_grid(
            "Every node",
            "Green is allocated, light green mixed, blue idle, grey saving power, purple in "
            "maintenance, orange draining or drained, and red down. Click a node to open it.",
            highest(self.statuses, "cluster node status"),
        )

    def by_status(self, width: int) -> Panel:
        description = "Each node once: maintenance goes before down, and down before drained."
        return split("Nodes by status", description, COUNT, self.statuses, "status", width)

    def unusable_table(self, width: int) -> Panel:
        return table(
            "What is out of service, and why",
            "Nodes that are down, drained or in maintenance, with the reason that Slurm holds.",
            "node",
            [
                Column("", with_node_reason(self.unusable)),
                Column("Since", "1000 * slurm_node_reason_time_seconds", INSTANT),
                Column("CPUs", "slurm_node_capacity_cpus"),
            ],
            about="status reason",
            width=width,
        )
