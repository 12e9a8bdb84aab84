"""What running jobs use."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from exporter.core.collector import Collector
from exporter.core.inputs import Derived, Maybe, constant
from exporter.core.metrics import Samples, Table
from exporter.core.poller import Polled
from exporter.core.scrape import Input
from exporter.slurm import privacy, sampling
from exporter.slurm.collectors.job import set_attributes
from exporter.slurm.config import SlurmConfig
from exporter.slurm.gpus import GpuNodes, may_hold_slices
from exporter.slurm.inputs import CONFIG, SETTINGS
from exporter.slurm.job_inputs import CHOICE, GPU_NODES, QUEUE, USAGE_POLLER, Choice, fewer_if_once
from exporter.slurm.model import RUNNING_STATES, Job, Usage
from exporter.slurm.pollers.usage import Sampled, readable, sample_key
from exporter.slurm.queue import Queue

_job = Table("usage", "job_id")
_LOWER_BOUND = " It is a lower bound, because what a step uses after its last sample is missed."
_KIND = " It may include the file cache: see hpc_exporter_usage_memory_info."
_WHOLE_GPUS = " It is absent for MIG slices, shards and MPS."
_VALUES = {
    metric: attrgetter(attribute)
    for attribute, metric in {
        "time": _job.gauge(
            "slurm_job_usage_time_seconds", "When the job's usage was sampled (sstat, captured)."
        ),
        "cpu_cores": _job.gauge(
            "slurm_job_cpu_used_cores",
            "The number of cores that the job kept busy between its last two usage samples. It is "
            "absent if its steps changed between them (TRESUsageInTot cpu).",
        ),
        "cpu_seconds": _job.counter(
            "slurm_job_cpu_seconds_total",
            "CPU time that the job has used (TRESUsageInTot cpu)." + _LOWER_BOUND,
        ),
        "memory_bytes": _job.gauge(
            "slurm_job_memory_used_bytes",
            "Memory that all tasks of the job use (TRESUsageInTot mem)." + _KIND,
        ),
        "task_memory_peak_bytes": _job.gauge(
            "slurm_job_task_memory_peak_bytes",
            "The peak memory of the job's largest task (MaxRSS, MaxRAM)." + _KIND,
        ),
        "task_virtual_memory_peak_bytes": _job.gauge(
            "slurm_job_task_virtual_memory_peak_bytes",
            "The peak virtual memory of the job's largest task (MaxVMSize).",
        ),
        "disk_read_bytes": _job.counter(
            "slurm_job_disk_read_bytes_total",
            "Bytes that the job has read (TRESUsageInTot fs/disk)." + _LOWER_BOUND,
        ),
        "disk_written_bytes": _job.counter(
            "slurm_job_disk_written_bytes_total",
            "Bytes that the job has written (TRESUsageOutTot fs/disk)." + _LOWER_BOUND,
        ),
        "task_mean_disk_read_bytes": _job.gauge(
            "slurm_job_task_mean_disk_read_bytes",
            "Bytes that a task of the job has read on average. Only job pages have it "
            "(AveDiskRead).",
        ),
        "task_mean_disk_written_bytes": _job.gauge(
            "slurm_job_task_mean_disk_written_bytes",
            "Bytes that a task of the job has written on average. Only job pages have it "
            "(AveDiskWrite).",
        ),
        "cpu_frequency_hertz": _job.gauge(
            "slurm_job_cpu_frequency_hertz",
            "The mean CPU frequency of the job's step that used the most CPU time (AveCPUFreq).",
        ),
    }.items()
}
GPU_UTILIZATION = _job.gauge(
    "slurm_job_gpu_utilization_ratio",
    "The mean utilization of the job's GPUs, from 0 to 1, if Slurm gathers it (TRESUsageInTot "
    "gres/gpuutil)." + _WHOLE_GPUS,
)
GPU_MEMORY = _job.gauge(
    "slurm_job_gpu_memory_used_bytes",
    "GPU memory that the job uses, if Slurm gathers it (TRESUsageInTot gres/gpumem)." + _WHOLE_GPUS,
)
_FRESH = " a usage sample from the last 30 minutes."
COVERAGE = Table("usage").gauge(
    "hpc_exporter_usage_coverage_ratio", "The share of running jobs that have" + _FRESH
)
CPU_COVERAGE = Table("usage").gauge(
    "hpc_exporter_usage_cpu_coverage_ratio",
    "Of the CPUs that running jobs hold, the share whose job has" + _FRESH,
)
GPU_COVERAGE = Table("usage").gauge(
    "hpc_exporter_usage_gpu_coverage_ratio",
    "Of the GPUs that running jobs hold, the share whose job has" + _FRESH,
)


def build(
    jobs: Sequence[Job],
    sampled: Mapping[int, Usage],
    all_jobs: Sequence[Job],
    nodes: GpuNodes | None = None,
) -> Samples:
    """`all_jobs` has the running jobs beyond the cap too."""
    samples = Samples()
    records, covered = [], []
    for job in jobs:
        is_running = job.state in RUNNING_STATES
        # Saved pages keep an ended job's last sample in its record.
        if usage := (sampled.get(job.id) if is_running else None) or job.usage:
            if is_running:
                covered.append(job)
            key = (str(job.id),)
            records.append((key, usage))
            if gpus_are_measured(job, usage, nodes):
                gpus = job.resources.gpu_count
                samples.set(
                    GPU_UTILIZATION, key, usage.busy_gpus and min(1, usage.busy_gpus / gpus)
                )
                samples.set(GPU_MEMORY, key, usage.gpu_memory_bytes)
    set_attributes(samples, _VALUES, records)
    metrics = (COVERAGE, CPU_COVERAGE, GPU_COVERAGE)
    for metric, part, whole in zip(metrics, _held(covered), _held(all_jobs), strict=True):
        samples.set(metric, (), part / whole if whole else None)
    return samples


def _held(jobs: Sequence[Job]) -> tuple[int, int, int]:
    """The running jobs, their CPUs and their GPUs."""
    sizes = [job.resources for job in jobs if job.state in RUNNING_STATES]
    gpus = sum(size.gpu_count for size in sizes if size.gpus)
    return len(sizes), sum(size.cpus or 0 for size in sizes), gpus


def gpus_are_measured(job: Job, usage: Usage, nodes: GpuNodes | None) -> bool:
    """Slurm prints 0 for a MIG slice. Of a shared GPU it does not tell how much a job may use."""
    if not job.resources.gpu_count or job.resources.shares_gpus:
        return False
    slices = may_hold_slices(job, nodes)
    return bool(usage.busy_gpus) if slices is None else not slices


def _build_sampled(
    choice: Choice, queue: Queue, sampled: Sampled | None, nodes: GpuNodes | None
) -> Samples:
    found = sampled or {}
    by_id = {job.id: usage for job in choice.jobs if (usage := found.get(sample_key(job)))}
    return build(choice.jobs, by_id, queue.placed, nodes)


def _followed(
    choice: Choice, queue: Queue, config: SlurmConfig, per_minute: int
) -> list[Job] | None:
    if not config.gathers_usage:
        return None
    return sampling.followed(readable(choice.jobs, config), per_minute, queue.time)


_PER_MINUTE = fewer_if_once(Derived(sampling.calls_per_minute, QUEUE, SETTINGS, is_cheap=True))
_FOLLOWED: Input[list[Job]] = Derived(_followed, CHOICE, QUEUE, CONFIG, _PER_MINUTE)
SAMPLED = Polled(USAGE_POLLER, _FOLLOWED, QUEUE, patience=constant(0), per_minute=_PER_MINUTE)
COLLECTOR = Collector(
    "usage",
    inputs=[CHOICE, QUEUE, Maybe(SAMPLED), Maybe(GPU_NODES)],
    privacy=privacy.JOBS,
    build=_build_sampled,
    part_of="job",
)
