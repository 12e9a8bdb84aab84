"""The output of squeue, in the format that this module asks for."""

import enum
import functools
import itertools
from array import array
from collections.abc import Mapping
from typing import Annotated, NamedTuple, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from exporter.slurm.model import (
    PRIORITY_WIDTH,
    RUNNING_STATES,
    WAITING_STATES,
    Changes,
    Clocks,
    Job,
    Needs,
    Queue,
    Resources,
)
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import array_tasks
from exporter.slurm.parse.resources import GpuRequest, resources

MAX_ROW_BYTES = 32 << 20
LOOK_AHEAD = 4096  # rows
_TIME_WIDTH = 12
_CLOCKS_WIDTH = _TIME_WIDTH + PRIORITY_WIDTH
_HELD = b"0".rjust(PRIORITY_WIDTH)


class Detail(enum.IntEnum):
    """Each field costs squeue time for every job, so a listing has only those it is read for."""

    TOTALS = 0
    JOBS = 1
    COMMENTS = 2


class Column(NamedTuple):
    name: str  # as `squeue -O` calls it
    since: Detail = Detail.TOTALS


# The table of fields. A row has these five parts, after the two columns of `Clocks`. Both the
# format and the parser follow the order here. In each part, fields of more detail come last.


class _Numbers(Struct, gc=False):
    """Slurm writes these itself, so "|" can separate them."""

    id: Annotated[bytes, Column("JobId")]
    full_id: Annotated[bytes, Column("JobArrayId")]
    uid: Annotated[bytes, Column("UserId")]
    submit: Annotated[bytes, Column("SubmitTime")]
    eligible: Annotated[bytes, Column("EligibleTime")]
    start: Annotated[bytes, Column("StartTime")]
    end: Annotated[bytes, Column("EndTime")]
    nodes: Annotated[bytes, Column("NodeList")]
    limit: Annotated[bytes, Column("TimeLimit", Detail.JOBS)] = b""
    exit_status: Annotated[bytes, Column("exit_code", Detail.JOBS)] = b""


class _Text(Struct, gc=False):
    """Users can put any text into these and into all that follow, so a secret separates them."""

    name: Annotated[bytes, Column("Name", Detail.JOBS)] = b""
    dependency: Annotated[bytes, Column("Dependency", Detail.JOBS)] = b""
    comment: Annotated[bytes, Column("Comment", Detail.COMMENTS)] = b"(null)"


class _Standing(Struct, gc=False):
    """Many jobs have the same values from here to the row's end, which are then parsed once."""

    state: Annotated[str, Column("State")]
    reason: Annotated[str, Column("Reason")]
    account: Annotated[str, Column("Account")]
    partition: Annotated[str, Column("Partition")]
    qos: Annotated[str, Column("QOS")]
    restarts: Annotated[str, Column("RestartCnt")]


class _Size(Struct, gc=False):
    """Still more jobs share these."""

    per_job: Annotated[str, Column("tres-per-job")]
    per_node: Annotated[str, Column("tres-per-node")]
    per_socket: Annotated[str, Column("tres-per-socket")]
    per_task: Annotated[str, Column("tres-per-task")]
    tasks: Annotated[str, Column("NumTasks")]
    sockets: Annotated[str, Column("Sockets")]
    tres: Annotated[str, Column("tres-alloc")]


class _Needs(Struct, gc=False):
    """What else decides whether a waiting job can start. Most jobs have none of these."""

    required_nodes: Annotated[str, Column("ReqNodes", Detail.JOBS)] = ""
    excluded_nodes: Annotated[str, Column("ExcNodes", Detail.JOBS)] = ""
    reservation: Annotated[str, Column("Reservation", Detail.JOBS)] = ""
    features: Annotated[str, Column("Feature", Detail.JOBS)] = ""
    licenses: Annotated[str, Column("Licenses", Detail.JOBS)] = ""
    shortest_time: Annotated[str, Column("MinTime", Detail.JOBS)] = ""


def field_list(detail: Detail, separator: str) -> str:
    """The argument of -O."""
    clocks = [f"TimeUsed:.{_TIME_WIDTH}", f"PriorityLong:.{PRIORITY_WIDTH}"]
    numbers = ",".join([*clocks, ":|,".join(_columns(_Numbers, detail))])
    parts = (_Text, _Standing, _Size, _Needs)
    texts = (name for part in parts for name in _columns(part, detail))
    return f":{separator},".join([numbers, *texts]) + f":{_row_end(separator)}"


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
        self.fields = field_list(detail, separator)
        self.skipped = 0
        self.unnamed: list[Job] = []
        self._detail, self._names = detail, names
        self._separator, self._row_end = separator.encode(), f"{_row_end(separator)}\n".encode()
        self._numbers, self._texts = len(_columns(_Numbers, detail)), len(_columns(_Text, detail))
        self._rest = b""
        self._jobs: list[Job] = []
        self._added: list[Job] = []
        self._hashes = array("q")  # of each job's row, keyed: the rows would take as much again
        self._run_times: dict[int, int | None] = {}
        self._priorities = bytearray()
        is_alike = earlier and earlier._detail == detail and earlier._names is names
        self._before = earlier._jobs if earlier and is_alike else []
        self._ahead = zip(earlier._hashes if earlier else (), self._before, strict=False)
        self._looked_at = 0
        self._unmet: dict[int, Job] = {}  # earlier jobs whose rows have not come again, by hash

    def feed(self, chunk: bytes) -> None:
        """ValueError if a row is past MAX_ROW_BYTES."""
        rows = (self._rest + chunk).split(self._row_end)
        self._rest = rows.pop()
        if len(self._rest) > MAX_ROW_BYTES:
            raise ValueError(f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MiB")
        self._look_ahead(len(rows))
        take_earlier, jobs, hashes = self._unmet.pop, self._jobs, self._hashes
        for row in rows:
            priority = row[_TIME_WIDTH:_CLOCKS_WIDTH]
            key = hash(row[_CLOCKS_WIDTH:])
            if is_held := priority == _HELD:
                key = ~key
            if (job := take_earlier(key, None)) is None:
                try:
                    job = self._parse(row, is_held)
                except ValueError:
                    self.skipped += 1
                    continue
                self._added.append(job)
            jobs.append(job)
            hashes.append(key)
            self._priorities += priority
            if job.start_time and job.state in RUNNING_STATES:
                self._run_times[job.id] = _run_time(row)

    def finish(self) -> list[Job]:
        """ValueError if the output stopped in mid-row."""
        if self._rest:
            raise ValueError("its output is cut short, or not in the format asked for")
        if self._added and len({job.id for job in self._jobs}) < len(self._jobs):
            self._drop_repeated()
        return self._jobs

    def _drop_repeated(self) -> None:
        """A job counts once, however often it is printed. Its first row stands."""
        first: dict[int, int] = {}
        for row, job in enumerate(self._jobs):
            first.setdefault(job.id, row)
        rows, width = first.values(), PRIORITY_WIDTH
        self._jobs = [self._jobs[row] for row in rows]
        self._hashes = array("q", (self._hashes[row] for row in rows))
        priorities = (self._priorities[row * width : (row + 1) * width] for row in rows)
        self._priorities = bytearray().join(priorities)

    def queue(self, time: float) -> Queue:
        """Call it once, after `finish`."""
        before, removed = self._before, [*self._unmet.values(), *(job for _, job in self._ahead)]
        # Not so if a repeated row was dropped.
        adds_up = len(before) - len(removed) + len(self._added) == len(self._jobs)
        are_few = len(removed) <= len(before) / 4  # they stay in memory with the queue
        changes = Changes(before, self._jobs, self._added, removed) if adds_up and are_few else None
        clocks = Clocks(self._run_times, self._priorities)
        # The next parser needs only the jobs and their hashes.
        self._before, self._added, self.unnamed = [], [], []
        self._ahead, self._unmet = zip((), (), strict=True), {}
        return Queue(self._jobs, time, clocks=clocks, known_changes=changes)

    def _look_ahead(self, rows: int) -> None:
        """Rows mostly keep their order, so a table of the next few is enough, and is much smaller.

        A row that is not in it is only parsed again. Each such row makes the table reach further.
        """
        until = len(self._jobs) + rows + LOOK_AHEAD + 2 * len(self._added)
        self._unmet.update(itertools.islice(self._ahead, max(0, until - self._looked_at)))
        self._looked_at = max(until, self._looked_at)

    def _parse(self, row: bytes, is_held: bool) -> Job:
        cells = row[_CLOCKS_WIDTH:].split(self._separator, self._texts + 1)
        numbers = cells[0].split(b"|")
        if len(numbers) != self._numbers or len(cells) != self._texts + 2:
            raise ValueError("a row has other columns")
        own = _Numbers(*numbers)
        model, reason, needs = _shared(cells[-1], self._separator, self._detail)
        job = replace(model, id=int(own.id))
        job.submit_time, job.eligible_time = _epoch(own.submit), _epoch(own.eligible)
        if is_held:
            job.priority = 0
        if own.full_id != own.id:
            full_id = own.full_id.decode()
            job.array_job_id, job.array_task_id, job.tasks = array_tasks(full_id)
            if job.array_job_id is None:  # a heterogeneous component's `12+1`
                job.het_job_id = int(full_id.partition("+")[0])
        if job.state not in WAITING_STATES:
            job.start_time, job.end_time = _epoch(own.start), _epoch(own.end)
            job.node_list = _text(own.nodes)
            if job.state not in RUNNING_STATES:
                job.run_time = _run_time(row)
            job.drop_forecasts()
        if self._detail:
            text = _Text(*cells[1:-1])
            job.name = values.job_name(text.name.decode(errors="replace"))
            job.time_limit = _seconds(own.limit)
            if job.state in WAITING_STATES:
                job.wait = values.wait(reason, _epoch(own.start), _text(text.dependency), needs)
            elif job.end_time:
                job.exit_code, job.exit_signal = values.exit_status(_text(own.exit_status))
            if text.comment != b"(null)":
                job.comment = text.comment.decode(errors="replace")
        job.user = self._names.get(uid := _uid(own.uid), "")
        if not job.user:
            job.user = uid
            self.unnamed.append(job)
        return job


@functools.lru_cache(maxsize=1 << 12)  # saves 30% of a first scrape's CPU time
def _shared(text: bytes, separator: bytes, detail: Detail) -> tuple[Job, str, Needs]:
    """A job with only what these cells tell, its reason with all details, and its needs."""
    count = len(_columns(_Standing, Detail.TOTALS))
    *cells, size = text.decode(errors="replace").split(separator.decode(), count)
    if len(cells) != count:
        raise ValueError("a row has other columns")
    standing = _Standing(*cells)
    requested, needs = _request(size, separator, detail)
    model = Job(
        0,
        values.state(standing.state),
        values.reason(standing.reason),
        account=values.text(standing.account),
        partition=values.name_list(standing.partition),
        qos=values.name_list(standing.qos),
        resources=requested,
        restarts=values.integer(standing.restarts),
    )
    return model, standing.reason, needs


@functools.lru_cache(maxsize=1 << 12)  # saves 25% of it where users have many accounts
def _request(text: str, separator: bytes, detail: Detail) -> tuple[Resources, Needs]:
    cells, count = text.split(separator.decode()), len(_columns(_Size, detail))
    if len(cells) != count + len(_columns(_Needs, detail)):
        raise ValueError("a row has other columns")
    size, more = _Size(*cells[:count]), _Needs(*cells[count:])
    request = GpuRequest(
        *(size.per_job, size.per_node, size.per_socket, size.per_task),
        values.integer(size.sockets),
        values.count(size.tasks),
    )
    needs = values.needs(
        *(more.required_nodes, more.excluded_nodes, more.reservation, more.features, more.licenses),
        values.seconds(more.shortest_time),
        request.most_parts,
    )
    return resources(size.tres, request), needs


def _run_time(row: bytes) -> int | None:
    """Far more jobs share the minutes, such as `1:05:`, than the whole time."""
    minutes, seconds = _seconds(row[: _TIME_WIDTH - 2] + b"00"), row[_TIME_WIDTH - 2 : _TIME_WIDTH]
    return minutes + int(seconds) if minutes is not None and seconds.isdigit() else None


@functools.lru_cache(maxsize=1 << 14)  # saves 13% of a first scrape's CPU time where most jobs run
def _seconds(cell: bytes) -> int | None:
    return values.seconds(cell.decode(errors="replace").lstrip())


def _epoch(cell: bytes) -> int | None:
    return int(cell) if cell.isdigit() else None


def _text(cell: bytes) -> str:
    return cell.decode(errors="replace")


def _uid(cell: bytes) -> str:
    return str(int(cell))
