"""The fields of one `scontrol show job` record."""

import functools
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from operator import itemgetter

from exporter.slurm.model import ENDED_STATES, WAITING_STATES, Allocation, Details, Job
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import count_hosts, count_indices, count_tasks, expand_hosts
from exporter.slurm.parse.resources import GpuRequest, allocation, resources

# The times of one job record, which scontrol prints without a zone.
#
# When clocks go back, an hour is repeated, and a time in it can mean two instants. The record's
# other times and durations usually tell which. Where they do not, the time is unknown.


Times = dict[str, int]  # by lower-case key

_AFTER_SUBMIT = ("eligibletime", "accruetime", "lastschedeval", "starttime", "suspendtime")
_KEYS = ("submittime", *_AFTER_SUBMIT, "endtime", "deadline")
_texts = itemgetter(*_KEYS)
_ORDER = (
    *(("submittime", later) for later in _KEYS[1:]),
    *(("eligibletime", "starttime"), ("accruetime", "starttime"), ("starttime", "suspendtime")),
    *(("starttime", "endtime"), ("submittime", "captured"), ("lastschedeval", "captured")),
)
_TOLERANCE = 600  # for a Prolog or a slow page; clocks go back by 30 minutes or more


def read(field: Mapping[str, str], state: str, captured: float | None) -> Times:
    """The times that are known. `captured` is when the record was printed, if that is certain."""
    instants = list(map(values.instants, _texts(field)))
    if max(map(len, instants)) <= 1:
        return {key: found[0] for key, found in zip(_KEYS, instants, strict=True) if found}
    choices = {key: found for key, found in zip(_KEYS, instants, strict=True) if found}
    anchor = {"captured": int(captured)} if captured else {}
    readings = [
        dict(zip(choices, chosen, strict=True)) | anchor
        for chosen in itertools.product(*choices.values())
    ]
    for holds in _rules(field, state):
        # Each rule has exceptions, such as a suspended job: no reading fits it then.
        readings = list(filter(holds, readings)) or readings
    return {key: readings[0][key] for key in choices if len({each[key] for each in readings}) == 1}


def _rules(field: Mapping[str, str], state: str) -> list[Callable[[Times], bool]]:
    rules = [_apart(earlier, later, 0, None) for earlier, later in _ORDER]
    run_time, limit = values.seconds(field["runtime"]), values.seconds(field["timelimit"])
    spans = [("endtime", run_time if state in ENDED_STATES else limit)]
    if state not in WAITING_STATES:
        rules.append(_apart("lastschedeval", "starttime", 0, None))
        rules.append(
            _apart("endtime" if state in ENDED_STATES else "starttime", "captured", 0, None)
        )
    if state == "running":
        spans.append(("captured", run_time))
    return rules + [
        _apart("starttime", later, seconds - _TOLERANCE, seconds + _TOLERANCE)
        for later, seconds in spans
        if seconds is not None
    ]


def _apart(earlier: str, later: str, least: int, most: int | None) -> Callable[[Times], bool]:
    def holds(times: Times) -> bool:
        if earlier not in times or later not in times:
            return True
        gap = times[later] - times[earlier]
        return least <= gap and (most is None or gap <= most)

    return holds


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


@functools.lru_cache(maxsize=1 << 14)  # saves 19% of the CPU time for saved jobs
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
    times = read(field, state, captured_time)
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
        keys = ("reqnodelist", "excnodelist", "reservation", "features", "licenses")
        nodes, excluded, reservation, features, licenses = (field[key] for key in keys)
        most = values.count(field["numnodes"].partition("-")[2]) or request.most_parts
        shortest = values.seconds(field["timemin"])
        needs = values.needs(nodes, excluded, reservation, features, licenses, shortest, most)
        job.wait = values.wait(field["reason"], job.start_time, field["dependency"], needs)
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
        memory_option=_memory_option(field, tail),
        may_get_less_time=bool(values.seconds(field["timemin"])) or None,
        is_exclusive=_is_exclusive(field),
        used_reservation=values.text(field["reservation"]) or None,
    )
    return job


def _memory_option(field: Mapping[str, str], tail: str) -> str:
    if field["minmemorytres"] or "MemPerTres=" in tail:
        return "mem-per-gpu"
    return "mem-per-cpu" if field["minmemorycpu"] else "mem" if field["minmemorynode"] else ""


def _is_exclusive(field: Mapping[str, str]) -> bool | None:
    """Since there is `Exclusive`, most jobs have OverSubscribe=NO."""
    if field["exclusive"]:
        return field["exclusive"] == "NODE"
    return field["oversubscribe"] == "NO" if field["oversubscribe"] else None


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


# Allocations from a live `scontrol -d show job`, which no free text can imitate.
#
# scontrol is given a time format that ends in a secret mark. From a record's marked LastSchedEval
# to its MinCPUsNode, all is Slurm's own text.


_JOB_ID = re.compile(r"\nJobId=([0-9]{1,18}) ")
_NODE_LIST = re.compile(r"\sNodeList=(\S*)")
MAX_RECORD_CHARACTERS = 32 << 20


class MarkedJobs:
    """Finds, as the text streams, the allocations of those of `jobs` that it shows beyond doubt.

    A record's id stands before its name, so any `JobId=` line since the record before may be the
    real one. A record is taken only if there is one such line, or if it is the output's first.
    """

    def __init__(self, jobs: Mapping[int, Job], mark: str) -> None:
        self.found: dict[int, tuple[Allocation, ...]] = {}
        self.time_format = f"%s{mark}"
        self._jobs = jobs
        self._anchor = re.compile(rf"LastSchedEval=[0-9]++{re.escape(mark)}")
        self._start = re.compile(rf" StartTime=([0-9]++){re.escape(mark)}")
        self._rest = "\n"
        self._is_first = True

    def feed(self, chunk: bytes) -> None:
        """ValueError if a record is past MAX_RECORD_CHARACTERS."""
        text, position = self._rest + chunk.decode(errors="replace"), 0
        while anchor := self._anchor.search(text, position):
            end = text.find("MinCPUsNode=", anchor.end())
            if end < 0:
                break
            self._take(text[position : anchor.start()], text[anchor.end() : end])
            position, self._is_first = end, False
        self._rest = text[position:]
        if len(self._rest) > MAX_RECORD_CHARACTERS:
            raise ValueError(f"a record exceeds the limit of {MAX_RECORD_CHARACTERS >> 20} MiB")

    def _take(self, above: str, own: str) -> None:
        ids = _JOB_ID.findall(above)
        job = self._jobs.get(int(ids[0])) if ids and (self._is_first or len(ids) == 1) else None
        if not job or not (nodes := _NODE_LIST.search(own)):
            return
        # With another start or other nodes, it was requeued or resized since squeue listed it.
        same_start = self._start.findall(above)[-1:] == [str(job.start_time)]
        if same_start and set(expand_hosts(nodes[1])) == set(expand_hosts(job.node_list)):
            self.found[job.id] = allocations(own)
