"""What ended runs used and what they held, from accounting. Each pair covers the same runs."""

import asyncio
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from exporter.core.collector import Collector
from exporter.core.inputs import Maybe
from exporter.core.metrics import Labels, Metric, Table
from exporter.core.scrape import Input, Scrape
from exporter.slurm import privacy
from exporter.slurm.cluster_model import Node
from exporter.slurm.gpus import GpuNodes, gpu_nodes, may_hold_slices
from exporter.slurm.history.inputs import Count, Counted
from exporter.slurm.history.runs import Accounted
from exporter.slurm.history.tally import Limits, Tally
from exporter.slurm.inputs import NODE_RECORDS
from exporter.slurm.model import Job
from exporter.slurm.parse.ranges import expand_hosts

MAX_WAITING = 50_000  # runs that wait for a reading of the nodes

_owner = Table("queue", "account user")
CPU_USED = _owner.counter(
    "slurm_accounted_cpu_used_seconds_total",
    "CPU time that ended jobs really used, according to accounting (sacct TotalCPU).",
)
CPU_ALLOCATED = _owner.counter(
    "slurm_accounted_cpu_allocated_seconds_total",
    "CPU time that was allocated to ended jobs with usage in accounting. Divide "
    "slurm_accounted_cpu_used_seconds_total by it to get CPU efficiency (sacct AllocTRES, "
    "Elapsed).",
)
MEMORY_PEAK = _owner.counter(
    "slurm_accounted_memory_peak_byte_seconds_total",
    "The peak memory of each ended job's largest step, multiplied by the job's run time. It may "
    "include the file cache: see hpc_exporter_accounted_memory_info (sacct TRESUsageInTot mem).",
)
MEMORY_ALLOCATED = _owner.counter(
    "slurm_accounted_memory_allocated_byte_seconds_total",
    "The allocated memory of each ended job with usage in accounting, multiplied by its run time. "
    "Divide slurm_accounted_memory_peak_byte_seconds_total by it to get memory efficiency (sacct "
    "AllocTRES).",
)
GPU_PEAK = _owner.counter(
    "slurm_accounted_gpu_peak_seconds_total",
    "The peak number of busy GPUs of each ended job, multiplied by its run time. Slurm stores no "
    "mean, so the true use is at most this (sacct TRESUsageInTot gres/gpuutil).",
)
GPU_ALLOCATED = _owner.counter(
    "slurm_accounted_gpu_allocated_seconds_total",
    "GPU time that was allocated to ended jobs with GPU use in accounting. Divide "
    "slurm_accounted_gpu_peak_seconds_total by it to get peak GPU efficiency (sacct AllocTRES).",
)
RUNTIME = _owner.counter(
    "slurm_accounted_runtime_seconds_total",
    "Run time of the ended jobs that had a time limit (sacct Elapsed).",
)
TIME_LIMIT = _owner.counter(
    "slurm_accounted_time_limit_seconds_total",
    "The sum of the time limits of ended jobs. Divide slurm_accounted_runtime_seconds_total by it "
    "to see how much of their limits they used (sacct Timelimit).",
)
ENERGY = _owner.counter(
    "slurm_accounted_energy_joules_total",
    "Energy that ended jobs used. Slurm measures whole nodes, so a job counts with its share of "
    "the nodes' CPUs (sacct AllocTRES energy).",
)


class Usage(Tally):
    """A series exists once a run has that figure, so what is hidden or not measured is absent."""

    name = "accounted"

    def __init__(self, limits: Limits) -> None:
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
        is_idle = run.has_ambiguous_gpu_zero and may_hold_slices(job, self._gpu_nodes) is False
        if is_idle and gpus and run.busy_gpus is None:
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


class _WithNodes(Input[Count]):
    """Reads the nodes only if a run waits for them. The collector `node` may be turned off."""

    async def resolve(self, scrape: Scrape) -> Count | None:
        count: Count | None = await scrape.get(self.needs[0])
        is_waiting = count and count.ledger.peek(Usage).waiting_for_nodes
        if count and is_waiting and (nodes := await scrape.get(NODE_RECORDS)):
            await asyncio.to_thread(count.ledger.use, Usage, lambda tally: tally.see_nodes(nodes))
        return count


COLLECTOR = Collector(
    "queue",
    inputs=[_WithNodes(Counted(Usage), Maybe(NODE_RECORDS))],
    privacy=privacy.ONLY_ACCOUNTING,
    build=Count.build,
)
