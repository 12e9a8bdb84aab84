"""The running totals of one transactions log. Their size is bounded, whatever the log's length."""

import bisect
import heapq
from collections import Counter, deque
from collections.abc import Sequence

from msgspec import Struct

from exporter.workqueue.logs.model import (
    RUN_TIME_BOUNDS,
    SUCCESS,
    Attempts,
    CategoryLog,
    Connection,
    Limit,
    LostAttempt,
    RunningTask,
)
from exporter.workqueue.logs.values import MICROSECONDS, RECENT_RUNS

OTHER = "other"  # stands for whatever passed a limit below
UNKNOWN = "unknown"
MAX_CATEGORIES = 1000
MAX_COUNTS = 20_000  # of a run, by category, host and result
MAX_WORDS = 32  # kinds of result, of resource and of reason to leave

_OLDEST = 10
_MAX_LOST = 1000
_LAST_SECONDS = 10


class Count(Struct, gc=False):
    count: int = 0
    last: int = 0  # microseconds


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


class CategoryTally:
    def __init__(self, name: str) -> None:
        self.name = name
        self.waiting = 0
        self.succeeded = 0
        self.other_results: Counter[str] = Counter()
        self.successes: dict[str, Count] = {}  # by host
        self.failures: dict[tuple[str, str, int | None], Count] = {}  # by host, result, exit code
        self.new_run_times: list[int] = []  # microseconds, until `sum_up`
        self.lost_attempts, self.lost_seconds = 0, 0.0
        self._limits: dict[str, Limit] = {}
        self._recent: deque[float] = deque(maxlen=RECENT_RUNS)
        self._run_time_counts = [0] * (len(RUN_TIME_BOUNDS) + 1)
        self._run_microseconds = 0

    def exceeded(
        self, resource: str, time: float, limit: float | None, measured: float | None
    ) -> None:
        resource = bounded(resource, self._limits)
        count = self._limits[resource].count if resource in self._limits else 0
        self._limits[resource] = Limit(resource, count + 1, time, limit, measured)

    def sum_up(self) -> None:
        """Takes in the new run times together, which is much faster than one by one."""
        times = self.new_run_times
        self._recent.extend(max(each, 0) / MICROSECONDS for each in times[-RECENT_RUNS:])
        times.sort()
        for index, bound in enumerate(RUN_TIME_BOUNDS):
            self._run_time_counts[index] += bisect.bisect(times, bound * MICROSECONDS)
        self._run_time_counts[-1] += len(times)
        self._run_microseconds += sum(times[bisect.bisect(times, 0) :])  # a clock can step back
        times.clear()

    def record(self, running: Sequence[RunningTask]) -> CategoryLog:
        self.sum_up()
        last_success = max((each.last for each in self.successes.values()), default=None)
        return CategoryLog(
            name=self.name,
            waiting=self.waiting,
            running=len(running),
            results={SUCCESS: self.succeeded, **self.other_results},
            limits=tuple(self._limits.values()),
            oldest_running=tuple(heapq.nsmallest(_OLDEST, running, lambda each: each.start_time)),
            recent_run_seconds=tuple(self._recent),
            last_success_time=last_success and last_success / MICROSECONDS,
            run_time_counts=tuple(self._run_time_counts),
            run_seconds=self._run_microseconds / MICROSECONDS,
            lost_attempts=self.lost_attempts,
            lost_seconds=self.lost_seconds,
        )

    def attempts(self) -> list[Attempts]:
        successes = {(host, SUCCESS, None): each for host, each in self.successes.items()}
        return [
            Attempts(self.name, host, result, code, each.count, each.last / MICROSECONDS)
            for (host, result, code), each in (*successes.items(), *self.failures.items())
        ]


def bounded(word: str, known: dict[str, int] | dict[str, Limit]) -> str:
    return word if word in known or len(known) < MAX_WORDS else OTHER
