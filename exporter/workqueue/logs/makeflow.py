"""Makeflow's log, and its record in a catalog."""

import heapq
from collections import deque

from exporter.workqueue.logs.model import Outcome, Rule, Workflow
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
_RUNNING, _COMPLETED, _FAILED = map(STATES.index, ("running", "completed", "failed"))
_EXPECTED = "1"  # the state of a file whose rule is about to be submitted
_MOST_RULES = 100
_LONGEST_NAME = 200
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
        self._running: dict[int, Rule] = {}
        self._failed: dict[int, Rule] = {}
        self._file_line = ""  # the last one
        self._run_seconds: deque[float] = deque(maxlen=RECENT_RUNS)
        self._steps, self._finish_stamp, self._finished = Steps(), "", 0

    @property
    def size(self) -> int:
        return RUN_SIZE + COUNT_SIZE * (len(self._running) + len(self._failed) + len(self._steps))

    def feed(self, text: str) -> None:
        for line in text.split("\n"):
            if line.startswith("# FILE "):
                self._file_line = line.rstrip()
                continue
            if not (fields := line.split(None, 10)):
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
        rules, outcome = dict(zip(STATES, self._counts, strict=False)), self._outcome
        if outcome == "completed" and rules.get("failed"):
            outcome = "failed"  # Makeflow writes COMPLETED when it has given up retrying a rule
        workflow = Workflow(
            name=run_name("makeflow", self._start_time),
            start_time=self._start_time,
            report_time=self._last_time,
            rules=rules,
            outcome=outcome,
            reporting=not outcome,
            last_progress_time=self._progress_time,
            progress=self._steps.up_to(self._finish_stamp, self._finished, sum(self._counts)),
            recent_run_seconds=tuple(self._run_seconds),
            running_rules=tuple(heapq.nsmallest(_MOST_RULES, self._running.values(), _time)),
            failed_rules=tuple(self._failed.values()),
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
        self._failed.pop(rule, None)
        if state == _RUNNING:
            self._running[rule] = Rule(rule, str(job), time, self._expected_file())
        elif state == _FAILED and len(self._failed) < _MOST_RULES:
            self._failed[rule] = Rule(rule, str(job), time, started.output if started else "")
        elif state == _COMPLETED:
            if started:
                self._run_seconds.append(max(0, time - started.time))
            self._finish_stamp, self._finished = fields[0], counts[_COMPLETED]
            if fields[0] >= self._steps.due:
                self._steps.add(fields[0], self._finished, total)

    def _expected_file(self) -> str:
        """Before it submits a rule, Makeflow logs `# FILE TIME NAME 1 SIZE` for its outputs."""
        words, self._file_line = self._file_line.split(" "), ""
        return " ".join(words[3:-2])[:_LONGEST_NAME] if words[-2:-1] == [_EXPECTED] else ""


def _time(rule: Rule) -> float:
    return rule.time
