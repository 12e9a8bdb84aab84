"""Mends the lists of array tasks that slurmrestd cuts short, from its `jobs/state` reply."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from exporter.slurm.model import Job
from exporter.slurm.parse import rest, values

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
