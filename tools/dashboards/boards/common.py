"""Expressions and panels that several dashboards have."""

from exporter.rules import promql
from exporter.rules.promql import NO_NODES, SAME_NODE, each_node, labelled, nested, with_node_reason
from tools.dashboards.panels import (
    ANY_IS_BAD,
    CLOCK,
    COUNT,
    INSTANT,
    RATIO,
    Levels,
    Panel,
    split,
    stat,
    summed,
    summed_or,
)
from tools.dashboards.tables import Column, table

RUNNING, PENDING = '{state="running"}', '{state="pending"}'
JOB_FILTERS = dict.fromkeys(("partition", "account", "user"), "slurm_queue_jobs")
NEAR_FULL: Levels = [(None, "text"), (0.8, "orange"), (0.95, "red")]
LOW_USE: Levels = [(None, "red"), (0.25, "orange"), (0.6, "green")]

# A probe reports the coverage of its one job.
USAGE_COVERAGE = """
    hpc_exporter_usage_coverage_ratio unless on (cluster, instance) hpc_exporter_probe_job_found
"""
MAYBE_CACHE = (
    " On many sites this includes the file cache, so a high figure does not show that a job "
    "needs the memory."
)
RAN_FOR = Column("Ran for", "slurm_job_runtime_seconds", CLOCK)
NODE_STATUS = nested(promql.NODE_STATUS)


def named_jobs(expression: str) -> str:
    """Adds each job's name and owner, by which the variables also narrow it."""
    return labelled(expression, "job_id", "name user account partition", "slurm_job_info")


def jobs_pending() -> Panel:
    description = "Pending jobs, held ones included. An array counts as its tasks."
    return stat(
        "Jobs pending", description, summed_or(promql.NO_JOBS, f"slurm_queue_jobs{PENDING}")
    )


def allocated_share(resource: str) -> str:
    held, capacity = f"slurm_node_allocated_{resource}", f"slurm_node_capacity_{resource}"
    return f"{summed(held)} / {summed(capacity)}"


def allocated(title: str, resource: str) -> Panel:
    description = "What jobs hold, of all that the nodes have; nodes out of service count too."
    return stat(title, description, allocated_share(resource), RATIO)


def node_count(title: str, description: str, nodes: str, levels: Levels = ANY_IS_BAD) -> Panel:
    return stat(title, description, summed_or(NO_NODES, each_node(nodes)), levels=levels)


def nodes_down() -> Panel:
    description = "Nodes that are down or do not respond, and are not drained or in maintenance."
    return node_count("Nodes down", description, promql.DOWN_NODES)


def nodes_by_status(width: int) -> Panel:
    description = "Each node once: maintenance goes before drained, and drained before down."
    return split("Nodes by status", description, COUNT, NODE_STATUS, "status", width)


def nodes_out_of_service(width: int) -> Panel:
    nodes = " or ".join(map(nested, (promql.DOWN_NODES, promql.DRAINED_NODES)))
    rows = with_node_reason(f"{NODE_STATUS}\nand {SAME_NODE} ({nodes} or {promql.PLANNED_NODES})")
    return table(
        "What is out of service, and why",
        "Nodes that are down, drained or in maintenance, with the reason that Slurm holds.",
        "node",
        [
            Column("", rows),
            Column("Since", "1000 * slurm_node_reason_time_seconds", INSTANT),
            Column("CPUs", "slurm_node_capacity_cpus"),
        ],
        about="status reason",
        width=width,
    )
