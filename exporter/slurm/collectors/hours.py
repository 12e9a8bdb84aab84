"""What jobs have held and used over time, and the time that the nodes had."""

import asyncio
from collections import Counter, deque
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from exporter.core.counters import Column
from exporter.core.inputs import Scrape, derived, optional, step
from exporter.core.metrics import Labels, Metric, Samples, Table
from exporter.core.target import PUBLIC, Collector
from exporter.slurm import privacy
from exporter.slurm.accounting import Accounted, Amounts, size_of, with_gpu_nodes
from exporter.slurm.cluster import Node
from exporter.slurm.config import SlurmConfig
from exporter.slurm.gpus import GpuNodes, gpu_nodes
from exporter.slurm.inputs import CONFIG, NODE_RECORDS
from exporter.slurm.ledger.history import HISTORY, LEDGER, NODE_HISTORY, History, counting
from exporter.slurm.ledger.ledger import Ledger
from exporter.slurm.ledger.tally import CounterLimits, Tally, first
from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.parse.ranges import expand_hosts
from exporter.slurm.stranded import FREE_GPUS, LACKS, FreeGpus, of_each_node

_owner = Table("queue", "partition account user")
CPU_SECONDS = _owner.counter(
    "slurm_allocated_cpu_seconds_total",
    "CPU time allocated to jobs, without suspended time. It grows while jobs run; divide by 3600 "
    "for CPU hours (TRES cpu, as in sreport).",
)
GPU_SECONDS = _owner.counter(
    "slurm_allocated_gpu_seconds_total",
    "GPU time allocated to jobs. It grows while jobs run, and a suspended job keeps its GPUs "
    "(gres/gpu).",
)
MEMORY_SECONDS = _owner.counter(
    "slurm_allocated_memory_byte_seconds_total",
    "The memory of jobs, multiplied by the time that they held it. It grows while jobs run, and a "
    "suspended job keeps its memory (TRES mem).",
)
BILLING_SECONDS = _owner.counter(
    "slurm_allocated_billing_seconds_total",
    "The billing units of jobs, multiplied by the time that they held their resources. It grows "
    "while jobs run (TRES billing).",
)

_COLUMNS = [(each, ()) for each in (CPU_SECONDS, GPU_SECONDS, MEMORY_SECONDS, BILLING_SECONDS)]


class Allocated(Tally):
    """A resource has a series once a job holds some, since 0 may mean that it is not tracked."""

    name = "allocated"
    share_of_groups = 2

    def meet(self, jobs: Collection[Job]) -> None:
        for job in jobs:
            if job.state in RUNNING_STATES:
                zeros = ((column, 0) for column, _ in _known(size_of(job.resources)))
                self.sums.add(_labels(job), job.user, zeros)

    def held(self, job: Job, amounts: Amounts) -> None:
        self.sums.add(_labels(job), job.user, _known(amounts))


def _labels(job: Job) -> Labels:
    return first(job.partition), job.account, job.user


def _known(amounts: Amounts) -> list[tuple[Column, int]]:
    return [each for each in zip(_COLUMNS, amounts, strict=True) if each[1]]


ALLOCATED_COLLECTOR = counting("queue", Allocated, privacy.ACCOUNTING)


MAX_WAITING = 50_000  # runs that wait for a reading of the nodes

_user = Table("queue", "account user")
CPU_USED = _user.counter(
    "slurm_accounted_cpu_used_seconds_total",
    "CPU time that ended jobs really used, according to accounting (sacct TotalCPU).",
)
CPU_ALLOCATED = _user.counter(
    "slurm_accounted_cpu_allocated_seconds_total",
    "CPU time that was allocated to ended jobs with usage in accounting. Divide "
    "slurm_accounted_cpu_used_seconds_total by it to get CPU efficiency (sacct AllocTRES, "
    "Elapsed).",
)
MEMORY_PEAK = _user.counter(
    "slurm_accounted_memory_peak_byte_seconds_total",
    "The peak memory of each ended job's largest step, multiplied by the job's run time. It may "
    "include the file cache: see hpc_exporter_accounted_memory_info (sacct TRESUsageInTot mem).",
)
MEMORY_ALLOCATED = _user.counter(
    "slurm_accounted_memory_allocated_byte_seconds_total",
    "The allocated memory of each ended job with usage in accounting, multiplied by its run time. "
    "Divide slurm_accounted_memory_peak_byte_seconds_total by it to get memory efficiency (sacct "
    "AllocTRES).",
)
GPU_PEAK = _user.counter(
    "slurm_accounted_gpu_peak_seconds_total",
    "The peak number of busy GPUs of each ended job, multiplied by its run time. Slurm stores no "
    "mean, so the true use is at most this (sacct TRESUsageInTot gres/gpuutil).",
)
GPU_ALLOCATED = _user.counter(
    "slurm_accounted_gpu_allocated_seconds_total",
    "GPU time that was allocated to ended jobs with GPU use in accounting. Divide "
    "slurm_accounted_gpu_peak_seconds_total by it to get peak GPU efficiency (sacct AllocTRES).",
)
RUNTIME = _user.counter(
    "slurm_accounted_runtime_seconds_total",
    "Run time of the ended jobs that had a time limit (sacct Elapsed).",
)
TIME_LIMIT = _user.counter(
    "slurm_accounted_time_limit_seconds_total",
    "The sum of the time limits of ended jobs. Divide slurm_accounted_runtime_seconds_total by it "
    "to see how much of their limits they used (sacct Timelimit).",
)
ENERGY = _user.counter(
    "slurm_accounted_energy_joules_total",
    "Energy that ended jobs used. Slurm measures whole nodes, so a job counts with its share of "
    "the nodes' CPUs (sacct AllocTRES energy).",
)


class AccountedUsage(Tally):
    """A series exists once a run has that figure, so what is hidden or not measured is absent."""

    name = "accounted"

    def __init__(self, limits: CounterLimits) -> None:
        super().__init__(limits)
        self._gpu_nodes: GpuNodes = {}
        self._cpus: dict[str, int] = {}  # by node
        self.waiting_for_nodes: deque[Accounted] = deque(maxlen=MAX_WAITING)

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return "", ""

    def nodes_passed(self, nodes: Sequence[Node], since: int, until: int) -> None:
        self.see_nodes(nodes)

    def see_nodes(self, nodes: Sequence[Node]) -> None:
        self._gpu_nodes = gpu_nodes(nodes)
        self._cpus = {node.name: node.cpus for node in nodes if node.cpus}
        while self.waiting_for_nodes:
            self._add_with_nodes(self.waiting_for_nodes.popleft())

    def measured(self, run: Accounted) -> None:
        job, held = run.job, run.held
        seconds = sum(part.seconds for part in run.parts)
        amounts: dict[Metric, float] = {}
        if run.cpu_seconds is not None and held.cpus:
            amounts |= {CPU_USED: run.cpu_seconds, CPU_ALLOCATED: held.cpus}
        if run.memory_peak_bytes and held.memory_bytes:
            peak = run.memory_peak_bytes * seconds
            amounts |= {MEMORY_PEAK: peak, MEMORY_ALLOCATED: held.memory_bytes}
        if run.busy_gpus is not None and held.gpus:
            peak_gpus = min(run.busy_gpus * seconds, held.gpus)
            amounts |= {GPU_PEAK: peak_gpus, GPU_ALLOCATED: held.gpus}
        if job.time_limit:
            amounts |= {RUNTIME: job.run_time or 0, TIME_LIMIT: job.time_limit}
        self._add(job, amounts)
        if run.energy_joules or run.has_ambiguous_gpu_zero:
            if self._share_of_nodes(job):
                self._add_with_nodes(run)
            else:
                self.waiting_for_nodes.append(replace(run, steps=()))

    def _add_with_nodes(self, run: Accounted) -> None:
        """Adds the figures that depend on the size and the GPUs of the run's nodes."""
        job, gpus = run.job, run.held.gpus
        if gpus and run.busy_gpus is None and with_gpu_nodes(run, self._gpu_nodes).busy_gpus == 0:
            self._add(job, {GPU_PEAK: 0, GPU_ALLOCATED: gpus})
        if run.energy_joules and (share := self._share_of_nodes(job)):
            self._add(job, {ENERGY: run.energy_joules * share})

    def _add(self, job: Job, amounts: dict[Metric, float]) -> None:
        if amounts:
            columns = (((metric, ()), amount) for metric, amount in amounts.items())
            self.sums.add((job.account, job.user), job.user, columns)

    def _share_of_nodes(self, job: Job) -> float | None:
        """None if one of its nodes is not known."""
        try:
            installed = sum(self._cpus[name] for name in expand_hosts(job.node_list))
        except (KeyError, ValueError):
            return None
        return min(1, job.resources.cpus / installed) if job.resources.cpus and installed else None


async def _take_nodes(scrape: Scrape, ledger: Ledger, history: History) -> History:
    """Reads the nodes only if a run's figures wait for them: their collector may be off."""
    if ledger.peek(AccountedUsage).waiting_for_nodes and (nodes := await scrape.get(NODE_RECORDS)):
        await asyncio.to_thread(ledger.use, AccountedUsage, lambda tally: tally.see_nodes(nodes))
    return history


_WITH_NODES = step(_take_nodes, LEDGER, HISTORY, also=[optional(NODE_RECORDS)])
ACCOUNTED_COLLECTOR = counting("queue", AccountedUsage, privacy.ONLY_ACCOUNTING, after=_WITH_NODES)


COUNTED = Table("queue").counter(
    "slurm_counted_seconds_total",
    "The time whose jobs have been read from accounting. It gains a second each second, and makes "
    "up for an outage if the other counters do. 'hpc-exporter backfill' finds gaps by it (sacct).",
)


class CountedTime(Tally):
    name = "counted_time"

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return labels

    def counted(self, seconds: int) -> None:
        self.sums.add((), "", [((COUNTED, ()), seconds)])


COUNTED_TIME_COLLECTOR = counting("queue", CountedTime, PUBLIC)


KIND = Table("queue").gauge(
    "hpc_exporter_accounted_memory_info",
    "The label kind says what the peak memory of ended jobs measures, such as resident or "
    "with_cache. A figure with the file cache is an upper bound of what a job needs "
    "(JobAcctGatherType, JobAcctGatherParams, CgroupPlugin).",
    "kind",
)


def build_memory_kind(config: SlurmConfig) -> Samples:
    samples = Samples()
    if config.gathers_usage and config.has_accounting:
        samples.set(KIND, (config.memory_kinds.peak.value,), 1)
    return samples


MEMORY_KIND_COLLECTOR = Collector("queue", derived(build_memory_kind, CONFIG), privacy=PUBLIC)


_cluster = Table("node")
CAPACITY = (
    _cluster.counter(
        "slurm_capacity_node_seconds_total",
        "Node time of the cluster: each node adds one each second, whatever its state (NodeName).",
    ),
    _cluster.counter(
        "slurm_capacity_cpu_seconds_total",
        "CPU time of all nodes, whatever their state. Divide slurm_allocated_cpu_seconds_total by "
        "it to get utilization (CPUEfctv).",
    ),
    _cluster.counter(
        "slurm_capacity_gpu_seconds_total",
        "GPU time of all nodes, whatever their state. Divide slurm_allocated_gpu_seconds_total by "
        "it to get utilization (Gres).",
    ),
    _cluster.counter(
        "slurm_capacity_memory_byte_seconds_total",
        "The memory of all nodes, whatever their state, multiplied by time. Divide "
        "slurm_allocated_memory_byte_seconds_total by it to get utilization (RealMemory minus "
        "MemSpecLimit).",
    ),
)
_state = Table("node", "state")
UNAVAILABLE = (
    _state.counter(
        "slurm_unavailable_node_seconds_total",
        "Time that nodes were down, drained or reserved, added up over the nodes (State).",
    ),
    _state.counter(
        "slurm_unavailable_cpu_seconds_total",
        "CPU time that no job held, on nodes that were down, drained or reserved (CPUEfctv, "
        "CPUAlloc).",
    ),
    _state.counter(
        "slurm_unavailable_gpu_seconds_total",
        "GPU time that no job held, on nodes that were down, drained or reserved (Gres, GresUsed).",
    ),
)

STATES = ("down", "drained", "reserved")
SHORT_GAP = 600  # between two readings so close, a change is taken to have come halfway


class NodeTime(Tally):
    name = "node_time"

    def __init__(self, limits: CounterLimits) -> None:
        super().__init__(limits)
        self._earlier: dict[str, Node] = {}  # the nodes that were unavailable at the last reading

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return labels

    def nodes_passed(self, nodes: Sequence[Node], since: int, until: int) -> None:
        passed, earlier, self._earlier = until - since, self._earlier, {}
        half = passed / 2 if passed <= SHORT_GAP else 0
        sums: Counter[tuple[Metric, Labels]] = Counter(
            {(metric, (state,)): 0 for metric in UNAVAILABLE for state in STATES}
        )
        present = [node for node in nodes if node.state != "future"]
        sizes = sizes_of(nodes)
        sums.update({(metric, ()): n * passed for metric, n in zip(CAPACITY, sizes, strict=True)})

        def book(node: Node, seconds: float) -> None:
            for metric, idle in zip(UNAVAILABLE, _idle(node), strict=True):
                sums[metric, (_state_of(node),)] += round(idle * seconds)

        for node in present:
            old, state = earlier.get(node.name), _state_of(node)
            seconds = half
            if old and _state_of(old) == state:
                seconds, old = passed, None
            elif node.reason_time and state in ("down", "drained"):
                seconds = max(0, min(passed, until - node.reason_time))
            if state:
                self._earlier[node.name] = node
                book(node, seconds)
            if old:
                book(old, passed - seconds if state else half)
        self.sums.add((), "", sums.items())


def sizes_of(nodes: Sequence[Node]) -> tuple[int, ...]:
    """What each counter of `CAPACITY` gains in a second."""
    present = [node for node in nodes if node.state != "future"]
    cpus, memory = sum(n.cpus or 0 for n in present), sum(n.memory_bytes or 0 for n in present)
    return len(present), cpus, sum(map(_gpus, present)), memory


def _state_of(node: Node) -> str:
    """Empty for a node that any job can use. A reservation is no part of a node's status."""
    return node.status.unavailable_state or ("reserved" if "reserved" in node.flags else "")


def _gpus(node: Node) -> int:
    return sum(count for _, count in node.gpus)


def _idle(node: Node) -> tuple[int, int, int]:
    held_gpus = sum(count for _, count in node.allocated_gpus or ())
    return 1, max(0, (node.cpus or 0) - (node.allocated_cpus or 0)), max(0, _gpus(node) - held_gpus)


NODE_TIME_COLLECTOR = counting("node", NodeTime, PUBLIC, after=NODE_HISTORY)


STRANDED_SECONDS = Table("node", "gpu_type lack").counter(
    "slurm_stranded_gpu_seconds_total",
    "GPU time that was free, but that jobs could not use. The label lack says what the node had "
    "too little of: cpus, memory or both. A GPU in several partitions counts once. Time in which "
    "the nodes were not read for over 10 minutes is left out (see slurm_partition_stranded_gpus).",
)


class StrandedTime(Tally):
    name = "stranded_time"

    def __init__(self, limits: CounterLimits) -> None:
        super().__init__(limits)
        self._earlier: Counter[Labels] = Counter()
        self._read_at = 0

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return labels

    def see(self, found: Sequence[FreeGpus], now: int) -> None:
        """A change is taken to have come halfway between two readings."""
        stranded: Counter[Labels] = Counter()
        for each in of_each_node(found):
            if (gpus := each.stranded) is not None:
                stranded.update({(each.gpu_type, k): gpus if k == each.lack else 0 for k in LACKS})
        passed = now - self._read_at if 0 < now - self._read_at <= SHORT_GAP else 0
        for labels in sorted({*stranded, *self._earlier}):
            seconds = (stranded[labels] + self._earlier[labels]) * passed / 2
            self.sums.add(labels, "", [((STRANDED_SECONDS, ()), seconds)])
        self._earlier, self._read_at = stranded, now


def _book_stranded(ledger: Ledger, history: History, found: list[FreeGpus]) -> History:
    ledger.use(StrandedTime, lambda tally: tally.see(found, int(history.time)))
    return history


async def _take_stranded(
    scrape: Scrape, ledger: Ledger, history: History, found: list[FreeGpus]
) -> History:
    return await scrape.update(_book_stranded, ledger, history, found)


_WITH_STRANDED = step(_take_stranded, LEDGER, NODE_HISTORY, FREE_GPUS)
STRANDED_COLLECTOR = counting("node", StrandedTime, privacy.NODES, after=_WITH_STRANDED)
