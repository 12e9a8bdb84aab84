"""How any report shows a job."""

from collections.abc import Sequence

from exporter.explain import words
from exporter.explain.reports import cells
from exporter.explain.reports.model import Cell, Field, Link, Row, Table, Tone
from exporter.slurm.model import BAD_ENDINGS, RUNNING_STATES, Job, Resources

MAX_JOBS = 50


def id_of(job: Job) -> str:
    """As a person types it: `123`, `10_4` or `12+1`. An array's waiting tasks have its id."""
    if job.array_job_id:
        is_task = job.array_task_id.isdecimal()
        return f"{job.array_job_id}_{job.array_task_id}" if is_task else str(job.array_job_id)
    return f"{job.het_job_id}+{job.id - job.het_job_id}" if job.het_job_id else str(job.id)


def link_to(job: Job) -> Link:
    return Link("job", id_of(job))


def count_of(jobs: Sequence[Job]) -> int:
    return sum(job.tasks or 1 for job in jobs)


def tone_of(state: str) -> Tone:
    if state in BAD_ENDINGS:
        return "critical"
    return "good" if state == "completed" or state in RUNNING_STATES else "info"


def state(job: Job) -> Cell:
    return cells.state(job.state, tone_of(job.state))


def exit_status(code: int | None, signal: int | None) -> Cell:
    if code is None and signal is None:
        return cells.UNKNOWN
    return Cell({"code": code, "signal": signal}, f"signal {signal}" if signal else f"code {code}")


def resources(size: Resources) -> str:
    """Such as `1 CPU, 8.9 GiB of memory and 1 ampere GPU`."""
    parts = [words.count(size.cpus, "CPU")] if size.cpus else []
    parts += [f"{words.size(size.memory_bytes)} of memory"] if size.memory_bytes else []
    parts += [words.count(count, f"{kind} GPU".strip()) for kind, count in size.gpus]
    parts += [f"{count:,} of {name}" for name, _, count in size.gres]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def table(key: str, title: str, jobs: Sequence[Job], omitted: int = 0) -> Table:
    """The first jobs, which must have their run time."""
    rows = [_row(job) for job in jobs[:MAX_JOBS]]
    return Table(key, title, rows, omitted + len(jobs) - len(rows))


def _row(job: Job) -> Row:
    is_range = job.array_task_id and not job.array_task_id.isdecimal()
    shown = f"{id_of(job)}_[{words.some(job.array_task_id.split(','))}]" if is_range else ""
    return {
        Field("job_id", "Job"): cells.link(link_to(job), shown),
        Field("name", "Name"): cells.text(job.name),
        Field("user", "User"): cells.text(job.user),
        Field("state", "State"): state(job),
        Field("reason", "Reason"): cells.text(job.reason),
        Field("partition", "Partition"): cells.text(job.partition),
        Field("nodes", "Nodes"): cells.text(job.node_list),
        Field("run_seconds", "Run time"): cells.duration(job.run_time),
        Field("time_limit_seconds", "Time limit"): cells.duration(job.time_limit),
    }
