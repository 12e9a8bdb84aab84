"""Totals over each partition's nodes. What its jobs use is in `slurm_queue_*`."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from exporter.core.collector import Collector
from exporter.core.inputs import Derived, Doubt, Maybe
from exporter.core.metrics import Samples, Table
from exporter.slurm import inputs, privacy
from exporter.slurm.cluster_model import Node, Partition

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


_HIDDEN_NODES = Doubt(inputs.NODE_RECORDS, Derived(hidden_nodes, inputs.NODES, inputs.PARTITIONS))
COLLECTOR = Collector(
    "node",
    inputs=[inputs.NODES, Maybe(_HIDDEN_NODES)],
    privacy=privacy.NODES,
    build=lambda nodes, _: build_totals(nodes),
)
