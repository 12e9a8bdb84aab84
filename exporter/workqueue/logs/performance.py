"""A performance log of Work Queue or TaskVine: rows of the manager's own figures."""

import re

from msgspec.structs import replace

from exporter.workqueue.logs.model import RunLog
from exporter.workqueue.logs.transactions import MAX_RUNS
from exporter.workqueue.logs.values import RUN_SIZE, Parser, seconds
from exporter.workqueue.parse import jx
from exporter.workqueue.parse.records import separate_libraries

_HEADER = re.compile(r"#[ \t]*(timestamp[ \t]+workers_connected[^\n]*)")
_FIELDS = {
    "workers_fast_aborted": "workers_slow",
    "time_execute": "time_workers_execute",
    "time_execute_good": "time_workers_execute_good",
    "time_execute_exhaustion": "time_workers_execute_exhaustion",
    **{f"total_{each}": f"{each}_total" for each in jx.RESOURCES},
    **{f"committed_{each}": f"{each}_inuse" for each in jx.RESOURCES},
}
_UNITS = jx.MANAGER | {"workers_blocked": (1, 1)}


class PerformanceLog(Parser):
    """Each run begins with a header. Its rows hold totals, so only the first and last are read."""

    def __init__(self) -> None:
        self._columns: list[str] = []
        self._engine = ""
        self._run: RunLog | None = None
        self._ended: list[RunLog] = []

    @property
    def size(self) -> int:
        return RUN_SIZE * (1 + len(self._ended))

    def feed(self, text: str) -> None:
        rest, *parts = _HEADER.split(text)
        self._read(rest)
        for header, rows in zip(parts[::2], parts[1::2], strict=True):
            if run := self._run:
                self._ended = [*self._ended, replace(run, end_time=run.last_time)][-MAX_RUNS:]
            self._columns, self._run = [_FIELDS.get(each, each) for each in header.split()], None
            self._engine = "taskvine" if "workers_slow" in header else "workqueue"
            self._read(rows)

    def records(self) -> list[RunLog]:
        return [*self._ended, *([self._run] if self._run else [])]

    def _read(self, text: str) -> None:
        rows = [row for row in text.split("\n") if row.strip() and row.lstrip()[0] != "#"]
        gaps = len(self._columns) - 1
        whole = [row for row in rows if row.count(" ") == gaps or len(row.split()) == gaps + 1]
        self.skipped += len(rows) - len(whole)
        for end in (-1,) if self._run else (0, -1):
            while whole and not self._take(whole.pop(end)):
                self.skipped += 1

    def _take(self, row: str) -> bool:
        try:
            record = dict(zip(self._columns, row.split(), strict=True))
            time, numbers = seconds(record["timestamp"]), jx.read(record, _UNITS)
        except ValueError:
            return False
        engine = self._engine
        wrong = [*jx.CAPACITIES] if not numbers.get("tasks_done") else []  # placeholders
        for name in (*wrong, "workers_init") if engine == "workqueue" else wrong:
            numbers.pop(name, None)
        if "tasks_waiting" in numbers and "tasks_on_workers" in numbers:
            numbers["tasks_unfinished"] = numbers["tasks_waiting"] + numbers["tasks_on_workers"]
        if engine == "taskvine":
            separate_libraries(numbers, None)
        first = self._run or RunLog(engine, time, time, numbers, first_numbers=numbers)
        self._run = replace(first, last_time=time, numbers=numbers, last_numbers=numbers)
        return True
