"""A transactions log of Work Queue or TaskVine, and the state of each run in it."""

import heapq
import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from exporter.core.metrics import label_text
from exporter.workqueue.logs.model import (
    CANCELLED,
    NONZERO_EXIT,
    SUCCESS,
    HandedBack,
    Libraries,
    LostAttempt,
    RunLog,
    RunningTask,
    Tasks,
)
from exporter.workqueue.logs.tally import (
    EXHAUSTED,
    OTHER,
    UNKNOWN,
    WORD,
    Attempt,
    CategoryTally,
    CountBudget,
    RequestTally,
    WorkerTally,
    bounded,
)
from exporter.workqueue.logs.values import (
    COUNT_SIZE,
    MAX_CATEGORIES,
    RUN_SIZE,
    WORKER_SIZE,
    Parser,
    Steps,
    resources,
    seconds,
)

_DEPARTURES = 200
_LIBRARY_FAILURES = 100
_ADDRESS = re.compile(r"\[?([0-9A-Fa-f.:]{2,45})(?:%[\w.-]{1,16})?\]?:[0-9]{1,5}")


class Workers:
    """`connected` is by the word that task lines use: TaskVine's id, or Work Queue's address."""

    def __init__(self) -> None:
        self.connected: dict[str, WorkerTally] = {}
        self.departures: deque[WorkerTally] = deque(maxlen=_DEPARTURES)
        self.departure_counts: Counter[str] = Counter()
        self.changes = 0  # workers that came or left, since the caller last reset it
        self._words: dict[str, str] = {}  # by id

    def named(self, word: str) -> WorkerTally:
        if word not in self.connected:  # the log lacks its beginning
            self.connected[word] = WorkerTally(_host(word), None)
        return self.connected[word]

    def read(self, stamp: str, name: str, fields: list[str]) -> None:
        """`fields` follow the worker's id. ValueError or IndexError if they make no sense."""
        if fields[0] in ("TRANSFER", "CACHE_UPDATE"):
            return
        if fields[0] == "RESOURCES":
            if worker := self.connected.get(self._words.get(name, name)):
                worker.provides = resources("".join(fields))[0]
            return
        is_vine = fields[0].endswith("CONNECTION")
        word, event = (name, fields) if is_vine else (fields[0], fields[1:])
        self.changes += 1
        if event[0] == "CONNECTION":
            self.connected[word] = WorkerTally(_host(event[1] if is_vine else word), seconds(stamp))
            self._words[name] = word
        elif event[0] != "DISCONNECTION" or not WORD.fullmatch(event[1]):
            raise ValueError("unknown event")
        elif worker := self.connected.pop(word, None):  # else it was a query or a stray client
            self._words.pop(name, None)
            worker.leave(seconds(stamp), bounded(event[1].lower(), self.departure_counts))
            self.departures.append(worker)
            self.departure_counts[worker.reason] += 1

    def free(self, holders: list[Attempt]) -> dict[WorkerTally, dict[str, float]]:
        """What each worker has left, beside the tasks and libraries that are on it."""
        free = {worker: dict(worker.provides) for worker in self.connected.values()}
        for each in holders:
            if each.worker in free:
                left, taken = free[each.worker], each.allocated()
                left.update({name: n - taken.get(name, 0) for name, n in left.items()})
        return free

    def numbers(self, holders: list[Attempt]) -> dict[str, float]:
        """The manager's figures, given the tasks and libraries that are on workers."""
        workers, left = self.connected.values(), self.departure_counts
        busy = len({each.worker for each in holders}.intersection(workers))
        numbers: dict[str, float] = {
            "workers_connected": len(workers),
            "workers_busy": busy,
            "workers_idle": len(workers) - busy,
            "workers_joined": len(workers) + left.total(),
            "workers_removed": left.total(),
            "workers_idled_out": left["idle_out"],
            "workers_slow": left["fast_abort"],
        }
        for name in ("cores", "memory", "disk"):
            numbers[f"{name}_total"] = sum(each.provides.get(name, 0) for each in workers)
        allocations = [each.allocated() for each in holders]
        for name in ("cores", "memory", "gpus"):
            numbers[f"{name}_inuse"] = sum(each.get(name, 0) for each in allocations)
        return numbers


class LibraryInstances:
    """TaskVine logs each instance as a task, which nobody submitted."""

    def __init__(self) -> None:
        self.by_task: dict[int, Attempt] = {}
        self.started = 0
        self._sent = self._failed = 0
        self._failure_times: deque[float] = deque(maxlen=_LIBRARY_FAILURES)

    def add(self, task: int, attempt: Attempt) -> None:
        self.by_task[task] = attempt
        self._sent += 1

    def fetched(self, library: Attempt, result: str) -> None:
        """One that the manager removes has no `end`, and one that is forsaken has never run."""
        if library.end and not library.is_fetched and result != "forsaken":
            self._failure_times.append(seconds(library.end))
            self._failed += 1
        library.is_fetched = True

    def running(self) -> list[Attempt]:
        return [each for each in self.by_task.values() if not (each.end or each.is_fetched)]

    def record(self) -> Libraries:
        times = tuple(self._failure_times)
        return Libraries(self._sent, self.started, len(self.running()), self._failed, times)


def _host(address: str) -> str:
    found = _ADDRESS.fullmatch(address)
    return found[1].removeprefix("::ffff:") if found else UNKNOWN


MAX_REQUESTS = 2000  # different ones of a run; what later ones ask for is not known

_BATCH = 3000
_MOST_HANDED_BACK = 10
_LONGEST_REQUEST = 500
_SUBMISSION = re.compile(r"(.*)\s(FIRST|MAX)_RESOURCES\s+([0-9]{0,9})")
_WALL_TIME = re.compile(r'.*"wall_time":\[([0-9]{1,9}\.?[0-9]{0,20}(?:e-[0-9]{1,3}|)),"s"')
# The lines of a task that succeeds at once, exactly as CCTools writes them. Its last two or three
# lines mostly follow each other, and one match for them all is quicker. So is a repeat with `+`
# after it, which keeps no state for going back.
_COMMON_LINES = r"""(?x)
    ([0-9]{{16}}+)\ {pid}\ TASK\ ([0-9]{{1,10}}+)\ (?:
        (?:WAITING|READY)\ ([^ \n]++\ FIRST_RESOURCES\ .*+)
        | RUNNING\ ([^ ]++)\ \ FIRST_RESOURCES\ (.*+)
        | (?: (?P<reported>WAITING_RETRIEVAL)\ .*+ | RETRIEVED\ SUCCESS\ \ 0\ {wall_time} )
          (?:
            (?(reported) \n[0-9]{{16}}+\ {pid}\ TASK\ \2\ RETRIEVED\ SUCCESS\ \ 0\ {wall_time} )
            \n([0-9]{{16}}+)\ {pid}\ TASK\ \2\ DONE\ SUCCESS\ \ 0\ .*+
          |)
        | (DONE)\ SUCCESS\ \ 0\ .*+
    )\n
    # Any other line. One about the manager can end the run, so it takes all that follows with it.
    | (.*MANAGER(?s:.*) | .*)\n
"""


class RunTracker:
    """Follows one manager through its lines. Memory grows only with the tasks in flight.

    A task is in `_waiting`, or in `_attempts` from when it leaves the queue until the application
    has it. Times stay the text that a line begins with until they are needed.
    """

    def __init__(self, pid: str, stamp: str, engine: str, *, is_whole: bool) -> None:
        self.pid, self._engine, self.is_whole = pid, engine, is_whole
        self.max_categories = MAX_CATEGORIES
        self._start_time = seconds(stamp)
        self._last_stamp = self._finish_stamp = self._return_stamp = stamp
        self._categories: dict[str, CategoryTally] = {}
        self.recovery_tasks: Collection[int] = ()
        self._requests: dict[str, RequestTally] = {}  # by the words after WAITING or READY
        self._unknown_requests: dict[CategoryTally, RequestTally] = {}
        self._waiting: dict[int, RequestTally] = {}
        self._attempts: dict[int, Attempt] = {}
        self._tries: dict[int, str] = {}  # TaskVine's attempt number, once a task has come back
        self._handed_back: dict[int, HandedBack] = {}
        self._dispatched = self._finished = self._failed = self._cancelled = 0
        self._unannounced = 0
        self.has_missed_lines = False
        self._room, self._steps = CountBudget(), Steps()
        self._workers, self._libraries = Workers(), LibraryInstances()

    @property
    def in_flight(self) -> int:
        """The part of `Parser.size` that the record of an ended run does not keep."""
        return len(self._waiting) + COUNT_SIZE * (
            len(self._attempts) + len(self._libraries.by_task) + len(self._handed_back)
        )

    @property
    def size(self) -> int:
        """The rest of `Parser.size`."""
        departures = self._workers.departures
        workers = len(self._workers.connected) + len(departures)
        counts = self._room.taken + len(self._steps) + sum(len(each.lost) for each in departures)
        counts += 2 * len(self._requests)
        categories = sum(each.size for each in self._categories.values())
        return RUN_SIZE + categories + WORKER_SIZE * workers + COUNT_SIZE * counts

    def read_line(self, fields: list[str], line: str) -> None:
        """Any line of this process. ValueError or IndexError if it makes no sense."""
        stamp, _, kind, name = fields[:4]
        if kind == "TASK":
            self._task_line(int(name), stamp, fields[4:], line)
        elif kind == "WORKER":
            self._workers.read(stamp, name, fields[4:])
        elif kind == "LIBRARY":
            self._libraries.started += fields[4] == "STARTED"
            if attempt := self._attempts.pop(int(name), None):  # the log lacks its beginning
                self._libraries.add(int(name), attempt)
        self._last_stamp = max(stamp, self._last_stamp)

    def read_common_lines(self, text: str) -> Iterator[str]:
        """Does for most lines of a large log what `read_line` would, several times as fast.

        Yields each other line in its turn. The usual cases are handled in place, without a call.
        """
        waiting, attempts, tries = self._waiting, self._attempts, self._tries
        requests, workers, steps = self._requests, self._workers.connected, self._steps
        recovery_tasks = self.recovery_tasks
        # Work Queue monitors either all tasks or none.
        is_measured = self._engine == "taskvine" or _WALL_TIME.match(
            text, max(text.find(" RETRIEVED SUCCESS "), 0)
        )
        wall_time = f"(?:{_WALL_TIME.pattern}|).*+" if is_measured else "().*+"
        lines = re.findall(_COMMON_LINES.format(pid=self.pid, wall_time=wall_time), text)
        for (
            stamp, number, asked, word, allocation, is_reported, wall, later_wall, done,
            is_only_done, other,
        ) in lines:  # fmt: skip
            if not stamp:
                yield from other.split("\n")
                continue
            task = int(number)
            if asked:
                if (request := requests.get(asked)) and not (task in attempts or task in waiting):
                    waiting[task] = request
                    if not request.waiting:
                        request.since = stamp
                    request.waiting += 1
                else:
                    self._queued(task, stamp, asked)
            elif word:
                if word in workers and task in waiting:
                    request = waiting.pop(task)
                    request.waiting -= 1
                    started = Attempt(request.category, workers[word], stamp, allocation)
                    attempts[task] = request.last = started
                    self._dispatched += 1
                else:
                    self._started(task, stamp, word, allocation)
            elif task not in attempts or task in tries or task in recovery_tasks:
                if is_reported:
                    self._reported(task, stamp)
                if done or not (is_reported or is_only_done):
                    self._retrieved(task, stamp, SUCCESS, None, wall or later_wall)
                if done or is_only_done:
                    self._done(task, done or stamp, SUCCESS, None)
            elif is_reported and not done:
                attempts[task].end = stamp
            else:
                attempt = attempts[task]
                if not is_only_done:
                    if is_reported or not attempt.end:
                        attempt.end = stamp
                    attempt.category.add_success(attempt, wall or later_wall)
                    attempt.is_fetched = True
                if done or is_only_done:
                    del attempts[task]
                    attempt.category.succeeded += 1
                    self._finished += 1
                    self._finish_stamp = finish = done or stamp
                    if finish >= steps.due:
                        self._add_step()
        last = next((each[8] or each[0] for each in reversed(lines) if each[0]), "")
        self._last_stamp = max(last, self._last_stamp)

    def sum_up(self, at_least: int = _BATCH) -> None:
        if self._workers.changes > _DEPARTURES:  # new successes keep their workers in memory
            self._workers.changes, at_least = 0, 1
        for category in self._categories.values():
            category.sum_up(at_least)

    def record(self) -> RunLog:
        self.sum_up(at_least=1)
        requests = [*self._requests.values(), *self._unknown_requests.values()]
        waiting: Counter[CategoryTally] = Counter()
        for request in requests:
            waiting[request.category] += request.waiting
        waiting.subtract(
            self._waiting[t].category for t in self.recovery_tasks if t in self._waiting
        )
        running: dict[CategoryTally, list[RunningTask]] = defaultdict(list)
        uncollected: Counter[CategoryTally] = Counter()
        for task, attempt in self._attempts.items():
            if task in self.recovery_tasks:
                continue
            if attempt.worker and not attempt.end:
                started = RunningTask(task, attempt.worker.host, seconds(attempt.start))
                running[attempt.category].append(started)
            else:
                uncollected[attempt.category] += 1
        categories = self._categories.values()
        numbers = self._numbers(waiting.total()) if self.is_whole else {}
        handed_back = self._handed_back.values()
        sent = [each for each in self._attempts.values() if not each.is_fetched]
        busy = {each.worker for each in sent}
        free = self._workers.free([*sent, *self._libraries.running()]) if self._waiting else {}
        tasks = Tasks(
            categories=tuple(c.record(waiting[c], running[c], uncollected[c]) for c in categories),
            failures=tuple(failed for each in categories for failed in each.failed_tasks()),
            requests=tuple(each.record(free) for each in self._requests.values()),
            handed_back=tuple(heapq.nlargest(_MOST_HANDED_BACK, handed_back, lambda t: t.count)),
            idle_since=self._idle_since(requests),
            attempts=tuple(attempts for each in categories for attempts in each.attempts()),
            workers=tuple(
                w.record(is_idle=w not in busy) for w in self._workers.connected.values()
            ),
            departures=tuple(each.record() for each in self._workers.departures),
            departure_counts=dict(self._workers.departure_counts),
            libraries=self._libraries.record(),
            progress=self._steps.up_to(self._finish_stamp, self._finished, self._submitted),
            numbers=numbers,
            unannounced=self._unannounced,
            is_whole=self.is_whole,
        )
        last_time = seconds(self._last_stamp)
        return RunLog(self._engine, self._start_time, last_time, numbers, tasks, pid=int(self.pid))

    @property
    def _submitted(self) -> int:
        return self._finished + len(self._waiting) + len(self._attempts) - self._recovering

    @property
    def _recovering(self) -> int:
        return sum(task in self._waiting or task in self._attempts for task in self.recovery_tasks)

    def _idle_since(self, requests: list[RequestTally]) -> float | None:
        attempts = self._attempts.values()
        if any(each.worker and not each.is_fetched for each in attempts):
            return None
        first = min((each.since for each in requests if each.waiting), default="")
        ends = (each.end for each in attempts)
        return seconds(max(first, self._finish_stamp, self._return_stamp, *ends))

    def _numbers(self, waiting: int) -> dict[str, float]:
        """What the manager would report itself, but without libraries and recovery tasks."""
        sent = {
            t: each for t, each in self._attempts.items() if each.worker and not each.is_fetched
        }
        on_workers = [each for task, each in sent.items() if task not in self.recovery_tasks]
        running = sum(not each.end for each in on_workers)
        categories = self._categories.values()
        numbers = self._workers.numbers([*sent.values(), *self._libraries.running()])
        if recovery := self._recovering + sum(each.redone for each in categories):
            numbers["tasks_recovery"] = recovery
        return numbers | {
            "tasks_waiting": waiting,
            "tasks_on_workers": len(on_workers),
            "tasks_running": running,
            "tasks_with_results": len(on_workers) - running,
            "tasks_unfinished": waiting + len(on_workers),
            "tasks_submitted": self._submitted,
            "tasks_dispatched": self._dispatched,
            "tasks_done": sum(each.fetched for each in categories),
            "tasks_failed": self._failed,
            "tasks_cancelled": self._cancelled,
            "tasks_exhausted_attempts": sum(each.exhausted for each in categories),
        }

    def _task_line(self, task: int, stamp: str, fields: list[str], line: str) -> None:
        state = fields[0]
        if state in ("WAITING", "READY"):
            self._queued(task, stamp, line.partition(state)[2][1:])
        elif state == "RUNNING":
            self._started(task, stamp, fields[1], "".join(fields[3:]))
        elif state == "WAITING_RETRIEVAL":
            self._reported(task, stamp)
        elif state == "RETRIEVED":
            (result, code), use = _result(fields[1], fields[2]), "".join(fields[3:])
            if result == SUCCESS:
                use = found[1] if (found := _WALL_TIME.match(use)) else ""
            self._retrieved(task, stamp, result, code, use)
        elif state == "DONE":
            self._done(task, stamp, *_result(fields[1], fields[2]))
        elif state != "CANCELED":
            raise ValueError("unknown state")
        elif task in self._attempts or task in self._waiting:  # Work Queue writes it twice
            self._done(task, stamp, CANCELLED, None)

    def _queued(self, task: int, stamp: str, asked: str) -> None:
        if not (found := _SUBMISSION.match(asked)):
            raise ValueError("no category")
        name, allocation, number = found.groups()
        if task in self._libraries.by_task:
            return
        if attempt := self._attempts.pop(task, None):
            is_new_try = bool(number) and number != self._tries.get(task, "1")
            if not attempt.is_fetched:
                self._came_back(task, attempt, stamp, allocation if is_new_try else "")
            self._tries[task], self._return_stamp = number, stamp
        elif task in self._waiting:
            self._waiting[task].waiting -= 1
        request = self._waiting[task] = self._requests.get(asked) or self._request(name, asked)
        if not request.waiting:
            request.since = stamp
        request.waiting += 1

    def _request(self, name: str, asked: str) -> RequestTally:
        category = self._category(label_text(name.strip()))
        if len(self._requests) < MAX_REQUESTS and len(asked) <= _LONGEST_REQUEST:
            return self._requests.setdefault(asked, RequestTally(category, asked))
        return self._unknown_requests.setdefault(category, RequestTally(category))

    def _came_back(self, task: int, attempt: Attempt, stamp: str, next_allocation: str) -> None:
        """The attempt is back in the queue, and no line has told its result."""
        category, worker = attempt.category, attempt.worker
        if worker and worker.end_time:
            lost = max(0, seconds(attempt.end or stamp) - seconds(attempt.start))
            category.lost_attempts += 1
            category.lost_seconds += lost
            worker.lost.append(LostAttempt(task, category.name, lost))
            return
        if worker and not next_allocation:
            first = HandedBack(task, category.name, worker.host, 0, seconds(stamp))
            before = self._handed_back.get(task, first)
            self._handed_back[task] = replace(before, host=worker.host, count=before.count + 1)
        if self._engine == "taskvine" and attempt.end:
            # TaskVine retries only these by itself. It counts no try for a forsaken task, and
            # moves on to the largest allocation only for a limit that its monitor found.
            results = {"": "forsaken", "FIRST": "sandbox_exhaustion", "MAX": EXHAUSTED}
            category.add_failure(attempt, results[next_allocation], None, "")

    def _started(self, task: int, stamp: str, word: str, allocation: str) -> None:
        if task in self._attempts or task in self._libraries.by_task:
            return
        worker = self._workers.named(word)
        if worker.start_time is None and self._engine == "workqueue":
            self.is_whole = False  # the application opened its log late
        if task not in self._waiting and self._engine == "taskvine" and self.is_whole:
            # Only a library starts without waiting in the queue.
            nobody = CategoryTally("", self._room)
            self._libraries.add(task, Attempt(nobody, worker, stamp, allocation))
        else:
            request = self._waiting.get(task)
            self._attempts[task] = Attempt(self._take(task).category, worker, stamp, allocation)
            if request:
                request.last = self._attempts[task]
            self._dispatched += 1

    def _reported(self, task: int, stamp: str) -> None:
        if task in self._attempts:
            self._attempts[task].end = stamp
        elif task in self._libraries.by_task:
            self._libraries.by_task[task].end = stamp

    def _retrieved(self, task: int, stamp: str, result: str, code: int | None, use: str) -> None:
        """`use` is the end of the line. Of a success it is only the wall time, if there is one."""
        if library := self._libraries.by_task.get(task):
            self._libraries.fetched(library, result)
            return
        attempt = self._take(task)
        attempt.end = attempt.end or stamp
        if result == SUCCESS:
            self.has_missed_lines |= self.is_whole and not attempt.worker
            attempt.category.add_success(attempt, use)
        elif result != CANCELLED:
            attempt.category.add_failure(attempt, result, code, use)
        attempt.is_fetched = True

    def _done(self, task: int, stamp: str, result: str, code: int | None) -> None:
        if self._libraries.by_task.pop(task, None):
            return
        attempt = self._take(task)
        category = attempt.category
        del self._attempts[task]
        self._tries.pop(task, None)
        self._handed_back.pop(task, None)
        if task in self.recovery_tasks:
            category.redone += 1
            self._return_stamp = stamp
            return
        if result == SUCCESS:
            category.succeeded += 1
        else:
            category.other_results[bounded(result, category.other_results)] += 1
            if result != CANCELLED:
                category.add_failed_task(task, attempt, result, code)
        self._failed += result not in (SUCCESS, NONZERO_EXIT, CANCELLED)
        self._cancelled += result == CANCELLED
        self._finished += 1
        self._finish_stamp = stamp
        if stamp >= self._steps.due:
            self._add_step()

    def _add_step(self) -> None:
        self._steps.add(self._finish_stamp, self._finished, self._submitted)

    def _take(self, task: int) -> Attempt:
        """The task's attempt, which is new if the task was waiting or is unknown."""
        if task not in self._attempts:
            if request := self._waiting.pop(task, None):
                request.waiting -= 1
            else:
                self._unannounced += 1
            self._attempts[task] = Attempt(request.category if request else self._category(UNKNOWN))
        return self._attempts[task]

    def _category(self, name: str) -> CategoryTally:
        if name not in self._categories and len(self._categories) >= self.max_categories:
            name = OTHER
        if name not in self._categories:
            self._categories[name] = CategoryTally(name, self._room)
        return self._categories[name]


def _result(word: str, exit_code: str) -> tuple[str, int | None]:
    """The result's name, and the exit code or signal where that means something."""
    code = int(exit_code)
    if not WORD.fullmatch(word):
        return UNKNOWN, None  # Work Queue writes (null) for a result that has no name
    if word == "SUCCESS":
        return (NONZERO_EXIT, code) if code else (SUCCESS, None)
    if word.startswith("OUTPUT_MISS"):  # most often because the command failed
        return word.lower(), code if code > 0 else None
    return word.lower(), code if word == "SIGNAL" else None


MAX_RUNS = 100  # of one file; older ones are forgotten

_KINDS = ("MANAGER", "TASK", "WORKER", "LIBRARY", "CATEGORY", "TRANSFER", "APPLICATION")
_VINE_SIGNS = (" READY ", " RUNNING worker-", " WAITING_RETRIEVAL worker-", " LIBRARY ")
_VINE_HEADER = "# time manager_pid WORKER worker_id CONNECTION"


class TransactionsLog(Parser):
    """Hands each line to its run. Work Queue appends, so two processes can even write at once."""

    def __init__(self) -> None:
        self._open: dict[str, RunTracker] = {}  # by process id
        self._latest: RunTracker | None = None
        self._ended: deque[RunLog] = deque(maxlen=MAX_RUNS)
        self._ended_sizes: deque[int] = deque(maxlen=MAX_RUNS)
        self._has_vine_header = False
        self.recovery_tasks: set[int] = set()  # only TaskVine's debug log tells them

    @property
    def size(self) -> int:
        open_runs = self._open.values()
        kept = sum(self._ended_sizes) + len(self.recovery_tasks)
        return kept + sum(run.in_flight + run.size for run in open_runs)

    def lose_track(self) -> None:
        for run in self._open.values():
            run.is_whole = False

    def feed(self, text: str) -> None:
        for each in self._open.values():
            each.max_categories = self.max_categories
        run = self._latest
        for line in run.read_common_lines(text) if run else text.split("\n"):
            fields = line.split()
            if fields and not fields[0].startswith("#"):
                try:
                    self._read(fields, line, text)
                except (IndexError, ValueError):
                    self.skipped += 1
            elif line.startswith(_VINE_HEADER):
                self._has_vine_header = True
        for each in self._open.values():
            each.sum_up()
            self._take_missed(each)

    def _take_missed(self, run: RunTracker) -> None:
        self.has_missed_lines |= run.has_missed_lines
        run.has_missed_lines = False

    def records(self) -> list[RunLog]:
        """The oldest first. A run that wrote nothing since the next one began has ended."""
        runs = sorted(
            (*self._ended, *(run.record() for run in self._open.values())),
            key=lambda run: run.start_time,
        )
        return [
            replace(run, end_time=run.last_time)
            if run.end_time is None and run.last_time < runs[-1].start_time
            else run
            for run in runs
        ]

    def _read(self, fields: list[str], line: str, text: str) -> None:
        stamp, pid, kind, _ = fields[:4]
        seconds(stamp)
        if not (kind in _KINDS and len(pid) < 10 and pid.isdecimal()):
            raise ValueError("unknown kind of line")
        if kind == "MANAGER":
            self._manager_line(stamp, pid, fields[3:])
            return
        if pid not in self._open:
            is_vine = any(sign in text for sign in _VINE_SIGNS)
            self._begin(
                RunTracker(pid, stamp, "taskvine" if is_vine else "workqueue", is_whole=False)
            )
        self._latest = self._open[pid]
        self._latest.read_line(fields, line)

    def _manager_line(self, stamp: str, pid: str, fields: list[str]) -> None:
        is_vine = fields[0].isdecimal()  # it repeats the process id
        event, *_ = fields[1:] if is_vine else fields
        if event == "START":
            is_vine = is_vine or self._has_vine_header  # its first releases do not repeat it
            self._begin(
                RunTracker(pid, stamp, "taskvine" if is_vine else "workqueue", is_whole=True)
            )
        elif event != "END":
            raise ValueError("unknown event")
        elif pid in self._open:
            self._close(pid, stamp)

    def _begin(self, run: RunTracker) -> None:
        if run.pid in self._open:
            self._close(run.pid)
        elif len(self._open) >= MAX_RUNS:
            self._close(next(iter(self._open)))
        run.max_categories, run.recovery_tasks = self.max_categories, self.recovery_tasks
        self._latest = self._open[run.pid] = run

    def _close(self, pid: str, stamp: str = "") -> None:
        run = self._open.pop(pid)
        self._latest = None
        self._take_missed(run)
        record = run.record()
        end_time = seconds(stamp) if stamp else record.last_time
        self._ended.append(replace(record, last_time=end_time, end_time=end_time))
        self._ended_sizes.append(run.size)
