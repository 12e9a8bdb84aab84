"""The series of a generated site: 1,000 nodes, 300 users and 72,000 jobs a day.

Jobs and nodes follow a seeded story. All other series have the right number and shape, but their
values do not follow from the jobs.
"""

import functools
import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.history_blocks import Line, Series, stored_labels
from exporter.rules import reports
from exporter.slurm.ledger.tally import STATES
from tools.dashboards.totals import thinned
from tools.published import published

HOUR, DAY, SCRAPE = 3600, 86400, 30
END = 1_767_225_600  # 2026-01-01
JOBS_A_DAY, LISTED_AFTER_END = 72_000, 300
TARGET = {"cluster": "main", "instance": "exporter:9341", "job": "hpc-exporter"}

NODES = {f"c{n:03}": "cpu" for n in range(900)} | {f"g{n:03}": "gpu" for n in range(100)}
OWNERS = [
    {"user": f"user{n}", "account": f"account{n % 60}", "partition": partition, "qos": "normal"}
    for n in range(300)
    for partition in ("cpu", "short" if n % 3 else "gpu")
]
_NODES_OF = {kind: [node for node in NODES if NODES[node] == kind] for kind in ("cpu", "gpu")}


class Ending(NamedTuple):
    state: str
    cause: str = ""
    code: int = 0
    signal: int = 0


_COMPLETED, _EXIT_1 = Ending("completed"), Ending("failed", "nonzero_exit", code=1)
_BAD_ENDINGS = {
    _EXIT_1: 60,
    Ending("cancelled", signal=15): 20,
    Ending("timeout", "time_limit"): 10,
    Ending("out_of_memory", "out_of_memory", signal=125): 5,
    **{Ending("failed", "killed_by_signal", signal=signal): 1.5 for signal in (9, 11, 15)},
    Ending("node_fail", "node_failure"): 0.3,
}


class Job(NamedTuple):
    id: int
    owner: dict[str, str]
    array: dict[str, str]
    submit: int
    start: int
    end: int
    cpus: int
    node: str
    ending: Ending


@functools.cache
def jobs_submitted(day: int) -> list[Job]:
    """On the day that begins at this time. Half are tasks of arrays, and a few arrays fail."""
    chance, jobs = random.Random(day), []
    first_id = 1_000_000 + (day - END) // DAY * JOBS_A_DAY
    while len(jobs) < JOBS_A_DAY:
        number = chance.randrange(len(OWNERS))
        owner, array_id = OWNERS[number], first_id + len(jobs)
        tasks = 50 if chance.random() < 0.02 else 1
        failing = 1 if tasks > 1 and chance.random() < 0.02 else 0.5 if number < 10 else 0.08
        submit, cpus = day + chance.randrange(0, DAY, SCRAPE), chance.choice((1, 1, 4, 16, 64))
        nodes = _NODES_OF.get(owner["partition"], _NODES_OF["cpu"])
        for task in range(min(tasks, JOBS_A_DAY - len(jobs))):
            start = submit + _duration(chance, 1200)
            (ending,) = chance.choices(list(_BAD_ENDINGS), list(_BAD_ENDINGS.values()))
            ending = (
                _EXIT_1 if failing == 1 else ending if chance.random() < failing else _COMPLETED
            )
            array = {"array_job_id": str(array_id), "array_task_id": str(task)} if tasks > 1 else {}
            times = (submit, start, start + _duration(chance, HOUR))
            jobs.append(
                Job(array_id + task, owner, array, *times, cpus, chance.choice(nodes), ending)
            )
    return jobs


def _duration(chance: random.Random, mean: int) -> int:
    return SCRAPE * (1 + int(min(chance.expovariate(1 / mean), 10 * HOUR) / SCRAPE))


def jobs_between(start: int, end: int) -> list[Job]:
    days = range(start // DAY * DAY - DAY, end, DAY)
    jobs = (job for day in days for job in jobs_submitted(day))
    return [job for job in jobs if job.submit < end and job.end + LISTED_AFTER_END >= start]


def scraped(start: int, end: int) -> Iterator[Series]:
    jobs = jobs_between(start, end)
    for job in jobs:
        yield from _of_job(job)
    yield from _node_states(start, end)
    yield from _endings(start, end)
    yield _series("slurm_gpu_type:utilization:max", {"gpu_type": "a100"}, Line(start, end, 1))
    for name in published():
        if not name.startswith("slurm_job_") and name not in _TOLD:
            yield from _filled(name, start, end)


def recorded_for_reports(start: int, end: int) -> Iterator[Series]:
    for counter in reports.COUNTERS:
        for number, labels in enumerate(_label_sets(counter)):
            gain = Line(start, end, reports.INTERVAL * (1 + number % 18), step=reports.INTERVAL)
            yield _series(reports.gained(counter), labels | {"instance": ""}, gain)
    recorded = Line(start, end, 1, step=reports.INTERVAL)
    yield _series(reports.RECORDED, {"instance": "", "job": ""}, recorded)


def recorded_by_old_rules(start: int, end: int) -> Iterator[Series]:
    """What a site has from before its upgrade from 0.2.0."""
    for counter in reports.COUNTERS_OF_0_2:
        for number, labels in enumerate(_label_sets(counter)):
            slope = 1 + number % 18
            value = Line(start, end, slope * (start - END + 40 * DAY), slope, step=reports.INTERVAL)
            yield _series(thinned(counter), labels, value)
    yield _series("up", {}, Line(start, end, 1))


def _series(name: str, labels: dict[str, str], *lines: Line) -> Series:
    return stored_labels({"__name__": name, **TARGET, **labels}), lines


def _of_job(job: Job) -> Iterator[Series]:
    gone, ending, memory = job.end + LISTED_AFTER_END, job.ending, job.cpus * 2**32
    listed, waiting = (job.submit, gone), (job.submit, job.start)
    running, ended, use = (job.start, job.end), (job.end, gone), job.id % 8 / 8
    owner = {label: job.owner[label] for label in ("user", "account", "partition")}
    identity = {"job_id": str(job.id)}

    def one(name: str, span: tuple[int, int], value: float = 1, /, **labels: str) -> Series:
        return _series(f"slurm_job_{name}", identity | labels, Line(*span, value, 0, True))

    yield one("info", listed, name="simulate", **job.owner, **job.array)
    for state, span in (("pending", waiting), ("running", running), (ending.state, ended)):
        yield one("state", span, state=state, **owner)
    yield one("reason_info", waiting, reason="Priority")
    yield one("cpus", listed, job.cpus)
    yield one("memory_bytes", listed, memory)
    yield one("submit_time_seconds", listed, job.submit)
    yield one("node_info", running, node=job.node)
    yield one("cpu_used_cores", running, job.cpus * use)
    yield one("memory_used_bytes", running, memory * use)
    yield one("end_time_seconds", ended, job.end)
    yield one("exit_code", ended, ending.code)
    yield one("exit_signal", ended, ending.signal)
    run_time = (Line(*running, 0, 1), Line(*ended, job.end - job.start, 0, True))
    yield _series("slurm_job_runtime_seconds", identity, *run_time)
    if ending.cause:
        yield one("cause_info", ended, cause=ending.cause)
        yield one("last_run_info", ended, state=ending.state, node_list=job.node)
    if owner["partition"] == "gpu":
        yield one("gpus", listed, gpu_type="a100")
        yield _series(
            "slurm_job:gpu_utilization:ratio", identity | owner, Line(*running, use, 0, True)
        )


def _node_states(start: int, end: int) -> Iterator[Series]:
    """Each day, 4 nodes are down and 12 are drained from 06:00 to midnight."""
    day = start // DAY * DAY
    faulty = random.Random(day).sample(list(NODES), 16)
    fault = Line(day + 6 * HOUR, day + DAY, 1)
    for number, (node, partition) in enumerate(NODES.items()):
        own, usual = {"node": node}, ("mixed", "allocated", "allocated", "idle")[number % 4]
        yield _series(
            "slurm_node_partition_info", own | {"partition": partition}, Line(start, end, 1)
        )
        is_down = node in faulty[:4]
        until = Line(day, fault.start, 1, 0, True) if is_down else Line(start, end, 1)
        yield _series("slurm_node_state", own | {"state": usual}, until)
        healthy = Line(day, fault.start, 1, 0, True) if node in faulty else until
        yield _series("slurm_node_status", own | {"status": usual}, healthy)
        if node in faulty:
            status = "down" if is_down else "drained"
            yield _series("slurm_node_status", own | {"status": status}, fault)
        if is_down:
            yield _series("slurm_node_state", own | {"state": "down"}, fault)
        elif node in faulty:
            yield _series("slurm_node_flag", own | {"flag": "drain"}, fault)
        if node in faulty:
            reason = "Not responding" if is_down else "NHC: check_fs_mount"
            yield _series("slurm_node_reason_info", own | {"reason": reason}, fault)
            yield _series("slurm_node_reason_time_seconds", own, fault._replace(value=fault.start))


def _endings(start: int, end: int) -> Iterator[Series]:
    """These counters follow the jobs, and begin again at midnight as after a restart."""
    day = start // DAY * DAY
    times = {(each["partition"], each["account"], state): [] for each in OWNERS for state in STATES}
    for job in jobs_between(day, end):
        if day <= job.end < end:
            times[job.owner["partition"], job.owner["account"], job.ending.state].append(job.end)
    for key, endings in times.items():
        spans = itertools.pairwise([day, *sorted(endings), end])
        lines = (Line(*span, count) for count, span in enumerate(spans))
        labels = dict(zip(("partition", "account", "state"), key, strict=True))
        yield _series("slurm_jobs_ended_total", labels, *lines)


_published = functools.cache(published)
_TOLD = {"slurm_jobs_ended_total"} | {
    f"slurm_node_{name}"
    for name in ("status", "state", "flag", "reason_info", "reason_time_seconds", "partition_info")
}
_ABSENT = ("_cause_", "failing_users", "foreman", "_gres", "reserved_node")
_MANAGERS = [
    {"manager": f"login:{9000 + n}", "project": f"project{n}", "user": f"user{n}"}
    for n in range(20)
]
_VALUES = {
    "le": ["10", "30", *(str(60 * 2**n) for n in range(15)), "+Inf"],
    "size": ["1", "2-8", "9-64", "65-512", "513+"],
    "qos": ["normal", "long", "debug"],
    "outcome": ["completed", "failed", "other"],
    "scheduler": ["main", "backfill"],
    "type": [f"REQUEST_{n}" for n in range(40)],
    "host": [f"10.0.0.{n}" for n in range(20)],
    "source": ["squeue", "sdiag", "sacct", "scontrol-nodes"],
    "collector": ["queue", "job", "node"],
    "category": ["fit", "merge"],
    "phase": ["polling", "send", "receive"],
    "state": ["running", "pending"],
    "within": ["1h"],
    "lack": ["cpus", "memory", "both"],
}


def _label_sets(name: str) -> list[dict[str, str]]:
    labels = _published()[name]
    if "node" in labels:
        things = [{"node": node} for node in (_NODES_OF["gpu"] if "gpu" in name else NODES)]
    elif name.startswith("workqueue"):
        things = _MANAGERS
    else:
        things = [each for each in OWNERS if "gpu" not in name or each["partition"] == "gpu"]
    own = [label for label in labels if label in things[0] and (label != "qos" or "user" in labels)]
    others = [label for label in labels if label not in own]
    values = _VALUES
    if name.startswith("slurm_unavailable"):
        values = {"state": ["down", "drained", "reserved"]}
    return [
        dict(zip((*own, *others), (*thing, *rest), strict=True))
        for thing in dict.fromkeys(tuple(each[label] for label in own) for each in things)
        for rest in itertools.product(*(values.get(label, ["example"]) for label in others))
    ]


def _filled(name: str, start: int, end: int) -> Iterator[Series]:
    if any(part in name for part in _ABSENT):
        return
    for number, labels in enumerate(_label_sets(name)):
        size = 1 + number % len(_VALUES["le"])
        if name.endswith(("_total", "_bucket", "_sum", "_count")):
            lines = [Line(start, end, size * (start - END + 40 * DAY), size)]
        elif name.endswith("_time_seconds"):
            lines = [Line(start, end, start, 1)]
        elif name == "up" or name.endswith(("_up", "_info", "_success", "_reporting")):
            lines = [Line(start, end, 1)]
        else:
            hours = range(start, end, HOUR)
            lines = [Line(hour, hour + HOUR, size + hour // HOUR % 5) for hour in hours]
        yield _series(name, labels, *lines)
