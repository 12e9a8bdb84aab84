"""Where the queue comes from, as the collectors see it."""

import asyncio
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from exporter.core.files import add_saved
from exporter.core.scrape import Memo, Scrape
from exporter.core.source import Reading, Sources
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.model import Job
from exporter.slurm.parse import saved_jobs
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.queue import Queue

DETAIL_KEPT_SECONDS = 600
SITE_INTERVAL = 60


class JobFeed(Protocol):
    async def read(self, scrape: Scrape, detail: Detail) -> Queue | None: ...


class Backend(Protocol):
    """A live cluster, reached by commands or by slurmrestd."""

    jobs_source_name: str
    site_source_name: str

    async def jobs(self, detail: Detail, user: str | None) -> Reading[list[Job]]: ...

    async def site(self) -> Reading[SlurmConfig]: ...


class LiveJobs:
    """One listing for all scrapes, with as many fields as any recent scrape has needed."""

    def __init__(self, backend: Backend, sources: Sources, user: str | None) -> None:
        self._backend, self._user = backend, user
        self._needed_until = dict.fromkeys(Detail, 0.0)
        self._detail = Detail.TOTALS  # of the last good reading
        self._source = sources.add(backend.jobs_source_name, self._read)
        self.site = sources.add(
            backend.site_source_name, backend.site, pace=lambda _: SITE_INTERVAL
        )

    async def read(self, scrape: Scrape, detail: Detail) -> Queue | None:
        self._needed_until[detail] = time.monotonic() + DETAIL_KEPT_SECONDS
        scrape.start(self.site)
        if self._detail < detail and self._source not in scrape.readings:
            scrape.readings[self._source] = asyncio.create_task(self._upgrade(scrape, detail))
        queue = await scrape.read(self._source)
        # A listing with fewer fields would give jobs without names or limits.
        return queue if self._detail >= detail else None

    async def _upgrade(self, scrape: Scrape, detail: Detail) -> Reading[Queue] | None:
        reading = await self._source.get(scrape.deadline)
        if reading and self._detail < detail:
            self._source.expire()
            return await self._source.get(scrape.deadline)
        return reading

    async def _read(self) -> Reading[Queue]:
        now = time.monotonic()
        needed = (level for level, until in self._needed_until.items() if until > now)
        detail = max(needed, default=Detail.TOTALS)
        listing = await self._backend.jobs(detail, self._user)
        site = await self.site.get(time.monotonic() + 1) if self.site.busy else self.site.reading
        self._detail = detail
        partial = self._hidden_by(site.value) if site else None
        return Reading(Queue(listing.value, time.time()), listing.skipped, partial)

    def _hidden_by(self, site: SlurmConfig) -> bool | None:
        if site.is_operator or self._user == site.account:
            return False
        return None if UNREADABLE in site.private_data else "jobs" in site.private_data


class SavedJobs:
    """Saved text. Of a job's snapshots, the one captured last is current."""

    def __init__(self, paths: Iterable[Path], sources: Sources, user: str | None) -> None:
        self._sources = [
            add_saved(sources, path, saved_jobs.parse) for path in dict.fromkeys(paths)
        ]
        self._user = user
        self._merged: Memo[Queue] = Memo()

    async def read(self, scrape: Scrape, detail: Detail) -> Queue | None:
        files = await asyncio.gather(*map(scrape.read, self._sources))
        readable = [jobs for jobs in files if jobs is not None]
        return await self._merged.get(self._merge, *readable) if readable else None

    def _merge(self, *files: list[Job]) -> Queue:
        snapshots = sorted((job for jobs in files for job in jobs), key=_captured)
        current = {job.id: job for job in snapshots if self._user in (None, job.user)}
        jobs = list(current.values())
        # A running job tells when the text was printed; a file's time tells when it was copied.
        printed = [
            j.start_time + j.run_time
            for j in jobs
            if j.start_time and j.state == "running" and j.run_time
        ]
        return Queue(jobs, max(printed or map(_captured, jobs), default=0))


def _captured(job: Job) -> float:
    return (job.details.captured_time if job.details else None) or 0
