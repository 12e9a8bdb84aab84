"""Several saved snapshots of the same jobs become one listing."""

from collections.abc import Iterable

from msgspec.structs import replace

from exporter.slurm.model import WAITING_STATES, Job
from exporter.slurm.queue import Queue


def merge(snapshots: Iterable[Job]) -> Queue:
    """Each job as it was captured last, with the usage and GPUs that its run was last seen with."""
    current: dict[int, Job] = {}
    for job in sorted(snapshots, key=_captured):
        current[job.id] = _completed(job, current[job.id]) if job.id in current else job
    jobs = list(current.values())
    # A running job tells when the text was printed; a file's time tells when it was copied.
    printed = [
        job.start_time + job.run_time
        for job in jobs
        if job.start_time and job.state == "running" and job.run_time
    ]
    return Queue(jobs, max(printed or map(_captured, jobs), default=0))


def _completed(job: Job, earlier: Job) -> Job:
    """Slurm forgets a job's GPU indices when it ends, and a page then has no usage."""
    is_same_run = (job.start_time, job.restarts) == (earlier.start_time, earlier.restarts)
    if job.state in WAITING_STATES or not is_same_run:
        return job
    has_indices = any(each.gpus or each.shared_gpus for each in job.allocations)
    keeps_place = earlier.allocations and not has_indices and job.node_list == earlier.node_list
    return replace(
        job,
        usage=job.usage or earlier.usage,
        allocations=earlier.allocations if keeps_place else job.allocations,
    )


def _captured(job: Job) -> float:
    return (job.details.captured_time if job.details else None) or 0
