"""How long the runs that ended had run."""

from collections.abc import Collection

from exporter.core.collector import Collector
from exporter.core.metrics import Table
from exporter.core.sums import Buckets
from exporter.slurm import privacy
from exporter.slurm.history.inputs import Count, Counted
from exporter.slurm.history.tally import Tally, first
from exporter.slurm.model import Job

RUNTIME = Table("queue", "partition").histogram(
    "slurm_ended_job_runtime_seconds",
    "How long jobs ran before they ended or were requeued. Jobs that never started are left out "
    "(RunTime).",
)
_BUCKETS = Buckets(RUNTIME, (10, 60, 300, 900, 3600, 14400, 43200, 86400, 3 * 86400, 7 * 86400))


class Runtimes(Tally):
    name = "runtimes"

    def meet(self, jobs: Collection[Job]) -> None:
        for partitions in dict.fromkeys(job.partition for job in jobs):
            for partition in partitions.split(","):
                self.sums.open((partition,), "", _BUCKETS.columns)

    def ended(self, job: Job, state: str, runs: int) -> None:
        if job.end_time and job.run_time is not None:
            self.sums.add((first(job.partition),), "", _BUCKETS.observe(job.run_time))


COLLECTOR = Collector("queue", inputs=[Counted(Runtimes)], privacy=privacy.JOBS, build=Count.build)
