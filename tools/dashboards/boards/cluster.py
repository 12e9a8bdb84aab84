from exporter.rules.promql import NO_JOBS, once
from tools.dashboards.board import Board
from tools.dashboards.boards import common
from tools.dashboards.boards.common import JOBS_ARE_READ, NEAR_FULL, RUNNING
from tools.dashboards.boards.node_panels import Nodes
from tools.dashboards.panels import (
    ANY_IS_BAD,
    COUNT,
    INSTANT,
    RATIO,
    SECONDS,
    YES_NO,
    graph,
    split,
    stat,
    summed_or,
)
from tools.dashboards.tables import Column, table

_NODES = Nodes(by_partition=False)

_ANSWER = [
    stat(
        "Sources down",
        "Sources that no replica can read, or 1 if no exporter answers. While this is above 0, "
        "some figures here are missing: see the Exporter dashboard.",
        f"""
        sum(
          {once('hpc_exporter_source_up{source!~"manager:.*"}', "source")} == bool 0
          or {once("up")} == bool 0
        )
        """,
        levels=ANY_IS_BAD,
    ),
    _NODES.count_unusable(),
    _NODES.allocated("CPUs allocated", "cpus"),
    _NODES.allocated("GPUs allocated", "gpus"),
    stat(
        "Jobs running",
        "Jobs in the state running.",
        summed_or(NO_JOBS, f"slurm_queue_jobs{RUNNING}"),
        trend_while=JOBS_ARE_READ,
    ),
    common.jobs_pending(),
    common.firing_alerts("Alerts for operators: those that name no user.", 'user=""', "", 10),
    _NODES.unusable_table(14),
    _NODES.grid(),
]

_FULLNESS = [
    graph(
        "Allocated",
        "What jobs hold, of all that the nodes have.",
        RATIO,
        {
            "CPUs": _NODES.allocated_share("cpus"),
            "Memory": _NODES.allocated_share("memory_bytes"),
            "GPUs": _NODES.allocated_share("gpus"),
        },
    ),
    split("Jobs", "Jobs that have not ended, by state.", COUNT, "slurm_queue_jobs", "state"),
    _NODES.by_status(8),
    table(
        "Partitions",
        "Partitions may share nodes and pending jobs, so these rows do not add up. Free means not "
        "allocated, on a node in service. A stranded GPU is free, but its node lacks the CPUs or "
        "the memory that the partition's GPU jobs ask for.",
        "partition",
        [
            Column("", "slurm_partition_state"),
            Column("Nodes", "slurm_partition_capacity_nodes"),
            Column(
                "Out of service",
                'slurm_partition_state_nodes{state=~"down|drained|draining|maintenance"}',
            ),
            Column(
                "Not free",
                "1 - slurm_partition_available_cpus / (slurm_partition_capacity_cpus > 0)",
                RATIO,
                NEAR_FULL,
            ),
            Column("Free CPUs", "slurm_partition_available_cpus"),
            Column("GPUs", "slurm_partition_capacity_gpus"),
            Column("Free GPUs", "slurm_partition_available_gpus"),
            Column("Stranded", "slurm_partition_stranded_gpus"),
            Column("Running", f"slurm_queue_jobs{RUNNING}"),
            Column("Pending", "slurm_partition_waiting_jobs"),
            Column("Longest wait", "slurm_partition_longest_wait_seconds", SECONDS),
            Column("Time limit", "slurm_partition_time_limit_seconds", SECONDS),
        ],
        about="state",
        height=7,
    ),
]

_SET_ASIDE = [
    table(
        "Reservations",
        "Present and future reservations, the earliest first.",
        "reservation",
        [
            Column("Start", "1000 * slurm_reserved_start_time_seconds", INSTANT),
            Column("End", "1000 * slurm_reserved_end_time_seconds", INSTANT),
            Column("Active", "slurm_reserved_active", YES_NO),
            Column("Nodes", "slurm_reserved_nodes"),
        ],
        lowest_first=True,
        width=14,
        height=6,
    ),
    table(
        "Licences",
        "Licences that Slurm hands out, the scarcest first.",
        "license",
        [
            Column("Free", "slurm_licenses_available"),
            Column("Allocated", "slurm_licenses_allocated"),
            Column("Total", "slurm_licenses_capacity"),
        ],
        lowest_first=True,
        width=10,
        height=6,
    ),
]

BOARD = Board(
    "cluster",
    "Cluster",
    "Is it healthy and full? What is down, and why?",
    {
        "": _ANSWER,
        "How full": _FULLNESS,
        "Reservations and licences": _SET_ASIDE,
    },
)
