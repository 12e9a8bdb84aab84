"""Runs that started and ended: how long they waited and ran, and how they ended on each node."""

import contextlib
import functools
import itertools
import time
from collections.abc import Collection, Sequence

import msgspec

from exporter.core.counters import Buckets
from exporter.core.inputs import SERVING, Scrape, derived, optional, step
from exporter.core.metrics import OMITTED, Labels, Samples, Table
from exporter.core.source import Policy, Reading, Source
from exporter.core.target import Collector
from exporter.core.withholding import Withheld
from exporter.slurm import inputs, lookup, privacy
from exporter.slurm.accounting import (
    CLOSED_STATES,
    Accounted,
    Amounts,
    Archive,
    NotOfferedError,
    RunQuery,
    TooManyRowsError,
)
from exporter.slurm.causes.endings import FAILED_STATES
from exporter.slurm.causes.failing_nodes import (
    NODE_FAULTS,
    Evidence,
    QuickFailures,
    node_names,
    nodes_of,
)
from exporter.slurm.cluster import Node
from exporter.slurm.jobs import QUEUE
from exporter.slurm.ledger.history import HISTORY, LEDGER, History, counting
from exporter.slurm.ledger.ledger import Ledger
from exporter.slurm.ledger.tally import STATES, CounterLimits, Tally, first
from exporter.slurm.model import WAITING_STATES, Job, Queue, RunKey, run_key

_pair = Table("queue", "partition account")
ENDED = _pair.counter(
    "slurm_jobs_ended_total",
    "Jobs that ended, by final state. A requeued job counts once for each run. The state is "
    "'unknown' for a job that left the queue between two readings and is not in accounting "
    "(JobState, sacct State).",
    "state",
)
CPU_SECONDS = _pair.counter(
    "slurm_ended_job_allocated_cpu_seconds_total",
    "CPU time allocated to jobs. Each job adds its CPUs multiplied by its run time when it ends "
    "(TRES cpu).",
)
GPU_SECONDS = _pair.counter(
    "slurm_ended_job_allocated_gpu_seconds_total",
    "GPU time allocated to jobs. Each job adds its GPUs multiplied by its run time when it ends "
    "(gres/gpu).",
)
BILLING_SECONDS = _pair.counter(
    "slurm_ended_job_billing_seconds_total",
    "Billing of jobs. Each job adds its billing units multiplied by its run time when it ends "
    "(TRES billing).",
)

_SECONDS = [(metric, ()) for metric in (CPU_SECONDS, GPU_SECONDS, BILLING_SECONDS)]
_COLUMNS = [*((ENDED, (state,)) for state in STATES), *_SECONDS]


class Endings(Tally):
    """Series are created when a job is first listed, so that its ending shows without a delay."""

    name = "endings"

    def meet(self, jobs: Collection[Job]) -> None:
        for job in jobs:
            for partition in job.partition.split(","):
                self.sums.open((partition, job.account), job.user, _COLUMNS)

    def ended(self, job: Job, state: str, runs: int) -> None:
        pair = (first(job.partition), job.account)
        self.sums.open(pair, job.user, _COLUMNS)
        self.sums.add(pair, job.user, [((ENDED, (state,)), runs)])

    def spent(self, job: Job, amounts: Amounts) -> None:
        seconds = zip(_SECONDS, (amounts.cpus, amounts.gpus, amounts.billing), strict=True)
        self.sums.add((first(job.partition), job.account), job.user, seconds)


def build_folded(ledger: Ledger, _: History) -> Samples:
    return Samples({OMITTED: {("counters",): ledger.count_folded()}})


COLLECTOR = counting("queue", Endings, privacy.ACCOUNTING)
FOLDED_COLLECTOR = Collector("queue", derived(build_folded, LEDGER, HISTORY), privacy=privacy.JOBS)


RUNTIME = Table("queue", "partition").histogram(
    "slurm_ended_job_runtime_seconds",
    "How long jobs ran before they ended or were requeued. Jobs that never started are left out "
    "(RunTime).",
)
_RUNTIME_BUCKETS = Buckets(
    RUNTIME, (10, 60, 300, 900, 3600, 14400, 43200, 86400, 3 * 86400, 7 * 86400)
)


class Runtimes(Tally):
    name = "runtimes"

    def meet(self, jobs: Collection[Job]) -> None:
        for partitions in dict.fromkeys(job.partition for job in jobs):
            for partition in partitions.split(","):
                self.sums.open((partition,), "", _RUNTIME_BUCKETS.columns)

    def ended(self, job: Job, state: str, runs: int) -> None:
        if job.end_time and job.run_time is not None:
            self.sums.add((first(job.partition),), "", _RUNTIME_BUCKETS.observe(job.run_time))


RUNTIMES_COLLECTOR = counting("queue", Runtimes, privacy.ACCOUNTING_TOTALS)


WAIT = Table("queue", "partition qos size").histogram(
    "slurm_queue_wait_seconds",
    "How long jobs waited, from when they were eligible until they started. The label size is the "
    "job's number of CPUs: 1, 2-8, 9-64, 65-512 or 513+ (EligibleTime, StartTime).",
)

_MINUTES = (1, 2, 5, 10, 15, 30)
_HOURS = (1, 2, 4, 8, 12, 24, 48, 72, 168)
_WAIT_BOUNDS = (10, 30, *(60 * m for m in _MINUTES), *(3600 * h for h in _HOURS))
_WAIT_BUCKETS = Buckets(WAIT, _WAIT_BOUNDS)
_SIZES = {1: "1", 8: "2-8", 64: "9-64", 512: "65-512"}


class Waits(Tally):
    name = "waits"
    share_of_groups = 0.2  # a group has 20 series

    @staticmethod
    def fold(labels: Labels) -> Labels:
        partition, _, size = labels
        return partition, "", size

    def meet(self, jobs: Collection[Job]) -> None:
        for job in jobs:
            if job.state in WAITING_STATES:
                self.sums.open(_labels(job), job.user, _WAIT_BUCKETS.columns)

    def started(self, job: Job) -> None:
        if (waited := job.wait_time) is not None:
            self.sums.add(_labels(job), job.user, _WAIT_BUCKETS.observe(waited))


def _labels(job: Job) -> Labels:
    cpus = job.resources.cpus
    size = next((name for most, name in _SIZES.items() if cpus <= most), "513+") if cpus else ""
    return first(job.partition), first(job.qos), size


WAITS_COLLECTOR = counting("queue", Waits, privacy.ACCOUNTING)


GPU_WAIT = Table("queue", "gpu_type").histogram(
    "slurm_queue_gpu_wait_seconds",
    "How long jobs with GPUs waited, from when they were eligible until they started, by the type "
    "of GPU that they got. A job with several types counts for each (EligibleTime, StartTime).",
)
_GPU_WAIT_BUCKETS = Buckets(GPU_WAIT, _WAIT_BOUNDS)


class GpuWaits(Tally):
    name = "gpu_waits"

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return ("",)

    def meet(self, jobs: Collection[Job]) -> None:
        for job in jobs:
            for gpu_type, _ in job.resources.gpus:
                self.sums.open((gpu_type,), job.user, _GPU_WAIT_BUCKETS.columns)

    def started(self, job: Job) -> None:
        if (waited := job.wait_time) is not None:
            for gpu_type, _ in job.resources.gpus:
                self.sums.add((gpu_type,), job.user, _GPU_WAIT_BUCKETS.observe(waited))


GPU_WAITS_COLLECTOR = counting("queue", GpuWaits, privacy.ACCOUNTING)


MAX_NODES = 20_000
FAILED_NODE_WAIT = 300  # seconds for which we wait to hear which of a run's nodes failed
_SAME_MOMENT = 60  # seconds between a node going down and the end of its runs

_node = Table("queue", "node")
NODE_ENDED = _node.counter(
    "slurm_node_jobs_ended_total",
    "Jobs that ended on this node. The outcome is completed, failed or other. A job counts on each "
    "of its nodes. With node_fail or boot_fail, it counts as failed only on the node that failed "
    "(JobState, NodeList, FailedNode).",
    "outcome",
)
FAILING_USERS = _node.gauge(
    "slurm_node_failing_users",
    "The number of users whose jobs failed on this node within 2 minutes of their start, although "
    "their jobs succeed elsewhere. It lasts until a job succeeds there, also over a restart. It is "
    "absent when it is 0 (JobState, ExitCode, NodeList).",
)

_NODE_COLUMNS = {outcome: (NODE_ENDED, (outcome,)) for outcome in ("completed", "failed", "other")}


class NodeEndings(Tally):
    name = "node_endings"

    def __init__(self, limits: CounterLimits) -> None:
        super().__init__(limits._replace(groups=MAX_NODES))
        self.failures = QuickFailures()
        self._listed: Sequence[Job] = ()
        self._is_first_start = True
        # Runs that one of their nodes ended, with the time at which we began to wait for its name.
        self._unexplained: dict[RunKey, tuple[Job, float | None]] = {}

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return ("",)

    def meet_nodes(self, node_lists: Collection[str]) -> None:
        for node in dict.fromkeys(node for each in node_lists for node in node_names(each)):
            self.sums.open((node,), node, _NODE_COLUMNS.values())

    def ended(self, job: Job, state: str, runs: int) -> None:
        if not job.node_list:
            return
        nodes = nodes_of(job)
        if state not in NODE_FAULTS:
            self._count(nodes, "failed" if state in FAILED_STATES else state, runs)
            self.failures.note(job, state, nodes)
        elif len(nodes) == 1 or job.failed_node:
            self._blame(job, nodes if len(nodes) == 1 else [job.failed_node])
        elif nodes:
            self._unexplained[run_key(job)] = job, None

    def measured(self, run: Accounted) -> None:
        if run.job.failed_node and run_key(run.job) in self._unexplained:
            del self._unexplained[run_key(run.job)]
            self._blame(run.job, [run.job.failed_node])

    def nodes_passed(self, nodes: Sequence[Node], since: int, until: int) -> None:
        """Slurm 22.05 names no failed node, nor does squeue. But that node went down just then."""
        if not self._unexplained:
            return
        down = {node.name: node.reason_time or 0 for node in nodes if node.state == "down"}
        for key, (job, _) in list(self._unexplained.items()):
            end, own = job.end_time or until, nodes_of(job)
            if failed := [node for node in own if abs(down.get(node, 0) - end) <= _SAME_MOMENT]:
                del self._unexplained[key]
                self._blame(job, failed)

    def settle(self, now: float) -> None:
        """A run whose failed node never becomes known counts against none."""
        for key, (job, since) in list(self._unexplained.items()):
            if since is None:
                self._unexplained[key] = job, now
            elif now - since > FAILED_NODE_WAIT:
                del self._unexplained[key]
                self._blame(job, [])

    def see(self, queue: Queue) -> None:
        """At a first start, the ended jobs that Slurm still lists are evidence too."""
        if self._is_first_start:
            self.failures.note_all(queue.placed)
        self._listed, self._is_first_start = queue.placed, False

    def failing_users(self, now: float) -> dict[str, int]:
        return self.failures.users_by_node(now, self._listed)

    def memory(self) -> bytes:
        return msgspec.json.encode(self.failures.evidence)

    def recall(self, memory: bytes) -> None:
        with contextlib.suppress(msgspec.ValidationError):  # another release's; the rest is usable
            self.failures = QuickFailures(msgspec.json.decode(memory, type=Evidence))
            self._is_first_start = False

    def serve(self, now: float) -> Samples:
        self.settle(now)
        samples, users = Samples(self.build()), self.failing_users(now)
        samples[FAILING_USERS] = {(node,): number for node, number in users.items()}
        return samples

    def _blame(self, job: Job, failed: Sequence[str]) -> None:
        self._count(failed, "failed", 1)
        self._count([node for node in nodes_of(job) if node not in failed], "other", 1)
        for node in failed:
            self.failures.note(job, NODE_FAULTS[0], [node])

    def _count(self, nodes: Sequence[str], outcome: str, runs: int) -> None:
        own = _NODE_COLUMNS.get(outcome, _NODE_COLUMNS["other"])
        amounts = [(column, runs if column is own else 0) for column in _NODE_COLUMNS.values()]
        for node in nodes:  # nodes are the administrator's, so each is a user of its own here
            self.sums.add((node,), node, amounts)


def _show_listing(ledger: Ledger, history: History, queue: Queue) -> History:
    ledger.use(NodeEndings, lambda tally: tally.see(queue))
    return history


async def _take_listing(scrape: Scrape, ledger: Ledger, history: History, queue: Queue) -> History:
    return await scrape.update(_show_listing, ledger, history, queue)


_WITH_LISTING = step(_take_listing, LEDGER, HISTORY, QUEUE)
NODES_COLLECTOR = counting("queue", NodeEndings, privacy.ACCOUNTING_TOTALS, after=_WITH_LISTING)


# A command has no ledger. It looks back in these steps, and stops once it has enough runs.
_HOURS_BACK = (0, 1, 6, 24)
ENOUGH_RUNS, MOST_RUNS = 2000, 20_000


async def _latest_endings(archive: Archive) -> Reading[list[Job]]:
    now, jobs = int(time.time()) + 1, []
    with contextlib.suppress(NotOfferedError, TooManyRowsError):
        for near, far in itertools.pairwise(_HOURS_BACK):
            query = RunQuery(now - 3600 * far, now - 3600 * near, CLOSED_STATES, max_rows=MOST_RUNS)
            jobs += [run.job for run in (await archive.records(query)).value]
            if len(jobs) >= ENOUGH_RUNS:
                break
    return Reading(list(jobs))


def _by_records(queue: Queue, accounted: list[Job]) -> dict[str, int]:
    failures = QuickFailures()
    failures.note_all([*accounted, *queue.placed])
    return failures.users_by_node(queue.time, queue.placed)


def _by_ledger(ledger: Ledger, history: History) -> dict[str, int]:
    return ledger.use(NodeEndings, lambda tally: tally.failing_users(history.time))


async def _failing_users(scrape: Scrape, queue: Queue, withheld: Withheld) -> dict[str, int] | None:
    if "node" in withheld.labels or not withheld.has_totals:
        return None
    if scrape.has(SERVING):
        ledger, history = await scrape.get(LEDGER), await scrape.get(_WITH_LISTING)
        return await scrape.update(_by_ledger, ledger, history) if ledger and history else None
    accounted, sources = None, await scrape.get(lookup.SOURCES)
    if sources and not queue.is_partial and (archive := await scrape.get(lookup.ARCHIVE)):
        read = functools.partial(_latest_endings, archive)
        accounted = await scrape.read(Source("accounting", read, sources, Policy()))
    return await scrape.build(_by_records, queue, accounted or [])


# The figure of slurm_node_failing_users for a report, in a server or in a command.
FAILING_USERS_BY_NODE = step(
    _failing_users,
    QUEUE,
    privacy.JOBS,
    also=[inputs.WHOLE_CLUSTER, optional(_WITH_LISTING), optional(lookup.ARCHIVE)],
)
