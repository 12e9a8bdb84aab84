"""How any report shows a job."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from exporter.core import words
from exporter.core.causes import MOST_SEVERE_FIRST, Cause, Severity
from exporter.reports import cells
from exporter.reports.model import Cell, Field, Link, Listing, Row, Script, Table, Tone
from exporter.slurm import accounting
from exporter.slurm.accounting import AccountedStep
from exporter.slurm.causes.advice import Change
from exporter.slurm.model import (
    BAD_ENDINGS,
    ENDED_STATES,
    RUNNING_STATES,
    WAITING_STATES,
    Job,
    JobId,
    Resources,
    TimedJob,
)

MAX_JOBS = 50
JOB_ID = Field("job_id", "Job")
_LONGEST_RANGE = 16


def id_of(job: Job) -> str:
    return str(JobId.of(job))


def link_to(job: Job) -> Link:
    return Link("job", id_of(job))


def count_of(jobs: Sequence[Job]) -> int:
    return sum(job.tasks or 1 for job in jobs)


class Kind(NamedTuple):
    """What the causes of many tasks have in common."""

    code: str
    severity: Severity


def kind_of(cause: Cause) -> Kind:
    return Kind(cause.code, cause.severity)


def rank(kind: Kind, tasks: int) -> tuple[int, int, str]:
    """Of an array's causes, the most severe comes first, and then that of the most tasks."""
    return MOST_SEVERE_FIRST.index(kind.severity), -tasks, kind.code


def tone_of(state: str) -> Tone:
    if state in BAD_ENDINGS:
        return "critical"
    return "good" if state == "completed" or state in RUNNING_STATES else "info"


def state(job: Job) -> Cell:
    return cells.state(job.state, tone_of(job.state))


def exit_status(ended: Job | AccountedStep) -> Cell:
    code, signal = ended.exit_code, ended.exit_signal
    if code is None and signal is None:
        return cells.UNKNOWN
    text = f"signal {signal}" if signal else f"code {accounting.exit_code_text(ended)}"
    return Cell({"code": code, "signal": signal}, text)


def summary(job: Job) -> str:
    """Such as `An interactive job of ann that ran on gpu010 with 1 CPU.`"""
    is_batch = job.details.is_batch if job.details else None
    kind = {True: "A batch job", False: "An interactive job", None: "A job"}[is_batch]
    size = _resources(job.resources)
    if job.node_list and job.state not in WAITING_STATES:
        verb = "runs" if job.state in RUNNING_STATES else "ran"
        place = f" that {verb} on {job.node_list[:200]}" + (f" with {size}" if size else "")
    else:
        verb = "asked" if job.state in ENDED_STATES else "asks"
        place = f" that {verb} for {size}" if size else ""
    owner = f" of {job.user}" if job.user else ""
    return f"{kind}{owner}{place}."


def _resources(size: Resources) -> str:
    """Such as `1 CPU, 8.9 GiB of memory and 1 ampere GPU`."""
    parts = [words.count(size.cpus, "CPU")] if size.cpus else []
    parts += [f"{words.size(size.memory_bytes)} of memory"] if size.memory_bytes else []
    parts += [words.count(count, f"{kind} GPU".strip()) for kind, count in size.gpus]
    parts += [f"{count:,} of {name}" for name, _, count in size.gres]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def next_request(changes: Sequence[Change]) -> Script:
    lines = [line for each in changes for line in each.lines]
    steps = [each.next_step for each in changes if each.lines]
    where = "Each line replaces that option, in the script and on the command line of sbatch."
    return Script(
        "next_request",
        "What to request next time",
        lines,
        " ".join([*steps, where]) if lines else "",
    )


def table(key: str, title: str, jobs: Sequence[TimedJob]) -> Table:
    return Table.of(key, title, jobs, row, MAX_JOBS)


def listing(
    key: str, title: str, jobs: Sequence[Job], current: Callable[[Sequence[Job]], list[TimedJob]]
) -> Listing:
    """`current` gives listed jobs their run time."""
    return Listing(key, title, len(jobs), lambda part: list(map(row, current(jobs[part]))))


def row(job: Job) -> Row:
    is_range = job.array_task_id and not job.array_task_id.isdecimal()
    tasks = job.array_task_id
    if len(tasks) > _LONGEST_RANGE:  # a cut inside a number would show another task
        whole, comma, _ = tasks[:_LONGEST_RANGE].rpartition(",")
        first, more, _ = tasks.partition(",")
        tasks = f"{whole},..." if comma else first + (more and ",...")
    shown = f"{id_of(job)}_[{tasks}]" if is_range else ""
    return {
        JOB_ID: cells.link(link_to(job), shown),
        Field("name", "Name"): cells.text(job.name),
        Field("state", "State"): state(job),
        Field("run_seconds", "Run time"): cells.duration(job.run_time),
        Field("time_limit_seconds", "Time limit"): cells.duration(job.time_limit),
        Field("reason", "Reason"): cells.text(job.reason),
        Field("nodes", "Nodes"): cells.named("node", job.node_list),
        Field("partition", "Partition"): cells.named("partition", job.partition),
        Field("user", "User"): cells.named("user", job.user),
    }
