"""Makeflow's log, and its record in a catalog."""

import heapq
from collections import deque

from exporter.workqueue.logs.model import Outcome, Workflow
from exporter.workqueue.logs.values import (
    COUNT_SIZE,
    RECENT_RUNS,
    RUN_SIZE,
    Parser,
    Steps,
    run_name,
    seconds,
)
from exporter.workqueue.parse import jx, records
from exporter.workqueue.parse.jx import Record

STATES = ("waiting", "running", "completed", "failed", "aborted")  # in the order of the log

_OUTCOMES: dict[str, Outcome] = {"COMPLETED": "completed", "FAILED": "failed", "ABORTED": "aborted"}
_RUNNING, _COMPLETED = STATES.index("running"), STATES.index("completed")
_OLDEST = 100
_COUNTS = dict.fromkeys(STATES, (1, 1))


def listed_workflow(record: Record, read_time: float) -> Workflow:
    """From a catalog's record. ValueError if it is malformed."""
    rules = {state: int(count) for state, count in jx.read(record, _COUNTS).items()}
    if len(rules) < len(STATES):
        raise ValueError("the counts of its rules are missing")
    start_time = seconds(records.text(record, "time_started"))
    outcome: Outcome | None = None
    if rules["aborted"]:
        outcome = "aborted"
    elif not (rules["waiting"] or rules["running"]):
        outcome = "failed" if rules["failed"] else "completed"
    return Workflow(
        name=run_name("makeflow", start_time),
        start_time=start_time,
        report_time=records.heard_time(record) or read_time,
        rules=rules,
        project=records.text(record, "project"),
        user=records.text(record, "owner"),
        batch_system=records.text(record, "batch_type"),
        outcome=outcome,
        reporting=not outcome,
    )


class MakeflowLog(Parser):
    """A second run continues the workflow of the first, so it keeps the rules' states."""

    def __init__(self) -> None:
        self._start_time: float | None = None
        self._last_time = 0.0
        self._progress_time: float | None = None
        self._outcome: Outcome | None = None
        self._counts: list[int] = []
        self._running: dict[int, tuple[str, float]] = {}
        self._run_seconds: deque[float] = deque(maxlen=RECENT_RUNS)
        self._steps, self._finish_stamp, self._finished = Steps(), "", 0

    @property
    def size(self) -> int:
        return RUN_SIZE + COUNT_SIZE * (len(self._running) + len(self._steps))

    def feed(self, text: str) -> None:
        for line in text.split("\n"):
            if line.startswith("# FILE ") or not (fields := line.split(None, 10)):
                continue
            try:
                if not fields[0].startswith("#"):
                    self._rule_line(fields)
                elif len(fields) == 3:
                    self._event_line(fields[1], fields[2])
            except ValueError:
                self.skipped += 1

    def records(self) -> list[Workflow]:
        if self._start_time is None:
            return []
        workflow = Workflow(
            name=run_name("makeflow", self._start_time),
            start_time=self._start_time,
            report_time=self._last_time,
            rules=dict(zip(STATES, self._counts, strict=False)),
            outcome=self._outcome,
            reporting=not self._outcome,
            last_progress_time=self._progress_time,
            progress=self._steps.up_to(self._finish_stamp, self._finished, sum(self._counts)),
            recent_run_seconds=tuple(self._run_seconds),
            running_jobs=tuple(heapq.nsmallest(_OLDEST, self._running.values(), lambda j: j[1])),
        )
        return [workflow]

    def _event_line(self, event: str, stamp: str) -> None:
        if event == "STARTED":
            self._start_time = self._last_time = self._progress_time = seconds(stamp)
            self._outcome, self._steps = None, Steps()
        elif event in _OUTCOMES:
            self._last_time, self._outcome = seconds(stamp), _OUTCOMES[event]

    def _rule_line(self, fields: list[str]) -> None:
        time = seconds(fields[0])
        rule, state, job, *counts, total = map(int, fields[1:])
        if len(counts) != len(STATES) or not 0 <= min(counts) <= max(counts) <= total < 1 << 31:
            raise ValueError("not a rule's line")
        self._start_time = self._start_time or time
        self._counts, self._last_time, self._progress_time = counts, time, time
        started = self._running.pop(rule, None)
        if state == _RUNNING:
            self._running[rule] = (str(job), time)
        elif state == _COMPLETED:
            if started:
                self._run_seconds.append(max(0, time - started[1]))
            self._finish_stamp, self._finished = fields[0], counts[_COMPLETED]
            if fields[0] >= self._steps.due:
                self._steps.add(fields[0], self._finished, total)
