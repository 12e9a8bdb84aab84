"""Recorded logs, and logs that are written line by line."""

import time
from pathlib import Path

from exporter.workqueue.collectors.workqueue import build
from exporter.workqueue.logs.follower import Follower
from exporter.workqueue.logs.join import Joiner
from exporter.workqueue.roster import Merger
from exporter.workqueue.settings import Selection, WorkQueueSettings
from tests.support.workqueue import exposition

LOGS = Path(__file__).parents[1] / "data" / "workflow-logs"
SIZES = '{"memory":[500,"MB"],"disk":[200,"MB"],"cores":[1,"cores"]}'
WORKER = "10.0.0.7:4000"
NOW = 1_700_000_000  # under the fixture `stopped_clock`


class Log:
    """Appends to a transactions log. Each line comes `step` seconds after the one before."""

    def __init__(self, path, pid=999_999_999, start=None, step=0.001):
        self.path, self.pid, self.step = path, pid, step
        self.time = time.time() - 60 if start is None else start
        path.parent.mkdir(parents=True, exist_ok=True)

    def text(self, *lines):
        stamps = [round((self.time + n * self.step) * 1e6) for n in range(len(lines))]
        self.time += len(lines) * self.step
        return "".join(f"{at} {self.pid} {line}\n" for at, line in zip(stamps, lines, strict=True))

    def append(self, text):
        with self.path.open("a") as file:
            file.write(text)
        return self

    def write(self, *lines):
        return self.append(self.text(*lines))

    def begin(self):
        return self.write("MANAGER START", f"WORKER worker-1 {WORKER}  CONNECTION")


def task(number, category="fit", result="SUCCESS  0  {} {}", worker=WORKER):
    """The lines of one task of Work Queue."""
    return [
        f"TASK {number} WAITING {category} FIRST_RESOURCES {SIZES}",
        f"TASK {number} RUNNING {worker}  FIRST_RESOURCES {SIZES}",
        f"TASK {number} WAITING_RETRIEVAL {worker} ",
        f"TASK {number} RETRIEVED {result}",
        f"TASK {number} DONE {result}",
    ]


def parsl_line(at, message, logger="dataflow.dflow", pid=999_999_998):
    origin = f"MainProcess-{pid} MainThread-140232838936384 parsl.{logger}:1053 submit"
    return f"{at:.6f} 2027-01-04 20:12:16 {origin} INFO: {message}\n"


def app(number, name="fit", raises=(), end="exec_done"):
    """Parsl's messages about one call. It tries once for each of `raises`, and may then succeed."""
    lines = [
        f"Task {number} will be sent to executor htex",
        f"Task {number} submitted for App {name}, not waiting on any dependency",
        f"Task {number} initializing state to pending",
    ]
    for attempt, exception in enumerate(raises):
        lines.append(f"Task {number} try {attempt} failed with exception of type {exception}")
        if attempt < len(raises) - 1 or end == "exec_done":
            lines.append(f"Task {number} changing state from launched to fail_retryable")
    if end == "failed":
        lines.append(f"Task {number} failed after {len(raises) - 1} retry attempts")
    return lines + ([f"Task {number} changing state from launched to {end}"] if end else [])


def read(path):
    return Follower(str(path)).read().value


def roster_of(*paths, listings=(), joiner=None):
    reported = Merger().merge([list(listings)], [])
    return (joiner or Joiner()).join(reported, [read(each) for each in paths], Selection())


def series_of(*paths, listings=(), **settings):
    roster = roster_of(*paths, listings=listings)
    return exposition(build(roster, WorkQueueSettings(**settings), Selection()))
