"""The running totals of one transactions log. Their size is bounded, whatever the log's length."""

import array
import bisect
import heapq
import math
import operator
import re
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from exporter.workqueue.logs.model import (
    KILL_CODES,
    KILL_SECONDS,
    NONZERO_EXIT,
    RELEASED,
    RUN_TIME_BOUNDS,
    SUCCESS,
    Attempts,
    CategoryLog,
    Connection,
    ExceededLimit,
    FailedTasks,
    LostAttempt,
    Request,
    RunningTask,
)
from exporter.workqueue.logs.values import (
    CATEGORY_SIZE,
    MICROSECONDS,
    RECENT_RUNS,
    resources,
    seconds,
)

EXHAUSTED = "resource_exhaustion"
OTHER = "other"  # stands for whatever passed a limit below
UNKNOWN = "unknown"
MAX_COUNTS = 20_000  # of a run, by category, host and result
MAX_WORDS = 32  # kinds of result, of resource and of reason to leave
EXAMPLES = 5  # ids of the tasks that failed in one way
WORD = re.compile(r"[A-Z_]{1,32}")

_OLDEST = 10
_MAX_LOST = 1000
# Results that name their resource. Its limit is in the task's allocation.
_LIMIT_OF = {"max_wall_time": "wall_time", "sandbox_exhaustion": "disk", "disk_full": "disk"}


class Count(Struct, gc=False):
    count: int = 0
    last: str = ""  # the stamp of the last one


class _Ending(NamedTuple):
    host: str
    result: str
    code: int | None
    is_killed: bool = False


class WorkerTally:
    def __init__(self, host: str, start_time: float | None) -> None:
        self.host, self.start_time = host, start_time
        self.end_time: float | None = None
        self.reason = ""
        self.provides: dict[str, float] = {}
        self.succeeded = self.failed = self.killed = 0
        self.lost: deque[LostAttempt] = deque(maxlen=_MAX_LOST)
        self.kills: deque[tuple[float, CategoryTally, _Ending]] = deque(maxlen=_MAX_LOST)

    def leave(self, time: float, reason: str) -> None:
        self.end_time, self.reason = time, reason
        for kill_time, category, ending in self.kills:
            if kill_time >= time - KILL_SECONDS and reason != RELEASED:
                category.excuse(ending)
                self.killed += 1
        self.kills.clear()

    def record(self, *, is_idle: bool = True) -> Connection:
        return Connection(
            host=self.host,
            start_time=self.start_time,
            succeeded=self.succeeded,
            failed=self.failed,
            end_time=self.end_time,
            reason=self.reason,
            lost=tuple(self.lost),
            killed=self.killed,
            kill_times=tuple(time for time, _, _ in self.kills),
            provides=self.provides,
            is_idle=is_idle,
        )


class Attempt(Struct, gc=False):
    """Its times are the stamps of lines. It has no worker if the task ended in the queue."""

    category: "CategoryTally"
    worker: WorkerTally | None = None
    start: str = ""
    allocation: str = ""
    end: str = ""  # when its worker reported a result
    is_fetched: bool = False

    def allocated(self) -> dict[str, float]:
        return (resources(self.allocation) or [{}])[0]


class RequestTally(Struct, gc=False):
    """The tasks that were submitted with the same words."""

    category: "CategoryTally"
    text: str = ""
    waiting: int = 0
    since: str = ""  # the stamp at which `waiting` last rose from 0
    last: Attempt | None = None  # to be started

    def record(self, free: Mapping[WorkerTally, Mapping[str, float]]) -> Request:
        """`free` is what each connected worker has left."""
        last = self.last
        since = seconds(max(self.since, last.start if last else ""))
        needs = (resources(self.text) or [{}])[-1]
        given = last.allocated() if last else {}
        left = free.get(last.worker, {}) if last and last.worker else {}
        fits = (given.get(name, math.inf) <= n for name, n in left.items())
        has_room = bool(left) and all(fits) and not given.get("gpus")
        return Request(self.category.name, needs, self.waiting, since, given, has_room)


class CountBudget:
    """What a run has taken of `MAX_COUNTS`."""

    def __init__(self) -> None:
        self.taken = 0

    def take(self) -> bool:
        is_free = self.taken < MAX_COUNTS
        self.taken += is_free
        return is_free


class CategoryTally:
    """`succeeded` and `other_results` count tasks; all else counts attempts."""

    def __init__(self, name: str, room: CountBudget) -> None:
        self.name = name
        self.succeeded = self.exhausted = self.redone = 0
        self.other_results: Counter[str] = Counter()
        self.lost_attempts, self.lost_seconds = 0, 0.0
        self._room = room
        self._successes: dict[str, Count] = {}  # by host
        self._failures: dict[_Ending, Count] = {}
        self._failed_tasks: dict[_Ending, tuple[Count, list[int]]] = {}
        self._limits: dict[str, ExceededLimit] = {}
        self._new_stamps: list[str] = []  # each success's start, end and wall time, until `sum_up`
        self._new_workers: list[WorkerTally] = []  # likewise
        self._recent = array.array("q")  # microseconds
        self._run_time_counts = [0] * (len(RUN_TIME_BOUNDS) + 1)
        self._run_microseconds = 0
        self._is_measured = True

    @property
    def size(self) -> int:
        return CATEGORY_SIZE + len(self._recent) + len(self._new_stamps)

    @property
    def fetched(self) -> int:
        return sum(each.count for each in (*self._successes.values(), *self._failures.values()))

    def add_success(self, attempt: Attempt, wall_time: str) -> None:
        """`wall_time` is in seconds, as the worker measured it. It may be empty."""
        if attempt.worker and not attempt.is_fetched:
            self._new_workers.append(attempt.worker)
            self._new_stamps += attempt.start, attempt.end, wall_time

    def add_failure(self, attempt: Attempt, result: str, code: int | None, use: str) -> None:
        """`use` is the line's end: the limits that were passed, and what was measured."""
        worker = attempt.worker
        if worker is None or attempt.is_fetched:
            return
        time = seconds(attempt.end)
        worker.failed += 1
        ending = self._bounded(_Ending(worker.host, result, code), self._failures)
        if ending.code in KILL_CODES:
            worker.kills.append((time, self, ending))
        count = self._failures.setdefault(ending, Count())
        count.count += 1
        count.last = attempt.end
        if result == EXHAUSTED:
            self.exhausted += 1
            *limits, measured = resources(use) or [{}]
            passed = limits[0] if limits else {}
            for resource in passed or (UNKNOWN,):
                self._exceeded(resource, time, passed.get(resource), measured.get(resource))
        elif resource := _LIMIT_OF.get(result, ""):
            measured = {"wall_time": max(0, time - seconds(attempt.start))}
            measured |= (resources(use) or [{}])[-1]
            limit = attempt.allocated().get(resource)
            self._exceeded(resource, time, limit, measured.get(resource))

    def excuse(self, ending: _Ending) -> None:
        """One of the attempts that ended so was killed together with its worker."""
        failed = self._failures[ending]
        killed = self._failures.setdefault(ending._replace(is_killed=True), Count())
        failed.count -= 1
        killed.count += 1
        killed.last = failed.last

    def add_failed_task(self, task: int, attempt: Attempt, result: str, code: int | None) -> None:
        host = attempt.worker.host if attempt.worker else ""
        ending = self._bounded(_Ending(host, result, code), self._failed_tasks)
        count, examples = self._failed_tasks.setdefault(ending, (Count(), []))
        count.count += 1
        if len(examples) < EXAMPLES:
            examples.append(task)

    def sum_up(self, at_least: int = 1) -> None:
        """Takes in the new successes together, which is much faster than one by one."""
        if len(self._new_stamps) < at_least:
            return
        starts, ends, measured = (self._new_stamps[place::3] for place in range(3))
        self._count_successes(ends)
        times: Sequence[float]
        if all(measured):
            self._recent.extend(_spans(starts[-RECENT_RUNS:], ends[-RECENT_RUNS:]))
            times, per_second = sorted(map(float, measured)), 1
        else:
            spans, self._is_measured = _spans(starts, ends), False
            self._recent.extend(spans[-RECENT_RUNS:])
            if any(measured):
                both = zip(measured, spans, strict=True)
                spans = [round(float(own) * MICROSECONDS) if own else span for own, span in both]
            times, per_second = sorted(spans), MICROSECONDS
        del self._recent[:-RECENT_RUNS]
        for index, bound in enumerate(RUN_TIME_BOUNDS):
            self._run_time_counts[index] += bisect.bisect(times, bound * per_second)
        self._run_time_counts[-1] += len(times)
        total = sum(times[bisect.bisect(times, 0) :])  # a clock can step back
        self._run_microseconds += round(total * (MICROSECONDS // per_second))
        self._new_stamps.clear()

    def _count_successes(self, ends: Sequence[str]) -> None:
        last_ends = dict(zip(self._new_workers, ends, strict=True))
        for worker, number in Counter(self._new_workers).items():
            worker.succeeded += number
            count = self._successes.get(worker.host)
            if count is None:
                host = worker.host if self._room.take() else OTHER
                count = self._successes.setdefault(host, Count())
            count.count += number
            count.last = max(count.last, last_ends[worker])
        self._new_workers.clear()

    def record(self, waiting: int, running: Sequence[RunningTask], uncollected: int) -> CategoryLog:
        last_success = max((each.last for each in self._successes.values()), default="")
        return CategoryLog(
            name=self.name,
            waiting=waiting,
            running=len(running),
            uncollected=uncollected,
            results={SUCCESS: self.succeeded, **self.other_results},
            limits=tuple(self._limits.values()),
            oldest_running=tuple(heapq.nsmallest(_OLDEST, running, lambda each: each.start_time)),
            recent_run_seconds=tuple(max(each, 0) / MICROSECONDS for each in self._recent),
            last_success_time=seconds(last_success) if last_success else None,
            run_time_counts=tuple(self._run_time_counts),
            run_seconds=self._run_microseconds / MICROSECONDS,
            is_measured=self._is_measured,
            redone=self.redone,
            lost_attempts=self.lost_attempts,
            lost_seconds=self.lost_seconds,
        )

    def attempts(self) -> list[Attempts]:
        successes = {_Ending(host, SUCCESS, None): each for host, each in self._successes.items()}
        return [
            Attempts(self.name, host, result, code, each.count, seconds(each.last), is_killed)
            for (host, result, code, is_killed), each in (successes | self._failures).items()
            if each.count
        ]

    def failed_tasks(self) -> list[FailedTasks]:
        return [
            FailedTasks(self.name, how.host, how.result, how.code, count.count, tuple(examples))
            for how, (count, examples) in self._failed_tasks.items()
        ]

    def _bounded(self, ending: _Ending, known: Collection[_Ending]) -> _Ending:
        if ending in known or self._room.take():
            return ending
        return _Ending(OTHER, NONZERO_EXIT if ending.result == NONZERO_EXIT else OTHER, None)

    def _exceeded(
        self, resource: str, time: float, limit: float | None, measured: float | None
    ) -> None:
        resource = bounded(resource, self._limits)
        count = self._limits[resource].count if resource in self._limits else 0
        self._limits[resource] = ExceededLimit(resource, count + 1, time, limit, measured)


def _spans(starts: Sequence[str], ends: Sequence[str]) -> list[int]:
    return list(map(operator.sub, map(int, ends), map(int, starts)))


def bounded(word: str, known: Collection[str]) -> str:
    return word if word in known or len(known) < MAX_WORDS else OTHER
