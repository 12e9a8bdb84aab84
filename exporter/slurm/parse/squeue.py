"""The output of squeue, in the format that this module asks for."""

import enum
import functools
import sys
from collections.abc import Mapping
from operator import itemgetter

from exporter.slurm.model import RUNNING_STATES, WAITING_STATES, Job, Resources
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import array_tasks
from exporter.slurm.parse.resources import GpuRequest, resources

MAX_ROW_BYTES = 32 << 20


class Detail(enum.IntEnum):
    """Each field costs squeue time for every job, so a listing has only those it is read for."""

    TOTALS = 0
    JOBS = 1
    COMMENTS = 2


# Slurm writes these itself, so "|" can part them.
_NUMBERS = "JobId JobArrayId UserId SubmitTime EligibleTime StartTime EndTime NodeList"
_MORE_NUMBERS = "TimeLimit exit_code"
# These two change by themselves, so they lead the row, and what follows tells if the job changed.
_CLOCK_WIDTH, _PRIORITY_WIDTH = 12, 10
_LEAD_WIDTH = _CLOCK_WIDTH + _PRIORITY_WIDTH
_TEXT = "Reason Account Partition QOS"
# Many jobs have the same values in all of these, which are parsed once.
_GPU_REQUESTS = "tres-per-job tres-per-node tres-per-socket tres-per-task"
_SIZE_NUMBERS = "State RestartCnt NumTasks Sockets tres-alloc"


def field_list(detail: Detail, separator: str) -> str:
    """The argument of -O."""

    def numbers(names: str) -> str:
        return ":|,".join(names.split())

    lead = [f"TimeUsed:.{_CLOCK_WIDTH}", f"PriorityLong:.{_PRIORITY_WIDTH}"][: 2 if detail else 1]
    own = f"{_NUMBERS} {_MORE_NUMBERS}" if detail else _NUMBERS
    text = [*_TEXT.split(), *["Name", "Comment"][:detail], *_GPU_REQUESTS.split()]
    parts = [",".join([*lead, numbers(own)]), *text, numbers(_SIZE_NUMBERS)]
    return f":{separator},".join(parts) + f":{_row_end(separator)}"


def _row_end(separator: str) -> str:
    return "E" + separator[:0:-1]


class ListingParser:
    """Parses one listing as it streams.

    A row that `earlier` had too gives the same record, with its run time and priority updated.
    `names` has users' names by id. Jobs of other users are in `unnamed`, and hold the id as `user`.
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
        self._names = names
        self._detail, self._separator = detail, separator
        self._row_end = f"{_row_end(separator)}\n".encode()
        self._lead_width = _LEAD_WIDTH if detail else _CLOCK_WIDTH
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
        take_earlier, known, has_detail = self._earlier_rows.pop, self._rows, bool(self._detail)
        steady = map(itemgetter(slice(self._lead_width, None)), rows)
        for row, key in zip(rows, map(hash, steady), strict=True):
            try:
                job = take_earlier(key, None) or self._parse(row.decode(errors="replace"))
                if has_detail:
                    job.priority = int(row[_CLOCK_WIDTH:_LEAD_WIDTH])
                    if job.start_time:
                        job.run_time = values.seconds(row[:_CLOCK_WIDTH].decode().lstrip())
                known[key] = job
            except ValueError:
                self.skipped += 1

    def finish(self) -> list[Job]:
        """ValueError if the output stopped in mid-row."""
        if self._rest:
            raise ValueError("its output is cut short, or not in the format asked for")
        self._earlier_rows.clear()
        return list(self._rows.values())

    def _parse(self, row: str) -> Job:
        detail = self._detail
        cells = row[self._lead_width :].split(self._separator, 5 + detail)
        own, reason, account, partition, qos, *text, shared = cells
        state, size, restarts = _state_and_size(shared, self._separator)
        job_id, full_id, uid, submit, eligible, start, end, nodes, *more = own.split("|")
        job = Job(
            int(job_id),
            state,
            _reason(reason),
            self._names.get(uid, ""),
            _text(account),
            values.name_list(partition),
            values.name_list(qos),
            size,
            restarts,
            submit_time=_epoch(submit),
            eligible_time=_epoch(eligible),
        )
        if full_id != job_id:
            job.array_job_id, job.array_task_id, job.tasks = array_tasks(full_id)
            if job.array_job_id is None:  # a heterogeneous component's `12+1`
                job.het_job_id = int(full_id.partition("+")[0])
        if job.state not in WAITING_STATES:
            job.start_time, job.end_time = _epoch(start), _epoch(end)
            job.node_list = nodes
            if job.state not in RUNNING_STATES:
                job.run_time = values.seconds(row[:_CLOCK_WIDTH].lstrip())
            job.drop_forecasts()
        if detail:
            limit, exit_status = more
            job.name = values.job_name(text[0])
            job.time_limit = values.seconds(limit)
            if job.end_time:
                job.exit_code, job.exit_signal = values.exit_status(exit_status)
            if detail is Detail.COMMENTS and text[1] != "(null)":
                job.comment = text[1]
        if not job.user:
            job.user = str(int(uid))
            self.unnamed.append(job)
        return job


@functools.lru_cache(maxsize=1 << 12)
def _state_and_size(shared: str, separator: str) -> tuple[str, Resources, int | None]:
    per_job, per_node, per_socket, per_task, numbers = shared.split(separator)
    state, restarts, tasks, sockets, tres = numbers.split("|")
    request = GpuRequest(
        per_job, per_node, per_socket, per_task, values.integer(sockets), values.count(tasks)
    )
    return sys.intern(values.state(state)), resources(tres, request), values.integer(restarts)


@functools.lru_cache(maxsize=1 << 12)
def _epoch(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


_reason = functools.lru_cache(maxsize=1024)(values.reason)
_text = functools.lru_cache(maxsize=1 << 14)(values.text)
