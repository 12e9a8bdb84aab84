"""Which free GPUs a job can really get. The others are stranded: their node lacks CPUs or memory.

How much a GPU needs is what the partition's GPU jobs ask for, so it is told by the waiting ones, or
else by the running ones. Only where there are neither is it what a job gets by default.
"""

import bisect
import enum
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from exporter.core.inputs import Scrape, optional, step
from exporter.slurm import inputs
from exporter.slurm.causes import waits
from exporter.slurm.cluster import JobDefaults, Node, Partition
from exporter.slurm.config import SlurmConfig
from exporter.slurm.jobs import QUEUE
from exporter.slurm.model import Queue, Resources

MAX_REQUESTS = 100  # of the different ones in a partition, the most common count
LACKS = ("cpus", "memory", "both")


class Basis(enum.IntEnum):
    """What tells how much a GPU needs. The first says the most."""

    WAITING_JOBS = enum.auto()
    RUNNING_JOBS = enum.auto()
    DEFAULTS = enum.auto()
    CLOSED_PARTITION = enum.auto()


class FreeGpus(NamedTuple):
    """A node's GPUs of one type, for the jobs of one of its partitions. None is unknown."""

    node: str
    gpu_type: str
    partition: str
    basis: Basis
    free: int | None
    stranded: int | None = 0
    lack: str = ""  # one of `LACKS`, if some are stranded


class _Room(NamedTuple):
    """How many of the free GPUs the node's free CPUs, and its free memory, are enough for."""

    by_cpus: int
    by_memory: int


def free_gpus(
    nodes: Sequence[Node],
    partitions: Sequence[Partition] | None,
    config: SlurmConfig | None,
    queue: Queue | None = None,
) -> list[FreeGpus]:
    """A node that is out of service has none free, and an empty one has none stranded."""
    needs, found = _Needs(partitions or (), config, queue), []
    for node, gpu_type, free in _free(nodes):
        for partition in node.partitions:
            own = FreeGpus(node.name, gpu_type, partition, needs.basis(partition, gpu_type), free)
            if free is None:
                own = own._replace(stranded=None)
            elif free and node.allocated_cpus != 0:
                own = _with_stranded(own, free, needs.room(node, own, free))
            found.append(own)
    return found


def of_each_node(found: Iterable[FreeGpus]) -> list[FreeGpus]:
    """Each GPU once. Of a node's partitions, the one with the best basis counts."""
    alike = defaultdict(list)
    for each in found:
        alike[each.node, each.gpu_type].append(each)
    return [min(own, key=lambda each: (each.basis, each.stranded or 0)) for own in alike.values()]


def usable_by_type(found: Iterable[FreeGpus]) -> dict[str, int | None]:
    """The GPUs of each type that a job can really get now, in the whole cluster."""
    usable: dict[str, int | None] = {}
    for each in of_each_node(found):
        so_far = usable.setdefault(each.gpu_type, 0)
        if each.basis is Basis.CLOSED_PARTITION:
            continue
        if so_far is None or each.free is None or each.stranded is None:
            usable[each.gpu_type] = None
        else:
            usable[each.gpu_type] = so_far + each.free - each.stranded
    return usable


def _free(nodes: Iterable[Node]) -> Iterator[tuple[Node, str, int | None]]:
    for node in nodes:
        for gpu_type, installed in node.gpus if node.state != "future" else ():
            held = dict(node.allocated_gpus or ()).get(gpu_type)
            free = None if held is None else max(installed - held, 0)
            yield node, gpu_type, free if node.status.takes_jobs else 0


def _with_stranded(own: FreeGpus, free: int, room: _Room | None) -> FreeGpus:
    if room is None:
        return own._replace(stranded=None)
    if min(room) == free:
        return own
    cpus, memory = room
    lack = "cpus" if cpus < memory else "memory" if memory < cpus else "both"
    return own._replace(stranded=free - min(room), lack=lack)


class _Needs:
    """What a GPU needs beside it, in each partition."""

    def __init__(
        self, partitions: Sequence[Partition], config: SlurmConfig | None, queue: Queue | None
    ) -> None:
        site = config.job_defaults if config else None
        self._defaults = {each.name: _merged(each.defaults, site) for each in partitions}
        self._closed = {each.name for each in partitions if each.state != "up"}
        self._counts_memory = config is None or config.schedules_memory
        asked = _asked(queue) if queue else {}
        self._requests = functools.cache(functools.partial(_find_requests, asked))

    def basis(self, partition: str, gpu_type: str) -> Basis:
        if partition in self._closed:
            return Basis.CLOSED_PARTITION
        return self._requests(partition, gpu_type)[0]

    def room(self, node: Node, own: FreeGpus, free: int) -> _Room | None:
        """One waiting job that fits is enough. Of running jobs, the middle one stands for all."""
        if node.cpus is None or node.allocated_cpus is None:
            return None
        cpus = node.cpus - node.allocated_cpus
        whole, held = node.memory_bytes, node.allocated_memory_bytes
        basis, requests = self._requests(own.partition, own.gpu_type)
        defaults = self._defaults.get(own.partition)
        if whole is None or held is None or not (requests or defaults):
            return _Room(0, free) if cpus <= 0 else None
        if defaults and not requests:
            rooms = [self._by_default(defaults, free, cpus, whole - held, whole)]
        else:
            rooms = [self._by_request(each, free, cpus, whole - held) for each in requests]
        if basis is not Basis.RUNNING_JOBS:
            return max(rooms, key=min)
        ranked = sorted(zip(rooms, requests.values(), strict=True), key=lambda each: min(each[0]))
        ends = list(itertools.accumulate(jobs for _, jobs in ranked))
        return ranked[bisect.bisect(ends, ends[-1] // 2)][0]

    def _by_request(self, size: Resources, free: int, cpus: int, memory: int) -> _Room:
        def enough_for(left: int, asked: int | None) -> int:
            return max(0, min(free, left * size.gpu_count // asked)) if asked else free

        asked_memory = size.memory_bytes if self._counts_memory else None
        return _Room(enough_for(cpus, size.cpus), enough_for(memory, asked_memory))

    def _by_default(
        self, defaults: JobDefaults, free: int, cpus: int, memory: int, whole_memory: int
    ) -> _Room:
        """For one job that asks only for GPUs."""
        by_cpus = by_memory = 0
        for gpus in range(1, free + 1):
            needed_cpus = gpus * defaults.cpus_per_gpu or 1
            needed_memory = (
                gpus * defaults.memory_per_gpu
                or needed_cpus * defaults.memory_per_cpu
                or defaults.memory_per_node
                or whole_memory  # with no default, a job gets all of the node's memory
            )
            by_cpus += needed_cpus <= cpus
            by_memory += needed_memory <= memory or not self._counts_memory
        return _Room(by_cpus, by_memory)


def _find_requests(
    asked: dict[tuple[Basis, str], Counter[Resources]], partition: str, gpu_type: str
) -> tuple[Basis, dict[Resources, int]]:
    """A job that names no type of GPU can get any."""
    for basis in (Basis.WAITING_JOBS, Basis.RUNNING_JOBS):
        sizes = asked.get((basis, partition), Counter()).most_common()
        own = [each for each in sizes if {"", gpu_type} & dict(each[0].gpus).keys()]
        if own:
            return basis, dict(own[:MAX_REQUESTS])
    return Basis.DEFAULTS, {}


def _asked(queue: Queue) -> dict[tuple[Basis, str], Counter[Resources]]:
    """By partition. A job that is held, or waits for a limit, would not take a free GPU."""
    asked: dict[tuple[Basis, str], Counter[Resources]] = defaultdict(Counter)
    kinds = Counter(
        (job.state, job.reason, job.partition, job.resources)
        for job in queue.jobs
        if job.resources.gpus
    )
    for (state, reason, partitions, size), jobs in kinds.items():
        kind = waits.by_reason(reason)
        is_kept_back = kind and (kind.needs_action or kind.is_limit or not kind.is_eligible)
        if size.cpus and (state == "running" or (state == "pending" and not is_kept_back)):
            basis = Basis.RUNNING_JOBS if state == "running" else Basis.WAITING_JOBS
            for partition in partitions.split(","):
                asked[basis, partition][size] += jobs
    return asked


def _merged(own: JobDefaults, site: JobDefaults | None) -> JobDefaults | None:
    if site is None:
        return None
    memory = own if own.memory_per_cpu or own.memory_per_node else site
    return JobDefaults(
        own.cpus_per_gpu or site.cpus_per_gpu,
        own.memory_per_gpu or site.memory_per_gpu,
        memory.memory_per_cpu,
        memory.memory_per_node,
    )


def _may_strand(nodes: Sequence[Node]) -> bool:
    return any(free and node.allocated_cpus for node, _, free in _free(nodes))


async def _read(
    scrape: Scrape,
    nodes: list[Node],
    partitions: list[Partition] | None,
    config: SlurmConfig | None,
) -> list[FreeGpus]:
    """The jobs are listed only if they can matter, and count only if they are everybody's."""
    queue = None
    if scrape.has(inputs.WHOLE_CLUSTER) and await scrape.build(_may_strand, nodes):
        queue = await scrape.get(QUEUE)
    whole = queue if queue and not queue.is_partial else None
    return await scrape.build(free_gpus, nodes, partitions, config, whole)


FREE_GPUS = step(
    _read,
    inputs.NODES,
    optional(inputs.PARTITIONS),
    optional(inputs.CONFIG),
    also=[optional(QUEUE)],
)
