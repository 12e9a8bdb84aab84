from exporter.core.thresholds import Thresholds
from exporter.rules.promql import DOWN_NODES, DRAINED_NODES, PLANNED_NODES, SAME_JOB, SAME_NODE
from tools.dashboards.board import Board, Collapsed, unfiltered
from tools.dashboards.boards import common
from tools.dashboards.boards.node_panels import Nodes
from tools.dashboards.panels import (
    ANY_IS_BAD,
    ANY_IS_NOTABLE,
    BYTES,
    COUNT,
    INSTANT,
    NEUTRAL,
    PLAIN,
    graph,
    highest,
    split,
)
from tools.dashboards.pictures import timeline
from tools.dashboards.tables import Column, table
from tools.dashboards.totals import in_range

_FAILING = [(None, "text"), (Thresholds().failing_users, "red")]

_NODES = Nodes(by_partition=True)


def _allocation(resource: str) -> dict[str, str]:
    return {
        "Allocated": _NODES.sum_of(f"allocated_{resource}"),
        "Capacity": _NODES.sum_of(f"capacity_{resource}"),
    }


def _ended(outcome: str) -> str:
    return in_range(f'slurm_node_jobs_ended_total{{outcome="{outcome}"}}')


_ANSWER = [
    _NODES.count(
        "Nodes", "Installed nodes, in any state.", 'slurm_node_state{state!="future"}', NEUTRAL, 3
    ),
    _NODES.count_unusable(3),
    _NODES.count(
        "Of those, down",
        "Nodes that are down or do not respond, and are not in maintenance.",
        DOWN_NODES,
        ANY_IS_BAD,
        3,
    ),
    _NODES.count(
        "Drained",
        "Nodes that take no new job, other than for maintenance, a reboot or power saving.",
        DRAINED_NODES,
        ANY_IS_NOTABLE,
        3,
    ),
    _NODES.count(
        "In maintenance",
        "In a maintenance reservation, or to be rebooted.",
        PLANNED_NODES,
        NEUTRAL,
        3,
    ),
    _NODES.allocated("CPUs allocated", "cpus", 3),
    _NODES.allocated("Memory allocated", "memory_bytes", 3),
    _NODES.allocated("GPUs allocated", "gpus", 3),
    _NODES.grid(),
    _NODES.unusable_table(14),
    _NODES.by_status(10),
]

_FAULTS = [
    timeline(
        "When nodes were out of service",
        "A fault that is shorter than a step of the graph can be missed.",
        "{{node}} {{status}}",
        highest(_NODES.unusable, "node status"),
        width=14,
    ),
    table(
        "Where jobs fail",
        "Runs that ended in the time range. Failing users are those whose jobs failed within "
        "2 minutes on this node, and succeed elsewhere. A job that succeeds there resets them.",
        "node",
        [
            Column("Failed", _NODES.chosen(f"{_ended('failed')} > 0")),
            Column("Completed", _ended("completed")),
            Column("Failing users", "slurm_node_failing_users", levels=_FAILING),
        ],
        width=10,
    ),
]

_ALLOCATION = [
    graph(
        "CPUs",
        "A load far below what is allocated means idle jobs; far above, too many threads.",
        COUNT,
        _allocation("cpus") | {"Load": _NODES.sum_of("load")},
    ),
    graph(
        "Memory",
        "Free is the operating system's figure, which leaves out its caches.",
        BYTES,
        _allocation("memory_bytes") | {"Free": _NODES.sum_of("unused_memory_bytes")},
    ),
    graph("GPUs", "Of all types.", COUNT, _allocation("gpus")),
]

_EACH_NODE = [
    table(
        "Nodes",
        "Those with the most CPUs allocated first.",
        "node",
        [
            Column(
                "CPUs allocated",
                f"{_NODES.statuses} * {SAME_NODE} group_left () slurm_node_allocated_cpus",
            ),
            Column("CPUs", "slurm_node_capacity_cpus"),
            Column("Load", "slurm_node_load", PLAIN),
            Column("Memory allocated", "slurm_node_allocated_memory_bytes", BYTES),
            Column("Memory", "slurm_node_capacity_memory_bytes", BYTES),
            Column("GPUs allocated", "slurm_node_allocated_gpus"),
            Column("GPUs", "slurm_node_capacity_gpus"),
            Column("Booted", "1000 * slurm_node_boot_time_seconds", INSTANT),
        ],
        about="status",
        height=10,
    ),
    table(
        "Jobs on these nodes",
        "The largest first. CPUs are the job's over all of its nodes." + common.FIRST_JOBS,
        "job_id",
        [
            Column(
                "CPUs",
                common.named_jobs(
                    f"slurm_job_cpus and {SAME_JOB} {_NODES.chosen('slurm_job_node_info')}",
                    unfiltered("partition"),
                ),
            ),
            Column("Nodes here", "slurm_job_node_info"),
            Column("GPUs here", "slurm_job_gpu_info"),
            common.RAN_FOR,
        ],
        about="name user",
        is_cut=True,
        width=16,
    ),
    split(
        "Flags",
        "Slurm's flags beside the base state. A node may have several.",
        COUNT,
        _NODES.chosen("slurm_node_flag"),
        "flag",
    ),
]

_HARDWARE = [
    graph("Power", "Where the site gathers it.", "watt", {"Power": _NODES.sum_of("power_watts")}),
    table(
        "Other GRES",
        "Shards, MPS shares and each other generic resource but GPUs.",
        "gres type",
        [
            Column("Capacity", _NODES.chosen("slurm_node_capacity_gres")),
            Column("Allocated", _NODES.chosen("slurm_node_allocated_gres")),
        ],
        width=10,
    ),
    table(
        "Features",
        "What jobs can ask for with --constraint.",
        "feature",
        [Column("Nodes", _NODES.chosen("slurm_node_feature_info"))],
        width=6,
    ),
]

BOARD = Board(
    "nodes",
    "Nodes",
    "What state are the nodes in, why, and what do they hold?",
    {
        "": _ANSWER,
        "Faults": _FAULTS,
        "Allocation": _ALLOCATION,
        "Each node and its jobs": Collapsed(_EACH_NODE),
        "Power, other GRES and features": Collapsed(_HARDWARE),
    },
    {"partition": "slurm_node_partition_info", "node": "slurm_node_state"},
)
