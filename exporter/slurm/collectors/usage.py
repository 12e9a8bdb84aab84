"""What running jobs use, each by itself and summed by owner."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from exporter.core.inputs import Scrape, derived, optional, step
from exporter.core.metrics import SUM, Metric, Samples, Table
from exporter.core.target import PUBLIC, Collector
from exporter.slurm import privacy
from exporter.slurm import usage as sampling
from exporter.slurm.collectors.job import set_attributes
from exporter.slurm.config import SlurmConfig
from exporter.slurm.gpus import GpuNodes, may_hold_slices
from exporter.slurm.inputs import CONFIG, SETTINGS
from exporter.slurm.jobs import CHOICE, GPU_NODES, QUEUE, USAGE_POLLER, Choice, allowed_calls
from exporter.slurm.model import RUNNING_STATES, Job, Queue, Usage, run_key
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.usage import Sampled, readable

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
    by_id = {job.id: usage for job in choice.jobs if (usage := found.get(run_key(job)))}
    return build(choice.jobs, by_id, queue.placed, nodes)


def _followed(choice: Choice, config: SlurmConfig, per_minute: int, now: float) -> list[Job]:
    return sampling.followed(readable(choice.jobs, config), per_minute, now)


async def _sampled(
    scrape: Scrape, choice: Choice, queue: Queue, config: SlurmConfig, settings: SlurmSettings
) -> Sampled | None:
    if not (config.gathers_usage and (poller := await scrape.get(USAGE_POLLER))):
        return None
    per_minute = allowed_calls(scrape, sampling.calls_per_minute(queue, settings), queue)
    if per_minute:
        poller.allow(per_minute)
    followed = await scrape.build(_followed, choice, config, per_minute, queue.time)
    return await poller.poll(scrape, "series", followed, queue)


SAMPLED = step(_sampled, CHOICE, QUEUE, CONFIG, SETTINGS, also=[USAGE_POLLER])
COLLECTOR = Collector(
    "usage",
    derived(_build_sampled, CHOICE, QUEUE, optional(SAMPLED), optional(GPU_NODES)),
    privacy=privacy.JOBS,
    part_of="job",
)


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


def build_sums(choice: Choice, sampled: Sampled | None, nodes: GpuNodes | None) -> Samples:
    samples, found = Samples(), sampled or {}
    for job in choice.jobs:
        if job.state in RUNNING_STATES and (usage := found.get(run_key(job)) or job.usage):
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


SUMS_COLLECTOR = Collector(
    "usage",
    derived(build_sums, CHOICE, optional(SAMPLED), optional(GPU_NODES)),
    privacy=privacy.JOBS,
    part_of="job",
)


KIND = Table("usage").gauge(
    "hpc_exporter_usage_memory_info",
    "The label kind says what a running job's used or peak memory measures: resident, "
    "proportional, unshared, without_cache, with_cache, maybe_with_cache or unknown. The last "
    "three are upper bounds of what the job needs (JobAcctGatherType, JobAcctGatherParams, "
    "CgroupPlugin).",
    "figure kind",
)


def build_memory_kind(config: SlurmConfig) -> Samples:
    samples = Samples()
    if config.gathers_usage:
        samples.set(KIND, ("used", config.memory_kinds.used.value), 1)
        samples.set(KIND, ("peak", config.memory_kinds.peak.value), 1)
    return samples


MEMORY_KIND_COLLECTOR = Collector(
    "usage", derived(build_memory_kind, CONFIG), privacy=PUBLIC, part_of="job"
)
