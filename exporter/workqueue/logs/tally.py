"""The running totals of one transactions log. Their size is bounded, whatever the log's length."""

import array
import bisect
import heapq
import operator
import re
from collections import Counter, deque
from collections.abc import Collection, Sequence

from msgspec import Struct

from exporter.workqueue.logs.model import (
    NONZERO_EXIT,
    RUN_TIME_BOUNDS,
    SUCCESS,
    Attempts,
    CategoryLog,
    Connection,
    Limit,
    LostAttempt,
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
WORD = re.compile(r"[A-Z_]{1,32}")

_OLDEST = 10
_MAX_LOST = 1000
_LAST_SECONDS = 10
_KILL_CODES = (9, 15, 128 + 9, 128 + 15)
# Results that name their resource. Its limit is in the task's allocation.
_LIMIT_OF = {"max_wall_time": "wall_time", "sandbox_exhaustion": "disk", "disk_full": "disk"}


class Count(Struct, gc=False):
    count: int = 0
    last: str = ""  # the stamp of the last one


class WorkerTally:
    def __init__(self, host: str, start_time: float | None) -> None:
        self.host, self.start_time = host, start_time
        self.end_time: float | None = None
        self.reason = ""
        self.provides: dict[str, float] = {}
        self.succeeded = self.failed = 0
        self.lost: deque[LostAttempt] = deque(maxlen=_MAX_LOST)
        self.kill_times: deque[float] = deque(maxlen=_MAX_LOST)

    def record(self) -> Connection:
        end = self.end_time
        killed = sum(time >= end - _LAST_SECONDS for time in self.kill_times) if end else 0
        return Connection(
            host=self.host,
            start_time=self.start_time,
            succeeded=self.succeeded,
            failed=self.failed,
            end_time=end,
            reason=self.reason,
            lost=tuple(self.lost),
            killed=killed,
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


class Room:
    """What a run has taken of `MAX_COUNTS`."""

    def __init__(self) -> None:
        self.taken = 0

    def take(self) -> bool:
        is_free = self.taken < MAX_COUNTS
        self.taken += is_free
        return is_free


class CategoryTally:
    """`succeeded` and `other_results` count tasks; all else but `waiting` counts attempts."""

    def __init__(self, name: str, room: Room) -> None:
        self.name = name
        self.waiting = self.succeeded = self.exhausted = 0
        self.other_results: Counter[str] = Counter()
        self.lost_attempts, self.lost_seconds = 0, 0.0
        self._room = room
        self._successes: dict[str, Count] = {}  # by host
        self._failures: dict[tuple[str, str, int | None], Count] = {}  # by host, result, code
        self._limits: dict[str, Limit] = {}
        self._new_stamps: list[str] = []  # the start and end of each success, until `sum_up`
        self._recent = array.array("q")  # microseconds
        self._run_time_counts = [0] * (len(RUN_TIME_BOUNDS) + 1)
        self._run_microseconds = 0

    @property
    def size(self) -> int:
        return CATEGORY_SIZE + len(self._recent) + len(self._new_stamps)

    @property
    def fetched(self) -> int:
        return sum(each.count for each in (*self._successes.values(), *self._failures.values()))

    def add_success(self, attempt: Attempt) -> None:
        worker = attempt.worker
        if worker is None or attempt.is_fetched:
            return
        worker.succeeded += 1
        self._new_stamps += attempt.start, attempt.end
        count = self._successes.get(worker.host)
        if count is None:
            host = worker.host if self._room.take() else OTHER
            count = self._successes.setdefault(host, Count())
        count.count += 1
        count.last = attempt.end

    def add_failure(self, attempt: Attempt, result: str, code: int | None, use: str) -> None:
        """`use` is the line's end: the limits that were passed, and what was measured."""
        worker = attempt.worker
        if worker is None or attempt.is_fetched:
            return
        time = seconds(attempt.end)
        worker.failed += 1
        if code in _KILL_CODES:
            worker.kill_times.append(time)
        key = (worker.host, result, code)
        if key not in self._failures and not self._room.take():
            key = (OTHER, NONZERO_EXIT if result == NONZERO_EXIT else OTHER, None)
        count = self._failures.setdefault(key, Count())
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

    def sum_up(self, at_least: int = 1) -> None:
        """Takes in the new run times together, which is much faster than one by one."""
        if len(self._new_stamps) < at_least:
            return
        stamps = list(map(int, self._new_stamps))
        times = list(map(operator.sub, stamps[1::2], stamps[::2]))
        self._recent.extend(times[-RECENT_RUNS:])
        del self._recent[:-RECENT_RUNS]
        times.sort()
        for index, bound in enumerate(RUN_TIME_BOUNDS):
            self._run_time_counts[index] += bisect.bisect(times, bound * MICROSECONDS)
        self._run_time_counts[-1] += len(times)
        self._run_microseconds += sum(times[bisect.bisect(times, 0) :])  # a clock can step back
        self._new_stamps.clear()

    def record(self, running: Sequence[RunningTask]) -> CategoryLog:
        self.sum_up()
        last_success = max((each.last for each in self._successes.values()), default="")
        return CategoryLog(
            name=self.name,
            waiting=self.waiting,
            running=len(running),
            results={SUCCESS: self.succeeded, **self.other_results},
            limits=tuple(self._limits.values()),
            oldest_running=tuple(heapq.nsmallest(_OLDEST, running, lambda each: each.start_time)),
            recent_run_seconds=tuple(max(each, 0) / MICROSECONDS for each in self._recent),
            last_success_time=seconds(last_success) if last_success else None,
            run_time_counts=tuple(self._run_time_counts),
            run_seconds=self._run_microseconds / MICROSECONDS,
            lost_attempts=self.lost_attempts,
            lost_seconds=self.lost_seconds,
        )

    def attempts(self) -> list[Attempts]:
        successes = {(host, SUCCESS, None): each for host, each in self._successes.items()}
        return [
            Attempts(self.name, host, result, code, each.count, seconds(each.last))
            for (host, result, code), each in (*successes.items(), *self._failures.items())
        ]

    def _exceeded(
        self, resource: str, time: float, limit: float | None, measured: float | None
    ) -> None:
        resource = bounded(resource, self._limits)
        count = self._limits[resource].count if resource in self._limits else 0
        self._limits[resource] = Limit(resource, count + 1, time, limit, measured)


def bounded(word: str, known: Collection[str]) -> str:
    return word if word in known or len(known) < MAX_WORDS else OTHER
