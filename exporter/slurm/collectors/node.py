"""Each node's state, capacity, use and hardware."""

from collections.abc import Sequence

from exporter.core.inputs import derived
from exporter.core.metrics import OMITTED, SUM, Samples, Table
from exporter.core.target import Collector
from exporter.slurm import privacy
from exporter.slurm.cluster import NODE_STATUSES, Node
from exporter.slurm.inputs import NODES

_node = Table("node", "node")
_amount = Table("node", "node", total=SUM)
STATUS = _node.gauge(
    "slurm_node_status",
    f"1 for the node's one status, which its state and flags come to: {', '.join(NODE_STATUSES)} "
    "(State).",
    "status",
)
STATE = _node.gauge(
    "slurm_node_state",
    "1 for the node's base state: idle, mixed, allocated, down, error, future or unknown. An idle "
    "node may still be drained: see slurm_node_status (State).",
    "state",
)
FLAG = _node.gauge(
    "slurm_node_flag",
    "1 for each flag that the node has in addition to its base state, such as drain, "
    "not_responding or powered_down (State).",
    "flag",
)
REASON = _node.gauge(
    "slurm_node_reason_info",
    "Always 1. The label says why the node is down, drained or failing (Reason).",
    "reason",
)
REASON_TIME = _node.gauge(
    "slurm_node_reason_time_seconds",
    "When the node got its reason for being down, drained or failing (Reason).",
)
PARTITION = _node.gauge(
    "slurm_node_partition_info",
    "Always 1, for each partition that the node is in (Partitions).",
    "partition",
)
BOOT_TIME = _node.gauge("slurm_node_boot_time_seconds", "When the node last booted (BootTime).")
CPUS = _amount.gauge(
    "slurm_node_capacity_cpus",
    "CPUs that jobs can use when the node is in service (CPUEfctv, else CPUTot).",
)
MEMORY = _amount.gauge(
    "slurm_node_capacity_memory_bytes",
    "Memory that jobs can use when the node is in service (RealMemory minus MemSpecLimit).",
)
GPUS = _amount.gauge(
    "slurm_node_capacity_gpus",
    "GPUs that jobs can use when the node is in service. A MIG slice counts as one (Gres).",
    "gpu_type",
)
ALLOCATED_CPUS = _amount.gauge(
    "slurm_node_allocated_cpus", "CPUs of the node that jobs hold (CPUAlloc)."
)
ALLOCATED_MEMORY = _amount.gauge(
    "slurm_node_allocated_memory_bytes", "Memory of the node that jobs hold (AllocMem)."
)
ALLOCATED_GPUS = _amount.gauge(
    "slurm_node_allocated_gpus",
    "GPUs of the node that jobs hold, whole or in part through shards or MPS (GresUsed, else "
    "AllocTRES).",
    "gpu_type",
)
GRES = _amount.gauge(
    "slurm_node_capacity_gres",
    "Generic resources that the node has, other than GPUs, such as shards and MPS shares (Gres).",
    "gres type",
)
ALLOCATED_GRES = _amount.gauge(
    "slurm_node_allocated_gres",
    "Generic resources of the node, other than GPUs, that jobs hold. Slurm 22.05 reports shards "
    "and MPS shares in use only if they are in AccountingStorageTRES (GresUsed, else AllocTRES).",
    "gres type",
)
UNUSED_MEMORY = _node.gauge(
    "slurm_node_unused_memory_bytes",
    "Memory that the node's operating system reports as free. It is absent while the node is "
    "down, not responding or powered off (FreeMem).",
)
LOAD = _node.gauge(
    "slurm_node_load",
    "The node's load average. It is absent while the node is down, not responding or powered off "
    "(CPULoad).",
)


def build(nodes: Sequence[Node]) -> Samples:
    samples = Samples()
    for node in nodes:
        name = node.name
        own = (name,)
        samples[STATUS][name, node.status.code] = 1
        samples[STATE][name, node.state] = 1
        for flag in node.flags:
            samples[FLAG][name, flag] = 1
        for partition in node.partitions:
            samples[PARTITION][name, partition] = 1
        if node.reason:
            samples[REASON][name, node.reason] = 1
            samples.set(REASON_TIME, own, node.reason_time)
        if node.state == "future":  # not installed yet
            continue
        samples.set(BOOT_TIME, own, node.boot_time)
        samples.set(CPUS, own, node.cpus)
        samples.set(MEMORY, own, node.memory_bytes)
        samples.set(ALLOCATED_CPUS, own, node.allocated_cpus)
        samples.set(ALLOCATED_MEMORY, own, node.allocated_memory_bytes)
        for gpu_type, count in node.gpus:
            samples[GPUS][name, gpu_type] = count
        for gpu_type, count in node.allocated_gpus or ():
            samples[ALLOCATED_GPUS][name, gpu_type] = count
        for gres, kind, count in node.gres:
            samples[GRES][name, gres, kind] = count
        for gres, kind, count in node.allocated_gres:
            samples[ALLOCATED_GRES][name, gres, kind] = count
        if node.is_reporting:
            samples.set(LOAD, own, node.load)
            samples.set(UNUSED_MEMORY, own, node.free_memory_bytes)
    return samples


COLLECTOR = Collector("node", derived(build, NODES), privacy=privacy.NODES)


MAX_FEATURE_SERIES = 20_000

FEATURE = Table("node", "node").gauge(
    "slurm_node_feature_info",
    "Always 1, for each feature of the node that jobs can ask for with --constraint. There are at "
    f"most {MAX_FEATURE_SERIES} series, in the order of the nodes (AvailableFeatures).",
    "feature",
)
POWER = Table("node", "node", total=SUM).gauge(
    "slurm_node_power_watts",
    "The power that the node draws, if Slurm gathers it. It is absent while the node is down, not "
    "responding or powered off (CurrentWatts).",
)


def build_hardware(nodes: Sequence[Node]) -> Samples:
    samples, omitted = Samples(), 0
    features = samples[FEATURE]
    for node in nodes:
        if len(features) + len(node.features) > MAX_FEATURE_SERIES:
            omitted += 1
        else:
            features.update({(node.name, feature): 1 for feature in node.features})
        if node.is_reporting:
            samples.set(POWER, (node.name,), node.watts)
    if features:
        samples.set(OMITTED, ("node",), omitted)
    return samples


HARDWARE_COLLECTOR = Collector("node", derived(build_hardware, NODES), privacy=privacy.NODES)
