"""Totals over the verdicts on all waiting jobs, also on those without series of their own."""

import threading
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from exporter.core.inputs import Scrape, step
from exporter.core.metrics import Samples, Table
from exporter.core.shares import share_out
from exporter.core.target import Collector
from exporter.slurm import privacy
from exporter.slurm.caps import Ids, is_told
from exporter.slurm.causes import waits
from exporter.slurm.jobs import DETAILED_QUEUE, Blocked
from exporter.slurm.lookup import OBSTACLES
from exporter.slurm.model import WAITING_STATES, Job, Queue

MAX_VERDICTS = 5000  # in one scrape
_NOT_JUDGED = waits.Verdict(None, None)

WAITING_BY_CAUSE = Table("job", "partition").gauge(
    "slurm_partition_waiting_cause_jobs",
    "The jobs of slurm_partition_waiting_jobs, by the cause that slurm_job_cause_info would give "
    "each. needs_action is true if waiting does not help, and empty if that is not known. Both "
    f"labels are empty for the rarest requests if there are over {MAX_VERDICTS:,} different ones.",
    "cause needs_action",
)


class Judged(NamedTuple):
    samples: Samples
    blocked: Ids  # the jobs of which an alert should tell their owners


class WaitingJobs:
    """The waiting jobs, in groups that get the same verdict. Only changed records are looked at."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: Queue | None = None
        self._counts: Counter[Hashable] = Counter()
        self._examples: dict[Hashable, Job] = {}

    def build(self, queue: Queue, obstacles: waits.Obstacles) -> Judged:
        with self._lock:
            added, removed = queue.changes(self._last)
            self._last = queue
            self._count(removed, -1)
            self._count(added, 1)
            return self._judge(queue, obstacles)

    def _count(self, jobs: list[Job], sign: int) -> None:
        counts, examples = self._counts, self._examples
        for job in jobs:
            if job.state in WAITING_STATES and job.tasks:
                key = _group(job)
                if count := counts.get(key, 0) + sign * job.tasks:
                    counts[key], examples[key] = count, job
                else:
                    del counts[key], examples[key]

    def _judge(self, queue: Queue, obstacles: waits.Obstacles) -> Judged:
        examples, samples, blocked = self._examples, Samples(), set()
        commonest = [key for key, _ in self._counts.most_common()]
        judged = set(share_out(commonest, MAX_VERDICTS, lambda key: examples[key].user))
        for key, count in self._counts.items():
            job = examples[key]
            verdict = obstacles.verdict(job) if key in judged else _NOT_JUDGED
            if verdict.kind and verdict.needs_action and is_told(verdict.kind):
                blocked.add(key)
            for partition in job.partition.split(","):
                samples.add(WAITING_BY_CAUSE, (partition, *verdict.labels), count)
        owners = {examples[key].user for key in blocked}
        theirs = (job for job in queue.jobs if job.wait and job.user in owners) if owners else ()
        return Judged(samples, frozenset(job.id for job in theirs if _group(job) in blocked))


def _group(job: Job) -> Hashable:
    """A record that waits for other jobs is a group by itself."""
    return id(job) if waits.waits_for_others(job) else waits.request_of(job)


async def _count(scrape: Scrape, queue: Queue, obstacles: waits.Obstacles) -> Samples:
    judged = await scrape.update(scrape.state(WaitingJobs).build, queue, obstacles)
    scrape.state(Blocked).ids = judged.blocked
    return judged.samples


COLLECTOR = Collector("job", step(_count, DETAILED_QUEUE, OBSTACLES), privacy=privacy.JOBS)
