"""A waiting job's place, by priority, among the eligible jobs of its partition."""

from collections import Counter
from collections.abc import Sequence

from exporter.slurm.model import Job
from exporter.slurm.queue import Queue

_NOT_ELIGIBLE = frozenset(
    {
        *("BeginTime", "Dependency", "DependencyNeverSatisfied", "JobArrayTaskLimit"),
        *("JobHeldUser", "JobHeldAdmin"),
    }
)


def positions(queue: Queue, wanted: Sequence[Job]) -> dict[int, int]:
    """By job id; 1 is the first. A job that waits in several partitions gets that of the first.

    An array counts as its waiting tasks. Ties go by submit time and then id, as in Slurm.
    """
    wanted_ids = {job.id for job in _eligible(wanted, queue.time)}
    if not wanted_ids or queue.is_partial is not False:
        return {}
    jobs = _eligible(queue.jobs, queue.time)
    ranked = sorted(
        (-priority, job.submit_time or 0, job.array_job_id or job.id, job.id, job)
        for job, priority in zip(jobs, queue.priorities(jobs), strict=True)
        if priority  # 0 is held
    )
    found = {}
    ahead: Counter[str] = Counter()
    uncountable: set[str] = set()
    for *_, job in ranked:
        partitions = job.partition.split(",")
        if job.id in wanted_ids and partitions[0] not in uncountable:
            found[job.id] = ahead[partitions[0]] + 1
        if job.tasks is None:
            uncountable.update(partitions)
        for partition in partitions:
            ahead[partition] += job.tasks or 0
    return found


def _eligible(jobs: Sequence[Job], now: float) -> list[Job]:
    return [
        job
        for job in jobs
        if job.reason not in _NOT_ELIGIBLE
        and job.state == "pending"
        and job.eligible_time
        and job.eligible_time <= now
    ]
