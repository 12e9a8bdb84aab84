"""Completes jobs' GPUs with what the nodes and the placement tell."""

import contextlib
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from exporter.slurm.backends.placer import Run, run_of
from exporter.slurm.model import RUNNING_STATES, Allocation, Gpus, Job
from exporter.slurm.parse.ranges import count_hosts, expand_hosts
from exporter.slurm.queue import Queue
from exporter.slurm.selection import largest_first

NodeTypes = Mapping[str, frozenset[str]]  # of the nodes that have GPUs


def needs_node_types(queue: Queue) -> bool:
    return any(job.resources.gpus and not job.resources.gpus[0][0] for job in queue.placed)


def holders(queue: Queue, untracked_on: NodeTypes | None) -> list[Job]:
    """The running jobs that hold GPUs, then those that may.

    Where accounting does not track GPUs, a listing does not show those got by `--exclusive` or
    `--ntasks-per-gpu`: `untracked_on` then names the nodes on which any job may have some.
    """
    return sorted(
        (
            job
            for job in queue.placed
            if job.state in RUNNING_STATES
            and (job.resources.gpus or (untracked_on and _types_of(job, untracked_on)))
        ),
        key=largest_first,
    )


def complete(
    queue: Queue, types: NodeTypes | None, placed: Mapping[Run, tuple[Allocation, ...]]
) -> Queue:
    ids = {run[0] for run in placed}
    better = {
        job.id: completed
        for job in queue.placed
        if (job.resources.gpus or job.id in ids)
        and (completed := _completed(job, types or {}, placed.get(run_of(job)))) is not job
    }
    return replace(queue, jobs=[better.get(job.id, job) for job in queue.jobs]) if better else queue


def with_allocations(job: Job, allocations: tuple[Allocation, ...]) -> Job:
    held: Counter[str] = Counter()
    for each in allocations:
        for gpu_type, _ in each.gpus:
            held[gpu_type] += count_hosts(each.node_list)
    job = replace(job, allocations=allocations)
    is_news = held and held.total() != job.resources.gpu_count
    return _with_gpus(job, tuple(sorted(held.items()))) if is_news else job


def _completed(job: Job, types: NodeTypes, allocations: tuple[Allocation, ...] | None) -> Job:
    if allocations:
        job = with_allocations(job, allocations)
    gpus = job.resources.gpus
    if gpus and not gpus[0][0] and len(found := _types_of(job, types)) == 1:
        return _with_gpus(job, ((min(found), job.resources.gpu_count),))
    return job


def _with_gpus(job: Job, gpus: Gpus) -> Job:
    return replace(job, resources=replace(job.resources, gpus=gpus))


def _types_of(job: Job, types: NodeTypes) -> frozenset[str]:
    if "[" not in job.node_list and "," not in job.node_list:
        return types.get(job.node_list, frozenset())
    with contextlib.suppress(ValueError):  # a host list past its limit
        return frozenset().union(*(types.get(node, ()) for node in expand_hosts(job.node_list)))
    return frozenset()
