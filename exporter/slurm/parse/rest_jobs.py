"""slurmrestd's list of jobs. Fields that are not named here are passed over, never built."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from exporter.core.source import Reading
from exporter.slurm.gpus import with_allocations
from exporter.slurm.model import RUNNING_STATES, WAITING_STATES, Job
from exporter.slurm.parse import rest, values
from exporter.slurm.parse.ranges import count_hosts, count_tasks, expand_hosts
from exporter.slurm.parse.resources import GpuRequest, allocation, resources
from exporter.slurm.parse.rest import Number, whole

# The first of these flags that a job has is the state that squeue shows.
_SHOWN_FLAGS = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "EXPEDITING", "RESIZING", "REQUEUED"),
    *("REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD"),
    "SIGNALING",
)


class _Signal(Struct, gc=False):
    id: Number = None


class Exit(Struct, gc=False):
    return_code: Number = None
    signal: _Signal = field(default_factory=_Signal)


class _Job(Struct, gc=False):
    job_id: Number
    job_state: rest.Words
    state_reason: str = ""
    state_description: str = ""
    name: str = ""
    comment: str = ""
    user_name: str = ""
    user_id: Number = None
    account: str = ""
    partition: str = ""
    qos: str = ""
    array_job_id: Number = None
    array_task_id: Number = None
    array_task_string: str = ""
    het_job_id: Number = None
    priority: Number = None
    restart_cnt: Number = None
    submit_time: Number = None
    eligible_time: Number = None
    start_time: Number = None
    end_time: Number = None
    suspend_time: Number = None
    pre_sus_time: Number = None
    time_limit: Number = None
    exit_code: Exit = field(default_factory=Exit)
    failed_node: str | None = ""
    nodes: str = ""
    dependency: str = ""
    required_nodes: str = ""
    excluded_nodes: str = ""
    resv_name: str = ""
    features: str = ""
    licenses: str = ""
    time_minimum: Number = None
    gres_detail: list[str] = []
    tres_alloc_str: str = ""
    tres_req_str: str = ""
    tres_per_job: str = ""
    tres_per_node: str = ""
    tres_per_socket: str = ""
    tres_per_task: str = ""
    sockets_per_node: Number = None
    tasks: Number = None


class _Jobs(rest.Reply):
    jobs: list[Raw]


def parse(body: rest.Body, now: float, with_comments: bool = False) -> Reading[list[Job]]:
    """The records that squeue would give at `now`, with each running job's GPU indices."""
    reply = rest.reply(body, _Jobs)
    return rest.read_each(
        reply.jobs, _Job, lambda raw: _job(raw, int(now), with_comments), reply.errors
    )


def _job(raw: _Job, now: int, with_comments: bool) -> Job:
    job_id, states = whole(raw.job_id), rest.words(raw.job_state)
    if not job_id or not states:
        raise ValueError("a job has no id or no state")
    request = GpuRequest(
        *(raw.tres_per_job, raw.tres_per_node, raw.tres_per_socket, raw.tres_per_task),
        whole(raw.sockets_per_node),
        whole(raw.tasks),
    )
    job = Job(
        id=job_id,
        state=values.state(next((flag for flag in _SHOWN_FLAGS if flag in states), states[0])),
        reason=values.reason(raw.state_description or raw.state_reason),
        user=values.text(raw.user_name or str(whole(raw.user_id))),
        account=values.text(raw.account),
        partition=values.name_list(raw.partition),
        qos=values.name_list(raw.qos),
        resources=resources(raw.tres_alloc_str or raw.tres_req_str, request),
        restarts=whole(raw.restart_cnt),
        submit_time=rest.instant(raw.submit_time),
        eligible_time=rest.instant(raw.eligible_time),
        name=values.job_name(raw.name),
        het_job_id=whole(raw.het_job_id) or None,
        priority=whole(raw.priority),
        time_limit=whole(raw.time_limit, 60),
        comment=raw.comment if with_comments else "",
    )
    task = whole(raw.array_task_id)
    if raw.array_task_string or task is not None:
        job.array_job_id = whole(raw.array_job_id)
        job.array_task_id = raw.array_task_string or str(task)
        job.tasks = count_tasks(job.array_task_id.partition("%")[0])
    if job.state in WAITING_STATES:
        needs = values.needs(
            *(raw.required_nodes, raw.excluded_nodes, raw.resv_name, raw.features, raw.licenses),
            whole(raw.time_minimum, 60),
            request.most_parts,
        )
        start = rest.instant(raw.start_time)
        job.wait = values.wait(raw.state_description, start, raw.dependency, needs)
    else:
        job.start_time, job.end_time = rest.instant(raw.start_time), rest.instant(raw.end_time)
        job.run_time, job.node_list = _run_time(raw, states[0], job, now), raw.nodes
        job.drop_forecasts()
    if job.end_time:
        job.exit_code, job.exit_signal = exit_status(raw.exit_code)
        job.failed_node = values.text(raw.failed_node or "")
    if job.state in RUNNING_STATES and 0 < len(raw.gres_detail) == count_hosts(job.node_list):
        held = map(allocation, expand_hosts(job.node_list), raw.gres_detail)
        return with_allocations(job, tuple(held))
    return job


def exit_status(raw: Exit) -> tuple[int | None, int | None]:
    code, signal = whole(raw.return_code), whole(raw.signal.id)
    return (None, None) if code is None and signal is None else (code or 0, signal or 0)


def _run_time(raw: _Job, base_state: str, job: Job, now: int) -> int:
    before_suspension = whole(raw.pre_sus_time) or 0
    if not job.start_time or base_state == "PENDING":
        return 0
    if base_state == "SUSPENDED":
        return before_suspension
    end = now if base_state == "RUNNING" else job.end_time or now
    resumed = rest.instant(raw.suspend_time)
    return max(end - resumed + before_suspension if resumed else end - job.start_time, 0)


MAX_ARRAYS = 500  # in one request


class _State(Struct, gc=False):
    job_id: str


class _States(rest.Reply):
    jobs: list[_State]


def query(jobs: Sequence[Job]) -> str:
    """What to ask `jobs/state` for; empty if no list is cut."""
    cut = (job.id for job in jobs if job.tasks is None)
    return "&".join(f"job_id={job_id}" for job_id in itertools.islice(cut, MAX_ARRAYS))


def mend(jobs: Sequence[Job], body: rest.Body) -> list[Job]:
    """A record that the reply does not tell of stays as it is."""
    tasks: dict[int | None, set[int]] = defaultdict(set)
    for state in rest.reply(body, _States).jobs:
        job_id, _, index = state.job_id.partition("_")
        if (task := values.count(index)) is not None:
            tasks[values.count(job_id)].add(task)
    for job in jobs:  # v0.0.40 also lists the tasks that have records of their own
        if job.array_job_id in tasks and (task := values.count(job.array_task_id)) is not None:
            tasks[job.array_job_id].discard(task)
    return [
        _with_tasks(job, sorted(tasks[job.id])) if job.tasks is None and tasks.get(job.id) else job
        for job in jobs
    ]


def _with_tasks(job: Job, tasks: list[int]) -> Job:
    ranges = []
    for _, pairs in itertools.groupby(enumerate(tasks), key=lambda pair: pair[1] - pair[0]):
        first, *more = (task for _, task in pairs)
        ranges.append(f"{first}-{more[-1]}" if more else str(first))
    throttle = "".join(job.array_task_id.partition("%")[1:])
    return replace(job, array_task_id=",".join(ranges) + throttle, tasks=len(tasks))
