"""The state of one manager's tasks and workers, as its transactions log tells it."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from msgspec import Struct

from exporter.workqueue.logs.model import (
    NONZERO_EXIT,
    SUCCESS,
    Libraries,
    LostAttempt,
    RunLog,
    RunningTask,
    Tasks,
)
from exporter.workqueue.logs.tally import (
    MAX_CATEGORIES,
    MAX_COUNTS,
    OTHER,
    UNKNOWN,
    CategoryTally,
    Count,
    WorkerTally,
    bounded,
)
from exporter.workqueue.logs.values import MICROSECONDS, STAMP_DIGITS, Steps, resources, seconds

CANCELLED = "cancelled"
FORSAKEN = "forsaken"

_DEPARTURES = 200
_LIBRARY_FAILURES = 100
_KILL_CODES = (9, 15, 128 + 9, 128 + 15)
_EXHAUSTED = "resource_exhaustion"
# Results that name their resource. Its limit is in the task's allocation.
_LIMIT_OF = {"max_wall_time": "wall_time", "sandbox_exhaustion": "disk", "disk_full": "disk"}
_READ_PAST = ("CATEGORY", "TRANSFER", "APPLICATION", "CACHE_UPDATE")
_SUBMISSION = re.compile(r"(?:WAITING|READY)\s(.*)\s(FIRST|MAX)_RESOURCES\s+([0-9]{0,9})")
_WORD = re.compile(r"[A-Z_]{1,32}")
_ADDRESS = re.compile(r"\[?([0-9A-Fa-f.:]{2,45})(?:%[\w.-]{1,16})?\]?:[0-9]{1,5}")


class _Attempt(Struct, gc=False):
    """A task from when it leaves the queue until the application has it. Times in microseconds."""

    category: CategoryTally
    worker: WorkerTally | None = None
    start: int = 0
    allocation: str = ""
    end: int = 0  # when its worker reported a result
    is_fetched: bool = False


class Run:
    """Follows one manager through its lines. Memory grows only with the tasks in flight.

    Work Queue and TaskVine order a line's fields differently; both orders are understood. A line
    that makes no sense changes nothing, and counts in `skipped`.
    """

    def __init__(self, pid: str, stamp: str, engine: str, *, is_whole: bool) -> None:
        self.pid, self.engine, self.is_whole = pid, engine, is_whole
        self.start_time = seconds(stamp)
        self.skipped = 0
        self._last_stamp = self._finish_stamp = stamp
        self._categories: dict[str, CategoryTally] = {}
        self._waiting: dict[int, CategoryTally] = {}
        self._attempts: dict[int, _Attempt] = {}
        self._tries: dict[int, str] = {}  # TaskVine's attempt number, once a task has come back
        self._submitted = self._dispatched = self._fetched = self._finished = 0
        self._failed = self._cancelled = self._exhausted = self._counts = 0
        self._steps = Steps()
        self._workers: dict[str, WorkerTally] = {}  # by the word that task lines use for them
        self._worker_words: dict[str, str] = {}  # by id
        self._departures: deque[WorkerTally] = deque(maxlen=_DEPARTURES)
        self._departure_counts: Counter[str] = Counter()
        self._libraries: dict[int, _Attempt] = {}
        self._library_counts: Counter[str] = Counter()
        self._library_failures: deque[float] = deque(maxlen=_LIBRARY_FAILURES)

    @property
    def in_flight(self) -> int:
        return len(self._waiting) + len(self._attempts) + len(self._workers) + len(self._libraries)

    def read(self, lines: Iterable[str]) -> str | None:
        """Reads up to a line of another process, or about the manager itself, and returns that.

        The five lines of a task that succeeds at once make up most of any large log. They are
        handled in place, because a call for each would take a third longer.
        """
        pid, waiting, attempts, tries = self.pid, self._waiting, self._attempts, self._tries
        categories, workers, steps = self._categories, self._workers, self._steps
        for line in lines:
            try:
                fields = line.split(None, 7)
                stamp = fields[0]
                if fields[1] != pid or len(stamp) != STAMP_DIGITS or not stamp.isdecimal():
                    return line
                if fields[2] != "TASK":
                    if fields[2] == "MANAGER":
                        return line
                    self._other_line(fields)
                    self._last_stamp = stamp
                    continue
                task, state = int(fields[3]), fields[4]
                attempt = attempts.get(task)
                if attempt is None:
                    if state == "RUNNING" and task in waiting and fields[5] in workers:
                        category = waiting[task]
                        attempt = _Attempt(category, workers[fields[5]], int(stamp), fields[7])
                        attempts[task] = attempt
                        del waiting[task]
                        category.waiting -= 1
                        self._dispatched += 1
                    elif (
                        (state == "WAITING" or state == "READY")
                        and fields[6] == "FIRST_RESOURCES"
                        and fields[5] in categories
                        and task not in waiting
                    ):
                        category = waiting[task] = categories[fields[5]]
                        category.waiting += 1
                        self._submitted += 1
                    else:
                        self._task_line(task, fields, line)
                elif state == "WAITING_RETRIEVAL" and attempt.worker:
                    attempt.end = int(stamp)
                elif state == "CANCELED" or fields[5] != "SUCCESS" or fields[6] != "0":
                    self._task_line(task, fields, line)
                elif state == "DONE" and task not in tries:
                    del attempts[task]
                    attempt.category.succeeded += 1
                    self._finished += 1
                    self._finish_stamp = stamp
                    if stamp >= steps.due:
                        steps.add(stamp, self._finished, self._submitted)
                elif state == "RETRIEVED" and attempt.end and not attempt.is_fetched:
                    self._succeeded(attempt)
                else:
                    self._task_line(task, fields, line)
                self._last_stamp = stamp
            except (IndexError, ValueError):
                if line.strip() and not line.lstrip().startswith("#"):
                    self.skipped += 1
        return None

    def sum_up(self) -> None:
        for category in self._categories.values():
            if category.new_run_times:
                category.sum_up()

    def record(self) -> RunLog:
        running: dict[CategoryTally, list[RunningTask]] = defaultdict(list)
        on_workers = []
        for task, attempt in self._attempts.items():
            if attempt.worker and not attempt.is_fetched:
                on_workers.append(attempt)
                if not attempt.end:
                    start_time = attempt.start / MICROSECONDS
                    running[attempt.category].append(
                        RunningTask(task, attempt.worker.host, start_time)
                    )
        libraries = [each for each in self._libraries.values() if not (each.end or each.is_fetched)]
        categories = self._categories.values()
        tasks = Tasks(
            categories=tuple(each.record(running[each]) for each in categories),
            attempts=tuple(attempts for each in categories for attempts in each.attempts()),
            workers=tuple(each.record() for each in self._workers.values()),
            departures=tuple(each.record() for each in self._departures),
            departure_counts=dict(self._departure_counts),
            libraries=Libraries(
                sent=self._library_counts["sent"],
                started=self._library_counts["started"],
                running=len(libraries),
                failed=self._library_counts["failed"],
                recent_failure_times=tuple(self._library_failures),
            ),
            progress=self._steps.up_to(self._finish_stamp, self._finished, self._submitted),
            is_whole=self.is_whole,
        )
        return RunLog(
            engine=self.engine,
            start_time=self.start_time,
            last_time=int(self._last_stamp) / MICROSECONDS,
            numbers=self._numbers(on_workers, libraries) if self.is_whole else {},
            tasks=tasks,
            pid=int(self.pid),
        )

    def _numbers(self, on_workers: list[_Attempt], libraries: list[_Attempt]) -> dict[str, float]:
        """What the manager would report itself, but without libraries among the tasks."""
        running = sum(not each.end for each in on_workers)
        holders = [*on_workers, *libraries]
        busy = len({each.worker for each in holders}.intersection(self._workers.values()))
        left = self._departure_counts
        numbers: dict[str, float] = {
            "tasks_waiting": len(self._waiting),
            "tasks_on_workers": len(on_workers),
            "tasks_running": running,
            "tasks_with_results": len(on_workers) - running,
            "tasks_unfinished": len(self._waiting) + len(on_workers),
            "tasks_submitted": self._submitted,
            "tasks_dispatched": self._dispatched,
            "tasks_done": self._fetched,
            "tasks_failed": self._failed,
            "tasks_cancelled": self._cancelled,
            "tasks_exhausted_attempts": self._exhausted,
            "workers_connected": len(self._workers),
            "workers_busy": busy,
            "workers_idle": len(self._workers) - busy,
            "workers_joined": len(self._workers) + left.total(),
            "workers_removed": left.total(),
            "workers_lost": left["failure"],
            "workers_idled_out": left["idle_out"],
            "workers_slow": left["fast_abort"],
        }
        allocations = [(resources(each.allocation) or [{}])[0] for each in holders]
        for name in ("cores", "memory", "disk"):
            numbers[f"{name}_total"] = sum(w.provides.get(name, 0) for w in self._workers.values())
        for name in ("cores", "memory", "gpus"):
            numbers[f"{name}_inuse"] = sum(each.get(name, 0) for each in allocations)
        return numbers

    def _task_line(self, task: int, fields: list[str], line: str) -> None:
        stamp, state = fields[0], fields[4]
        if task in self._libraries:
            self._library_task_line(task, stamp, state)
        elif state in ("WAITING", "READY"):
            self._queued(task, stamp, line)
        elif state == "RUNNING":
            self._started(task, fields)
        elif state == "RETRIEVED":
            self._retrieved(task, fields)
        elif state == "DONE":
            result, _ = _result(fields)
            self._failed += result not in (SUCCESS, NONZERO_EXIT)
            self._finish(task, stamp, result)
        elif state == "CANCELED":  # Work Queue writes it twice
            if task in self._attempts or task in self._waiting:
                self._finish(task, stamp, CANCELLED)
        elif state != "WAITING_RETRIEVAL":
            raise ValueError("unknown state")

    def _queued(self, task: int, stamp: str, line: str) -> None:
        if not (found := _SUBMISSION.search(line)):
            raise ValueError("no category")
        name, allocation, number = found.groups()
        if attempt := self._attempts.pop(task, None):
            if not attempt.is_fetched:
                is_new_try = number != self._tries.get(task, "1")
                self._came_back(task, attempt, stamp, allocation if is_new_try else "")
            if number:
                self._tries[task] = number
        elif task in self._waiting:
            self._waiting[task].waiting -= 1
        else:
            self._submitted += 1
        category = self._waiting[task] = self._category(name.strip())
        category.waiting += 1

    def _came_back(self, task: int, attempt: _Attempt, stamp: str, next_allocation: str) -> None:
        """The attempt is back in the queue, and no line has told its result."""
        category, worker = attempt.category, attempt.worker
        if worker and worker.end_time:
            lost = max(0, (attempt.end or int(stamp)) - attempt.start) / MICROSECONDS
            category.lost_attempts += 1
            category.lost_seconds += lost
            worker.lost.append(LostAttempt(task, category.name, lost))
        elif self.engine == "taskvine" and attempt.end:
            # TaskVine retries only these by itself, and counts no try for a forsaken task.
            if not next_allocation:
                self._failure(attempt, FORSAKEN, None)
            elif next_allocation == "FIRST":
                self._failure(attempt, "sandbox_exhaustion", None)
            else:
                self._failure(attempt, _EXHAUSTED, None)

    def _started(self, task: int, fields: list[str]) -> None:
        word, allocation = fields[5], fields[7]
        if task in self._attempts:
            raise ValueError("it runs already")
        worker = self._worker(word)
        if task not in self._waiting and self.engine == "taskvine" and self.is_whole:
            # A library never waits in the queue.
            self._add_library(task, _Attempt(CategoryTally(""), worker, allocation=allocation))
            return
        attempt = self._take(task)
        attempt.worker, attempt.start, attempt.allocation = worker, int(fields[0]), allocation
        self._dispatched += 1

    def _retrieved(self, task: int, fields: list[str]) -> None:
        result, code = _result(fields)
        attempt = self._take(task)
        if attempt.worker and not attempt.is_fetched and result != CANCELLED:
            attempt.end = attempt.end or int(fields[0])
            if result == SUCCESS:
                self._succeeded(attempt)
            else:
                self._failure(attempt, result, code, fields[7] if fields[7:] else "")
        attempt.is_fetched = True

    def _succeeded(self, attempt: _Attempt) -> None:
        category, worker = attempt.category, attempt.worker
        assert worker
        attempt.is_fetched = True
        self._fetched += 1
        worker.succeeded += 1
        category.new_run_times.append(attempt.end - attempt.start)
        count = category.successes.get(worker.host)
        if count is None:
            host = worker.host if self._has_room() else OTHER
            count = category.successes.setdefault(host, Count())
        count.count += 1
        count.last = attempt.end

    def _failure(self, attempt: _Attempt, result: str, code: int | None, use: str = "") -> None:
        category, worker, time = attempt.category, attempt.worker, attempt.end / MICROSECONDS
        assert worker
        self._fetched += 1
        worker.failed += 1
        if code in _KILL_CODES:
            worker.kill_times.append(time)
        key = (worker.host, result, code)
        if key not in category.failures and not self._has_room():
            key = (OTHER, OTHER, None)
        count = category.failures.setdefault(key, Count())
        count.count += 1
        count.last = attempt.end
        if result == _EXHAUSTED:
            self._exhausted += 1
            *limits, measured = resources(use) or [{}]
            exceeded = limits[0] if limits else {}
            for resource in exceeded or (UNKNOWN,):
                category.exceeded(resource, time, exceeded.get(resource), measured.get(resource))
        elif resource := _LIMIT_OF.get(result, ""):
            measured = {"wall_time": (attempt.end - attempt.start) / MICROSECONDS}
            measured |= (resources(use) or [{}])[-1]
            limit = (resources(attempt.allocation) or [{}])[0].get(resource)
            category.exceeded(resource, time, limit, measured.get(resource))

    def _finish(self, task: int, stamp: str, result: str) -> None:
        category = self._take(task).category
        del self._attempts[task]
        self._tries.pop(task, None)
        if result == SUCCESS:
            category.succeeded += 1
        else:
            category.other_results[bounded(result, category.other_results)] += 1
        self._cancelled += result == CANCELLED
        self._finished += 1
        self._finish_stamp = stamp
        if stamp >= self._steps.due:
            self._steps.add(stamp, self._finished, self._submitted)

    def _take(self, task: int) -> _Attempt:
        """The task's attempt, which is new if the task was waiting or is unknown."""
        if task not in self._attempts:
            if category := self._waiting.pop(task, None):
                category.waiting -= 1
            self._attempts[task] = _Attempt(category or self._category(UNKNOWN))
        return self._attempts[task]

    def _category(self, name: str) -> CategoryTally:
        if name not in self._categories and len(self._categories) >= MAX_CATEGORIES:
            name = OTHER
        if name not in self._categories:
            self._categories[name] = CategoryTally(name)
        return self._categories[name]

    def _has_room(self) -> bool:
        self._counts += 1
        return self._counts <= MAX_COUNTS

    def _other_line(self, fields: list[str]) -> None:
        if fields[2] == "WORKER":
            if fields[4] not in _READ_PAST:
                self._worker_line(seconds(fields[0]), *fields[3:])
        elif fields[2] == "LIBRARY":
            self._library_line(int(fields[3]), fields[4])
        elif fields[2] not in _READ_PAST:
            raise ValueError("unknown kind of line")

    def _worker_line(self, time: float, name: str, *fields: str) -> None:
        if fields[0] == "RESOURCES":
            if worker := self._workers.get(self._worker_words.get(name, name)):
                worker.provides = resources("".join(fields))[0]
            return
        # Work Queue has the address first, and its task lines name a worker by that.
        word, event = (
            (name, fields) if fields[0].endswith("CONNECTION") else (fields[0], fields[1:])
        )
        if event[0] == "CONNECTION":
            address = event[1] if word == name else word
            if word not in self._workers or self._workers[word].start_time is None:
                self._workers[word] = WorkerTally(_host(address), time)
                self._worker_words[name] = word
        elif event[0] != "DISCONNECTION" or not _WORD.fullmatch(event[1]):
            raise ValueError("unknown event")
        elif worker := self._workers.pop(word, None):  # else it was a query or a stray client
            self._worker_words.pop(name, None)
            worker.end_time = time
            worker.reason = bounded(event[1].lower(), self._departure_counts)
            self._departures.append(worker)
            self._departure_counts[worker.reason] += 1

    def _worker(self, word: str) -> WorkerTally:
        if word not in self._workers:
            self._workers[word] = WorkerTally(_host(word), None)
        return self._workers[word]

    def _library_line(self, task: int, event: str) -> None:
        if attempt := self._attempts.pop(task, None):  # in a log that lacks its beginning
            self._add_library(task, attempt)
        if event == "STARTED":
            self._library_counts["started"] += 1

    def _add_library(self, task: int, attempt: _Attempt) -> None:
        self._libraries[task] = attempt
        self._library_counts["sent"] += 1

    def _library_task_line(self, task: int, stamp: str, state: str) -> None:
        # Only a library that exits by itself is reported by its worker.
        if state == "WAITING_RETRIEVAL":
            self._library_failures.append(seconds(stamp))
            self._library_counts["failed"] += 1
            self._libraries[task].end = int(stamp)
        elif state == "DONE":
            del self._libraries[task]
        else:
            self._libraries[task].is_fetched = True


def _result(fields: list[str]) -> tuple[str, int | None]:
    """The result's name, and the exit code or signal where that means something."""
    word, code = fields[5], int(fields[6])
    if not _WORD.fullmatch(word):
        return UNKNOWN, None  # Work Queue writes (null) for a result that has no name
    if word == "SUCCESS":
        return (NONZERO_EXIT, code) if code else (SUCCESS, None)
    return word.lower(), code if word == "SIGNAL" else None


def _host(address: str) -> str:
    found = _ADDRESS.fullmatch(address)
    return found[1].removeprefix("::ffff:") if found else UNKNOWN
