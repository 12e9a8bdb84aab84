"""Counters and histograms of runs that started or ended, by partition and account."""

from collections.abc import Sequence
from operator import attrgetter

from exporter.core.collector import Collector
from exporter.core.inputs import SERVING, Maybe
from exporter.core.metrics import Labels, Metric, Samples, Table
from exporter.core.sums import Series, Sums
from exporter.slurm import privacy
from exporter.slurm.config import SlurmConfig
from exporter.slurm.history_wiring import ACCOUNTED_UNTIL, LEDGER
from exporter.slurm.inputs import CONFIG
from exporter.slurm.job_inputs import QUEUE
from exporter.slurm.ledger import Ledger
from exporter.slurm.model import ENDED_STATES, Accounted, Job
from exporter.slurm.queue import Queue

STATES = (*sorted(ENDED_STATES), "requeued", "unknown")
MAX_LABEL_SETS = 10_000
_BOUNDS = (10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)

ENDED = Table("queue").counter(
    "slurm_jobs_ended_total",
    "Runs that ended since the exporter started, each once. Without accounting, 'unknown' is a job "
    "that vanished between readings (JobState, sacct State).",
    "state partition account",
)
_pair = Table("queue", "partition account")
CPU_SECONDS = _pair.counter(
    "slurm_ended_job_allocated_cpu_seconds_total", "CPUs times run time of ended runs (TRES cpu)."
)
GPU_SECONDS = _pair.counter(
    "slurm_ended_job_allocated_gpu_seconds_total", "GPUs times run time of ended runs (gres/gpu)."
)
BILLING_SECONDS = _pair.counter(
    "slurm_ended_job_billing_seconds_total", "Billing times run time of ended runs (TRES billing)."
)
_partition = Table("queue", "partition")
WAIT = _partition.histogram(
    "slurm_queue_wait_seconds", "From eligibility to start, of each run (EligibleTime, StartTime)."
)
RUNTIME = _partition.histogram(
    "slurm_ended_job_runtime_seconds", "Run time of each ended run that had started (RunTime)."
)
_account = Table("queue", "account")
CPU_USED = _account.counter(
    "slurm_accounted_cpu_used_seconds_total",
    "CPU time used by ended runs whose usage accounting has (sacct TotalCPU).",
)
CPU_ALLOCATED = _account.counter(
    "slurm_accounted_cpu_allocated_seconds_total",
    "CPUs times run time of those runs: the divisor of CPU efficiency (sacct AllocTRES, Elapsed).",
)
MEMORY_PEAK = _account.counter(
    "slurm_accounted_memory_peak_byte_seconds_total",
    "The largest step's memory times run time of those runs (sacct TRESUsageInTot mem).",
)
MEMORY_ALLOCATED = _account.counter(
    "slurm_accounted_memory_allocated_byte_seconds_total",
    "Memory held times run time of those runs: the divisor of memory efficiency (sacct AllocTRES).",
)


_owner = attrgetter("partition", "account")


class Endings:
    """The ledger's tally for the collector `queue`."""

    def __init__(self, hold: float) -> None:
        self._sums = Sums(hold)
        self._has_accounting = False

    def meet(self, jobs: Sequence[Job], has_accounting: bool) -> None:
        self._has_accounting = has_accounting
        for partitions, account in set(map(_owner, jobs)):
            for partition in partitions.split(","):
                self._pair(partition, account)

    def started(self, job: Job) -> None:
        if job.start_time and job.eligible_time:
            self._observe(WAIT, job, max(0, job.start_time - job.eligible_time))

    def ended(self, job: Job, state: str, runs: int) -> None:
        pair, sums = self._pair(job.partition.partition(",")[0], job.account)
        sums[ENDED, (state if state in STATES else "unknown", *pair)] += runs
        if job.run_time is not None:
            size = job.resources
            sums[CPU_SECONDS, pair] += (size.cpus or 0) * job.run_time
            sums[GPU_SECONDS, pair] += size.gpu_count * job.run_time
            sums[BILLING_SECONDS, pair] += (size.billing or 0) * job.run_time
            if job.end_time:  # else the run time is only what we last saw
                self._observe(RUNTIME, job, job.run_time)

    def accounted(self, run: Accounted) -> None:
        size, seconds = run.job.resources, run.job.run_time or 0
        account = self._pair(run.job.partition.partition(",")[0], run.job.account)[0][1:]
        sums = self._account(*account)
        if run.cpu_seconds is not None and size.cpus:
            sums[CPU_USED, account] += run.cpu_seconds
            sums[CPU_ALLOCATED, account] += size.cpus * seconds
        if run.memory_peak_bytes and size.memory_bytes:
            sums[MEMORY_PEAK, account] += run.memory_peak_bytes * seconds
            sums[MEMORY_ALLOCATED, account] += size.memory_bytes * seconds

    def build(self) -> Samples:
        return self._sums.build()

    def _pair(self, partition: str, account: str) -> tuple[Labels, dict[Series, float]]:
        is_new = ("pair", partition, account) not in self._sums
        pair = (partition, "" if is_new and len(self._sums) > MAX_LABEL_SETS else account)
        self._histograms(partition)
        if self._has_accounting:
            self._account(pair[1])
        series = (
            (metric, (*state, *pair))
            for metric in (ENDED, CPU_SECONDS, GPU_SECONDS, BILLING_SECONDS)
            for state in (zip(STATES) if metric is ENDED else [()])
        )
        return pair, self._sums.group(("pair", *pair), series)

    def _account(self, account: str) -> dict[Series, float]:
        metrics = (CPU_USED, CPU_ALLOCATED, MEMORY_PEAK, MEMORY_ALLOCATED)
        return self._sums.group(("account", account), ((metric, (account,)) for metric in metrics))

    def _histograms(self, partition: str) -> dict[Series, float]:
        series = (
            (metric, (partition, part))
            for metric in (WAIT, RUNTIME)
            for part in (*(f"{bound}.0" for bound in _BOUNDS), "+Inf", "count", "sum")
        )
        return self._sums.group(("partition", partition), series)

    def _observe(self, metric: Metric, job: Job, seconds: int) -> None:
        partition = job.partition.partition(",")[0]
        sums = self._histograms(partition)
        for part in (*(f"{bound}.0" for bound in _BOUNDS if seconds <= bound), "+Inf", "count"):
            sums[metric, (partition, part)] += 1
        sums[metric, (partition, "sum")] += seconds


def build(
    _: bool, ledger: Ledger, queue: Queue, config: SlurmConfig | None, accounted: float | None
) -> Samples:
    return ledger.update(queue, config, accounted)


COLLECTOR = Collector(
    "queue",
    inputs=[SERVING, LEDGER, QUEUE, Maybe(CONFIG), Maybe(ACCOUNTED_UNTIL)],
    privacy=privacy.JOBS,
    build=build,
)
