"""A transactions log of Work Queue or TaskVine, which can hold several runs."""

from collections import deque

from msgspec.structs import replace

from exporter.workqueue.logs.model import RunLog
from exporter.workqueue.logs.run import RunTracker
from exporter.workqueue.logs.values import Parser, seconds

MAX_RUNS = 100  # of one file; older ones are forgotten

_KINDS = ("MANAGER", "TASK", "WORKER", "LIBRARY", "CATEGORY", "TRANSFER", "APPLICATION")
_VINE_SIGNS = (" READY ", " RUNNING worker-", " WAITING_RETRIEVAL worker-", " LIBRARY ")


class TransactionsLog(Parser):
    """Hands each line to its run. Work Queue appends, so two processes can even write at once."""

    def __init__(self) -> None:
        self._open: dict[str, RunTracker] = {}  # by process id
        self._latest: RunTracker | None = None
        self._ended: deque[RunLog] = deque(maxlen=MAX_RUNS)
        self._ended_sizes: deque[int] = deque(maxlen=MAX_RUNS)

    @property
    def size(self) -> int:
        open_runs = self._open.values()
        return sum(self._ended_sizes) + sum(run.in_flight + run.size for run in open_runs)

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
        for each in self._open.values():
            each.sum_up()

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
        run.max_categories = self.max_categories
        self._latest = self._open[run.pid] = run

    def _close(self, pid: str, stamp: str = "") -> None:
        run = self._open.pop(pid)
        self._latest = None
        record = run.record()
        end_time = seconds(stamp) if stamp else record.last_time
        self._ended.append(replace(record, last_time=end_time, end_time=end_time))
        self._ended_sizes.append(run.size)
