"""Each partition's state, and totals over its nodes. What its jobs use is in `slurm_queue_*`."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from exporter.core.inputs import Scrape, derived, optional, step
from exporter.core.metrics import Samples, Table
from exporter.core.target import Collector
from exporter.slurm import inputs, privacy
from exporter.slurm.cluster import NODE_STATUSES, Node, Partition
from exporter.slurm.inputs import PARTITIONS
from exporter.slurm.stranded import FREE_GPUS, FreeGpus

_OVERLAP = "A node counts in each of its partitions, so do not add partitions up"

_partition = Table("node", "partition")
NODES = _partition.gauge(
    "slurm_partition_capacity_nodes",
    f"The number of nodes in the partition. {_OVERLAP} (Partitions).",
)
CPUS = _partition.gauge(
    "slurm_partition_capacity_cpus", f"CPUs of the partition's nodes. {_OVERLAP} (CPUEfctv)."
)
MEMORY = _partition.gauge(
    "slurm_partition_capacity_memory_bytes",
    f"Memory of the partition's nodes. {_OVERLAP} (RealMemory minus MemSpecLimit).",
)
GPUS = _partition.gauge(
    "slurm_partition_capacity_gpus",
    f"GPUs of the partition's nodes. {_OVERLAP} (Gres).",
    "gpu_type",
)
AVAILABLE_CPUS = _partition.gauge(
    "slurm_partition_available_cpus",
    f"Free CPUs on the partition's nodes that are in service. {_OVERLAP} (CPUEfctv minus "
    "CPUAlloc).",
)
AVAILABLE_GPUS = _partition.gauge(
    "slurm_partition_available_gpus",
    f"Free GPUs on the partition's nodes that are in service. {_OVERLAP} (Gres minus GresUsed).",
    "gpu_type",
)

_kind_of_node = attrgetter(
    *("partitions", "state", "status.takes_jobs", "cpus", "allocated_cpus", "memory_bytes"),
    *("gpus", "allocated_gpus"),
)


def build_totals(nodes: Sequence[Node]) -> Samples:
    samples = Samples()
    unknown = set()
    for kind, count in Counter(map(_kind_of_node, nodes)).items():
        partitions, state, takes_jobs, cpus, held_cpus, memory, gpus, held_gpus = kind
        if state == "future":
            continue
        serving = count if takes_jobs else 0
        for partition in partitions:
            parts = [
                (NODES, "", count, 1, 0),
                (CPUS, "", count, cpus, 0),
                (MEMORY, "", count, memory, 0),
                (AVAILABLE_CPUS, "", serving, cpus, held_cpus),
            ]
            for gpu_type, installed in gpus:
                held = dict(held_gpus or ()).get(gpu_type)
                parts.append((GPUS, gpu_type, count, installed, 0))
                parts.append((AVAILABLE_GPUS, gpu_type, serving, installed, held))
            for metric, gpu_type, times, amount, less in parts:
                labels = (partition, gpu_type)[: len(metric.labels)]
                if times and (amount is None or less is None):
                    unknown.add((metric, labels))
                else:
                    samples.add(metric, labels, times and times * max(amount - less, 0))
    for metric, labels in unknown:  # a sum over some of the nodes would be too low
        samples[metric].pop(labels, None)
    return samples


def hidden_nodes(nodes: Sequence[Node], partitions: Sequence[Partition]) -> str | None:
    """A partition counts the nodes that Slurm leaves out of its list. No name may be given here."""
    listed = Counter(partition for node in nodes for partition in node.partitions)
    missing = max(((each.nodes or 0) - listed[each.name] for each in partitions), default=0)
    if missing <= 0:
        return None
    return (
        f"the list of nodes lacks at least {missing:,} that a partition has, so totals are too "
        "low: Slurm 22.05 hides cloud nodes that are powered down or failed to boot; "
        "fix: set PrivateData=cloud in slurm.conf, which makes Slurm show them"
    )


async def _totals(scrape: Scrape, nodes: list[Node], partitions: list[Partition] | None) -> Samples:
    if partitions and (fault := await scrape.build(hidden_nodes, nodes, partitions)):
        scrape.mark_partial(inputs.NODE_RECORDS, fault)
    return await scrape.build(build_totals, nodes)


COLLECTOR = Collector(
    "node", step(_totals, inputs.NODES, optional(inputs.PARTITIONS)), privacy=privacy.NODES
)


STATE = _partition.gauge(
    "slurm_partition_state",
    "1 for the partition's state: up, down, drain or inactive (State).",
    "state",
)
TIME_LIMIT = _partition.gauge(
    "slurm_partition_time_limit_seconds",
    "The longest time that a job may run in the partition. It is absent if there is no limit "
    "(MaxTime).",
)


def build_state(partitions: Sequence[Partition]) -> Samples:
    samples = Samples()
    for partition in partitions:
        samples.set(STATE, (partition.name, partition.state), 1)
        samples.set(TIME_LIMIT, (partition.name,), partition.time_limit)
    return samples


STATE_COLLECTOR = Collector(
    "node",
    derived(build_state, PARTITIONS),
    privacy=privacy.PARTITIONS,
)


STATES = tuple(dict.fromkeys(filter(None, (s.partition_state for s in NODE_STATUSES.values()))))

STATE_NODES = _partition.gauge(
    "slurm_partition_state_nodes",
    f"The partition's nodes, each in one of these states: {', '.join(STATES)}. They add up to "
    "slurm_partition_capacity_nodes (State).",
    "state",
)
ALLOCATED_MEMORY = _partition.gauge(
    "slurm_partition_allocated_memory_bytes",
    "Memory that jobs of any partition hold on this partition's nodes (AllocMem).",
)


def build_use(nodes: Sequence[Node]) -> Samples:
    samples = Samples()
    kinds: Counter[tuple[tuple[str, ...], str, int | None]] = Counter(
        (node.partitions, node.status.partition_state, node.allocated_memory_bytes)
        for node in nodes
        if node.state != "future"
    )
    partitions = dict.fromkeys(name for names, _, _ in kinds for name in names)
    samples[STATE_NODES] = {(name, state): 0 for name in partitions for state in STATES}
    unknown = {name for names, _, memory in kinds if memory is None for name in names}
    for (names, state, memory), count in kinds.items():
        for name in names:
            samples.add(STATE_NODES, (name, state), count)
            if name not in unknown:
                samples.add(ALLOCATED_MEMORY, (name,), count * (memory or 0))
    return samples


USE_COLLECTOR = Collector("node", derived(build_use, inputs.NODES), privacy=privacy.NODES)


STRANDED = Table("node", "partition").gauge(
    "slurm_partition_stranded_gpus",
    "Free GPUs whose node lacks the CPUs or the memory that the partition's GPU jobs ask for: the "
    "waiting jobs, or else the running ones, or else a job with Slurm's defaults. They are a part "
    "of slurm_partition_available_gpus (TRES, DefCpuPerGPU, DefMemPerGPU, DefMemPerCPU).",
    "gpu_type",
)


def build_stranded(found: Sequence[FreeGpus]) -> Samples:
    samples = Samples()
    for each in found:
        samples.add(STRANDED, (each.partition, each.gpu_type), each.stranded)
    for each in found:
        if each.stranded is None:  # a sum over some of the nodes would be too low
            samples[STRANDED].pop((each.partition, each.gpu_type), None)
    return samples


STRANDED_COLLECTOR = Collector("node", derived(build_stranded, FREE_GPUS), privacy=privacy.NODES)
