"""The fields of one `scontrol show job` record."""

import functools
import re
import sys
from collections import defaultdict
from collections.abc import Mapping

from exporter.slurm.model import ENDED_STATES, WAITING_STATES, Allocation, Details, Job
from exporter.slurm.parse import job_times, values, waits
from exporter.slurm.parse.ranges import count_hosts, count_indices, count_tasks
from exporter.slurm.parse.resources import GpuRequest, allocation, resources


def key_pattern(name: str) -> str:
    """`name=` at the start of a word, in any case.

    With a plain set of characters at its front, a search is several times faster.
    """
    return rf"[{name[0].upper()}{name[0].lower()}](?<!\S.)(?i:{name[1:]})="


_KEY = re.compile(r"\s([A-Za-z][\w:/]{0,31}+)=")
_NODE_LINE = re.compile(
    key_pattern("Nodes")
    + r"(?i:(\S++)\s++CPU_IDs=(\S*+)\s++Mem=(\S*+)(?:\s++GRES(?:_IDX)?=(\S*+))?)"
)
_REQUEST = re.compile(r"(?<!\S)(?:Tres|Ntasks)Per(Job|Node|Socket|Task|TRES)=(\S*+)", re.IGNORECASE)
_CUT_CPU_LIST = (126, 127)  # the length at which Slurm before 25.05.4 stops printing CPU_IDs


class Fields(dict[str, str]):
    """Values by lower-case key. A missing key reads as empty."""

    def __missing__(self, key: str) -> str:
        return ""


def fields(text: str) -> Mapping[str, str]:
    """As `Fields`, but faster. A missing key is there once it has been read.

    ValueError if a key is repeated: free text has then imitated one.
    """
    found: dict[str, str] = defaultdict(str)
    count = 0
    for line in map(_line_fields, text.split("\n")):
        found.update(line)
        count += len(line)
    if len(found) != count:
        raise ValueError("a key is repeated")
    return found


@functools.lru_cache(maxsize=1 << 14)  # most lines are the same in many records
def _line_fields(line: str) -> dict[str, str]:
    parts = _KEY.split(" " + line.lstrip())
    found = {sys.intern(parts[at].lower()): parts[at + 1].strip() for at in range(1, len(parts), 2)}
    if len(found) != len(parts) // 2:
        raise ValueError("a key is repeated")
    return found


def allocations(body: str) -> tuple[Allocation, ...]:
    """The `Nodes=` lines that -d adds. ValueError if one names no valid hosts."""
    found = []
    for node_list, cpu_ids, memory, gres in _NODE_LINE.findall(body):
        count_hosts(node_list)
        found.append(allocation(node_list, gres, _threads(cpu_ids), values.size(memory, "M")))
    return tuple(found)


def parse_record(
    identity: str,
    name: str,
    body: str,
    tail: str,
    captured_time: float | None = None,
    saved_time: float | None = None,
) -> Job:
    """A job from its ids, its name, Slurm's own fields, and the text after its paths.

    `saved_time` stands in where nothing tells when the record was printed.
    ValueError if the record is not whole.
    """
    has_nodes = "cpu_ids=" in body.lower()
    field = fields(f"{identity}\n{_NODE_LINE.sub('', body) if has_nodes else body}")
    per = Fields((kind.lower(), value) for kind, value in _REQUEST.findall(tail))
    tasks = values.count(field["numtasks"])
    sockets = values.integer(field["socks/node"])
    request = GpuRequest(
        per["job"],
        per["node"] or field["gres"],  # before 18.08
        per["socket"],
        per["task"],
        sockets,
        tasks,
        values.count(per["tres"]),
    )
    state = values.state(field["jobstate"])
    held = allocations(body) if has_nodes else ()
    tres = _tres(field, state) or _plain_tres(field, held)
    times = job_times.read(field, state, captured_time)
    task_id = field["arraytaskid"]
    job = Job(
        id=int(field["jobid"][:19]),
        state=state,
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
        submit_time=times.get("submittime"),
        eligible_time=times.get("eligibletime"),
        start_time=times.get("starttime"),
        end_time=times.get("endtime"),
        name=values.job_name(name),
        het_job_id=values.integer(field["hetjobid"]),
        priority=values.integer(field["priority"]),
        time_limit=values.seconds(field["timelimit"]),
        run_time=values.seconds(field["runtime"]),
        node_list="" if field["nodelist"] in values.NO_VALUES else field["nodelist"],
        allocations=held,
    )
    count_hosts(job.node_list)
    if state in WAITING_STATES:
        needs = (field["dependency"], field["reqnodelist"], field["reservation"])
        job.wait = waits.parse(field["reason"], job.start_time, *needs)
    job.drop_forecasts()
    step_exit: tuple[int | None, int | None] = (None, None)
    if job.state in ENDED_STATES:
        job.exit_code, job.exit_signal = values.exit_status(field["exitcode"])
        job.failed_node = values.text(field["failednode"])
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
        accrue_time=times.get("accruetime"),
        deadline_time=times.get("deadline"),
        suspend_time=times.get("suspendtime"),
        evaluated_time=times.get("lastschedeval"),
        captured_time=captured_time or saved_time,
        requested=resources(field["reqtres"], request) if "=" in field["reqtres"] else None,
    )
    return job


def _tres(field: Mapping[str, str], state: str) -> str:
    """What the job holds, else what it asks for."""
    if state not in WAITING_STATES and "alloctres" not in field and "numcpus" in field:
        return field["tres"]  # the text stops between the request and the allocation, or is old
    return next((field[key] for key in ("alloctres", "reqtres", "tres") if "=" in field[key]), "")


def _plain_tres(field: Mapping[str, str], held: tuple[Allocation, ...]) -> str:
    """A TRES list from the fields that releases before 15.08 have. `2-4` is at least 2."""
    cpus, nodes = (values.size(field[key].partition("-")[0]) for key in ("numcpus", "numnodes"))
    per_cpu, per_node = (values.size(field[key], "M") for key in ("minmemorycpu", "minmemorynode"))
    memory = (
        sum((each.memory_bytes or 0) * count_hosts(each.node_list) for each in held)
        or (per_cpu or 0) * (cpus or 0)
        or (per_node or 0) * (nodes or 0)
    )
    amounts = {"cpu": cpus, "node": nodes, "mem": memory >> 20}  # a memory of 0 is all there is
    return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount)


@functools.lru_cache(maxsize=1 << 12)
def _without_id(owner: str) -> str:
    """Some sites put the real name in the bracket too."""
    return values.text(owner.partition("(")[0].strip())


@functools.lru_cache(maxsize=1 << 4)
def _truth(value: str) -> bool | None:
    number = values.integer(value)
    return None if number is None else number > 0


def _threads(cpu_ids: str) -> int | None:
    try:
        return None if len(cpu_ids) in _CUT_CPU_LIST else count_indices(cpu_ids)
    except ValueError:
        return None
