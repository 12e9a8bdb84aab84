"""The workers and libraries of one run, as its transactions log tells them."""

import re
from collections import Counter, deque

from exporter.workqueue.logs.model import Libraries
from exporter.workqueue.logs.tally import UNKNOWN, WORD, Attempt, WorkerTally, bounded
from exporter.workqueue.logs.values import resources, seconds

_DEPARTURES = 200
_LIBRARY_FAILURES = 100
_ADDRESS = re.compile(r"\[?([0-9A-Fa-f.:]{2,45})(?:%[\w.-]{1,16})?\]?:[0-9]{1,5}")


class Workers:
    """`connected` is by the word that task lines use: TaskVine's id, or Work Queue's address."""

    def __init__(self) -> None:
        self.connected: dict[str, WorkerTally] = {}
        self.departures: deque[WorkerTally] = deque(maxlen=_DEPARTURES)
        self.departure_counts: Counter[str] = Counter()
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
        if event[0] == "CONNECTION":
            self.connected[word] = WorkerTally(_host(event[1] if is_vine else word), seconds(stamp))
            self._words[name] = word
        elif event[0] != "DISCONNECTION" or not WORD.fullmatch(event[1]):
            raise ValueError("unknown event")
        elif worker := self.connected.pop(word, None):  # else it was a query or a stray client
            self._words.pop(name, None)
            worker.end_time = seconds(stamp)
            worker.reason = bounded(event[1].lower(), self.departure_counts)
            self.departures.append(worker)
            self.departure_counts[worker.reason] += 1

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

    def exited(self, task: int, stamp: str) -> None:
        """Its worker reported that. An instance that the manager removes is not reported."""
        self._failure_times.append(seconds(stamp))
        self._failed += 1
        self.by_task[task].end = stamp

    def running(self) -> list[Attempt]:
        return [each for each in self.by_task.values() if not (each.end or each.is_fetched)]

    def record(self) -> Libraries:
        times = tuple(self._failure_times)
        return Libraries(self._sent, self.started, len(self.running()), self._failed, times)


def _host(address: str) -> str:
    found = _ADDRESS.fullmatch(address)
    return found[1].removeprefix("::ffff:") if found else UNKNOWN
