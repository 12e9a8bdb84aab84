"""The output of squeue, in the format that this module asks for."""

import enum
import functools
import sys
from collections.abc import Mapping
from operator import itemgetter
from typing import Annotated, NamedTuple, get_type_hints

from msgspec import Struct

from exporter.slurm.model import RUNNING_STATES, WAITING_STATES, Job, Resources
from exporter.slurm.parse import values, waits
from exporter.slurm.parse.ranges import array_tasks
from exporter.slurm.parse.resources import GpuRequest, resources
from exporter.slurm.queue import CLOCK_WIDTH, CLOCKS_WIDTH, PRIORITY_WIDTH, Changes, Clocks, Queue

MAX_ROW_BYTES = 32 << 20
_HELD = b"0".rjust(PRIORITY_WIDTH)


class Detail(enum.IntEnum):
    """Each field costs squeue time for every job, so a listing has only those it is read for."""

    TOTALS = 0
    JOBS = 1
    COMMENTS = 2


class Column(NamedTuple):
    name: str  # as `squeue -O` calls it
    since: Detail = Detail.TOTALS


# The table of fields. A row has these three parts, after the two columns of `Clocks`. Both the
# format and the parser follow the order here. In each part, fields of more detail come last.


class _Numbers(Struct, gc=False):
    """Slurm writes these itself, so "|" can separate them."""

    id: Annotated[str, Column("JobId")]
    full_id: Annotated[str, Column("JobArrayId")]
    uid: Annotated[str, Column("UserId")]
    submit: Annotated[str, Column("SubmitTime")]
    eligible: Annotated[str, Column("EligibleTime")]
    start: Annotated[str, Column("StartTime")]
    end: Annotated[str, Column("EndTime")]
    nodes: Annotated[str, Column("NodeList")]
    limit: Annotated[str, Column("TimeLimit", Detail.JOBS)] = ""
    exit_status: Annotated[str, Column("exit_code", Detail.JOBS)] = ""


class _Text(Struct, gc=False):
    """Users can put any text into these, so a secret separates them."""

    reason: Annotated[str, Column("Reason")]
    account: Annotated[str, Column("Account")]
    partition: Annotated[str, Column("Partition")]
    qos: Annotated[str, Column("QOS")]
    name: Annotated[str, Column("Name", Detail.JOBS)] = ""
    comment: Annotated[str, Column("Comment", Detail.COMMENTS)] = "(null)"


class _Size(Struct, gc=False):
    """Many jobs have the same values in all of these, which are then parsed once."""

    per_job: Annotated[str, Column("tres-per-job")]
    per_node: Annotated[str, Column("tres-per-node")]
    per_socket: Annotated[str, Column("tres-per-socket")]
    per_task: Annotated[str, Column("tres-per-task")]
    state: Annotated[str, Column("State")]
    restarts: Annotated[str, Column("RestartCnt")]
    tasks: Annotated[str, Column("NumTasks")]
    sockets: Annotated[str, Column("Sockets")]
    tres: Annotated[str, Column("tres-alloc")]


def field_list(detail: Detail, separator: str) -> str:
    """The argument of -O."""
    clocks = [f"TimeUsed:.{CLOCK_WIDTH}", f"PriorityLong:.{PRIORITY_WIDTH}"]
    numbers = ",".join([*clocks, ":|,".join(_columns(_Numbers, detail))])
    parts = [numbers, *_columns(_Text, detail), *_columns(_Size, detail)]
    return f":{separator},".join(parts) + f":{_row_end(separator)}"


@functools.cache
def _columns(part: type, detail: Detail) -> list[str]:
    columns = (hint.__metadata__[0] for hint in get_type_hints(part, include_extras=True).values())
    return [column.name for column in columns if column.since <= detail]


def _row_end(separator: str) -> str:
    return "E" + separator[:0:-1]


class ListingParser:
    """Parses one listing as it streams.

    A row that `earlier` had too gives the same record, whatever its run time and priority are now:
    those are in the queue's `clocks`. Only a held job has its priority, 0, in its record too.
    `names` has users' names by id. Other users' jobs are in `unnamed`, and hold the id as `user`.
    """

    def __init__(
        self,
        detail: Detail,
        separator: str,
        names: Mapping[str, str],
        earlier: "ListingParser | None" = None,
    ) -> None:
        self.skipped = 0
        self.unnamed: list[Job] = []
        self._clocks, self._places = bytearray(), dict[int, int]()
        self._jobs: list[Job] = []
        self._added: list[Job] = []
        self._removed: list[Job] = []
        self._earlier_jobs = earlier._jobs if earlier else []
        self._names = names
        self._detail, self._separator = detail, separator
        self._numbers, self._texts = len(_columns(_Numbers, detail)), len(_columns(_Text, detail))
        self._row_end = f"{_row_end(separator)}\n".encode()
        self._rest = b""
        self._rows: dict[int, Job] = {}  # by keyed 64-bit hash: the rows would take as much again
        is_alike = earlier and earlier._detail == detail and earlier._names is names
        self._earlier_rows = earlier._rows if earlier and is_alike else {}

    def feed(self, chunk: bytes) -> None:
        """ValueError if a row is past MAX_ROW_BYTES."""
        rows = (self._rest + chunk).split(self._row_end)
        self._rest = rows.pop()
        if len(self._rest) > MAX_ROW_BYTES:
            raise ValueError(f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MiB")
        # Popping frees each earlier row as its twin arrives.
        take_earlier, keep, places = self._earlier_rows.pop, self._rows.setdefault, self._places
        steady = map(itemgetter(slice(CLOCKS_WIDTH, None)), rows)
        kept: list[bytes] = []
        for row, key in zip(rows, map(hash, steady), strict=True):
            if is_held := row.startswith(_HELD, CLOCK_WIDTH):
                key = ~key
            try:
                job = (earlier := take_earlier(key, None)) or self._parse(row, is_held)
            except ValueError:
                self.skipped += 1
                continue
            if keep(key, job) is job:
                if job.start_time:
                    places[job.id] = len(self._clocks) + len(kept) * CLOCKS_WIDTH
                kept.append(row)
                if not earlier:
                    self._added.append(job)
        self._clocks += b"".join(map(itemgetter(slice(CLOCKS_WIDTH)), kept))

    def finish(self) -> list[Job]:
        """ValueError if the output stopped in mid-row."""
        if self._rest:
            raise ValueError("its output is cut short, or not in the format asked for")
        self._jobs, self._removed = list(self._rows.values()), list(self._earlier_rows.values())
        self._earlier_rows.clear()
        return self._jobs

    def queue(self, time: float) -> Queue:
        """Call it once, after `finish`."""
        before, added, removed = self._earlier_jobs, self._added, self._removed
        # Not so if the earlier listing had other fields, or a failed one took some of its rows.
        adds_up = len(before) - len(removed) + len(added) == len(self._jobs)
        are_few = len(removed) <= len(before) / 4  # they stay in memory with the queue
        changes = Changes(before, self._jobs, added, removed) if adds_up and are_few else None
        clocks = Clocks(bytes(self._clocks), self._places)
        self._earlier_jobs, self._removed, self._clocks = [], [], bytearray()
        return Queue(self._jobs, time, clocks=clocks, known_changes=changes)

    def _parse(self, row: bytes, is_held: bool) -> Job:
        cells = row[CLOCKS_WIDTH:].decode(errors="replace").split(self._separator, self._texts + 1)
        numbers = cells[0].split("|")
        if len(numbers) != self._numbers or len(cells) != self._texts + 2:
            raise ValueError("a row has other columns")
        own, text = _Numbers(*numbers), _Text(*cells[1:-1])
        state, size, restarts = _state_and_size(cells[-1], self._separator)
        job = Job(
            int(own.id),
            state,
            values.reason(text.reason),
            self._names.get(own.uid, ""),
            values.text(text.account),
            values.name_list(text.partition),
            values.name_list(text.qos),
            size,
            restarts,
            submit_time=_epoch(own.submit),
            eligible_time=_epoch(own.eligible),
            priority=0 if is_held else None,
        )
        if own.full_id != own.id:
            job.array_job_id, job.array_task_id, job.tasks = array_tasks(own.full_id)
            if job.array_job_id is None:  # a heterogeneous component's `12+1`
                job.het_job_id = int(own.full_id.partition("+")[0])
        if state not in WAITING_STATES:
            job.start_time, job.end_time = _epoch(own.start), _epoch(own.end)
            job.node_list = own.nodes
            if state not in RUNNING_STATES:
                job.run_time = values.seconds(row[:CLOCK_WIDTH].decode().lstrip())
            job.drop_forecasts()
        if self._detail:
            job.name = values.job_name(text.name)
            job.time_limit = values.seconds(own.limit)
            if state in WAITING_STATES:
                job.wait = waits.parse(text.reason, _epoch(own.start))
            elif job.end_time:
                job.exit_code, job.exit_signal = values.exit_status(own.exit_status)
            if text.comment != "(null)":
                job.comment = text.comment
        if not job.user:
            job.user = str(int(own.uid))
            self.unnamed.append(job)
        return job


@functools.lru_cache(maxsize=1 << 12)
def _state_and_size(cells: str, separator: str) -> tuple[str, Resources, int | None]:
    try:
        size = _Size(*cells.split(separator))
    except TypeError:
        raise ValueError("a row has other columns") from None
    request = GpuRequest(
        *(size.per_job, size.per_node, size.per_socket, size.per_task),
        values.integer(size.sockets),
        values.count(size.tasks),
    )
    state = sys.intern(values.state(size.state))
    return state, resources(size.tres, request), values.integer(size.restarts)


@functools.lru_cache(maxsize=1 << 12)
def _epoch(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
