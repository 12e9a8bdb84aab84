"""Free GPUs that no job can use, because their node has no CPU or memory left for it."""

from collections.abc import Sequence

from exporter.core.collector import Collector
from exporter.core.inputs import Maybe
from exporter.core.metrics import Samples, Table
from exporter.slurm import inputs, privacy
from exporter.slurm.cluster_model import JobDefaults, Node, Partition
from exporter.slurm.config import SlurmConfig

STRANDED = Table("node", "partition").gauge(
    "slurm_partition_stranded_gpus",
    "Free GPUs that a job cannot get, because their node lacks the CPUs or the memory that a job "
    "gets by default. They are a part of slurm_partition_available_gpus (DefCpuPerGPU, "
    "DefMemPerGPU, DefMemPerCPU, DefMemPerNode).",
    "gpu_type",
)


def build(
    nodes: Sequence[Node], partitions: Sequence[Partition] | None, config: SlurmConfig | None
) -> Samples:
    samples, unknown = Samples(), set()
    site = config.job_defaults if config else None
    defaults = {each.name: _merged(each.defaults, site) for each in partitions or ()}
    counts_memory = config is None or config.schedules_memory
    for node in nodes:
        for gpu_type, installed in node.gpus if node.state != "future" else ():
            held = dict(node.allocated_gpus or ()).get(gpu_type)
            for partition in node.partitions:
                count: int | None = 0
                if node.status.takes_jobs:
                    free = None if held is None else max(installed - held, 0)
                    count = free and _stranded(node, free, defaults.get(partition), counts_memory)
                samples.add(STRANDED, (partition, gpu_type), count)
                if count is None:
                    unknown.add((partition, gpu_type))
    for labels in unknown:  # a sum over some of the nodes would be too low
        samples[STRANDED].pop(labels, None)
    return samples


def _merged(own: JobDefaults, site: JobDefaults | None) -> JobDefaults | None:
    if site is None:
        return None
    memory = own if own.memory_per_cpu or own.memory_per_node else site
    return JobDefaults(
        own.cpus_per_gpu or site.cpus_per_gpu,
        own.memory_per_gpu or site.memory_per_gpu,
        memory.memory_per_cpu,
        memory.memory_per_node,
    )


def _stranded(
    node: Node, free: int, defaults: JobDefaults | None, counts_memory: bool
) -> int | None:
    """The free GPUs beyond those that one job with the default request could take."""
    if node.cpus is None or node.allocated_cpus is None:
        return None
    cpus = node.cpus - node.allocated_cpus
    if cpus <= 0:
        return free
    if defaults is None:
        return None if node.allocated_cpus else 0
    if node.memory_bytes is None or node.allocated_memory_bytes is None:
        return None
    memory = node.memory_bytes - node.allocated_memory_bytes
    for usable in range(free, 0, -1):
        needed_cpus = usable * defaults.cpus_per_gpu or 1
        needed_memory = (
            usable * defaults.memory_per_gpu
            or needed_cpus * defaults.memory_per_cpu
            or defaults.memory_per_node
            or node.memory_bytes  # with no default, a job gets all of the node's memory
        )
        if needed_cpus <= cpus and (needed_memory <= memory or not counts_memory):
            return free - usable
    return free


COLLECTOR = Collector(
    "node",
    inputs=[inputs.NODES, Maybe(inputs.PARTITIONS), Maybe(inputs.CONFIG)],
    privacy=privacy.NODES,
    build=build,
)
