"""How long the runs that started had waited, by partition, QOS and size."""

from collections.abc import Collection

from exporter.core.collector import Collector
from exporter.core.metrics import Labels, Table
from exporter.core.sums import Buckets
from exporter.slurm import privacy
from exporter.slurm.history.inputs import Count, Counted
from exporter.slurm.history.tally import Tally, first
from exporter.slurm.model import WAITING_STATES, Job

WAIT = Table("queue", "partition qos size").histogram(
    "slurm_queue_wait_seconds",
    "How long jobs waited, from when they were eligible until they started. The label size is the "
    "job's number of CPUs: 1, 2-8, 9-64, 65-512 or 513+ (EligibleTime, StartTime).",
)

_MINUTES = (1, 2, 5, 10, 15, 30)
_HOURS = (1, 2, 4, 8, 12, 24, 48, 72, 168)
_BUCKETS = Buckets(WAIT, (10, 30, *(60 * m for m in _MINUTES), *(3600 * h for h in _HOURS)))
_SIZES = {1: "1", 8: "2-8", 64: "9-64", 512: "65-512"}


class Waits(Tally):
    name = "waits"
    share_of_groups = 0.2  # a group has 20 series

    @staticmethod
    def fold(labels: Labels) -> Labels:
        partition, _, size = labels
        return partition, "", size

    def meet(self, jobs: Collection[Job]) -> None:
        for job in jobs:
            if job.state in WAITING_STATES:
                self.sums.open(_labels(job), job.user, _BUCKETS.columns)

    def started(self, job: Job) -> None:
        if job.start_time and job.eligible_time:
            waited = _BUCKETS.observe(max(0, job.start_time - job.eligible_time))
            self.sums.add(_labels(job), job.user, waited)


def _labels(job: Job) -> Labels:
    cpus = job.resources.cpus
    size = next((name for most, name in _SIZES.items() if cpus <= most), "513+") if cpus else ""
    return first(job.partition), first(job.qos), size


COLLECTOR = Collector("queue", inputs=[Counted(Waits)], privacy=privacy.JOBS, build=Count.build)
