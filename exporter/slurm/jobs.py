"""The collectors `queue`, `job`, `usage` and `placement`, over one shared listing."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from exporter.core.metrics import Samples
from exporter.core.scrape import Collector, Memo, Named, Scrape
from exporter.core.source import Sources
from exporter.slurm import gpus, selection
from exporter.slurm.accounting import Accounting
from exporter.slurm.backends.commands import Commands
from exporter.slurm.backends.feeds import JobFeed, LiveJobs
from exporter.slurm.backends.placer import Placer
from exporter.slurm.backends.sampler import Sampler
from exporter.slurm.collectors import job as job_series
from exporter.slurm.collectors import placement, usage
from exporter.slurm.collectors.endings import Endings
from exporter.slurm.collectors.queue import Totals
from exporter.slurm.config import SlurmConfig
from exporter.slurm.ledger import Ledger
from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.queue import Queue
from exporter.slurm.settings import SlurmSettings

Pin = Callable[[Scrape, Queue], Awaitable[frozenset[int]]]

# On a queue this small a scrape can afford to wait a moment for new jobs' GPU indices.
SMALL_QUEUE = 1000
PLACEMENT_PATIENCE = 1.0
_NOBODY: frozenset[int] = frozenset()


class Context(NamedTuple):
    """What the job collectors ask of the rest of the cluster."""

    site: Callable[[Scrape], Awaitable[SlurmConfig | None]]
    names_allowed: Callable[[Scrape], Awaitable[bool]]
    gpu_types: Callable[[Scrape], Awaitable[gpus.NodeTypes | None]]


class Jobs:
    def __init__(
        self,
        settings: SlurmSettings,
        sources: Sources,
        feed: JobFeed,
        commands: Commands | None,
        context: Context,
    ) -> None:
        self.pin: Pin | None = None
        self._settings, self._feed, self._context = settings, feed, context
        self._placer = self.sampler = self._accounting = None
        self._ledger = Ledger(time.time(), Endings(settings.new_counter_hold), bool(commands))
        if commands:
            self._accounting = Accounting(commands, sources, self._ledger, settings.user)
            if settings.placement_calls_per_minute:
                self._placer = Placer(commands, sources, settings.placement_calls_per_minute)
            # Compute nodes do not accept tokens.
            if settings.usage_jobs_per_minute and not commands.uses_token:
                self.sampler = Sampler(commands, sources, settings)
        self._totals = Totals()
        self._needs_types: Memo[bool] = Memo()
        self._holders: Memo[list[Job]] = Memo()
        self._completed: Memo[Queue] = Memo()
        self._chosen: Memo[list[Job]] = Memo()
        self._turns: Memo[list[Job]] = Memo()
        self._series: dict[str, Memo[Samples]] = {
            name: Memo() for name in ("queue", "endings", "job", "usage", "placement")
        }
        self._placing: list[Job] | None = None
        self._sampling: list[Job] | None = None
        self.collectors: list[Collector] = [
            Named("queue", self._queue),
            *([Named("queue", self._endings)] if isinstance(feed, LiveJobs) else []),
            Named("job", self._job),
            Named("placement", self._placement),
            Named("usage", self._usage),
        ]

    async def read(self, scrape: Scrape) -> Queue | None:
        """The listing, with each job's GPUs as complete as they are known."""
        return await scrape.share(self._read)

    async def _read(self, scrape: Scrape) -> Queue | None:
        queue = await self._listing(scrape)
        if queue is None:
            return None
        site = await self._context.site(scrape)
        placer = self._placer if "placement" in scrape.collectors else None
        is_untracked = bool(placer and site and not site.tracks_gpus)
        types = None
        if is_untracked or await self._needs_types.get(gpus.needs_node_types, queue):
            types = await self._context.gpu_types(scrape)
        if placer:
            holders = await self._holders.get(gpus.holders, queue, types if is_untracked else None)
            if holders is not self._placing:
                self._placing = holders
                placer.follow(holders)
            if scrape.once:
                await placer.work.wait(scrape.deadline)
            elif len(queue.jobs) <= SMALL_QUEUE:
                await placer.work.wait(min(time.monotonic() + PLACEMENT_PATIENCE, scrape.deadline))
            scrape.start(placer.source)
        return await self._completed.get(self._complete, queue, types)

    async def close(self) -> None:
        if self._placer:
            await self._placer.work.close()
        if self.sampler:
            await self.sampler.close()

    async def _listing(self, scrape: Scrape) -> Queue | None:
        if self.pin and "pilot" in scrape.collectors:
            return await self._feed.read(scrape, Detail.COMMENTS)
        names_jobs = not scrape.collectors.isdisjoint(("job", "usage", "placement"))
        return await self._feed.read(scrape, Detail.JOBS if names_jobs else Detail.TOTALS)

    def _complete(self, queue: Queue, types: gpus.NodeTypes | None) -> Queue:
        return gpus.complete(queue, types, dict(self._placer.known) if self._placer else {})

    async def _choose(self, scrape: Scrape) -> tuple[Queue, list[Job]] | None:
        queue = await self.read(scrape)
        if queue is None or not await self._context.names_allowed(scrape):
            return None
        cap = self._settings.max_jobs
        pinned = await self.pin(scrape, queue) if self.pin and len(queue.jobs) > cap else _NOBODY
        return queue, await self._chosen.get(selection.choose, queue.jobs, cap, pinned)

    async def _queue(self, scrape: Scrape) -> Samples | None:
        queue = await self.read(scrape)
        names_allowed = await self._context.names_allowed(scrape)
        if queue is None:
            return None
        return await self._series["queue"].get(self._totals.build, queue, names_allowed)

    async def _endings(self, scrape: Scrape) -> Samples | None:
        if scrape.once:
            return None
        queue, site, accounted = await asyncio.gather(
            self.read(scrape), self._context.site(scrape), self._read_accounting(scrape)
        )
        if queue is None:
            return None
        return await self._series["endings"].get(self._ledger.update, queue, site, accounted)

    async def _read_accounting(self, scrape: Scrape) -> float | None:
        site = await self._context.site(scrape)
        if self._accounting and site and site.has_accounting:
            return await scrape.read(self._accounting.source)
        return None

    async def _job(self, scrape: Scrape) -> Samples | None:
        choice = await scrape.share(self._choose)
        return choice and await self._series["job"].get(_build_jobs, *choice)

    async def _placement(self, scrape: Scrape) -> Samples | None:
        choice, cap = await scrape.share(self._choose), self._settings.max_job_nodes
        return choice and await self._series["placement"].get(placement.build, choice[1], cap)

    async def _usage(self, scrape: Scrape) -> Samples | None:
        choice = await scrape.share(self._choose)
        site = await self._context.site(scrape)
        if choice and self.sampler and site and site.gathers_usage:
            turns = await self._turns.get(self._order, self.sampler, choice[1], site)
            if turns is not self._sampling:
                self._sampling = turns
                self.sampler.follow(list(turns), paced=not scrape.once)
            if scrape.once:
                await self.sampler.work.wait(scrape.deadline - 1)
            scrape.start(self.sampler.source)
        return choice and await self._series["usage"].get(self._build_usage, *choice)

    @staticmethod
    def _order(sampler: Sampler, jobs: list[Job], site: SlurmConfig) -> list[Job]:
        return sampler.order([job for job in jobs if sampler.may_read(job, site)])

    def _build_usage(self, queue: Queue, chosen: list[Job]) -> Samples:
        running = sum(job.state in RUNNING_STATES for job in queue.placed)
        return usage.build(chosen, self.sampler.samples(chosen) if self.sampler else {}, running)


def _build_jobs(queue: Queue, chosen: list[Job]) -> Samples:
    return job_series.build(chosen, len(queue.jobs) - len(chosen))
