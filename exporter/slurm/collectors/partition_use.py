"""Each partition's nodes by state, and the memory that jobs hold on them."""

from collections import Counter
from collections.abc import Sequence

from exporter.core.collector import Collector
from exporter.core.metrics import Samples, Table
from exporter.slurm import inputs, privacy
from exporter.slurm.cluster_model import NODE_STATUSES, Node

STATES = tuple(dict.fromkeys(filter(None, (s.partition_state for s in NODE_STATUSES.values()))))

_partition = Table("node", "partition")
NODES = _partition.gauge(
    "slurm_partition_state_nodes",
    f"The partition's nodes, each in one of these states: {', '.join(STATES)}. They add up to "
    "slurm_partition_capacity_nodes (State).",
    "state",
)
MEMORY = _partition.gauge(
    "slurm_partition_allocated_memory_bytes",
    "Memory that jobs of any partition hold on this partition's nodes (AllocMem).",
)


def build(nodes: Sequence[Node]) -> Samples:
    samples = Samples()
    kinds: Counter[tuple[tuple[str, ...], str, int | None]] = Counter(
        (node.partitions, node.status.partition_state, node.allocated_memory_bytes)
        for node in nodes
        if node.state != "future"
    )
    partitions = dict.fromkeys(name for names, _, _ in kinds for name in names)
    samples[NODES] = {(name, state): 0 for name in partitions for state in STATES}
    unknown = {name for names, _, memory in kinds if memory is None for name in names}
    for (names, state, memory), count in kinds.items():
        for name in names:
            samples.add(NODES, (name, state), count)
            if name not in unknown:
                samples.add(MEMORY, (name,), count * (memory or 0))
    return samples


COLLECTOR = Collector("node", inputs=[inputs.NODES], privacy=privacy.NODES, build=build)
