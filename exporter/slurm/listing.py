"""The one job listing that all scrapes share."""

import asyncio
import time

from msgspec.structs import replace

from exporter.core.scrape import Scrape
from exporter.core.source import Policy, Reading, Source, Sources
from exporter.slurm import gpus
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.cluster_model import Statistics
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import LISTING, NODE_RECORDS, STATISTIC_RECORDS
from exporter.slurm.job_inputs import DETAILED_QUEUE, GPU_NODES
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.queue import Queue
from exporter.slurm.rate_share import RateShare

DETAILS_KEPT_SECONDS = 600
DETAILS_PAUSE = 60
CONFIG_PATIENCE = 1.0


class ListingSource(Source[Queue]):
    """Reads each job's details for as long as a recent scrape has needed them, else only totals.

    A reading says which of the two it holds. Details can fail where totals do not, for example at
    slurmrestd's size limit. So after a failure with details, the next reading is one of totals.
    """

    def __init__(
        self,
        backend: Backend,
        sources: Sources,
        config: Source[SlurmConfig],
        rate: RateShare,
        user: str | None,
        with_comments: bool,
    ) -> None:
        policy = Policy(at_least=rate.shortest_interval)
        super().__init__(backend.jobs_source_name, self._ask, sources, policy)
        self._backend, self._config, self._rate, self._user = backend, config, rate, user
        self._details = Detail.COMMENTS if with_comments else Detail.JOBS
        self._details_needed_until = self._details_paused_until = 0.0
        self._details_failures = 0  # in a row, with totals that did not fail between them
        self._details_error: str | None = None
        self._asked_details = False
        self._saw_others = False
        self._statistics: Source[Statistics] | None = None

    async def provide(self, scrape: Scrape) -> Queue | None:
        if isinstance(shared := scrape.wiring.providers.get(STATISTIC_RECORDS), Source):
            self._statistics = shared
        needs_details = DETAILED_QUEUE in scrape.inputs
        if needs_details:
            self._need_details()
        reading = await self.get(scrape.deadline)
        if reading and not needs_details and await self._may_lack_gpus(reading.value, scrape):
            needs_details = True
            self._need_details()
        if self._another_reading_helps(reading, needs_details):
            self.expire()
            reading = await self.get(scrape.deadline)
        status = self.status(reading)
        if needs_details and reading and not reading.value.has_details and self._details_error:
            status = status._replace(reading=None, error=self._details_error)
        scrape.report(status)
        return reading.value if reading else None

    async def provide_config(self, scrape: Scrape) -> SlurmConfig | None:
        """After an outage, the configuration is back in the same scrape as the jobs."""
        if self.error and self._config.error and LISTING in scrape.inputs:
            await scrape.get(LISTING)
        return await scrape.read(self._config)

    def _need_details(self) -> None:
        self._details_needed_until = time.monotonic() + DETAILS_KEPT_SECONDS

    async def _may_lack_gpus(self, queue: Queue, scrape: Scrape) -> bool:
        """slurmrestd has the GPUs that accounting does not track only among the details."""
        if queue.has_details or Ability.JOB_DETAILS in self._backend.abilities:
            return False
        config = await scrape.read(self._config) if GPU_NODES in scrape.inputs else None
        if not config or config.tracks_gpus or not queue.placed:
            return False
        nodes = await scrape.get(NODE_RECORDS) if gpus.needs_nodes(queue, config) else None
        if nodes is None:
            return True
        return bool(await asyncio.to_thread(gpus.uncertain, queue, gpus.gpu_nodes(nodes)))

    def _another_reading_helps(self, reading: Reading[Queue] | None, needs_details: bool) -> bool:
        if reading is None:
            return self._asked_details and self._failures_in_a_row == 1
        return needs_details and not reading.value.has_details and self._may_ask_details()

    def _may_ask_details(self) -> bool:
        return self._details_paused_until <= time.monotonic() < self._details_needed_until

    async def _refresh(self) -> None:
        details_just_failed = self._asked_details and self.error is not None
        self._asked_details = self._may_ask_details() and not details_just_failed
        await super()._refresh()
        if self._asked_details and self.error:
            self._details_error = self.error
            self._details_failures += 1
        elif self._asked_details or self.error:  # either all is well, or details are not the cause
            self._details_error, self._details_failures = None, 0
        elif details_just_failed and self._details_failures > 1:
            self._details_paused_until = time.monotonic() + DETAILS_PAUSE

    async def _ask(self) -> Reading[Queue]:
        self._rate.spend(2)
        detail = self._details if self._asked_details else Detail.TOTALS
        reading = await self._backend.jobs(detail, self._user)
        if self.error and self._config.error:  # the controller is back: end that back-off too
            self._config.expire()
            await self._config.get(time.monotonic() + CONFIG_PATIENCE)
        is_partial = await self._is_partial(reading.value)
        queue = replace(reading.value, has_details=self._asked_details, is_partial=is_partial)
        return Reading(queue, reading.skipped, is_partial)

    async def _is_partial(self, queue: Queue) -> bool | None:
        reading = await self._config.settled(time.monotonic() + CONFIG_PATIENCE)
        if reading is None:
            return None
        config = reading.value
        if config.is_operator or self._user == config.account:
            return False
        if config.hides("jobs") is None:
            return await self._controller_has_more(queue) or None
        saw_others = self._saw_others
        self._saw_others = any(job.user != config.account for job in queue.jobs)
        if saw_others and not self._saw_others and not config.hides("jobs"):
            # All other users' jobs have just gone: PrivateData may be newer than our reading of it.
            self._config.expire()
            reading = await self._config.get(time.monotonic() + CONFIG_PATIENCE)
            return reading.value.hides("jobs") if reading and not self._config.busy else None
        return config.hides("jobs")

    async def _controller_has_more(self, queue: Queue) -> bool:
        """slurmctld's statistics count hidden jobs too.

        They are up to a minute old, so the listed jobs that have ended are counted against them.
        """
        deadline = time.monotonic() + CONFIG_PATIENCE
        reading = await self._statistics.get(deadline) if self._statistics else None
        tasks = [job.tasks for job in queue.jobs]
        if reading is None or None in tasks:
            return False
        unended = (reading.value.numbers.get(name, 0) for name in ("jobs_running", "jobs_pending"))
        return sum(unended) > sum(filter(None, tasks))
