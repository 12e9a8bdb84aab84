"""Decides, from listings and from accounting, which runs have started or ended: each once.

A run is a job id and a submit time, which a requeue or a reused id changes. The tasks of an array
share the array's id and are told apart by a bit each, since they move between records.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from exporter.core.metrics import Samples
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import ENDED_STATES, Accounted, Job
from exporter.slurm.parse.ranges import index_ranges
from exporter.slurm.queue import Queue

OVERLAP = 300  # how late accounting may hear of an ending
LONGEST_MEMORY = 3600
_PRUNE_INTERVAL = 300
_PLAIN = 1  # the bit of a job that is no array's; task N has bit N + 1

_Key = tuple[int, int | None]


class Tally(Protocol):
    """What the ledger tells of each run, once."""

    def meet(self, jobs: Sequence[Job], has_accounting: bool) -> None:
        """Jobs that are new, before anything is told of them; now and then, all that are listed."""

    def started(self, job: Job) -> None: ...

    def ended(self, job: Job, state: str, runs: int) -> None: ...

    def accounted(self, run: Accounted) -> None: ...

    def build(self) -> Samples: ...


class _Marks(dict[_Key, tuple[int, float]]):
    """For each run's key, the tasks that are marked, and when the last one was."""

    def tasks(self, key: _Key) -> int:
        return self[key][0] if key in self else 0

    def mark(self, key: _Key, tasks: int, time: float) -> int:
        """Returns those that were not marked before."""
        marked, earlier = self.get(key, (0, time))
        self[key] = (marked | tasks, max(time, earlier))
        return tasks & ~marked


class _Missing(NamedTuple):
    """Runs that left the listing without showing their ending, and what to count if none comes."""

    job: Job
    tasks: int
    state: str
    since: float


class Ledger:
    """Times are epoch seconds. Safe to call from several threads."""

    def __init__(self, began: float, tally: Tally, hears_accounting: bool = False) -> None:
        self._began = int(began)
        self._lock = threading.Lock()
        self._tally = tally
        self._hears_accounting = hears_accounting
        self._has_accounting = False
        self._unanswered = 0.0  # for how long listings have come and accounting has not
        self._last: Queue | None = None
        self._ended, self._waited, self._measured = _Marks(), _Marks(), _Marks()
        self._endings: dict[tuple[int, int | None, str], float] = {}
        self._missing: list[_Missing] = []
        self._pruned = began
        self._horizon = began  # what ended before this is settled and forgotten
        self.accounted_until = began

    @property
    def accounting_from(self) -> float:
        return max(self._horizon, self.accounted_until - OVERLAP)

    def update(self, queue: Queue, site: SlurmConfig | None, _accounting: object = None) -> Samples:
        """Takes a listing, if it is new, and gives the series. A memo watches `_accounting`."""
        with self._lock:
            if site:
                self._has_accounting = site.has_accounting and self._hears_accounting
            if self._last is None or queue.serial > self._last.serial:
                self._compare(queue, site.min_job_age if site else 0)
            self._settle(queue.time)
            return self._tally.build()

    def account(self, runs: Iterable[Accounted], until: float) -> list[Job]:
        """Takes all runs that ended up to `until`. Returns those whose usage is still wanted."""
        with self._lock:
            jobs = [run.job for run in runs if (run.job.end_time or 0) > self._horizon]
            for job in jobs:
                self._end(job, job.state, _tasks(job), until)
            self.accounted_until, self._unanswered = max(until, self.accounted_until), 0
            return [j for j in jobs if j.run_time and _tasks(j) & ~self._measured.tasks(_key(j))]

    def measure(self, runs: Iterable[Accounted], wanted: Sequence[Job], time: float) -> None:
        with self._lock:
            asked = {(job.id, job.submit_time) for job in wanted}
            for run in runs:
                job = run.job
                if (job.id, job.submit_time) in asked and self._measured.mark(
                    _key(job), _tasks(job), time
                ):
                    self._tally.accounted(run)

    def _compare(self, queue: Queue, min_job_age: float) -> None:
        now = queue.time
        added, removed = queue.changes(self._last)
        before = {job.id: job for job in removed}
        came, replaced = [], set()
        for job in added:
            if (old := before.get(job.id)) and _standing(old) == _standing(job):
                del before[job.id]
            else:
                came.append(job)
                replaced.add(job.id)
        went = list(before.values())
        self._tally.meet(came, self._has_accounting)
        # Slurm lists an ended job for MinJobAge: within that, a task that is gone never ran.
        gap = now - self._last.time if self._last else math.inf
        saw_all = gap < min_job_age
        self._unanswered += min(gap, OVERLAP)
        successors = defaultdict(list)
        for job in came if went else ():
            successors[_key(job)[0]].append(job)
        for old in went:
            if old.state not in ENDED_STATES or old.id in replaced:
                self._left(old, successors[_key(old)[0]], saw_all, now)
        for job in came:
            self._arrived(job, job.id in before, now)
        self._last = queue

    def _left(self, old: Job, successors: list[Job], saw_all: bool, now: float) -> None:
        """`old` is no longer listed as it was: its tasks moved on, were requeued, or are gone."""
        tasks, is_range = _tasks(old), old.array_task_id and not old.array_task_id.isdecimal()
        for job in successors:
            if not (shared := tasks & _tasks(job)):
                continue
            tasks &= ~shared
            # squeue folds a waiting task into its array's row, and shows the array's submit time.
            is_folded = job.id != old.id and old.start_time and not job.start_time
            requeues = (job.restarts or 0) - (old.restarts or 0)
            if job.id == old.id and job.submit_time != old.submit_time:
                self._lose(old, shared, "requeued" if job.restarts else "unknown", now)
                self._count_unseen_requeues(job, requeues - 1)
            elif is_folded:
                self._lose(old, shared, "requeued", now)
        own = [job for job in successors if (job.id, _key(job)) == (old.id, _key(old))]
        if tasks and is_range and own and (saw_all or own[0].state == "cancelled"):
            self._end(old, "cancelled", tasks, now)
        elif tasks:
            self._lose(old, tasks, "unknown", now)

    def _arrived(self, job: Job, was_listed: bool, now: float) -> None:
        if job.state not in ENDED_STATES:
            self._start(job, now)
        elif self._last is None and (job.end_time or 0) <= self._began:
            self._ended.mark(_key(job), _tasks(job), now)
        else:
            self._end(job, job.state, _tasks(job), now)
        if self._last and not was_listed and not job.array_job_id:
            self._count_unseen_requeues(job, job.restarts or 0)

    def _count_unseen_requeues(self, job: Job, runs: int) -> None:
        if runs > 0 and not self._has_accounting:
            self._tally.ended(replace(job, run_time=None), "requeued", runs)

    def _lose(self, job: Job, tasks: int, state: str, now: float) -> None:
        if job.start_time and job.run_time is None and self._last:
            job = replace(job, run_time=max(0, int(self._last.time - job.start_time)))
        if job.state not in ENDED_STATES:
            self._missing.append(_Missing(job, tasks, state, now))

    def _start(self, job: Job, now: float) -> None:
        if (job.start_time or 0) >= self._began and self._waited.mark(_key(job), _tasks(job), now):
            self._tally.started(job)

    def _end(self, job: Job, state: str, tasks: int, now: float) -> None:
        key = _key(job)
        before = self._ended.tasks(key)
        runs = self._ended.mark(key, tasks, now).bit_count()
        # An array that is cancelled by naming all its waiting tasks is then listed as a plain job.
        if before and (before == _PLAIN) != (tasks == _PLAIN):
            runs = max(0, runs - 1)
        # Accounting gives a resized job a new submit time, but the same end.
        if job.start_time and job.end_time:
            ending = (job.id, job.end_time, state)
            runs *= ending not in self._endings
            self._endings[ending] = now
        if runs:
            self._start(job, now)
            self._tally.ended(job, state, runs)

    def _settle(self, now: float) -> None:
        """Gives up on the runs that accounting should have told of by now, and forgets the old."""
        settled = self.accounted_until - OVERLAP if self._has_accounting else now
        if self._unanswered > LONGEST_MEMORY:
            settled = max(settled, now - LONGEST_MEMORY)
        waiting = []
        for each in self._missing:
            if each.since <= settled:
                self._end(each.job, each.state, each.tasks, now)
            elif each.tasks & ~self._ended.tasks(_key(each.job)):
                waiting.append(each)
        self._missing = waiting
        if now - self._pruned >= _PRUNE_INTERVAL:
            self._prune(min(settled, now - OVERLAP))
            self._pruned = now

    def _prune(self, horizon: float) -> None:
        listed = self._last.jobs if self._last else []
        self._tally.meet(listed, self._has_accounting)
        self._horizon = horizon = max(horizon, self._horizon)
        live = {_key(job) for job in listed} | {_key(m.job) for m in self._missing}
        for marks in (self._ended, self._waited, self._measured):
            for key in [key for key, (_, t) in marks.items() if t < horizon and key not in live]:
                del marks[key]
        self._endings = {ending: t for ending, t in self._endings.items() if t >= horizon}


_standing = attrgetter("state", "submit_time", "start_time", "array_task_id")


def _key(job: Job) -> _Key:
    return job.array_job_id or job.id, job.submit_time


def _tasks(job: Job) -> int:
    if not job.array_task_id or job.tasks is None:
        return _PLAIN
    if job.array_task_id.isdecimal():
        return 2 << int(job.array_task_id)
    ranges = index_ranges(job.array_task_id)
    digits = bytearray(b"0" * (max(each[-1] for each in ranges) + 1))
    for each in ranges:
        digits[each.start : each.stop : each.step] = b"1" * len(each)
    return int(digits[::-1], 2) << 1
