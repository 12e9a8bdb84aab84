"""Puts together one cluster's ledger, its reader of accounting and its state file."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterable

from exporter.core.background import BackgroundTasks, SerialThread
from exporter.core.clock import TOLERANCE, SteadyClock
from exporter.core.inputs import Providers, Scrape, constant
from exporter.core.source import Source, Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.cluster import Statistics
from exporter.slurm.inputs import CONFIG, LISTING, STATISTIC_RECORDS
from exporter.slurm.ledger.history import ACCOUNTING_READER, ARCHIVE, LEDGER, AccountingView
from exporter.slurm.ledger.ledger import Ledger
from exporter.slurm.ledger.reader import AccountingReader
from exporter.slurm.ledger.state_file import Position, StateFile, StateFolder
from exporter.slurm.ledger.tally import CounterLimits, Tally
from exporter.slurm.privacy import ACCOUNTING_ACCESS
from exporter.slurm.rate_limit import RateShare
from exporter.slurm.settings import SlurmSettings

log = logging.getLogger(__name__)

SENDING_SECONDS = 0.5
LONGEST_DELAY = 5.0
LAST_SAVE_TIMEOUT = 5.0
SCRAPE_WAIT = 3.0  # for a file that is being loaded
LOAD_TIMEOUT = 120  # longer than an old pod takes to stop
CLOCK_WAIT = 2.0  # for slurmctld to tell its time, before counting begins
FOLLOW_WAIT = 0.5  # for the same in a later scrape
LONGEST_LEAD = 86400  # an older answer is more likely a saved one than a sign of a wrong clock


class StateStore:
    """Gives scrapes the ledger once its state is loaded. Until then its counters are absent.

    Loading begins when Slurm has told the cluster's name. All I/O is in the background, because the
    folder may be on a mount that hangs.

    A save follows each scrape that changed the ledger, and the last is at the end. The position
    takes built series for served: if it were stored before they are sent, a crash would lose them.
    """

    def __init__(
        self,
        folder: StateFolder,
        target: str,
        user: str | None,
        make_ledger: Callable[[Position | None], Ledger],
    ) -> None:
        self._folder, self._target, self._user = folder, target, user
        self._make_ledger = make_ledger
        self._ledger: Ledger | None = None
        self._file: StateFile | None = None
        self._tasks, self._io = BackgroundTasks(), SerialThread()
        self._loading: asyncio.Task[None] | None = None
        self._scrapes_wait_until = 0.0
        self._nameless_since: float | None = None
        self._open_scrapes = 0
        self._is_saving = self._is_save_due = False
        self._saved_revision, self._saved_at = -1, time.monotonic()

    async def provide(self, scrape: Scrape) -> Ledger | None:
        if not self._loading:
            cluster = await self._cluster_name(scrape)
            if cluster is not None and not self._loading:
                self._loading = self._tasks.start(self._load(cluster))
                self._scrapes_wait_until = time.monotonic() + SCRAPE_WAIT
        if self._loading and not self._ledger:
            until = min(self._scrapes_wait_until, scrape.deadline)
            await asyncio.wait([self._loading], timeout=until - time.monotonic())
        if self._ledger:
            self._open_scrapes += 1
            self._tasks.start(self._save_after(scrape))
        return self._ledger

    async def close(self) -> None:
        await self._tasks.close()
        if self._file and self._ledger:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._io.run(self._save), LAST_SAVE_TIMEOUT)
                self._file.close()

    async def _cluster_name(self, scrape: Scrape) -> str | None:
        """None while it is not known. Empty if Slurm keeps listing jobs and does not tell it."""
        if config := await scrape.get(CONFIG):
            return config.cluster_name
        if LISTING not in scrape.inputs or not await scrape.get(LISTING):
            return None
        self._nameless_since = self._nameless_since or time.monotonic()
        return "" if time.monotonic() > self._nameless_since + LOAD_TIMEOUT else None

    async def _load(self, cluster: str) -> None:
        position = None
        if self._folder.is_default and not cluster:
            log.warning("Slurm does not tell its ClusterName: give --state.directory to keep state")
        else:
            self._file = file = self._folder.file(self._target, cluster, self._user)
            try:
                async with asyncio.timeout(LOAD_TIMEOUT):
                    position = await self._io.run(file.open)
                    # In a rollout the old process is about to hand over. In the default folder,
                    # the other exporter is more likely there to stay.
                    while file.is_in_use and not self._folder.is_default:
                        await asyncio.sleep(0.5)
                        position = await self._io.run(file.open)
            except TimeoutError:
                log.warning("%s is still not available, so counting begins without it", file.path)
        self._ledger = self._make_ledger(position)

    async def _save_after(self, scrape: Scrape) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(scrape.answered.wait(), scrape.deadline - time.monotonic())
        await asyncio.sleep(SENDING_SECONDS)
        self._open_scrapes -= 1
        if not self._open_scrapes or time.monotonic() > self._saved_at + LONGEST_DELAY:
            self._is_save_due = True
        while self._is_save_due and not self._is_saving:
            self._is_save_due, self._is_saving = False, True
            try:
                await self._io.run(self._save)
            finally:
                self._is_saving = False

    def _save(self) -> None:
        if self._file and self._ledger:
            revision = self._ledger.revision
            if revision != self._saved_revision and self._file.save(self._ledger.position()):
                self._saved_revision = revision
            self._saved_at = time.monotonic()


MakeTally = Callable[[CounterLimits], Tally]


class HistoryWiring:
    """Gives the inputs of `history` their providers. Without a `folder`, nothing is stored.

    `target` is the cluster's name in the settings.
    """

    def __init__(
        self,
        settings: SlurmSettings,
        tallies: Iterable[MakeTally],
        folder: StateFolder | None,
        target: str,
    ) -> None:
        self._limits = CounterLimits(settings.new_counter_hold, settings.max_counter_groups)
        self._tallies, self._user = tallies, settings.user
        self._clock = SteadyClock()
        self._began = self._clock.now()
        self._is_clock_settled = False
        self._following, self._followed_time = BackgroundTasks(), 0.0
        self._store = StateStore(folder, target, self._user, self._make_ledger) if folder else None
        self._unstored: Ledger | None = None

    def providers(self, backend: Backend, sources: Sources, rate: RateShare) -> Providers:
        reader = sources.adopt(AccountingReader(backend, sources, rate, self._user))

        async def read_accounting(scrape: Scrape) -> AccountingView | None:
            hiding = asyncio.create_task(_hides_jobs(scrape))
            ledger = await scrape.get(LEDGER)
            reading = await reader.provide(scrape, ledger, hiding) if ledger else None
            return AccountingView(reading, await hiding) if reader.is_offered else None

        return {
            LEDGER: self._provide_ledger,
            ACCOUNTING_READER: read_accounting,
            ARCHIVE: constant(reader.archive),
        }

    async def close(self) -> None:
        await self._following.close()
        if self._store:
            await self._store.close()

    async def _provide_ledger(self, scrape: Scrape) -> Ledger | None:
        statistics = scrape.source_of(STATISTIC_RECORDS)
        if statistics and not self._is_clock_settled:
            await self._compare_clocks(statistics, scrape.deadline)
        if self._store:
            ledger = await self._store.provide(scrape)
        else:
            ledger = self._unstored = self._unstored or self._make_ledger(None)
        if ledger and statistics and not self._following:
            self._following.start(self._follow_controller(statistics, ledger))
            await self._following.wait(min(scrape.deadline, time.monotonic() + FOLLOW_WAIT))
        return ledger

    def _make_ledger(self, stored: Position | None) -> Ledger:
        self._is_clock_settled = True
        tallies = [make(self._limits) for make in self._tallies]
        return Ledger(stored or Position.at(self._began), tallies, self._clock)

    async def _compare_clocks(self, statistics: Source[Statistics], deadline: float) -> None:
        """On a host that is ahead, running jobs would get hours that have not passed yet."""
        await statistics.get(min(deadline, time.monotonic() + CLOCK_WAIT))
        if (answered := _controller_time(statistics)) and not self._is_clock_settled:
            self._is_clock_settled = True
            if TOLERANCE < (lead := self._lead(statistics, answered)) < LONGEST_LEAD:
                self._clock.go_back(lead)
                self._began -= lead

    async def _follow_controller(self, statistics: Source[Statistics], ledger: Ledger) -> None:
        """slurmctld's clock can be set at any time. This uses the readings that others ask for."""
        await statistics.settled()
        if (answered := _controller_time(statistics)) and answered != self._followed_time:
            self._followed_time = answered
            if (lead := self._lead(statistics, answered)) < LONGEST_LEAD:
                most = lead + (statistics.duration or 0)
                await asyncio.to_thread(ledger.follow_controller, lead, most)

    def _lead(self, statistics: Source[Statistics], answered: float) -> float:
        """By how much the ledger's clock is ahead of slurmctld's, at least."""
        return self._clock.now() - (time.monotonic() - statistics.started) - answered


def _controller_time(statistics: Source[Statistics]) -> float | None:
    reading = None if statistics.busy else statistics.reading
    return reading.value.numbers.get("req_time") if reading else None


async def _hides_jobs(scrape: Scrape) -> bool | None:
    access, config = await scrape.get(ACCOUNTING_ACCESS), await scrape.get(CONFIG)
    hides_jobs = access.hides_jobs if access else None
    return False if hides_jobs is None and config and config.is_operator else hides_jobs
