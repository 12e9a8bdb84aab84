"""What the running jobs that have a sample use and hold, summed by partition, account and user."""

from exporter.core.collector import Collector
from exporter.core.inputs import Maybe
from exporter.core.metrics import SUM, Metric, Samples, Table
from exporter.slurm import privacy
from exporter.slurm.collectors.usage import SAMPLED, gpus_are_measured
from exporter.slurm.gpus import GpuNodes
from exporter.slurm.job_inputs import CHOICE, GPU_NODES, Choice
from exporter.slurm.model import RUNNING_STATES
from exporter.slurm.pollers.usage import Sampled, sample_key

_sum = Table("usage", "partition account user", total=SUM)
JOBS = _sum.gauge(
    "slurm_sampled_jobs",
    "Running jobs that have a usage sample. Only jobs with series of their own are sampled "
    "(sstat).",
)


def _pair(name: str, used: str, held: str) -> tuple[Metric, Metric]:
    return (
        _sum.gauge(
            f"slurm_sampled_used_{name}",
            f"{used} of the running jobs that have a usage sample with this figure (sstat).",
        ),
        _sum.gauge(
            f"slurm_sampled_allocated_{name}",
            f"{held} allocated to the jobs that slurm_sampled_used_{name} covers (AllocTRES).",
        ),
    )


CPUS = _pair("cpus", "Busy cores", "CPUs")
MEMORY = _pair("memory_bytes", "Used memory, which may include the file cache,", "Memory")
GPUS = _pair("gpus", "Busy GPUs (utilization multiplied by GPUs)", "GPUs")


def build(choice: Choice, sampled: Sampled | None, nodes: GpuNodes | None) -> Samples:
    samples, found = Samples(), sampled or {}
    for job in choice.jobs:
        if job.state in RUNNING_STATES and (usage := found.get(sample_key(job)) or job.usage):
            labels, size = (job.partition, job.account, job.user), job.resources
            busy = usage.busy_gpus if gpus_are_measured(job, usage, nodes) else None
            samples.add(JOBS, labels, 1)
            for (used_metric, held_metric), used, held in (
                (CPUS, usage.cpu_cores, size.cpus),
                (MEMORY, usage.memory_bytes, size.memory_bytes),
                (GPUS, busy and min(busy, size.gpu_count), size.gpu_count),
            ):
                if used is not None and held:
                    samples.add(used_metric, labels, used)
                    samples.add(held_metric, labels, held)
    return samples


COLLECTOR = Collector(
    "usage",
    inputs=[CHOICE, Maybe(SAMPLED), Maybe(GPU_NODES)],
    privacy=privacy.JOBS,
    build=build,
    part_of="job",
)
