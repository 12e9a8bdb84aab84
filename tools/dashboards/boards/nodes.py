from exporter.rules.promql import DRAINED_NODES, SAME_NODE
from tools.dashboards.board import Board
from tools.dashboards.boards import common
from tools.dashboards.panels import (
    ANY_IS_NOTABLE,
    BYTES,
    COUNT,
    INSTANT,
    PLAIN,
    graph,
    split,
    stat,
    summed,
)
from tools.dashboards.tables import MOST_ROWS, Column, table


def _allocation(resource: str) -> dict[str, str]:
    return {
        "Allocated": summed(f"slurm_node_allocated_{resource}"),
        "Capacity": summed(f"slurm_node_capacity_{resource}"),
    }


_ANSWER = [
    stat("Nodes", "Installed nodes, in any state.", summed('slurm_node_state{state!="future"}')),
    common.nodes_down(),
    common.node_count(
        "Nodes drained",
        "Nodes that take no new job, other than for maintenance, a reboot or power saving.",
        DRAINED_NODES,
        ANY_IS_NOTABLE,
    ),
    common.allocated("CPUs allocated", "cpus"),
    common.allocated("Memory allocated", "memory_bytes"),
    common.allocated("GPUs allocated", "gpus"),
]

_ALLOCATION = [
    graph(
        "CPUs",
        "A load far below what is allocated means idle jobs; far above, too many threads.",
        COUNT,
        _allocation("cpus") | {"Load": summed("slurm_node_load")},
    ),
    graph(
        "Memory",
        "Free is the operating system's figure, which leaves out its caches.",
        BYTES,
        _allocation("memory_bytes") | {"Free": summed("slurm_node_unused_memory_bytes")},
    ),
    graph("GPUs", "Of all types.", COUNT, _allocation("gpus")),
    table(
        "Nodes",
        f"The {MOST_ROWS} with the most CPUs allocated. For others, use the node variable.",
        "node",
        [
            Column(
                "CPUs allocated",
                f"{common.NODE_STATUS} * {SAME_NODE} group_left () slurm_node_allocated_cpus",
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
        "The largest first. CPUs are the job's over all of its nodes.",
        "job_id",
        [
            Column(
                "CPUs",
                common.named_jobs(
                    "slurm_job_cpus and on (cluster, instance, job_id) slurm_job_node_info"
                ),
            ),
            Column("Nodes here", "slurm_job_node_info"),
            Column("GPUs here", "slurm_job_gpu_info"),
            common.RAN_FOR,
        ],
        about="name user",
        width=16,
    ),
    split(
        "Flags",
        "Slurm's flags beside the base state. A node may have several.",
        COUNT,
        "slurm_node_flag",
        "flag",
    ),
]

BOARD = Board(
    "nodes",
    "Nodes",
    "What state are the nodes in, why, and what do they hold?",
    {
        "": _ANSWER,
        "State": [common.nodes_out_of_service(14), common.nodes_by_status(10)],
        "Allocation": _ALLOCATION,
    },
    {"node": "slurm_node_state"},
)
