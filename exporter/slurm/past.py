"""The one way to read a range of accounting: each run once, in windows that bound the memory.

sacct holds its whole answer before it prints, and slurmdbd makes a query for each job whose steps
are wanted. So a range is read in windows of the runs that *ended* in them, which do not overlap,
and steps are read only on request.
"""

import asyncio
import contextlib
import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.span import DAY, Span
from exporter.slurm.accounting import (
    CLOSED_STATES,
    EVER,
    FINAL_STATES,
    JOBS_A_CALL,
    Accounted,
    Archive,
    RecordBuilder,
    RunQuery,
    TooManyRowsError,
    join_resized,
    selector,
    with_job_code,
)
from exporter.slurm.model import WAITING_STATES, Job, Queue, RunKey, run_key
from exporter.slurm.parse.ranges import expand_hosts

RUNS_A_WINDOW = 12_000  # sacct needs 6 to 7 kB for each
MOST_RUNS_A_WINDOW = 50_000
SHORTEST_WINDOW = 2
# A calm stretch says little of what follows it, so a window does not grow without end. It grows
# past the usual limit only at a site whose busiest window so far would leave it a quarter full.
USUAL_LONGEST_WINDOW, USUAL_LONGEST_OF_USERS, LONGEST_WINDOW = DAY // 2, 4 * DAY, 14 * DAY
_RUNS_THAT_SHOW_A_RATE = 20
# Small windows let slurmdbd and the parser work side by side. But the steps of a run that began
# before its window are read twice, so a window shorter than this is filled to the limit.
_FEW_RUNS_CROSS = DAY // 2

_TOO_WIDE = "Too wide of a date range"  # MaxQueryTimeRange
_TOO_LARGE = ("exceeds size limit", "larger than the limit")  # of slurmdbd, and of slurmrestd
# sacct gives quotes, commas and brackets a meaning, and slurmdbd puts the rest into its SQL.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.@+-]+")

Progress = Callable[[float], None]  # gets the share of the range that has been read, from 0 to 1


@dataclass(frozen=True)
class Filter:
    """A run must have one of the values in each field that is not empty.

    As for sacct, capitals do not matter in accounts, partitions and names. A final state, such as
    `failed`, asks for the runs that ended so within the range. Any other is the state now.
    """

    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    states: tuple[str, ...] = ()

    def has(self, job: Job, span: Span) -> bool:
        """Apart from its user, whom only Slurm can tell by both name and number."""
        if self.states and not self._has_state(job, span):
            return False
        accounts, partitions, names = self._in_lower_case
        return (
            (not accounts or job.account.lower() in accounts)
            and (not partitions or not partitions.isdisjoint(job.partition.lower().split(",")))
            and (not names or job.name.lower() in names)
            and (not self.nodes or self._has_node(job.node_list))
        )

    def _has_state(self, job: Job, span: Span) -> bool:
        if job.end_time:
            return job.state in self.states and span.has(job.end_time)
        return job.state in self.states or (
            job.state in WAITING_STATES and "pending" in self.states
        )

    def _has_node(self, node_list: str) -> bool:
        """slurmdbd's own filter loses a job that began before the cluster's nodes last changed."""
        try:
            return not self._node_names.isdisjoint(expand_hosts(node_list))
        except ValueError:
            return False

    @cached_property
    def _in_lower_case(self) -> list[frozenset[str]]:
        fields = (self.accounts, self.partitions, self.names)
        return [frozenset(map(str.lower, each)) for each in fields]

    @cached_property
    def _node_names(self) -> frozenset[str]:
        return frozenset(self.nodes)


EVERYTHING = Filter()


class Past:
    """The runs that accounting has, and the jobs of the controller's `queue` that it lacks.

    Accounting lacks the jobs that are held or wait for others, and lags behind the controller.
    Without an `archive` there are only the queue's jobs. Every method raises SourceError if Slurm
    gives no answer, or needs more than `timeout` seconds for one query.
    """

    def __init__(self, archive: Archive | None, timeout: float, queue: Queue | None = None) -> None:
        self.archive, self._timeout, self._queue = archive, timeout, queue
        self._turn = asyncio.Lock()
        self.skipped = 0  # records that could not be read
        self.users: set[str] = set()  # whose records accounting has shown

    async def runs(
        self,
        span: Span,
        only: Filter = EVERYTHING,
        *,
        with_steps: bool = False,
        progress: Progress = lambda _: None,
    ) -> AsyncGenerator[list[Accounted]]:
        """Each run that waited or ran in the range, once and whole, also if it crosses an end.

        Each batch has the runs that ended in one window, and the windows are in order. The last
        has those that had not ended at the end of the range. Use it with `contextlib.aclosing`,
        since the next window is being read while the caller works on this one.
        """
        last = await asyncio.to_thread(self._listed, span, only)
        if self.archive and self._may_have(only.users):
            reading = _Reading(self, span, only, with_steps)
            # First, so that no run is lost that accounting closes while we read.
            for run in await reading.unfinished():
                key = run_key(run.job)
                last[key] = _newer(run, last.get(key))
            async with contextlib.aclosing(reading.ended()) as windows:
                async for batch, end in windows:
                    for place, run in enumerate(batch) if last else ():
                        if listed := last.pop(run_key(run.job), None):
                            batch[place] = _with_listed_ending(run, listed.job)
                    yield [run for run in batch if only.has(run.job, span)]
                    progress((end - span.begin) / span.seconds)
        yield [run for run in last.values() if only.has(run.job, span)]

    def without_accounting(self) -> "Past":
        return Past(None, self._timeout, self._queue)

    async def measured(self, runs: Sequence[Accounted]) -> list[Accounted]:
        """The same runs in the same order, with their steps and usage where accounting has them."""
        started = [run for run in runs if run.parts]
        whole = await self.whole(started, with_steps=True)
        return [whole.get(run_key(run.job), run) for run in runs]

    async def whole(self, runs: Sequence[Accounted], with_steps: bool) -> dict[RunKey, Accounted]:
        """Reads these runs again by their ids, which gives all their sizes and all their steps."""
        found: dict[RunKey, Accounted] = {}
        for first in range(0, len(runs) if self.archive else 0, JOBS_A_CALL):
            jobs = [run.job for run in runs[first : first + JOBS_A_CALL]]
            ids = tuple(dict.fromkeys(map(selector, jobs)))
            query = RunQuery(EVER, int(time.time()) + 1, jobs=ids, with_steps=with_steps)
            by_id = defaultdict(list)
            for run in sorted(join_resized(await self.records(query)), key=_submitted):
                by_id[run.job.id].append(run)
            for job in jobs:
                # After a resize, a record has the time of the resize as its submit time.
                submitted = job.submit_time or 0
                earlier = [run for run in by_id[job.id] if _submitted(run) <= submitted]
                if earlier and (earlier[-1].job.end_time or submitted) >= submitted:
                    found[run_key(job)] = earlier[-1]
        return found

    async def records(self, query: RunQuery) -> list[Accounted]:
        """slurmdbd gets one query at a time. The next may begin while this answer is parsed."""
        if not self.archive:
            return []
        await self._turn.acquire()
        try:
            with contextlib.ExitStack() as turn:
                turn.callback(self._turn.release)
                async with asyncio.timeout(self._timeout):
                    reading = await self.archive.records(query._replace(on_answer=turn.close))
        except TimeoutError:
            limit = f"{self._timeout:g}s (--refresh.timeout)"
            raise SourceError(f"accounting gave no answer within {limit}") from None
        self.skipped += reading.skipped
        self.users.update(each.job.user for each in reading.value)
        return reading.value

    def _listed(self, span: Span, only: Filter) -> dict[RunKey, Accounted]:
        if not self._queue:
            return {}
        jobs = self._queue.current(job for job in self._queue.jobs if _fits(job, span, only))
        return {run_key(job): _listed_run(job) for job in jobs}

    def _may_have(self, users: Sequence[str]) -> bool:
        """With --slurm.user, accounting is asked only about that user."""
        return not (users and self.archive and self.archive.user not in (None, *users))


class _Reading:
    """One pass over a range of accounting."""

    def __init__(self, past: Past, span: Span, only: Filter, with_steps: bool) -> None:
        self._past, self._span, self._only, self._with_steps = past, span, only, with_steps
        self._query = RunQuery(
            *span,
            user=",".join(only.users) or None,
            accounts=_if_plain(only.accounts),
            partitions=_if_plain(only.partitions),
            names=_if_plain(only.names),
        )
        is_of_users = only.users or (past.archive and past.archive.user)
        self._usual_longest = USUAL_LONGEST_OF_USERS if is_of_users else USUAL_LONGEST_WINDOW
        self._window, self._longest = self._usual_longest // 12, LONGEST_WINDOW
        self._runs, self._highest_rate = 0, 0.0
        self._coming: deque[tuple[Span, asyncio.Task[list[Accounted]]]] = deque()
        self._windows_ahead = 1
        # slurmdbd would read the steps of every job, although few are on these nodes.
        self._asks_steps = with_steps and not only.nodes
        self._resized: set[RunKey] = set()  # the records that follow a resize

    async def unfinished(self) -> list[Accounted]:
        """The runs that still waited or ran at the end of the range."""
        if self._only.states and FINAL_STATES.issuperset(self._only.states):
            return []
        end = self._span.end
        found = await self._past.records(self._query._replace(begin=end - 1, end=end))
        found = [each for each in found if (each.job.end_time or end) >= end]
        # slurmdbd adds a second to a range that ends now.
        found = [each for each in found if (each.job.eligible_time or 0) < end]
        return await self._completed(found, has_steps_since=end, has_resizes_since=end)

    async def ended(self) -> AsyncGenerator[tuple[list[Accounted], int]]:
        """The runs that ended in each window, and the end of that window."""
        wanted = [each for each in CLOSED_STATES if each in (self._only.states or FINAL_STATES)]
        if not wanted:
            return
        query = self._query._replace(states=(*wanted, "resizing"), with_steps=self._asks_steps)
        begin = self._span.begin
        try:
            while begin < self._span.end:
                self._ask_ahead(query, begin)
                window, answer = self._coming.popleft()
                try:
                    found = await answer
                except SourceError as error:
                    if not (window.seconds > SHORTEST_WINDOW and self._shrinks_for(error, window)):
                        raise
                    await self._cancel_coming()
                    continue
                batch, begin = await self._ended_in(window, found), window.end
                self._ask_ahead(query, begin)
                await asyncio.sleep(0)  # so that the query is under way before the caller works
                yield batch, begin
        finally:
            await self._cancel_coming()

    def _ask_ahead(self, query: RunQuery, begin: int) -> None:
        """Where windows are full, slurmdbd works on the second while the first is being parsed."""
        begin = self._coming[-1][0].end if self._coming else begin
        while begin < self._span.end and len(self._coming) < self._windows_ahead:
            window = Span(begin, min(begin + self._window, self._span.end))
            most = MOST_RUNS_A_WINDOW if window.seconds > SHORTEST_WINDOW else None
            reading = self._past.records(query._replace(begin=begin, end=window.end, max_rows=most))
            self._coming.append((window, asyncio.create_task(reading)))
            begin = window.end

    async def _cancel_coming(self) -> None:
        answers = [answer for _, answer in self._coming]
        self._coming.clear()
        self._windows_ahead = 1
        for answer in answers:
            answer.cancel()
        await asyncio.gather(*answers, return_exceptions=True)

    async def _ended_in(self, window: Span, found: list[Accounted]) -> list[Accounted]:
        self._adapt(window, len(found))
        found = [each for each in found if window.has(each.job.end_time)]
        resizes = [each.job for each in found if each.job.state == "resizing"]
        self._resized.update((job.id, job.end_time) for job in resizes)
        runs = [each for each in found if each.job.state != "resizing"]
        since = window.begin if self._asks_steps else window.end
        return await self._completed(runs, since, has_resizes_since=self._span.begin)

    def _adapt(self, window: Span, runs: int) -> None:
        """Chooses the length of the next window."""
        rate = runs / window.seconds
        self._runs, self._highest_rate = self._runs + runs, max(self._highest_rate, rate)
        safe = self._usual_longest
        if self._runs >= _RUNS_THAT_SHOW_A_RATE:
            safe = max(safe, int(RUNS_A_WINDOW / 4 / self._highest_rate))
        full = window.seconds * RUNS_A_WINDOW // max(runs, 1)
        fitting = min(full, max(full // 4, _FEW_RUNS_CROSS))
        self._window = max(SHORTEST_WINDOW, min(fitting, 4 * window.seconds, safe, self._longest))
        self._windows_ahead = 2 if runs >= RUNS_A_WINDOW / 24 else 1

    def _shrinks_for(self, error: SourceError, window: Span) -> bool:
        """Makes the windows shorter, if that is the cure."""
        if _TOO_WIDE in str(error):
            self._window = self._longest = max(SHORTEST_WINDOW, window.seconds // 2)
        elif isinstance(error, TooManyRowsError) or any(each in str(error) for each in _TOO_LARGE):
            self._window = max(SHORTEST_WINDOW, window.seconds // 4)
        else:
            return False
        return True

    async def _completed(
        self, runs: list[Accounted], has_steps_since: int, has_resizes_since: int
    ) -> list[Accounted]:
        """A query gives only the steps and the sizes that touch its time. This reads the others."""

        def lacks_something(run: Accounted) -> bool:
            job = run.job
            if job.state == "resizing" or run_key(job) in self._resized:
                return True
            if run.may_continue_a_part and _submitted(run) < has_resizes_since:
                return True
            return self._with_steps and (job.start_time or has_steps_since) < has_steps_since

        wanted = [
            run
            for run in filter(lacks_something, runs)
            if run.job.state == "resizing" or self._only.has(run.job, self._span)
        ]
        if not wanted:
            return runs
        whole = await self._past.whole(wanted, self._with_steps)
        return [whole.get(run_key(run.job), run) for run in runs]


def _if_plain(names: tuple[str, ...]) -> tuple[str, ...]:
    """Slurm is told only the names that it takes as they are. `Filter.has` finds the others."""
    return names if all(map(_PLAIN_NAME.fullmatch, names)) else ()


def _submitted(run: Accounted) -> int:
    return run.job.submit_time or 0


def _fits(job: Job, span: Span, only: Filter) -> bool:
    touches = (job.submit_time or 0) < span.end and (job.end_time or span.begin) >= span.begin
    return touches and (not only.users or job.user in only.users)


def _listed_run(job: Job) -> Accounted:
    return RecordBuilder(replace(job), None, None, "", None).finish()


def _with_listed_ending(run: Accounted, listed: Job) -> Accounted:
    """Only the controller has the whole exit code, and the reason InactiveLimit."""
    if run.job.was_stopped_early:
        return replace(run, job=replace(run.job, reason=listed.reason))
    return with_job_code(run, listed.exit_code)


def _newer(accounted: Accounted, listed: Accounted | None) -> Accounted:
    """Only the controller knows why a job waits, and it is the first to know that one has ended."""
    if not listed or accounted.job.end_time:
        return accounted
    return accounted if accounted.parts and listed.job.state == accounted.job.state else listed
