"""The ledger: it turns squeue's listings and sacct's records into events, each counted once.

For example, job 7 gets 4 CPUs at 10:00:00, and fails at 10:01:10.

    10:00:30  squeue lists it as running. A meter is opened for the run. The tallies, which hold
              the counters, hear `started`, and `held` with 4 x 28 CPU seconds: a meter stays 2
              seconds behind, because a counter cannot take anything back.
    10:01:00  It is listed again. They hear `held` with 4 x 30.
    10:07:00  After an outage of the exporter, squeue no longer lists it. The run has vanished, and
              nothing is counted while accounting may still tell how it ended.
    10:07:01  sacct has it: FAILED after 70 seconds. They hear `held` with the missing 4 x 12,
              `ended` with "failed", and `spent` with 4 x 70. When its steps are read, `measured`.
    10:08:01  sacct gives it again, since its windows overlap. The run is in the sets of ended,
              accounted and measured runs, so the tallies hear nothing.
    later     The horizon passes 10:01:10. No source can show the run as new, so it is forgotten.

Without accounting, the run would have been counted as "unknown" at 10:07:00.
"""

import contextlib
import copy
import logging
import math
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from exporter.core.clock import TOLERANCE, SteadyClock
from exporter.slurm.accounting import FINAL_STATES, Accounted
from exporter.slurm.cluster import Node
from exporter.slurm.ledger.meters import Meter, Meters
from exporter.slurm.ledger.state_file import Position, StoredMeter, StoredUnsettledRuns, stored
from exporter.slurm.ledger.tally import Tallies, Tally
from exporter.slurm.ledger.tracking import (
    LONGEST_GAP,
    NO_ARRAY,
    OVERLAP,
    LastRuns,
    RepeatedTime,
    RunSet,
    Tasks,
    UnsettledRuns,
    family,
    include,
    is_range,
    tasks_of,
    trace,
    without,
)
from exporter.slurm.model import CLOSING_STATES, ENDED_STATES, Job, Queue, run_key, timed

log = logging.getLogger(__name__)

T = TypeVar("T")
SomeTally = TypeVar("SomeTally", bound=Tally)

# How long a failing accounting is waited for: less for a run that is known to have been requeued,
# and less once so many runs wait that they fill the memory.
LONG_WAIT, SHORT_WAIT = 86400, 3600
MANY_RUNS = 100_000
_USUAL_DELAY = 30  # accounting has an ending within this many seconds
_START_DELAY = 120
_CLOCK_STEP = 30  # a smaller difference from slurmctld's clock loses no run
_RANGE_ENDED = {NO_ARRAY: 0b10}


class Visibility(NamedTuple):
    """Which jobs and figures Slurm lets the exporter see, and for how long."""

    min_job_age: float = 0
    account: str = ""  # nothing of this user's is hidden from it
    has_accounting: bool = False
    accounting_hides_jobs: bool = False
    tracks_gpus: bool = True

    def accounts_for(self, job: Job) -> bool:
        return self.has_accounting and (job.user == self.account or not self.accounting_hides_jobs)


class Ledger:
    """Decides which runs have started or ended and what they held, and tells its tallies.

    Listings and accounting may come in any order, late or twice. Whichever shows an ending first
    has it counted, and accounting then corrects the amounts. A run that only vanishes is counted
    when nothing better can be heard, and never while it may be hidden.

    It does no I/O. Times are epoch seconds on its `clock`. Threads may share it.
    """

    def __init__(
        self, position: Position, tallies: Iterable[Tally], clock: SteadyClock | None = None
    ) -> None:
        self.clock = clock or SteadyClock()
        self._clock_steps = 0
        self.revision = 0  # it grows whenever the position may have changed
        self._lock = threading.Lock()
        self._tallies = Tallies({tally.name: tally for tally in tallies})
        for name, tally in self._tallies.items():
            tally.sums.restore(position.unshown.get(name, ()))
            if name in position.memories:
                tally.recall(bytes(position.memories[name]))
        self._visibility = Visibility(
            has_accounting=True
        )  # until that is known, nothing is given up on
        self._began, self._cursor = position.began, position.cursor
        self._horizon = position.horizon  # what ended before this is settled and forgotten
        # Slurm's clock has reached these times, whatever the host's says.
        self._slurm_time = position.slurm_time
        self._newest_listed = self._newest_accounted = 0
        self._too_early: list[Job] = []  # listed as ended before the horizon, which may be wrong
        self._last_settled_id, self._repeated = position.last_settled_id, position.repeated
        self._listed_until, self._nodes_until = position.listed_until, position.nodes_until
        self._pruned = (position.listed_until, position.horizon)
        self._unanswered = 0  # for how long listings have come and accounting has not
        self._last: Queue | None = None
        self._last_runs = LastRuns()
        self._ended = RunSet(dict(position.ended))
        self._accounted = RunSet(dict(position.accounted))
        self._measured = RunSet(dict(position.measured))
        meters = [each.restored() for each in position.meters]
        self._meters = Meters(position.began, self._tallies, meters)
        self._vanished = [each.restored() for each in position.vanished]
        self._cancelled_ranges = [each.restored() for each in position.cancelled_ranges]
        # To the first listing, the runs of the last process are records that may have gone.
        vanished = {run_key(each.job) for each in self._vanished}
        unended = (meter.job for meter in meters if meter.ended_at is None)
        self._inherited = [job for job in unended if run_key(job) not in vanished]

    def update(self, queue: Queue, visibility: Visibility | None) -> Mapping[int, Accounted]:
        """Takes a listing, if it is new. Gives the last accounted run of each listed job."""
        with self._changing():
            self._visibility = visibility or self._visibility
            if self._last is None or queue.serial > self._last.serial:
                self._compare(self._on_own_clock(queue))
            self._settle()
            return self._last_runs.snapshot()

    def see_nodes(self, nodes: Sequence[Node], time: float) -> None:
        """Takes a reading of the nodes, which was made at this time of the host's clock."""
        with self._changing():
            now = int(self.clock.at(time))
            self._mend_future_times()
            since = self._nodes_until or now
            self._tallies.nodes_passed(nodes, max(min(since, now), now - LONGEST_GAP), now)
            self._nodes_until = max(since, now)

    def follow_controller(self, least: float, most: float) -> None:
        """Takes by how many seconds `clock` is ahead of slurmctld's, at least and at most."""
        with self._changing():
            if most < -_CLOCK_STEP:
                self.clock.catch_up(-most)
            elif least > _CLOCK_STEP:
                self.clock.go_back(least)
                self._repeat(int(least))
            elif self._last is None and self._slurm_time > self.clock.now() + _CLOCK_STEP:
                # It went back while no exporter ran.
                self._repeat(max(self._listed_until, self._slurm_time) - int(self.clock.now()))

    def use(self, kind: type[SomeTally], work: Callable[[SomeTally], T]) -> T:
        """Calls `work` with the tally of this kind, while no event is told."""
        with self._changing():
            return work(self.peek(kind))

    def peek(self, kind: type[SomeTally]) -> SomeTally:
        """The tally of this kind, without the lock: only to read a single attribute."""
        tally = self._tallies[kind.name]
        assert isinstance(tally, kind)
        return tally

    def count_folded(self) -> int:
        """The label sets that a limit keeps from having series of their own."""
        with self._lock:
            return sum(tally.sums.folded for tally in self._tallies.values())

    def plan_reading(self, backlog: int | None, now: int) -> tuple[int, bool]:
        """Where to begin reading accounting, and whether its answers will be complete.

        `backlog` is how many messages slurmctld has for slurmdbd.
        """
        with self._lock:
            self._mend_future_times()
            if self._clock_steps != self.clock.steps:  # our windows may have missed Slurm's time
                self._clock_steps = self.clock.steps
                self._cursor.rewind(self._horizon)
            begin, is_complete = self._cursor.plan(backlog, now)
            return max(begin, self._horizon), is_complete

    def unaccounted(self, jobs: Iterable[Job]) -> list[Job]:
        """Those of the jobs whose record from accounting has not been counted yet."""
        with self._lock:
            return [job for job in jobs if self._accounted.missing(job)]

    def account(self, runs: Sequence[Accounted]) -> list[Job]:
        """Counts accounting's ended runs. Returns those whose usage is still wanted."""
        with self._changing():
            ends = (run.job.end_time or 0 for run in runs)
            self._newest_accounted = max([self._newest_accounted, *ends])
            return [
                run.job
                for run in runs
                if self._take(run) and run.parts and self._measured.missing(run.job)
            ]

    def measure(self, runs: Iterable[Accounted]) -> None:
        """Counts what ended runs used, from accounting's records with their steps."""
        with self._changing():
            for run in runs:
                job = run.job
                is_ours = self._take(run)
                if job.state in FINAL_STATES and job.partition and run.parts and not run.is_closing:
                    self._last_runs.add(run, self._listed_until)
                    if is_ours and self._measured.add(job, job.end_time or 0):
                        self._tallies.measured(run)

    def has_read(self, until: int, is_complete: bool) -> None:
        """All runs that accounting closed up to `until` have been given."""
        with self._changing():
            now = int(self.clock.now())
            if until <= now + TOLERANCE:  # else the clock went back during the reading
                since = max(self._cursor.read_until, now - LONGEST_GAP)
                self._tallies.counted(max(0, until - since))
                self._cursor.advance(until, is_complete)
            self._unanswered = 0
            self._prune()

    def take_overdue(self, limit: int) -> list[Job]:
        """Jobs to ask accounting about by id, since no window has had them. Each is given once.

        A job that is cancelled while suspended is given the time of its suspension as its end.
        """
        with self._lock:
            read = self._cursor.complete_until - _USUAL_DELAY
            gone = (self._meters.get(each.job) for each in self._vanished if each.since < read)
            ended = (m for m in self._meters.by_run.values() if (m.ended_at or math.inf) < read)
            overdue = [m for m in (*gone, *ended) if m and not (m.is_accounted or m.was_asked_for)]
            jobs = []
            for meter in [each for each in overdue if self._visibility.accounts_for(each.job)][
                :limit
            ]:
                meter.was_asked_for = True
                jobs.append(meter.job)
            lacking = self._last_runs.take_lacking(limit - len(jobs))
            return jobs + [job for job in lacking if self._visibility.accounts_for(job)]

    def position(self) -> Position:
        """What to store for a restart. It is a copy, which later events do not change."""
        with self._lock:
            return Position(
                self._began,
                self._horizon,
                self._listed_until,
                replace(self._cursor, backlog_since=None, unknown_since=None),
                self._nodes_until,
                stored(self._ended),
                stored(self._accounted),
                stored(self._measured),
                list(map(StoredMeter.of, self._meters.by_run.values())),
                list(map(StoredUnsettledRuns.of, self._vanished)),
                list(map(StoredUnsettledRuns.of, self._cancelled_ranges)),
                {name: tally.sums.unshown() for name, tally in self._tallies.items()},
                self._slurm_time,
                {
                    name: Raw(kept)
                    for name, each in self._tallies.items()
                    if (kept := each.memory())
                },
                self._last_settled_id,
                copy.deepcopy(self._repeated),
            )

    @property
    def _listed(self) -> list[Job]:
        return self._last.jobs if self._last else []

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            self.revision += 1
            yield

    def _on_own_clock(self, queue: Queue) -> Queue:
        """The listing with its time on `clock`, which its newest job may first put right."""
        now, added = self.clock.at(queue.time), queue.changes(self._last)[0]
        newest = max((job.end_time or job.submit_time or 0 for job in added), default=0)
        if newest > self._newest_listed:
            self._newest_listed, self._slurm_time = newest, max(newest, self._slurm_time)
            if not self._repeated:  # else a job's time may be from before slurmctld's step
                now += self.clock.follow_slurm(newest, self._listed_until if self._last else 0, now)
        self._mend_future_times()
        return queue if now == queue.time else replace(queue, time=now)

    def _mend_future_times(self) -> None:
        """Goes back to the present if the times so far came from a clock that was ahead.

        Accounting is read again from the horizon. That counts nothing twice, because the horizon
        never passes what Slurm's own times show to be read.
        """
        now = int(self.clock.now())
        ahead = max(self._listed_until, self._cursor.read_until) - now
        if ahead <= TOLERANCE or self._slurm_time - now > ahead / 2:  # or the clock is now behind
            return
        if not self._last:
            log.warning(
                "the counters' state is %d seconds ahead of this host's clock, so accounting is "
                "read again",
                ahead,
            )
        started = min(self._listed_until, int(now - self.clock.uptime))
        has_forgotten = self._horizon > self._began
        self._horizon = min(self._horizon, max(started, self._slurm_time if has_forgotten else 0))
        self._cursor.rewind(min(self._horizon, now))
        self._go_back(now)

    def _repeat(self, seconds: int) -> None:
        """Moves all positions back, as slurmctld's clock has moved."""
        until = max(self._horizon, self._repeated.until if self._repeated else 0)
        last_id = sys.maxsize if self._last_settled_id is None else self._last_settled_id
        self._repeated = RepeatedTime(until, last_id)
        self._repeated.note([*self._listed, *(each.job for each in self._vanished)])
        self._horizon -= seconds
        self._listed_until -= seconds
        self._nodes_until = self._nodes_until and self._nodes_until - seconds
        self._cursor.read_until -= seconds
        self._cursor.complete_until = self._horizon  # the step may be some readings ago
        self._go_back(int(self.clock.now()))

    def _go_back(self, now: int) -> None:
        """Takes back what lies after `now`, and counts what the earlier horizon lets in."""
        self._began = min(self._began, self._horizon)
        self._listed_until = min(self._listed_until, now)
        self._nodes_until = self._nodes_until and min(self._nodes_until, now)
        self._pruned = (self._listed_until, self._horizon)
        self._vanished = [replace(each, since=min(each.since, now)) for each in self._vanished]
        self._meters.rewind(self._began, now)
        skipped, self._too_early = self._too_early, []
        for job in skipped:
            if not self._is_settled(job, job.end_time or 0):
                self._ended.remove(job, tasks_of(job))
                self._arrived(job, None, Queue([], now))

    def _is_settled(self, job: Job, end: int) -> bool:
        """Whether a run with this end is from before counting began, or may be forgotten."""
        is_old = self._repeated and self._repeated.is_from_first_time(job, end)
        return end < self._horizon or bool(is_old)

    def _compare(self, queue: Queue) -> None:
        """Counts what has changed since the last listing."""
        now, last = int(queue.time), self._last
        added, removed = queue.changes(last)
        before = {job.id: job for job in (*self._inherited, *removed)}
        for job in removed:
            if job.start_time:
                self._meters.stop(job)
        self._last_runs.see(added, removed)
        came = self._follow_steady(added, before) if last else added
        self._tallies.meet(came)
        if self._repeated:
            self._repeated.note(came)
        if self._last_settled_id is None:  # all before these are from before counting began
            self._last_settled_id = max(map(family, came), default=0)
        begun = [job for job in came if job.start_time or job.restarts or job.state in ENDED_STATES]
        self._last_runs.follow(begun)
        # Slurm lists an ended job for MinJobAge: within that, a task that is gone never ran.
        saw_all = last is not None and queue.time - last.time < self._visibility.min_job_age
        known = {each.job.id: each.job for each in self._vanished if came} | before
        self._trace(before.values(), came, saw_all, now)
        for job in begun:
            self._arrived(job, known.get(job.id), queue)
        self._meters.tick(queue)
        self._unanswered += max(0, min(now - self._listed_until, OVERLAP))
        self._last, self._listed_until, self._inherited = queue, now, []

    def _follow_steady(self, added: Iterable[Job], before: dict[int, Job]) -> list[Job]:
        """Takes the jobs that stand as they did out of `before`, and gives the others."""
        came = []
        for job in added:
            if (old := before.get(job.id)) and _standing(old) == _standing(job):
                del before[job.id]
                if job.start_time and (meter := self._meters.get(job)):
                    self._meters.follow(meter, job)
            else:
                came.append(job)
        return came

    def _trace(self, went: Iterable[Job], came: Sequence[Job], saw_all: bool, now: int) -> None:
        """Finds what became of the records that went, and of those that vanished earlier."""
        went = [job for job in went if job.state not in ENDED_STATES]
        # Most jobs only change their state, which leaves nothing to find out.
        plain = {job.id: job.submit_time for job in came if not job.array_job_id} if went else {}
        unexplained = [
            UnsettledRuns(job, tasks_of(job), "unknown", now)
            for job in went
            if job.array_job_id or plain.get(job.id, -1) != job.submit_time
        ]
        earlier, self._vanished = self._vanished, []
        families = set(map(family, came)) if earlier else set()
        for each in earlier:
            if each.state == "unknown" and family(each.job) in families:
                unexplained.append(each)
                saw_all = saw_all and not is_range(each.job)
            else:
                self._vanished.append(each)
        for each in trace(unexplained, came, saw_all) if unexplained else ():
            if each.state == "cancelled":
                self._end_range(each, now)
            else:
                self._vanished.append(each)

    def _arrived(self, job: Job, old: Job | None, queue: Queue) -> None:
        """Counts the start or the end of a job that is new, or in a new state."""
        now, has_ended = int(queue.time), job.state in ENDED_STATES
        meter = self._meters.get(job)
        # Times are whole seconds: only the first listing tells what ended just before the start.
        is_past = self._is_settled(job, (job.end_time or now) - (0 if self._last else 1))
        if has_ended and is_past and not (old or meter):
            if self._ended.add(job, now):
                self._too_early.append(job)
            return
        may_start = job.start_time and job.state not in CLOSING_STATES
        if not meter and may_start and self._ended.missing(job):
            meter = self._meters.open(job, queue.run_time(job), now)
        if meter and (may_start or has_ended):
            self._meters.follow(meter, job)
        if has_ended and is_range(job):
            self._end_range(UnsettledRuns(job, tasks_of(job), job.state, now), now)
        elif has_ended:
            self._end(job, job.state, now)
        if job.restarts and not self._visibility.accounts_for(job):
            self._count_unseen_requeues(job, old)

    def _count_unseen_requeues(self, job: Job, old: Job | None) -> None:
        runs = job.restarts or 0
        if old:  # the run that was listed is counted by itself
            runs -= (old.restarts or 0) + 1
        elif job.array_job_id or self._last is None or self._last.is_partial:
            return
        elif job.state in CLOSING_STATES:  # its requeue may be the one that is under way
            runs -= 1
        if runs > 0:
            unseen = replace(job, start_time=None, end_time=None, node_list="")
            self._tallies.ended(unseen, "requeued", runs)

    def _take(self, run: Accounted) -> bool:
        """Counts the run if that is still to do. False if it is none of this ledger's to count."""
        job, end = run.job, run.job.end_time or 0
        meter = self._meters.get(job)
        self._slurm_time = max(self._slurm_time, end)
        if job.state not in FINAL_STATES or not end or (not meter and self._is_settled(job, end)):
            return False
        # In Slurm 22.05 a job's end can reach slurmdbd before its start. Until that comes, if it
        # ever does, the record has no user, partition or array.
        if not job.partition:
            if end > self._listed_until - _START_DELAY:
                return False
            if meter:
                job = timed(
                    replace(meter.job, state=job.state, end_time=end, run_time=job.run_time)
                )
        if is_range(job):
            if self._accounted.add(job, end, _RANGE_ENDED):
                self._cancelled_ranges.append(UnsettledRuns(job, tasks_of(job), job.state, end))
        elif self._accounted.add(job, end):
            if not meter and run.parts and self._ended.missing(job):
                meter = self._meters.open(job, job.run_time, end)
            if meter:
                self._meters.correct(meter, run)
            self._end(job, job.state, end)
        return True

    def _end(self, job: Job, state: str, now: int, tasks: Tasks | None = None) -> None:
        meter, now = self._meters.get(job), max(now, job.end_time or 0)  # our clock may be behind
        if runs := self._ended.add(job, now, tasks):
            # A job that is completing has already lost some of its nodes.
            self._tallies.ended(meter.job if meter and not job.end_time else job, state, runs)
        if meter:
            if meter.ended_at is None:
                self._meters.end(meter, now)
            if not self._may_change(meter):
                self._meters.close(job)

    def _may_change(self, meter: Meter) -> bool:
        if meter.is_accounted:
            return not self._visibility.tracks_gpus  # a listing may yet show its GPUs
        return self._visibility.accounts_for(meter.job)

    def _end_range(self, waiting: UnsettledRuns, now: int) -> None:
        """Counts an array's waiting tasks as ended. Its record can then appear as a plain job."""
        job, now = waiting.job, max(now, self._slurm_time)
        runs = self._ended.add(job, now, waiting.tasks)
        is_first = self._ended.add(job, now, _RANGE_ENDED)
        if not self._ended.add(job, now, {NO_ARRAY: 1}) and is_first:
            runs -= 1
        if runs > 0:
            self._tallies.ended(job, waiting.state, runs)

    def _settle(self) -> None:
        """Counts the runs of which nothing better will be heard."""
        now = self._listed_until
        if self._cancelled_ranges and self._cursor.read_until >= now - OVERLAP:
            self._settle_ranges(now)
        is_hidden = self._hiding() if self._vanished else lambda _: False
        waiting = []
        for each in self._vanished:
            job = each.job
            if not (tasks := self._ended.missing(job, each.tasks)):
                if meter := self._meters.get(job):
                    self._meters.learn_gpus(meter, job)
            elif each.state == "unknown" and is_hidden(job):
                if each.since > now - LONGEST_GAP:
                    waiting.append(each)
                else:
                    self._meters.close(job)
            elif each.since <= self._settled_until(each):
                self._end(job, each.state, now, tasks)
                if each.state == "requeued" and not self._visibility.has_accounting:
                    self._ended.remove(job, tasks)  # in its array's row it has that run's key again
            else:
                waiting.append(each)
        self._vanished = waiting
        self._prune()

    def _settle_ranges(self, now: int) -> None:
        """Counts the ranges that accounting has as cancelled, less the tasks that had started."""
        arrays = {family(each.job) for each in self._cancelled_ranges}
        metered = (meter.job for meter in self._meters.by_run.values())
        alive: dict[int, Tasks] = defaultdict(dict)
        by_id = {job.id: job for job in self._listed if family(job) in arrays}
        for job in (*by_id.values(), *metered):
            if job.array_job_id in arrays and job.state not in ENDED_STATES:
                include(alive[family(job)], tasks_of(job))
        waiting = []
        for each in self._cancelled_ranges:
            listed = by_id.get(each.job.id)
            if each.since > now or (listed and is_range(listed) and not listed.end_time):
                waiting.append(each)  # the listing is from before the cancellation
            elif tasks := without(each.tasks, alive[family(each.job)]):
                self._end_range(replace(each, tasks=tasks), now)
        self._cancelled_ranges = waiting

    def _hiding(self) -> Callable[[Job], bool]:
        """Tells whether the newest listing may be hiding a job."""
        is_partial = self._last.is_partial if self._last else True
        own = {self._visibility.account}
        if is_partial is None:  # not known: if it shows another user's job, it hides none
            is_partial = all(job.user in own for job in self._listed)
        return lambda job: bool(is_partial) and job.user not in own

    def _settled_until(self, runs: UnsettledRuns) -> int:
        if self._visibility.accounts_for(runs.job):
            is_requeued = runs.state == "requeued"
            return self._accounted_until(SHORT_WAIT if is_requeued else LONG_WAIT)
        return self._listed_until

    def _accounted_until(self, wait: int) -> int:
        """No more will be heard from accounting of what ended up to this time."""
        if len(self._meters.by_run) > len(self._listed) + MANY_RUNS:
            wait = SHORT_WAIT
        until = self._cursor.complete_until - OVERLAP
        return max(until, self._listed_until - wait) if self._unanswered > wait else until

    def _surely_read_until(self) -> int:
        """How far Slurm's own times show that we have read. The host's clock may be ahead."""
        if self._visibility.has_accounting and not self._visibility.accounting_hides_jobs:
            return max(self._newest_accounted, self._slurm_time - LONG_WAIT)
        return self._slurm_time

    def _prune(self) -> None:
        """Now and then, forgets what neither a listing nor accounting can show as new again."""
        now, horizon = self._listed_until, self._listed_until - OVERLAP
        if self._visibility.has_accounting:
            horizon = min(horizon, self._accounted_until(LONG_WAIT))
        if self._unanswered <= LONG_WAIT:
            horizon = min(horizon, self._surely_read_until())
        if self._last is None or max(now - self._pruned[0], horizon - self._pruned[1]) < OVERLAP:
            return
        self._horizon = horizon = max(horizon, self._horizon)
        self._pruned = (now, horizon)
        if self._repeated and horizon >= self._repeated.until:
            self._repeated = None
        listed = self._listed
        self._tallies.meet(listed)
        self._last_runs.forget_unlisted()
        waiting = (each.job for each in (*self._vanished, *self._cancelled_ranges))
        kept = {*map(family, listed), *map(family, waiting)}
        for each in (self._ended, self._accounted, self._measured):
            self._last_settled_id = max(each.forget(horizon, kept), self._last_settled_id or 0)
        if horizon > self._began:
            self._too_early = [job for job in self._too_early if family(job) in kept]
        for meter in list(self._meters.by_run.values()):
            if meter.ended_at is not None and meter.ended_at < horizon:
                self._meters.close(meter.job)


_standing = attrgetter("state", "submit_time", "start_time", "array_task_id")
