"""Completes jobs' GPUs with what the nodes and the placement tell."""

import contextlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from exporter.slurm.cluster import Node
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import (
    RUNNING_STATES,
    SHARED_GRES,
    Allocation,
    Gpus,
    Job,
    Queue,
    Resources,
    RunKey,
    run_key,
)
from exporter.slurm.parse.ranges import count_hosts, expand_hosts

GpuNodes = Mapping[str, Node]  # the nodes that have GPUs, by name
Placed = tuple[RunKey, str]
Placements = Mapping[Placed, tuple[Allocation, ...]]

# The driver's names, such as a100_3g.20gb, and what sites shorten them to: a100_3g, a100-mig.
_SLICE_TYPE = re.compile(r"[1-8]g\.[0-9]+gb|(?<![a-z0-9])(?:[1-8]g|mig)(?![a-z])", re.IGNORECASE)


def largest_first(job: Job) -> tuple[int, int, int]:
    size = job.resources
    return -size.gpu_count if size.gpus else 0, -(size.cpus or 0), job.id


def placed_key(job: Job) -> Placed:
    """Changes when the job is requeued or resized."""
    return run_key(job), job.node_list


def needs_nodes(queue: Queue, config: SlurmConfig | None) -> bool:
    """Whether the nodes can tell more about jobs' GPUs, and this account may read them."""
    if config and config.hides("nodes", "partitions"):
        return False
    if config and not config.tracks_gpus:
        return bool(queue.placed)
    return any(map(_lacks_type, {job.resources for job in queue.placed}))


def gpu_nodes(nodes: Sequence[Node]) -> GpuNodes:
    return {node.name: node for node in nodes if node.gpus}


def uncertain(queue: Queue, nodes: GpuNodes) -> list[Job]:
    """The running jobs that may hold more GPUs than the listing shows, the largest first.

    Where accounting does not track GPUs, a listing has only what a job asked for. With
    `--ntasks-per-gpu` that is nothing. With `--exclusive` a job gets all GPUs of its nodes, and
    all their CPUs but those kept for the system.
    """
    found = []
    for job in queue.placed if nodes else ():
        if job.state in RUNNING_STATES and (own := _nodes_of(job, nodes)):
            size = job.resources
            installed = sum(count for node in own for _, count in node.gpus)
            may_be_exclusive = 2 * (size.cpus or 0) > sum(node.cpus or 0 for node in own)
            if not size.gpus or (may_be_exclusive and size.gpu_count < installed):
                found.append(job)
    return sorted(found, key=largest_first)


def corrected(jobs: Sequence[Job], placements: Placements) -> dict[int, Job]:
    """Those of the jobs whose placement is known, by id."""
    return {
        job.id: with_allocations(job, allocations)
        for job in jobs
        if (allocations := placements.get(placed_key(job)))
    }


def complete(queue: Queue, nodes: GpuNodes | None, corrections: Mapping[int, Job] | None) -> Queue:
    better = dict(corrections or {})
    for listed in queue.placed if nodes else ():
        job = better.get(listed.id, listed)
        if nodes and (typed := with_type_of_nodes(job, nodes)) is not job:
            better[job.id] = typed
    return replace(queue, jobs=[better.get(job.id, job) for job in queue.jobs]) if better else queue


def with_type_of_nodes(job: Job, nodes: GpuNodes) -> Job:
    """GPUs without a type get that of the job's nodes, if those have only one."""
    if not _lacks_type(job.resources):
        return job
    types = {gpu_type for node in _nodes_of(job, nodes) for gpu_type, _ in node.gpus}
    return _with_type(job, types.pop()) if len(types) == 1 else job


def with_allocations(job: Job, allocations: tuple[Allocation, ...]) -> Job:
    held: Counter[str] = Counter()
    for each in allocations:
        for gpu_type, _ in each.gpus:
            held[gpu_type] += count_hosts(each.node_list)
    job = _with_held_gres(replace(job, allocations=allocations))
    is_news = held and held.total() != job.resources.gpu_count
    return _with_gpus(job, tuple(sorted(held.items()))) if is_news else job


def _with_held_gres(job: Job) -> Job:
    """With `--exclusive`, a job holds more than it asked for."""
    held: Counter[tuple[str, str]] = Counter()
    surplus: Counter[str] = Counter()
    for each in job.allocations:
        for name, kind, count in each.gres:
            amount = count * count_hosts(each.node_list)
            held[name, kind] += amount
            surplus[name] += amount
    for name, _, count in job.resources.gres:
        surplus[name] -= count
    if not (more := +surplus):
        return job
    kept = (each for each in job.resources.gres if each[0] not in more)
    corrected = ((name, kind, count) for (name, kind), count in held.items() if name in more)
    return replace(job, resources=replace(job.resources, gres=tuple(sorted((*kept, *corrected)))))


def may_hold_slices(job: Job, nodes: GpuNodes | None) -> bool | None:
    """Whether some of the job's GPUs can be MIG slices. None if nothing tells their type."""
    types = {gpu_type for each in job.allocations for gpu_type, _ in each.gpus}
    if not types:
        types = {gpu_type for gpu_type, _ in job.resources.gpus}
        if "" in types:
            own = _nodes_of(job, nodes or {})
            if not own:
                return None
            types.update(gpu_type for node in own for gpu_type, _ in node.gpus)
    return any(map(_SLICE_TYPE.search, types))


def _lacks_type(size: Resources) -> bool:
    if size.gpus and not size.gpus[0][0]:
        return True
    return bool(size.gres) and any(name in SHARED_GRES and not kind for name, kind, _ in size.gres)


def _with_type(job: Job, gpu_type: str) -> Job:
    """Shards and MPS shares have the type of their GPU."""
    size = job.resources
    gres: Counter[tuple[str, str]] = Counter()
    for name, kind, count in size.gres:
        gres[name, gpu_type if name in SHARED_GRES else kind] += count
    typed = replace(
        size,
        gpus=((gpu_type, size.gpu_count),) if size.gpus else (),
        gres=tuple((name, kind, count) for (name, kind), count in gres.items()),
    )
    return replace(job, resources=typed)


def _with_gpus(job: Job, gpus: Gpus) -> Job:
    return replace(job, resources=replace(job.resources, gpus=gpus))


def _nodes_of(job: Job, nodes: GpuNodes) -> list[Node]:
    if "[" not in job.node_list and "," not in job.node_list:
        return [nodes[job.node_list]] if job.node_list in nodes else []
    with contextlib.suppress(ValueError):  # a host list past its limit
        return [nodes[name] for name in expand_hosts(job.node_list) if name in nodes]
    return []
