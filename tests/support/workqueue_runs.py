"""Runs that are played out on paper, as a Work Queue transactions log, and their reports."""

import heapq
import itertools

from msgspec.structs import replace

from exporter.workqueue.causes.diagnosis import BatchJobs, Explainer
from exporter.workqueue.logs.join import Joiner
from exporter.workqueue.logs.model import Logs
from exporter.workqueue.logs.transactions import TransactionsLog
from exporter.workqueue.roster import Merger
from exporter.workqueue.settings import Selection
from tests.support.workqueue import listing, listings

START = 1_800_000_000
STRAGGLER_AFTER = 900
OK = "SUCCESS  0  {} {}"


class Play:
    """Times are seconds since the start."""

    def __init__(self):
        self._lines, self._tasks = [(0, "MANAGER START")], itertools.count(1)
        self._ports, self._categories = itertools.count(1000), {}

    def note(self, at, text):
        self._lines.append((at, text))

    def submit(self, count, category="fit", at=0):
        tasks = list(itertools.islice(self._tasks, count))
        for task in tasks:
            self._categories[task] = category
            self.requeue(task, at)
        return tasks

    def requeue(self, task, at):
        self.note(at, f"TASK {task} WAITING {self._categories[task]} FIRST_RESOURCES {{}}")

    def connect(self, host="10.0.0.1", at=0):
        worker = f"{host}:{next(self._ports)}"
        self.note(at, f"WORKER w{worker} {worker}  CONNECTION")
        return worker

    def leave(self, worker, at, reason="FAILURE"):
        self.note(at, f"WORKER w{worker} {worker}  DISCONNECTION {reason}")

    def run(self, task, worker, at, seconds=None, result=OK):
        self.note(at, f"TASK {task} RUNNING {worker}  FIRST_RESOURCES {{}}")
        if seconds is not None:
            for state in (f"WAITING_RETRIEVAL {worker}", f"RETRIEVED {result}", f"DONE {result}"):
                self.note(at + seconds, f"TASK {task} {state}")

    def work(self, tasks, workers, seconds, at=0, result=OK):
        """Each worker takes the next task when it is free. Returns when the last one ends."""
        free = [(at, worker) for worker in workers]
        for task in tasks:
            start, worker = heapq.heappop(free)
            took = seconds() if callable(seconds) else seconds
            self.run(task, worker, start, took, result)
            heapq.heappush(free, (start + took, worker))
        return max(free)[0]

    def report(self, at, explainer=None, jobs=()):
        log = TransactionsLog()
        lines = sorted((each for each in self._lines if each[0] <= at), key=lambda each: each[0])
        log.feed("".join(f"{round((START + t) * 1e6)} 77 {text}\n" for t, text in lines))
        (run,) = log.records()
        run = replace(run, read_time=START + at, user="root", reporting=not run.end_time)
        roster = Joiner().join(Merger().merge([], []), [Logs([run], [])], Selection())
        return explained(roster, START + at, explainer, BatchJobs(jobs)).managers[0]


def explained(roster, now, explainer=None, slurm=None):
    return (explainer or Explainer()).explain(
        roster, roster, slurm or BatchJobs(), now, STRAGGLER_AFTER
    )


def listed(*records):
    return Merger().merge([listings(listing(*records))], [])


def codes(report):
    return [each.code for each in report.causes]
