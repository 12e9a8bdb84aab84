"""A transactions log of Work Queue or TaskVine, which can hold several runs."""

import itertools

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.workqueue.logs.model import RunLog
from exporter.workqueue.logs.run import Run
from exporter.workqueue.logs.values import seconds

MAX_RUNS = 100  # of one file; older ones are forgotten
MAX_IN_FLIGHT = 5_000_000

_KINDS = ("MANAGER", "TASK", "WORKER", "LIBRARY", "CATEGORY", "TRANSFER", "APPLICATION")


class TransactionsLog:
    """Hands each line to its run. Work Queue appends, so two processes can even write at once."""

    def __init__(self) -> None:
        self.skipped = 0
        self._open: dict[str, Run] = {}  # by process id
        self._ended: list[RunLog] = []

    def feed(self, text: str) -> None:
        lines = iter(text.split("\n"))
        for first in lines:
            line: str | None = first
            while line is not None:
                run = self._route(line, text)
                line = run.read(itertools.chain((line,), lines)) if run else None
        for run in self._open.values():
            run.sum_up()
            self.skipped, run.skipped = self.skipped + run.skipped, 0
        if sum(run.in_flight for run in self._open.values()) > MAX_IN_FLIGHT:
            raise SourceError(f"has more than the limit of {MAX_IN_FLIGHT} unfinished tasks")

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

    def _route(self, line: str, text: str) -> Run | None:
        """The run that is to read the line, or None if nothing more is to be done with it."""
        if not (fields := line.split()) or fields[0].startswith("#"):
            return None
        try:
            stamp, pid, kind, *rest = fields
            seconds(stamp)
            if not (kind in _KINDS and rest and len(pid) < 10 and pid.isdecimal()):
                raise ValueError("unknown kind of line")
            if kind == "MANAGER":
                self._manager_line(stamp, pid, rest)
                return None
        except ValueError:
            self.skipped += 1
            return None
        if pid not in self._open:
            is_vine = any(sign in text for sign in (" READY ", " RUNNING worker-", " LIBRARY "))
            self._begin(Run(pid, stamp, "taskvine" if is_vine else "workqueue", is_whole=False))
        return self._open[pid]

    def _manager_line(self, stamp: str, pid: str, fields: list[str]) -> None:
        is_vine = fields[0].isdecimal()  # it repeats the process id
        event, *_ = fields[1:] if is_vine else fields
        if event == "START":
            self._begin(Run(pid, stamp, "taskvine" if is_vine else "workqueue", is_whole=True))
        elif event != "END":
            raise ValueError("unknown event")
        elif pid in self._open:
            self._close(pid, stamp)

    def _begin(self, run: Run) -> None:
        if run.pid in self._open:
            self._close(run.pid)
        elif len(self._open) >= MAX_RUNS:
            self._close(next(iter(self._open)))
        self._open[run.pid] = run

    def _close(self, pid: str, stamp: str = "") -> None:
        run = self._open.pop(pid)
        self.skipped += run.skipped
        record = run.record()
        end_time = seconds(stamp) if stamp else record.last_time
        self._ended.append(replace(record, last_time=end_time, end_time=end_time))
        del self._ended[:-MAX_RUNS]
