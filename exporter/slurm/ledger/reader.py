"""Feeds the ledger from accounting, in windows of time that overlap."""

import asyncio
import contextlib
import dataclasses
import itertools
import time
from collections.abc import Awaitable, Iterator, Sequence
from typing import TypeVar

from exporter.core.background import BackgroundTasks
from exporter.core.errors import SourceError
from exporter.core.inputs import Scrape
from exporter.core.source import Policy, Reading, Source, Sources, usual_pace
from exporter.slurm.accounting import (
    CLOSED_STATES,
    EVER,
    JOBS_A_CALL,
    Accounted,
    Archive,
    NotOfferedError,
    RunQuery,
    TooManyRowsError,
    join_resized,
    selector,
)
from exporter.slurm.backends.base import Backend
from exporter.slurm.cluster import Statistics
from exporter.slurm.inputs import LISTING, STATISTIC_RECORDS
from exporter.slurm.jobs import SMALL_QUEUE
from exporter.slurm.ledger.ledger import Ledger
from exporter.slurm.model import Job
from exporter.slurm.rate_limit import RateShare

T = TypeVar("T")

INTERVAL = 60
SHORTEST_WINDOW, FIRST_WINDOW, LONGEST_WINDOW = 2, 900, 3600
RECORDS_A_WINDOW = 50_000
WORK_AFTER_SCRAPE = 300
SCRAPE_WAIT, FIRST_SCRAPE_WAIT = (
    2.0,
    5.0,
)  # how long a scrape waits, with and without an earlier answer
_FOREGROUND_SECONDS = 1.0
_BACKLOG_WAIT = 5.0
_FRESH_SECONDS = 10
_BUILD_SECONDS = 1.5
_RUNS_A_TURN = 2000  # a scrape waits for the ledger while it takes so many
_USAGE_ATTEMPTS = 3


class AccountingReader(Source[int]):
    """A reading asks for the runs that ended since the last, and then for their steps.

    What is not done after a second goes on in the background, one call at a time with pauses, for
    as long as scrapes come. Meanwhile the source is partial. The value of a reading is its number.
    """

    _ledger: Ledger  # a scrape brings it, since it waits for the state file

    def __init__(
        self, backend: Backend, sources: Sources, rate: RateShare, user: str | None
    ) -> None:
        policy = Policy(pace=self._pace, at_least=rate.shortest_interval)
        super().__init__(backend.accounting_source_name, self._ask, sources, policy)
        self.is_offered = True
        self.archive = Archive(backend.records, user)
        self._statistics: Source[Statistics] | None = None
        self._numbers = itertools.count()
        self._window = FIRST_WINDOW
        self._usage_failures = 0
        self._work_until = 0.0
        self._background = BackgroundTasks()
        self._work: asyncio.Task[None] | None = None
        self._is_under_way = asyncio.Event()

    async def provide(
        self, scrape: Scrape, ledger: Ledger, hiding: Awaitable[bool | None]
    ) -> int | None:
        """Starts a reading if one is due. A slow slurmdbd does not hold up the scrape."""
        self._ledger = ledger
        self._statistics = scrape.source_of(STATISTIC_RECORDS)
        self._work_until = time.monotonic() + WORK_AFTER_SCRAPE
        queue = await scrape.get(LISTING) if self.reading and LISTING in scrape.inputs else None
        if queue and len(queue.jobs) > SMALL_QUEUE:
            reading = self.reading
            self._background.start(self._read_after(scrape))
        else:
            wait = SCRAPE_WAIT if self.reading or self.error else FIRST_SCRAPE_WAIT
            began = time.monotonic() if self.due else self.started
            until = min(began + wait, scrape.deadline - _BUILD_SECONDS)
            reading = await self.get(scrape.deadline if self._once else until)
        hides_jobs = await hiding
        if reading and not reading.partial:
            reading = dataclasses.replace(reading, partial=hides_jobs)
        if self.is_offered:
            scrape.report(self.status(reading))
        return reading.value if reading else None

    async def close(self) -> None:
        await super().close()
        await self._background.close()

    async def _read_after(self, scrape: Scrape) -> None:
        """On a large queue the reading would slow the scrape down, so the next one gets it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(scrape.deadline - time.monotonic()):
                await scrape.answered.wait()
        await self.get(0)

    def _pace(self, duration: float) -> float:
        return usual_pace(duration) if self._work else max(INTERVAL, usual_pace(duration))

    async def _ask(self) -> Reading[int]:
        if self._work and self._work.done():
            finished, self._work = self._work, None
            finished.result()
        if not self._work:
            self._is_under_way.clear()
            self._work = self._background.start(self._catch_up())
            self._work.add_done_callback(lambda _: self._is_under_way.set())
        try:
            await self._is_under_way.wait()
        except asyncio.CancelledError:  # the time limit, which is then that of the work too
            self._work.cancel()
            self._work = None
            self._window = max(SHORTEST_WINDOW, self._window // 4)
            raise
        if not self._work.done():
            return Reading(next(self._numbers), partial=True)
        finished, self._work = self._work, None
        finished.result()
        return Reading(next(self._numbers))

    async def _catch_up(self) -> None:
        now = int(self._ledger.clock.now())
        begin, is_complete = self._ledger.plan_reading(await self._backlog(), now)
        begin = min(begin, now - 1)
        try:
            while begin < now and time.monotonic() < self._work_until:
                end = min(begin + self._window, now)
                if (wanted := await self._account(begin, end)) is not None:
                    await self._measure(wanted, now)
                    await asyncio.to_thread(self._ledger.has_read, end, is_complete)
                    begin = end
                if begin < now:
                    self._leave_foreground()
            if overdue := await asyncio.to_thread(self._ledger.take_overdue, JOBS_A_CALL):
                await self._measure(overdue, now)
        except NotOfferedError:
            self.is_offered = False

    def _leave_foreground(self) -> None:
        """Accounting has answered, and there is more to ask."""
        if time.monotonic() > self.started + _FOREGROUND_SECONDS:
            self._is_under_way.set()

    async def _backlog(self) -> int | None:
        """How many messages slurmctld has not yet sent to slurmdbd. None if it does not tell."""
        if not self._statistics:
            return None
        now, source = time.monotonic(), self._statistics
        is_fresh = source.started > now - _FRESH_SECONDS  # as when this scrape has read it
        reading = await (source.settled if is_fresh else source.get)(now + _BACKLOG_WAIT)
        if reading is None or source.busy:  # an earlier reading would not do
            return None
        return reading.value.numbers.get("dbd_agent_queue_size")

    async def _account(self, begin: int, end: int) -> list[Job] | None:
        """Counts one window. Gives the runs whose usage is wanted, or None if it is too long."""
        limit = RECORDS_A_WINDOW if end - begin > SHORTEST_WINDOW else None
        try:
            found = await self._records(RunQuery(begin, end, CLOSED_STATES, max_rows=limit))
        except TooManyRowsError:
            self._window = max(SHORTEST_WINDOW, (end - begin) // 4)
            return None
        except SourceError:  # perhaps at a size limit of slurmdbd's or slurmrestd's
            self._window = max(self._window // 2, min(self._window, FIRST_WINDOW // 2))
            raise
        if len(found) < RECORDS_A_WINDOW // 10:
            self._window = min(2 * self._window, LONGEST_WINDOW)
        # A resize before this window left a record that the window does not have.
        older = [e.job for e in found if e.may_continue_a_part and _submitted(e.job) < begin]
        for jobs in _batches(await asyncio.to_thread(self._ledger.unaccounted, older), JOBS_A_CALL):
            ids = tuple(map(selector, jobs))
            found += await self._records(RunQuery(EVER, begin - 1, ("resizing",), ids))
        wanted = []
        for runs in _batches(await asyncio.to_thread(join_resized, found), _RUNS_A_TURN):
            wanted += await asyncio.to_thread(self._ledger.account, runs)
        return wanted

    async def _measure(self, jobs: Sequence[Job], now: int) -> None:
        """Reads these jobs' usage. Only steps in a query's time are given, so it has no begin."""
        for number, batch in enumerate(_batches(jobs, JOBS_A_CALL)):
            if number:
                self._leave_foreground()
            ids = tuple(dict.fromkeys(map(selector, batch)))
            try:
                found = await self._records(RunQuery(EVER, now + 1, jobs=ids, with_steps=True))
            except SourceError:
                # One job with more steps than slurmdbd will send must not stop all counting.
                self._usage_failures += 1
                if self._usage_failures < _USAGE_ATTEMPTS:
                    raise
                continue
            self._usage_failures = 0
            await asyncio.to_thread(self._ledger.measure, join_resized(found))

    async def _records(self, query: RunQuery) -> list[Accounted]:
        started, timeout = time.monotonic(), self._settings.timeout
        try:
            async with asyncio.timeout(timeout):
                reading = await self.archive.records(query)
        except TimeoutError:
            self._window = max(SHORTEST_WINDOW, self._window // 4)
            raise SourceError(f"no answer within {timeout} (--refresh.timeout)") from None
        self.is_offered = True
        self.skipped += reading.skipped
        if self._is_under_way.is_set():  # slurmdbd has the other half of its time for others
            await asyncio.sleep(time.monotonic() - started)
        return reading.value


def _submitted(job: Job) -> int:
    return job.submit_time or 0


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))
