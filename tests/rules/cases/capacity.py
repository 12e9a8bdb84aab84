"""Cases for drains and for lost capacity, on 4 GPU nodes and 16 others."""

from tests.rules.cases.model import Case, Fires, Given

_GPU_NODES = ("g1", "g2", "g3", "g4")
_CPU_NODES = tuple(f"c{number}" for number in range(16))
_NHC = "NHC: check_nv_healthmon failed"
_DOWN = "slurm_partition_state partition=gpu state=down"

_SITE: Given = {
    **{f"slurm_node_state state=idle node={node}": 1 for node in (*_GPU_NODES, *_CPU_NODES)},
    **{
        f"slurm_node_partition_info partition={partition} node={node}": 1
        for partition, nodes in {"gpu": _GPU_NODES, "all": (*_GPU_NODES, *_CPU_NODES)}.items()
        for node in nodes
    },
    **{f"slurm_node_capacity_gpus gpu_type=a100 node={node}": 4 for node in _GPU_NODES[:3]},
    "slurm_node_capacity_gpus gpu_type=h100 node=g4": 8,
    **{
        f"slurm_partition_capacity_gpus partition={partition} gpu_type={kind}": count
        for partition in ("gpu", "all")
        for kind, count in {"a100": 12, "h100": 8}.items()
    },
}


def _drained(reason: str, *nodes: str) -> Given:
    return {
        **{f"slurm_node_flag flag=drain node={node}": 1 for node in nodes},
        **{f"slurm_node_reason_info 'reason={reason}' node={node}": 1 for node in nodes},
    }


def _instead(reason: str, *nodes: str) -> Given:
    return {**dict.fromkeys(_drained(_NHC, *_GPU_NODES)), **_drained(reason, *nodes)}


_IN_MAINTENANCE = {f"slurm_node_flag flag=maintenance node={node}": 1 for node in _GPU_NODES}

CASES: list[Case] = [
    *(
        Fires(
            "SlurmNodeDrained",
            "warning",
            11,
            {**_SITE, **_drained(reason, "g1")},
            f"node=g1 partition=gpu 'reason={reason}'",
            f'Node g1{{cluster}} is drained for a fault: "{reason}".',
            near_misses,
        )
        for reason, near_misses in {
            _NHC: {
                "it is for planned work": _instead("Firmware update", "g1"),
                "a person gave another reason": _instead("default image for Ann", "g1"),
            },
            "Kill task failed": {},
            "NHC: kernel update is missing": {},
        }.items()
    ),
    Fires(
        "SlurmNodeDrained",
        "info",
        11,
        {**_SITE, **_drained("Maintenance", "c1")},
        "node=c1 partition=all reason=Maintenance",
        'Node c1{cluster} is out of service: "Maintenance".',
    ),
    Fires(
        "SlurmPartitionDown",
        "warning",
        11,
        {**_SITE, _DOWN: 1},
        "partition=gpu state=down",
        "Partition gpu{cluster} is down, so it starts no jobs.",
        {
            "it is soon up again": {_DOWN: "1x8 stale"},
            "its nodes are in a maintenance reservation": _IN_MAINTENANCE,
            "its nodes are drained for planned work": _drained("maintenance", *_GPU_NODES),
        },
    ),
    Fires(
        "SlurmPartitionDown",
        "warning",
        11,
        {_DOWN: 1, "slurm_node_capacity_gpus gpu_type=a100 node=": 12},  # PrivateData=nodes
        "partition=gpu state=down",
        "Partition gpu{cluster} is down, so it starts no jobs.",
    ),
    Fires(
        "SlurmPartitionCapacityLost",
        "warning",
        11,
        {**_SITE, **_drained(_NHC, *_GPU_NODES)},
        "partition=gpu",
        "Partition gpu{cluster} has 100% of its nodes down or drained.",
        {
            "one node is drained": _instead(_NHC, "g1"),
            "they are drained for planned work": _instead("driver upgrade", *_GPU_NODES),
            "they are in a maintenance reservation": _IN_MAINTENANCE,
        },
    ),
    Fires(
        "SlurmPartitionCapacityLost",
        "warning",
        11,
        {**_SITE, **_drained("unplanned outage", "g1", "g2")},
        "partition=gpu",
        "Partition gpu{cluster} has 50% of its nodes down or drained.",
    ),
    Fires(
        "SlurmGpuCapacityLost",
        "warning",
        11,
        {**_SITE, **_drained(_NHC, "g4")},
        "gpu_type=h100 partition=gpu",
        "100% of the h100 GPUs{cluster} are on nodes that are down or drained.",
        {
            "a third of a type is lost": _instead(_NHC, "g1"),
            "it is drained for planned work": _instead("scheduled work", "g4"),
        },
    ),
]
