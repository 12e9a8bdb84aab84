"""The one state machine that turns listings and accounting into events, each told once."""

import contextlib
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from exporter.slurm.cluster_model import Node
from exporter.slurm.history import marks
from exporter.slurm.history.cursor import LONGEST_GAP, OVERLAP
from exporter.slurm.history.departures import Departure, trace
from exporter.slurm.history.last_runs import LastRuns
from exporter.slurm.history.marks import NO_ARRAY, Marks, Tasks, family, is_range, tasks_of
from exporter.slurm.history.meters import Meter, Meters
from exporter.slurm.history.position import Position, StoredDeparture, StoredMeter, stored
from exporter.slurm.history.runs import FINAL_STATES, Accounted, run_key
from exporter.slurm.history.tally import Tallies, Tally
from exporter.slurm.model import CLOSING_STATES, ENDED_STATES, Job
from exporter.slurm.queue import Queue

T = TypeVar("T")
SomeTally = TypeVar("SomeTally", bound=Tally)

# How long a failing accounting is waited for: less for a run that is known to have been requeued,
# and less once so many runs wait that they fill the memory.
LONG_PATIENCE, SHORT_PATIENCE = 86400, 3600
MANY_RUNS = 100_000
_USUAL_DELAY = 30  # accounting has an ending within this many seconds
_START_DELAY = 120
_RANGE_ENDED = {NO_ARRAY: 0b10}


class Sight(NamedTuple):
    """What the exporter can see of the cluster."""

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

    It does no I/O and reads no clock. Times are epoch seconds. Threads may share it.
    """

    def __init__(self, position: Position, tallies: Iterable[Tally]) -> None:
        self.revision = 0  # it grows whenever the position may have changed
        self._lock = threading.Lock()
        self._tallies = Tallies({tally.name: tally for tally in tallies})
        for name, tally in self._tallies.items():
            tally.sums.restore(position.unshown.get(name, ()))
        self._sight = Sight(has_accounting=True)  # until that is known, nothing is given up on
        self._began, self._cursor = position.began, position.cursor
        self._horizon = position.horizon  # what ended before this is settled and forgotten
        self._listed_until, self._nodes_until = position.listed_until, position.nodes_until
        self._pruned = (position.listed_until, position.horizon)
        self._unanswered = 0  # for how long listings have come and accounting has not
        self._last: Queue | None = None
        self._last_runs = LastRuns()
        self._ended = Marks(dict(position.ended))
        self._accounted = Marks(dict(position.accounted))
        self._measured = Marks(dict(position.measured))
        meters = [each.restored() for each in position.meters]
        self._meters = Meters(position.began, self._tallies, meters)
        self._departures = [each.restored() for each in position.departures]
        self._cancelled_ranges = [each.restored() for each in position.cancelled_ranges]
        # To the first listing, the runs of the last process are records that may have gone.
        departed = {run_key(each.job) for each in self._departures}
        unended = (meter.job for meter in meters if meter.ended_at is None)
        self._inherited = [job for job in unended if run_key(job) not in departed]

    def update(self, queue: Queue, sight: Sight | None) -> Mapping[int, Accounted]:
        """Takes a listing, if it is new. Gives the last accounted run of each listed job."""
        with self._changing():
            self._sight = sight or self._sight
            if self._last is None or queue.serial > self._last.serial:
                self._compare(queue)
            self._settle()
            return self._last_runs.snapshot()

    def see_nodes(self, nodes: Sequence[Node], time: float) -> None:
        with self._changing():
            since, now = self._nodes_until or int(time), int(time)
            self._tallies.nodes_passed(nodes, max(min(since, now), now - LONGEST_GAP), now)
            self._nodes_until = max(since, now)

    def use(self, kind: type[SomeTally], work: Callable[[SomeTally], T]) -> T:
        """Calls `work` with the tally of this kind, while no event is told."""
        tally = self._tallies[kind.name]
        assert isinstance(tally, kind)
        with self._changing():
            return work(tally)

    def count_folded(self) -> int:
        """The label sets that a limit keeps from having series of their own."""
        with self._lock:
            return sum(tally.sums.folded for tally in self._tallies.values())

    def plan_reading(self, backlog: int | None, now: int) -> tuple[int, bool]:
        """See `Cursor.plan`. `backlog` is how many messages slurmctld has for slurmdbd."""
        with self._lock:
            begin, is_complete = self._cursor.plan(backlog, now)
            return max(begin, self._horizon), is_complete

    def unaccounted(self, jobs: Iterable[Job]) -> list[Job]:
        with self._lock:
            return [job for job in jobs if self._accounted.unmarked(job)]

    def account(self, runs: Iterable[Accounted]) -> list[Job]:
        """Takes whole runs. Returns those whose usage is still wanted."""
        with self._changing():
            return [
                run.job
                for run in runs
                if self._take(run) and run.parts and self._measured.unmarked(run.job)
            ]

    def measure(self, runs: Iterable[Accounted]) -> None:
        """Takes whole runs with all their steps."""
        with self._changing():
            for run in runs:
                job = run.job
                is_ours = self._take(run)
                if job.state in FINAL_STATES and job.partition and run.parts and not run.is_closing:
                    self._last_runs.add(run, self._listed_until)
                    if is_ours and self._measured.mark(job, job.end_time or 0):
                        self._tallies.measured(run)

    def has_read(self, until: int, is_complete: bool) -> None:
        """All runs that accounting closed up to `until` have been given."""
        with self._changing():
            self._cursor.advance(until, is_complete)
            self._unanswered = 0
            self._prune()

    def take_questions(self, limit: int) -> list[Job]:
        """Jobs to ask accounting about by id, since no window has had them. Each is given once.

        A job that is cancelled while suspended is given the time of its suspension as its end.
        """
        with self._lock:
            read = self._cursor.complete_until - _USUAL_DELAY
            gone = (self._meters.get(each.job) for each in self._departures if each.since < read)
            ended = (m for m in self._meters.by_run.values() if (m.ended_at or math.inf) < read)
            overdue = [m for m in (*gone, *ended) if m and not (m.is_accounted or m.was_asked_for)]
            jobs = []
            for meter in [each for each in overdue if self._sight.accounts_for(each.job)][:limit]:
                meter.was_asked_for = True
                jobs.append(meter.job)
            lacking = self._last_runs.take_lacking(limit - len(jobs))
            return jobs + [job for job in lacking if self._sight.accounts_for(job)]

    def position(self) -> Position:
        """A copy, which later events do not change."""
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
                list(map(StoredDeparture.of, self._departures)),
                list(map(StoredDeparture.of, self._cancelled_ranges)),
                {name: tally.sums.unshown() for name, tally in self._tallies.items()},
            )

    @property
    def _listed(self) -> list[Job]:
        return self._last.jobs if self._last else []

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            self.revision += 1
            yield

    def _compare(self, queue: Queue) -> None:
        now, last = int(queue.time), self._last
        added, removed = queue.changes(last)
        before = {job.id: job for job in (*self._inherited, *removed)}
        for job in removed:
            if job.start_time:
                self._meters.stop(job)
        self._last_runs.see(added, removed)
        came = self._follow_steady(added, before) if last else added
        self._tallies.meet(came)
        begun = [job for job in came if job.start_time or job.restarts or job.state in ENDED_STATES]
        self._last_runs.follow(begun)
        # Slurm lists an ended job for MinJobAge: within that, a task that is gone never ran.
        saw_all = last is not None and queue.time - last.time < self._sight.min_job_age
        known = {each.job.id: each.job for each in self._departures if came} | before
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
        open_cases = [
            Departure(job, tasks_of(job), "unknown", now)
            for job in went
            if job.array_job_id or plain.get(job.id, -1) != job.submit_time
        ]
        earlier, self._departures = self._departures, []
        families = set(map(family, came)) if earlier else set()
        for each in earlier:
            if each.state == "unknown" and family(each.job) in families:
                open_cases.append(each)
                saw_all = saw_all and not is_range(each.job)
            else:
                self._departures.append(each)
        for each in trace(open_cases, came, saw_all) if open_cases else ():
            if each.state == "cancelled":
                self._end_range(each, now)
            else:
                self._departures.append(each)

    def _arrived(self, job: Job, old: Job | None, queue: Queue) -> None:
        now, has_ended = int(queue.time), job.state in ENDED_STATES
        meter = self._meters.get(job)
        # Times are whole seconds: only the first listing tells what ended just before the start.
        is_past = (job.end_time or now) < self._horizon + (0 if self._last else 1)
        if has_ended and is_past and not (old or meter):
            self._ended.mark(job, now)
            return
        may_start = job.start_time and job.state not in CLOSING_STATES
        if not meter and may_start and self._ended.unmarked(job):
            meter = self._meters.open(job, queue.run_time(job), now)
        if meter and (may_start or has_ended):
            self._meters.follow(meter, job)
        if has_ended and is_range(job):
            self._end_range(Departure(job, tasks_of(job), job.state, now), now)
        elif has_ended:
            self._end(job, job.state, now)
        if job.restarts and not self._sight.accounts_for(job):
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
        if job.state not in FINAL_STATES or not end or (end < self._horizon and not meter):
            return False
        # In Slurm 22.05 a job's end can reach slurmdbd before its start. Until that comes, if it
        # ever does, the record has no user, partition or array.
        if not job.partition:
            if end > self._listed_until - _START_DELAY:
                return False
            if meter:
                job = replace(meter.job, state=job.state, end_time=end, run_time=job.run_time)
        if is_range(job):
            if self._accounted.mark(job, end, _RANGE_ENDED):
                self._cancelled_ranges.append(Departure(job, tasks_of(job), job.state, end))
        elif self._accounted.mark(job, end):
            if not meter and run.parts and self._ended.unmarked(job):
                meter = self._meters.open(job, job.run_time, end)
            if meter:
                self._meters.correct(meter, run)
            self._end(job, job.state, end)
        return True

    def _end(self, job: Job, state: str, now: int, tasks: Tasks | None = None) -> None:
        meter = self._meters.get(job)
        if runs := self._ended.mark(job, now, tasks):
            # A job that is completing has already lost some of its nodes.
            self._tallies.ended(meter.job if meter and not job.end_time else job, state, runs)
        if meter:
            if meter.ended_at is None:
                self._meters.end(meter, now)
            if not self._may_change(meter):
                self._meters.close(job)

    def _may_change(self, meter: Meter) -> bool:
        if meter.is_accounted:
            return not self._sight.tracks_gpus  # a listing may yet show its GPUs
        return self._sight.accounts_for(meter.job)

    def _end_range(self, waiting: Departure, now: int) -> None:
        """Once its waiting tasks are cancelled, an array's record can appear as a plain job."""
        job = waiting.job
        runs = self._ended.mark(job, now, waiting.tasks)
        is_first = self._ended.mark(job, now, _RANGE_ENDED)
        if not self._ended.mark(job, now, {NO_ARRAY: 1}) and is_first:
            runs -= 1
        if runs > 0:
            self._tallies.ended(job, waiting.state, runs)

    def _settle(self) -> None:
        """Counts the runs of which nothing better will be heard."""
        now = self._listed_until
        if self._cancelled_ranges and self._cursor.read_until >= now - OVERLAP:
            self._settle_ranges(now)
        is_hidden = self._hiding() if self._departures else lambda _: False
        waiting = []
        for each in self._departures:
            job = each.job
            if not (tasks := self._ended.unmarked(job, each.tasks)):
                if meter := self._meters.get(job):
                    self._meters.learn_gpus(meter, job)
            elif each.state == "unknown" and is_hidden(job):
                if each.since > now - LONGEST_GAP:
                    waiting.append(each)
                else:
                    self._meters.close(job)
            elif each.since <= self._settled_until(each):
                self._end(job, each.state, now, tasks)
                if each.state == "requeued" and not self._sight.has_accounting:
                    self._ended.unmark(job, tasks)  # in its array's row it has that run's key again
            else:
                waiting.append(each)
        self._departures = waiting
        self._prune()

    def _settle_ranges(self, now: int) -> None:
        """Accounting's range of cancelled tasks can be old, and include some that had started."""
        arrays = {family(each.job) for each in self._cancelled_ranges}
        metered = (meter.job for meter in self._meters.by_run.values())
        alive: dict[int, Tasks] = defaultdict(dict)
        by_id = {job.id: job for job in self._listed if family(job) in arrays}
        for job in (*by_id.values(), *metered):
            if job.array_job_id in arrays and job.state not in ENDED_STATES:
                marks.add(alive[family(job)], tasks_of(job))
        waiting = []
        for each in self._cancelled_ranges:
            listed = by_id.get(each.job.id)
            if each.since > now or (listed and is_range(listed) and not listed.end_time):
                waiting.append(each)  # the listing is from before the cancellation
            elif tasks := marks.without(each.tasks, alive[family(each.job)]):
                self._end_range(replace(each, tasks=tasks), now)
        self._cancelled_ranges = waiting

    def _hiding(self) -> Callable[[Job], bool]:
        """Tells whether the newest listing may be hiding a job."""
        is_partial = self._last.is_partial if self._last else True
        own = {self._sight.account}
        if is_partial is None:  # not known: if it shows another user's job, it hides none
            is_partial = all(job.user in own for job in self._listed)
        return lambda job: bool(is_partial) and job.user not in own

    def _settled_until(self, departure: Departure) -> int:
        if self._sight.accounts_for(departure.job):
            is_requeued = departure.state == "requeued"
            return self._accounted_until(SHORT_PATIENCE if is_requeued else LONG_PATIENCE)
        return self._listed_until

    def _accounted_until(self, patience: int) -> int:
        """No more will be heard from accounting of what ended up to this time."""
        if len(self._meters.by_run) > len(self._listed) + MANY_RUNS:
            patience = SHORT_PATIENCE
        until = self._cursor.complete_until - OVERLAP
        return max(until, self._listed_until - patience) if self._unanswered > patience else until

    def _prune(self) -> None:
        """Now and then, forgets what neither a listing nor accounting can show as new again."""
        now, horizon = self._listed_until, self._listed_until - OVERLAP
        if self._sight.has_accounting:
            horizon = min(horizon, self._accounted_until(LONG_PATIENCE))
        if self._last is None or max(now - self._pruned[0], horizon - self._pruned[1]) < OVERLAP:
            return
        self._horizon = horizon = max(horizon, self._horizon)
        self._pruned = (now, horizon)
        listed = self._listed
        self._tallies.meet(listed)
        self._last_runs.forget_unlisted()
        waiting = (each.job for each in (*self._departures, *self._cancelled_ranges))
        kept = {*map(family, listed), *map(family, waiting)}
        for each in (self._ended, self._accounted, self._measured):
            each.forget(horizon, kept)
        for meter in list(self._meters.by_run.values()):
            if meter.ended_at is not None and meter.ended_at < horizon:
                self._meters.close(meter.job)


_standing = attrgetter("state", "submit_time", "start_time", "array_task_id")
