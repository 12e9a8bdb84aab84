"""The fields of one `scontrol show job` record."""

import re

from exporter.slurm.model import ENDED_STATES, Allocation, Details, Job
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import count_hosts, count_indices, count_tasks
from exporter.slurm.parse.resources import GpuRequest, gpu_items, resources

_KEY = re.compile(r"(?<!\S)([A-Za-z][\w:/]{0,31}+)=")
_NODE_LINE = re.compile(
    r"(?<!\S)Nodes=(\S++)\s++CPU_IDs=(\S*+)\s++Mem=(\S*+)\s++GRES(?:_IDX)?=(\S*+)", re.IGNORECASE
)
_REQUEST = re.compile(r"(?<!\S)(?:Tres|Ntasks)Per(Job|Node|Socket|Task|TRES)=(\S*+)", re.IGNORECASE)
_CUT_CPU_LIST = (126, 127)  # the length at which Slurm before 25.05.4 stops printing CPU_IDs


class Fields(dict[str, str]):
    """Values by lower-case key. A missing key reads as empty."""

    def __missing__(self, key: str) -> str:
        return ""


def fields(text: str) -> Fields:
    """ValueError if a key is repeated: free text has then imitated one."""
    parts = _KEY.split(text)
    found = Fields(zip(map(str.lower, parts[1::2]), map(str.strip, parts[2::2]), strict=True))
    if len(found) != len(parts) // 2:
        raise ValueError("a key is repeated")
    return found


def allocations(body: str) -> tuple[Allocation, ...]:
    """The `Nodes=` lines that -d adds. ValueError if one names no valid hosts."""
    found = []
    for node_list, cpu_ids, memory, gres in _NODE_LINE.findall(body):
        count_hosts(node_list)
        gpus = tuple((item.type, index) for item in gpu_items(gres) for index in item.indices)
        found.append(Allocation(node_list, _threads(cpu_ids), values.size(memory, "M"), gpus))
    return tuple(found)


def parse_record(
    identity: str, name: str, body: str, tail: str, captured_time: float | None = None
) -> Job:
    """A job from its ids, its name, Slurm's own fields, and the text after its paths.

    ValueError if the record is not whole.
    """
    field = fields(f"{identity} {_NODE_LINE.sub('', body)}")
    per = Fields((kind.lower(), value) for kind, value in _REQUEST.findall(tail))
    tasks = values.count(field["numtasks"])
    sockets = values.integer(field["socks/node"])
    request = GpuRequest(
        per["job"],
        per["node"],
        per["socket"],
        per["task"],
        sockets,
        tasks,
        values.count(per["tres"]),
    )
    tres = next((field[key] for key in ("alloctres", "reqtres", "tres") if "=" in field[key]), "")
    task_id = field["arraytaskid"]
    job = Job(
        id=int(field["jobid"][:19]),
        state=values.state(field["jobstate"]),
        reason=values.reason(field["reason"]),
        user=_without_id(field["userid"]),
        account=values.text(field["account"]),
        partition=values.name_list(field["partition"]),
        qos=values.name_list(field["qos"]),
        resources=resources(tres, request, field["job_gres"]),
        restarts=values.integer(field["restarts"]),
        array_task_id=task_id,
        tasks=count_tasks(task_id.partition("%")[0]) if task_id else 1,
        array_job_id=values.integer(field["arrayjobid"]),
        submit_time=values.instant(field["submittime"]),
        eligible_time=values.instant(field["eligibletime"]),
        start_time=values.instant(field["starttime"]),
        end_time=values.instant(field["endtime"]),
        name=values.job_name(name),
        het_job_id=values.integer(field["hetjobid"]),
        priority=values.integer(field["priority"]),
        time_limit=values.seconds(field["timelimit"]),
        run_time=values.seconds(field["runtime"]),
        node_list="" if field["nodelist"] in values.NO_VALUES else field["nodelist"],
        allocations=allocations(body),
    )
    count_hosts(job.node_list)
    job.drop_forecasts()
    step_exit: tuple[int | None, int | None] = (None, None)
    if job.state in ENDED_STATES:
        job.exit_code, job.exit_signal = values.exit_status(field["exitcode"])
        step_exit = values.exit_status(field["derivedexitcode"])
    job.details = Details(
        group=_without_id(field["groupid"]),
        scheduler=values.text(field["scheduler"]).lower().rstrip(":*"),
        batch_host=values.text(field["batchhost"]),
        dependency=values.text(field["dependency"]),
        features=values.text(field["features"]),
        licenses=values.text(field["licenses"]),
        is_batch=_truth(field["batchflag"]),
        can_requeue=_truth(field["requeue"]),
        nice=values.integer(field["nice"]),
        tasks=tasks,
        cpus_per_task=values.integer(field["cpus/task"]),
        step_exit_code=step_exit[0],
        step_exit_signal=step_exit[1],
        accrue_time=values.instant(field["accruetime"]),
        deadline_time=values.instant(field["deadline"]),
        suspend_time=values.instant(field["suspendtime"]),
        evaluated_time=values.instant(field["lastschedeval"]),
        captured_time=captured_time,
        requested=resources(field["reqtres"], request) if "=" in field["reqtres"] else None,
    )
    return job


def _without_id(owner: str) -> str:
    """Some sites put the real name in the bracket too."""
    return values.text(owner.partition("(")[0].strip())


def _truth(value: str) -> bool | None:
    number = values.integer(value)
    return None if number is None else number > 0


def _threads(cpu_ids: str) -> int | None:
    try:
        return None if len(cpu_ids) in _CUT_CPU_LIST else count_indices(cpu_ids)
    except ValueError:
        return None
