"""What the memory figures of running jobs measure."""

from exporter.core.collector import PUBLIC, Collector
from exporter.core.metrics import Samples, Table
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG

KIND = Table("usage").gauge(
    "hpc_exporter_usage_memory_info",
    "The label kind says what a running job's used or peak memory measures: resident, "
    "proportional, unshared, without_cache, with_cache, maybe_with_cache or unknown. The last "
    "three are upper bounds of what the job needs (JobAcctGatherType, JobAcctGatherParams, "
    "CgroupPlugin).",
    "figure kind",
)


def build(config: SlurmConfig) -> Samples:
    samples = Samples()
    if config.gathers_usage:
        samples.set(KIND, ("used", config.memory_kinds.used.value), 1)
        samples.set(KIND, ("peak", config.memory_kinds.peak.value), 1)
    return samples


COLLECTOR = Collector("usage", inputs=[CONFIG], privacy=PUBLIC, build=build, part_of="job")
