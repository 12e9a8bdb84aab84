"""Asks slurmctld, once for each run, which GPUs a job holds."""

import time
from collections.abc import Sequence

from exporter.core.poller import Poller
from exporter.core.source import Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.caps import in_turns
from exporter.slurm.gpus import Placed, Placements, placed_key
from exporter.slurm.model import Allocation, Job
from exporter.slurm.rate_limit import RateShare

# One dump of all jobs is cheaper than a backlog of this many minutes of single calls.
BACKLOG_MINUTES = 10
DUMP_INTERVAL = 300


class PlacementPoller(Poller[Job, tuple[Allocation, ...]]):
    """Reads the new runs that are wanted, with users taking turns, and forgets the others."""

    def __init__(
        self, backend: Backend, sources: Sources, rate: RateShare, per_minute: int
    ) -> None:
        name = backend.allocations_source_name
        super().__init__(name, sources, rate, per_minute, 1, sources.settings.timeout)
        self._backend, self._longest_backlog = backend, BACKLOG_MINUTES * per_minute
        self._known: dict[Placed, tuple[Allocation, ...]] = {}
        self._unread: dict[Placed, Job] = {}
        self._tried: set[Placed] = set()
        self._next_dump = 0.0

    def key(self, item: Job) -> Placed:
        return placed_key(item)

    def requests(self, item: Job) -> int:
        return 2

    def due(self, wanted: Sequence[Job]) -> list[Job]:
        runs = {placed_key(job): job for job in wanted}
        self._known = {run: held for run, held in self._known.items() if run in runs}
        self._unread = {run: job for run, job in runs.items() if run not in self._known}
        self._tried &= self._unread.keys()
        return sorted(
            in_turns(self._unread.values()), key=lambda job: placed_key(job) in self._tried
        )[::-1]

    def is_due(self, item: Job) -> bool:
        return placed_key(item) not in self._known

    async def call(self, item: Job) -> None:
        jobs = [item]
        if len(self._unread) > self._longest_backlog and time.monotonic() >= self._next_dump:
            jobs, self._next_dump = list(self._unread.values()), time.monotonic() + DUMP_INTERVAL
        self._tried.add(placed_key(item))
        found = await self._backend.allocations(jobs)
        for job in jobs:
            if job.id in found:
                self._known[placed_key(job)] = found[job.id]
                self._unread.pop(placed_key(job), None)

    def snapshot(self) -> Placements:
        return dict(self._known)
