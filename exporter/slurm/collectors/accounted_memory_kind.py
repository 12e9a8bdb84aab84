"""What accounting's memory figure measures."""

from exporter.core.collector import PUBLIC, Collector
from exporter.core.metrics import Samples, Table
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG

KIND = Table("queue").gauge(
    "hpc_exporter_accounted_memory_info",
    "The label kind says what the peak memory of ended jobs measures, such as resident or "
    "with_cache. A figure with the file cache is an upper bound of what a job needs "
    "(JobAcctGatherType, JobAcctGatherParams, CgroupPlugin).",
    "kind",
)


def build(config: SlurmConfig) -> Samples:
    samples = Samples()
    if config.gathers_usage and config.has_accounting:
        samples.set(KIND, (config.memory_kinds.peak.value,), 1)
    return samples


COLLECTOR = Collector("queue", inputs=[CONFIG], privacy=PUBLIC, build=build)
