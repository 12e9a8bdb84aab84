"""The output of sacct: a row for each record of a job, followed by the rows of its steps."""

import codecs
from collections.abc import Mapping

from exporter.core import exits
from exporter.core.source import Reading
from exporter.slurm import accounting, request
from exporter.slurm.accounting import Accounted, AccountedStep, RecordBuilder, TooManyRowsError
from exporter.slurm.model import Details, Job
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import array_tasks
from exporter.slurm.parse.resources import resources, tres

FORMAT = (
    "JobIDRaw,JobID,State,UID,Account,JobName,Partition,QOS,Reason,Submit,Eligible,Start,End,"
    "Elapsed,Timelimit,ExitCode,NodeList,AllocTRES,TotalCPU,TRESUsageInTot"
)
WHOLE_EXIT_CODES_SINCE = (25, 11)  # before, sacct takes 128 off an ExitCode of 128 or more
_FAILED_NODE_SINCE = (23, 2)
OUTPUT_FILES_SINCE = (24, 5)
_REQUEST = "SubmitLine,Reservation,ReservationId,ReqTRES,NTasks"
_FREE_TEXT = ("Account", "JobName", "SubmitLine")  # these can hold a newline
_MAX_ROW_LENGTH = 32 << 20

_Row = Mapping[str, str]


def columns_of(release: tuple[int, int], with_request: bool = False) -> str:
    """sacct refuses a column that it does not know."""
    columns = FORMAT + (",DerivedExitCode" if release < WHOLE_EXIT_CODES_SINCE else "")
    columns += f",{_REQUEST}" if with_request else ""
    return columns + (",FailedNode" if release >= _FAILED_NODE_SINCE else "")


class RecordParser:
    """Parses as the output streams. A job's `user` and `cancelled_by` hold a user's id."""

    def __init__(
        self,
        separator: str,
        columns: str = FORMAT,
        limit: int | None = None,
        *,
        cuts_exit_codes: bool = False,
    ) -> None:
        self._cuts_exit_codes, self._derived_exit_code = cuts_exit_codes, ""
        self._separator, self._names, self._limit = separator, columns.split(","), limit
        self._may_break_after = {self._names.index(n) for n in _FREE_TEXT if n in self._names}
        self._may_break_after.discard(len(self._names) - 1)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._rest = self._broken_row = ""
        self._open: RecordBuilder | None = None
        self._records: list[Accounted] = []
        self._skipped = 0

    def feed(self, chunk: bytes) -> None:
        """TooManyRowsError past the limit; ValueError if a row has no end."""
        *lines, self._rest = (self._rest + self._decoder.decode(chunk)).split("\n")
        if len(self._rest) + len(self._broken_row) > _MAX_ROW_LENGTH:
            raise ValueError(f"a row is longer than the limit of {_MAX_ROW_LENGTH >> 20} MiB")
        for line in lines:
            row, self._broken_row = self._broken_row + line, ""
            cells = row.split(self._separator)
            if len(cells) == len(self._names):
                self._take(dict(zip(self._names, cells, strict=True)))
            elif len(cells) - 1 in self._may_break_after:
                self._broken_row = row + "\n"
            elif row:
                self._skipped += 1
        if self._limit is not None and len(self._records) > self._limit:
            raise TooManyRowsError(self._limit)

    def finish(self) -> Reading[list[Accounted]]:
        """ValueError if the output stopped in mid-row."""
        if self._rest:
            raise ValueError("its output is cut short")
        self._close()
        return Reading(self._records, self._skipped + len(self._broken_row[:1]))

    def _take(self, row: _Row) -> None:
        job_id, _, step = row["JobIDRaw"].partition(".")
        try:
            if not step:
                self._close()
                self._open = _record(row)
                self._derived_exit_code = row.get("DerivedExitCode", "")
            elif self._open and str(self._open.job.id) == job_id:
                self._open.add(_step(step, row), *_cpu_times(row))
        except ValueError:
            self._skipped += 1

    def _close(self) -> None:
        if self._open:
            run = self._open.finish()
            if self._cuts_exit_codes:
                code, signal = values.exit_status(self._derived_exit_code)
                run = accounting.restore(run, exits.code_of(signal) if signal else code)
            self._records.append(run)
        self._open = None


def _record(row: _Row) -> RecordBuilder:
    uid, nodes = values.integer(row.get("UID", "")), row.get("NodeList", "")
    job = Job(
        id=int(row["JobIDRaw"][:19]),
        state=values.state(row["State"]),
        reason=values.reason(row.get("Reason", "")),
        user="" if uid is None or not row["Partition"] else str(uid),  # then it is 0, for unknown
        account=values.text(row["Account"]),
        partition=values.name_list(row["Partition"]),
        qos=values.name_list(row.get("QOS", "")),
        resources=resources(row["AllocTRES"]),
        submit_time=values.instant(row["Submit"]),
        eligible_time=values.instant(row.get("Eligible", "")),
        start_time=values.instant(row["Start"]),
        end_time=values.instant(row["End"]),
        name=values.job_name(row.get("JobName", "")),
        time_limit=values.seconds(row.get("Timelimit", "")),
        run_time=values.seconds(row["Elapsed"]),
        node_list="" if nodes in values.NO_VALUES else nodes,
        failed_node=values.text(row.get("FailedNode", "")),
    )
    job.array_job_id, job.array_task_id, job.tasks = array_tasks(row["JobID"])
    leader, _, offset = row["JobID"].partition("+")
    if offset:
        job.het_job_id = values.integer(leader)
    if job.end_time:
        job.exit_code, job.exit_signal = values.exit_status(row.get("ExitCode", ""))
    canceller = values.integer(row["State"].partition(" by ")[2])
    has_energy = "energy=" in row["AllocTRES"]
    return RecordBuilder(
        job,
        cpu_seconds=values.duration(row.get("TotalCPU", "")),
        energy=values.size(tres(row["AllocTRES"]).get("energy", "")) if has_energy else None,
        cancelled_by="" if canceller is None else str(canceller),
        het_offset=values.integer(offset),
        request=_request(row) if "SubmitLine" in row else None,
    )


def _request(row: _Row) -> Details:
    reservation = values.text(row["Reservation"]) if values.count(row["ReservationId"]) else None
    return request.of_accounting(row["SubmitLine"], resources(row["ReqTRES"]), reservation)


def _cpu_times(row: _Row) -> tuple[float | None, float | None]:
    sampled = tres(row["TRESUsageInTot"]).get("cpu", "")
    return values.duration(row.get("TotalCPU", "")), values.duration(sampled)


def _step(step_id: str, row: _Row) -> AccountedStep:
    taken = tres(row["TRESUsageInTot"])
    gpu_percent = values.size(taken.get("gres/gpuutil", ""))
    return AccountedStep(
        values.text(step_id),
        values.state(row["State"]),
        *values.exit_status(row.get("ExitCode", "")),
        run_time=values.seconds(row["Elapsed"]),
        end_time=values.instant(row["End"]),
        memory_peak_bytes=values.size(taken.get("mem", "")),
        busy_gpus=None if gpu_percent is None else gpu_percent / 100,
        gpu_memory_bytes=values.size(taken.get("gres/gpumem", "")),
        tasks=values.count(row.get("NTasks", "")),
    )
