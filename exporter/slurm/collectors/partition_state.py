"""Each partition's state and time limit."""

from collections.abc import Sequence

from exporter.core.collector import Collector
from exporter.core.metrics import Samples, Table
from exporter.slurm import privacy
from exporter.slurm.cluster_model import Partition
from exporter.slurm.inputs import PARTITIONS

_partition = Table("node", "partition")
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


def build(partitions: Sequence[Partition]) -> Samples:
    samples = Samples()
    for partition in partitions:
        samples.set(STATE, (partition.name, partition.state), 1)
        samples.set(TIME_LIMIT, (partition.name,), partition.time_limit)
    return samples


COLLECTOR = Collector("node", inputs=[PARTITIONS], privacy=privacy.PARTITIONS, build=build)
