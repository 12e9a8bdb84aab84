"""Totals over the verdicts on all waiting jobs, also on those without series of their own."""

import threading
from collections import Counter
from collections.abc import Hashable

from exporter.core.inputs import Scrape, step
from exporter.core.metrics import Samples, Table
from exporter.core.shares import share_out
from exporter.core.target import Collector
from exporter.slurm import privacy
from exporter.slurm.causes import waits
from exporter.slurm.jobs import DETAILED_QUEUE
from exporter.slurm.lookup import OBSTACLES
from exporter.slurm.model import WAITING_STATES, Job, Queue

MAX_VERDICTS = 5000  # in one scrape

WAITING_BY_CAUSE = Table("job", "partition").gauge(
    "slurm_partition_waiting_cause_jobs",
    "The jobs of slurm_partition_waiting_jobs, by the cause that slurm_job_cause_info would give "
    "each. needs_action is true if waiting does not help, and empty if that is not known. Both "
    f"labels are empty for the rarest requests if there are over {MAX_VERDICTS:,} different ones.",
    "cause needs_action",
)


class WaitingJobs:
    """The waiting jobs, in groups that get the same verdict. Only changed records are looked at."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: Queue | None = None
        self._counts: Counter[Hashable] = Counter()
        self._examples: dict[Hashable, Job] = {}

    def build(self, queue: Queue, obstacles: waits.Obstacles) -> Samples:
        with self._lock:
            added, removed = queue.changes(self._last)
            self._last = queue
            self._count(removed, -1)
            self._count(added, 1)
            return self._totals(obstacles)

    def _count(self, jobs: list[Job], sign: int) -> None:
        counts, examples = self._counts, self._examples
        for job in jobs:
            if job.state in WAITING_STATES and job.tasks:
                key = id(job) if waits.waits_for_others(job) else waits.request_of(job)
                if count := counts.get(key, 0) + sign * job.tasks:
                    counts[key], examples[key] = count, job
                else:
                    del counts[key], examples[key]

    def _totals(self, obstacles: waits.Obstacles) -> Samples:
        groups = [(self._examples[key], count) for key, count in self._counts.most_common()]
        judged = {id(job) for job, _ in share_out(groups, MAX_VERDICTS, lambda each: each[0].user)}
        samples = Samples()
        for job, count in groups:
            labels = obstacles.verdict(job).labels if id(job) in judged else ("", "")
            for partition in job.partition.split(","):
                samples.add(WAITING_BY_CAUSE, (partition, *labels), count)
        return samples


async def _count(scrape: Scrape, queue: Queue, obstacles: waits.Obstacles) -> Samples:
    return await scrape.update(scrape.state(WaitingJobs).build, queue, obstacles)


COLLECTOR = Collector("job", step(_count, DETAILED_QUEUE, OBSTACLES), privacy=privacy.JOBS)
