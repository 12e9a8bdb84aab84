"""slurmrestd's list of accounting's records. Fields that are not named here are passed over."""

import re

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from exporter.core.source import Reading
from exporter.slurm import job_texts, request
from exporter.slurm.accounting import Accounted, AccountedStep, RecordBuilder, TooManyRowsError
from exporter.slurm.job_texts import JobTexts
from exporter.slurm.model import Details, Job, Resources
from exporter.slurm.parse import rest, values
from exporter.slurm.parse.ranges import count_tasks
from exporter.slurm.parse.resources import resources
from exporter.slurm.parse.rest import Number, whole
from exporter.slurm.parse.rest_jobs import Exit, exit_status


class _Amount(Struct, gc=False):
    type: str = ""
    name: str = ""
    count: Number = None


class _CpuTime(Struct, gc=False):
    seconds: Number = None
    microseconds: Number = None


class _Times(Struct, gc=False):
    submission: Number = None
    eligible: Number = None
    start: Number = None
    end: Number = None
    elapsed: Number = None
    limit: Number = None
    total: _CpuTime = field(default_factory=_CpuTime)


class _Totals(Struct, gc=False):
    total: list[_Amount] = []


class _StepTres(Struct, gc=False):
    requested: _Totals = field(default_factory=_Totals)  # what sacct calls TRESUsageIn


class _StepName(Struct, gc=False):
    id: str = ""


class _Count(Struct, gc=False):
    count: Number = None


class _Step(Struct, gc=False):
    step: _StepName
    state: rest.Words
    time: _Times
    exit_code: Exit = field(default_factory=Exit)
    tres: _StepTres = field(default_factory=_StepTres)
    tasks: _Count = field(default_factory=_Count)


class _State(Struct, gc=False):
    current: rest.Words
    reason: str = ""


class _Array(Struct, gc=False):
    job_id: Number = None
    task_id: Number = None
    task: str = ""


class _Het(Struct, gc=False):
    job_id: Number = None
    job_offset: Number = None


class _Tres(Struct, gc=False):
    allocated: list[_Amount] = []


class _Record(Struct, gc=False):
    job_id: Number
    state: _State
    time: _Times
    user: str | None = ""
    account: str = ""
    partition: str = ""
    qos: str | None = ""
    name: str = ""
    nodes: str = ""
    failed_node: str | None = ""
    kill_request_user: str | None = ""
    array: _Array = field(default_factory=_Array)
    het: _Het = field(default_factory=_Het)
    exit_code: Exit = field(default_factory=Exit)
    tres: _Tres = field(default_factory=_Tres)
    steps: list[_Step] = []


class _AllTres(_Tres, gc=False):
    requested: list[_Amount] = []


class _Required(Struct, gc=False):
    memory_per_cpu: Number = None
    memory_per_node: Number = None


class _Reservation(Struct, gc=False):
    id: Number = None
    name: str | None = ""


class _WithRequest(_Record, gc=False):
    tres: _AllTres = field(default_factory=_AllTres)
    required: _Required = field(default_factory=_Required)
    reservation: _Reservation = field(default_factory=_Reservation)
    submit_line: str = ""


class _Comments(Struct, gc=False):
    administrator: str = ""


class _Texts(Struct, gc=False):
    job_id: int
    working_directory: str = ""
    stdout: str = ""
    stderr: str = ""
    submit_line: str = ""
    comment: _Comments = field(default_factory=_Comments)


class _Records(rest.Reply):
    jobs: list[Raw]


_CLOSING_FLAGS = ("RESIZING", "REQUEUED", "REVOKED")  # they stand beside the base state PENDING


def parse(
    body: rest.Body, limit: int | None = None, with_request: bool = False
) -> Reading[list[Accounted]]:
    items = rest.reply(body, _Records).jobs
    if limit is not None and len(items) > limit:
        raise TooManyRowsError(limit)
    return rest.read_each(items, _WithRequest if with_request else _Record, _record)


def texts(body: rest.Body) -> dict[int, JobTexts]:
    def read(raw: _Texts) -> tuple[int, JobTexts]:
        noted = raw.working_directory, raw.comment.administrator, raw.submit_line
        return raw.job_id, job_texts.of_accounting(*noted, raw.stdout, raw.stderr)

    return dict(rest.read_each(rest.reply(body, _Records).jobs, _Texts, read).value)


class _ListedTexts(Struct, gc=False):
    job_id: int
    current_working_directory: str = ""
    standard_output: str = ""
    standard_error: str = ""
    admin_comment: str = ""


def listed_texts(body: rest.Body) -> dict[int, JobTexts]:
    """The same from the controller's list of jobs."""

    def read(raw: _ListedTexts) -> tuple[int, JobTexts]:
        files = raw.current_working_directory, raw.standard_output, raw.standard_error
        return raw.job_id, job_texts.of_controller(*files, raw.admin_comment)

    return dict(rest.read_each(rest.reply(body, _Records).jobs, _ListedTexts, read).value)


def _record(raw: _Record) -> Accounted:
    job_id, times = whole(raw.job_id), raw.time
    if not job_id:
        raise ValueError("a job has no id")
    held = _amounts(raw.tres.allocated)
    job = Job(
        id=job_id,
        state=_state(raw.state.current),
        reason=values.reason(raw.state.reason),
        user=values.text(raw.user or ""),
        account=values.text(raw.account),
        partition=values.name_list(raw.partition),
        qos=values.name_list(raw.qos or ""),
        resources=_resources(held),
        submit_time=rest.instant(times.submission),
        eligible_time=rest.instant(times.eligible),
        start_time=rest.instant(times.start),
        end_time=rest.instant(times.end),
        name=values.job_name(raw.name),
        het_job_id=whole(raw.het.job_id) or None,
        time_limit=whole(times.limit, 60) or None,
        run_time=whole(times.elapsed),
        node_list="" if raw.nodes in values.NO_VALUES else raw.nodes,
        failed_node=values.text(raw.failed_node or ""),
    )
    if array_id := whole(raw.array.job_id):
        task = whole(raw.array.task_id)
        if tasks := _indices(raw.array.task) if task is None else str(task):
            job.array_job_id, job.array_task_id, job.tasks = array_id, tasks, count_tasks(tasks)
    if job.end_time:
        job.exit_code, job.exit_signal = exit_status(raw.exit_code)
    record = RecordBuilder(
        job,
        cpu_seconds=sum(_cpu_seconds(step.time.total) for step in raw.steps),
        energy=held.get("energy"),
        cancelled_by=values.text(raw.kill_request_user or "") if job.state == "cancelled" else "",
        het_offset=whole(raw.het.job_offset) if job.het_job_id else None,
        request=_request(raw) if isinstance(raw, _WithRequest) else None,
    )
    for step in raw.steps:
        milliseconds = _amounts(step.tres.requested.total).get("cpu", 0)
        record.add(_step(step), _cpu_seconds(step.time.total), milliseconds / 1000)
    return record.finish()


def _request(raw: _WithRequest) -> Details:
    reservation = values.text(raw.reservation.name or "") if whole(raw.reservation.id) else None
    requested = _resources(_amounts(raw.tres.requested))
    found = request.of_accounting(raw.submit_line, requested, reservation)
    per_cpu, per_node = whole(raw.required.memory_per_cpu), whole(raw.required.memory_per_node)
    stored = "mem-per-cpu" if per_cpu else "mem" if per_node else ""
    return replace(found, memory_option=found.memory_option or stored)


def _resources(amounts: dict[str, int]) -> Resources:
    return resources(",".join(f"{name}={count}" for name, count in amounts.items()))


def _step(raw: _Step) -> AccountedStep:
    taken = _amounts(raw.tres.requested.total)
    gpu_percent = taken.get("gres/gpuutil")
    return AccountedStep(
        values.text(raw.step.id.partition(".")[2]),
        _state(raw.state),
        *exit_status(raw.exit_code),
        run_time=whole(raw.time.elapsed),
        end_time=rest.instant(raw.time.end),
        memory_peak_bytes=taken.get("mem"),
        busy_gpus=None if gpu_percent is None else gpu_percent / 100,
        gpu_memory_bytes=taken.get("gres/gpumem"),
        tasks=whole(raw.tasks.count),
    )


def _state(states: rest.Words) -> str:
    words = rest.words(states)
    return values.state(
        next((flag for flag in _CLOSING_FLAGS if flag in words), "".join(words[:1]))
    )


def _amounts(amounts: list[_Amount]) -> dict[str, int]:
    return {
        f"{each.type}/{each.name}" if each.name else each.type: count
        for each in amounts
        if (count := whole(each.count)) is not None
    }


def _cpu_seconds(time: _CpuTime) -> float:
    return (whole(time.seconds) or 0) + (whole(time.microseconds) or 0) / 1e6


def _indices(waiting: str) -> str:
    """slurmdbd stores the waiting tasks of an array as a mask, such as `0x1E` for 1-4."""
    if not waiting.startswith("0x"):
        return waiting
    digits = f"{int(waiting, 16):b}"[::-1]
    return ",".join(f"{ones.start()}-{ones.end() - 1}" for ones in re.finditer("1+", digits))
