"""Runs that ended, and what they held, by partition and account."""

from collections.abc import Collection

from exporter.core.collector import Collector
from exporter.core.metrics import OMITTED, Samples, Table
from exporter.slurm import privacy
from exporter.slurm.history.inputs import Count, Counted
from exporter.slurm.history.runs import Amounts
from exporter.slurm.history.tally import STATES, Tally, first
from exporter.slurm.model import Job

_pair = Table("queue", "partition account")
ENDED = _pair.counter(
    "slurm_jobs_ended_total",
    "Jobs that ended, by final state. A requeued job counts once for each run. The state is "
    "'unknown' for a job that left the queue between two readings and is not in accounting "
    "(JobState, sacct State).",
    "state",
)
CPU_SECONDS = _pair.counter(
    "slurm_ended_job_allocated_cpu_seconds_total",
    "CPU time allocated to jobs. Each job adds its CPUs multiplied by its run time when it ends "
    "(TRES cpu).",
)
GPU_SECONDS = _pair.counter(
    "slurm_ended_job_allocated_gpu_seconds_total",
    "GPU time allocated to jobs. Each job adds its GPUs multiplied by its run time when it ends "
    "(gres/gpu).",
)
BILLING_SECONDS = _pair.counter(
    "slurm_ended_job_billing_seconds_total",
    "Billing of jobs. Each job adds its billing units multiplied by its run time when it ends "
    "(TRES billing).",
)

_SECONDS = [(metric, ()) for metric in (CPU_SECONDS, GPU_SECONDS, BILLING_SECONDS)]
_COLUMNS = [*((ENDED, (state,)) for state in STATES), *_SECONDS]


class Endings(Tally):
    """Series are created when a job is first listed, so that its ending shows without a delay."""

    name = "endings"

    def meet(self, jobs: Collection[Job]) -> None:
        for job in jobs:
            for partition in job.partition.split(","):
                self.sums.open((partition, job.account), job.user, _COLUMNS)

    def ended(self, job: Job, state: str, runs: int) -> None:
        pair = (first(job.partition), job.account)
        self.sums.open(pair, job.user, _COLUMNS)
        self.sums.add(pair, job.user, [((ENDED, (state,)), runs)])

    def spent(self, job: Job, amounts: Amounts) -> None:
        seconds = zip(_SECONDS, (amounts.cpus, amounts.gpus, amounts.billing), strict=True)
        self.sums.add((first(job.partition), job.account), job.user, seconds)


def build(count: Count) -> Samples:
    samples = count.build().extended()
    samples.set(OMITTED, ("counters",), count.ledger.count_folded())
    return samples


COLLECTOR = Collector("queue", inputs=[Counted(Endings)], privacy=privacy.JOBS, build=build)
