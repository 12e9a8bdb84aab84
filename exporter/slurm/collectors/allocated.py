"""What jobs have held, as sreport counts it. These counters grow while the jobs run."""

from collections.abc import Collection

from exporter.core.collector import Collector
from exporter.core.metrics import Labels, Table
from exporter.core.sums import Column
from exporter.slurm import privacy
from exporter.slurm.history.inputs import Count, Counted
from exporter.slurm.history.runs import Amounts, size_of
from exporter.slurm.history.tally import Tally, first
from exporter.slurm.model import RUNNING_STATES, Job

_owner = Table("queue", "partition account user")
CPU_SECONDS = _owner.counter(
    "slurm_allocated_cpu_seconds_total",
    "CPU time allocated to jobs, without suspended time. It grows while jobs run; divide by 3600 "
    "for CPU hours (TRES cpu, as in sreport).",
)
GPU_SECONDS = _owner.counter(
    "slurm_allocated_gpu_seconds_total",
    "GPU time allocated to jobs. It grows while jobs run, and a suspended job keeps its GPUs "
    "(gres/gpu).",
)
MEMORY_SECONDS = _owner.counter(
    "slurm_allocated_memory_byte_seconds_total",
    "The memory of jobs, multiplied by the time that they held it. It grows while jobs run, and a "
    "suspended job keeps its memory (TRES mem).",
)
BILLING_SECONDS = _owner.counter(
    "slurm_allocated_billing_seconds_total",
    "The billing units of jobs, multiplied by the time that they held their resources. It grows "
    "while jobs run (TRES billing).",
)

_COLUMNS = [(each, ()) for each in (CPU_SECONDS, GPU_SECONDS, MEMORY_SECONDS, BILLING_SECONDS)]


class Allocated(Tally):
    """A resource has a series once a job holds some, since 0 may mean that it is not tracked."""

    name = "allocated"
    share_of_groups = 2

    def meet(self, jobs: Collection[Job]) -> None:
        for job in jobs:
            if job.state in RUNNING_STATES:
                zeros = ((column, 0) for column, _ in _known(size_of(job.resources)))
                self.sums.add(_labels(job), job.user, zeros)

    def held(self, job: Job, amounts: Amounts) -> None:
        self.sums.add(_labels(job), job.user, _known(amounts))


def _labels(job: Job) -> Labels:
    return first(job.partition), job.account, job.user


def _known(amounts: Amounts) -> list[tuple[Column, int]]:
    return [each for each in zip(_COLUMNS, amounts, strict=True) if each[1]]


COLLECTOR = Collector(
    "queue", inputs=[Counted(Allocated)], privacy=privacy.ACCOUNTING, build=Count.build
)
