"""Runs that started and ended: how long they waited and ran, and how they ended on each node."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from exporter.core.counters import Buckets
from exporter.core.inputs import derived
from exporter.core.metrics import OMITTED, Labels, Samples, Table, label_text
from exporter.core.target import Collector
from exporter.slurm import privacy
from exporter.slurm.accounting import Accounted, Amounts
from exporter.slurm.cluster import Node
from exporter.slurm.ledger.history import HISTORY, LEDGER, History, counting
from exporter.slurm.ledger.ledger import Ledger
from exporter.slurm.ledger.tally import STATES, Limits, Tally, first
from exporter.slurm.model import WAITING_STATES, Job, RunKey, run_key
from exporter.slurm.parse.ranges import expand_hosts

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


COLLECTOR = counting("queue", Endings, privacy.JOBS)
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


RUNTIMES_COLLECTOR = counting("queue", Runtimes, privacy.JOBS)


WAIT = Table("queue", "partition qos size").histogram(
    "slurm_queue_wait_seconds",
    "How long jobs waited, from when they were eligible until they started. The label size is the "
    "job's number of CPUs: 1, 2-8, 9-64, 65-512 or 513+ (EligibleTime, StartTime).",
)

_MINUTES = (1, 2, 5, 10, 15, 30)
_HOURS = (1, 2, 4, 8, 12, 24, 48, 72, 168)
_WAIT_BUCKETS = Buckets(WAIT, (10, 30, *(60 * m for m in _MINUTES), *(3600 * h for h in _HOURS)))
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
        if job.start_time and job.eligible_time:
            waited = _WAIT_BUCKETS.observe(max(0, job.start_time - job.eligible_time))
            self.sums.add(_labels(job), job.user, waited)


def _labels(job: Job) -> Labels:
    cpus = job.resources.cpus
    size = next((name for most, name in _SIZES.items() if cpus <= most), "513+") if cpus else ""
    return first(job.partition), first(job.qos), size


WAITS_COLLECTOR = counting("queue", Waits, privacy.JOBS)


QUICK_SECONDS = 120
REMEMBERED_SECONDS = 1800
MAX_JOB_NODES = 16  # a larger job says little about any one of its nodes
_SEVERAL = 3

_Ending = tuple[str, tuple[str, ...]]  # a user, and the nodes of a run


class QuickFailures:
    """Counts users, not jobs, so that one user's array can neither blame a node nor hide one."""

    def __init__(self) -> None:
        self._failed: dict[_Ending, int] = {}  # when the last such run ended
        self._completed: dict[_Ending, int] = {}
        self._worked: dict[str, int] = {}  # by node, the latest start of a run that completed

    def note(self, job: Job, nodes: Sequence[str], *, has_failed: bool) -> None:
        start, end, ending = job.start_time, job.end_time, (job.user, tuple(nodes))
        if not (start and end and 0 < len(nodes) <= MAX_JOB_NODES):
            return
        if not has_failed:
            self._completed[ending] = max(end, self._completed.get(ending, 0))
            for node in nodes:
                self._worked[node] = max(start, self._worked.get(node, 0))
        elif end - start <= QUICK_SECONDS:
            self._failed[ending] = max(end, self._failed.get(ending, 0))

    def users_by_node(self, now: float) -> dict[str, int]:
        """For each suspect node, the number of users whose failures point to it."""
        since = now - REMEMBERED_SECONDS
        self._failed = {each: end for each, end in self._failed.items() if end > since}
        self._completed = {each: end for each, end in self._completed.items() if end > since}
        failed, completed = _Places(list(self._failed)), _Places(list(self._completed))
        suspects: dict[str, set[str]] = defaultdict(set)
        for (user, nodes), end in self._failed.items():
            for node in nodes:
                is_own_fault = failed.elsewhere(user, node) > completed.elsewhere(user, node)
                if end >= self._worked.get(node, 0) and not is_own_fault:
                    suspects[node].add(user)
        # Where most users fail on the other nodes too, the cause is something that all share.
        return {
            node: len(users)
            for node, users in suspects.items()
            if failed.users_elsewhere(node) < max(_SEVERAL, completed.users_elsewhere(node) + 1)
        }


class _Places:
    """The different sets of nodes on which each user's runs ended in one way."""

    def __init__(self, endings: Sequence[_Ending]) -> None:
        self._all = Counter(user for user, _ in endings)
        self._with = Counter((user, node) for user, nodes in endings for node in nodes)
        self._only_with = Counter(
            node for (user, node), number in self._with.items() if number == self._all[user]
        )

    def elsewhere(self, user: str, node: str) -> int:
        return self._all[user] - self._with[user, node]

    def users_elsewhere(self, node: str) -> int:
        return len(self._all) - self._only_with[node]


MAX_NODES = 20_000
PATIENCE = 300  # seconds for which we wait to hear which of a run's nodes failed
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
    "The number of users whose jobs failed on this node within 2 minutes of their start, in the "
    "last 30 minutes. A job that then completes there resets it. Users whose jobs also fail "
    "elsewhere are left out. It is absent when it is 0 (JobState, NodeList).",
)

_NODE_FAULTS = ("node_fail", "boot_fail")
_NODE_COLUMNS = {outcome: (NODE_ENDED, (outcome,)) for outcome in ("completed", "failed", "other")}


class NodeEndings(Tally):
    name = "node_endings"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits._replace(groups=MAX_NODES))
        self.failures = QuickFailures()
        # Runs that one of their nodes ended, with the time at which we began to wait for its name.
        self._unexplained: dict[RunKey, tuple[Job, float | None]] = {}

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return ("",)

    def meet_nodes(self, node_lists: Collection[str]) -> None:
        for node in dict.fromkeys(node for each in node_lists for node in _nodes(each)):
            self.sums.open((node,), node, _NODE_COLUMNS.values())

    def ended(self, job: Job, state: str, runs: int) -> None:
        if not job.node_list:
            return
        nodes = _nodes(job.node_list)
        if state not in _NODE_FAULTS:
            self._count(job, nodes, state if state in ("completed", "failed") else "other", runs)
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
            end, own = job.end_time or until, _nodes(job.node_list)
            if failed := [node for node in own if abs(down.get(node, 0) - end) <= _SAME_MOMENT]:
                del self._unexplained[key]
                self._blame(job, failed)

    def settle(self, now: float) -> None:
        """A run whose failed node never becomes known counts against none."""
        for key, (job, since) in list(self._unexplained.items()):
            if since is None:
                self._unexplained[key] = job, now
            elif now - since > PATIENCE:
                del self._unexplained[key]
                self._blame(job, [])

    def serve(self, now: float) -> Samples:
        self.settle(now)
        samples, users = self.build().extended(), self.failures.users_by_node(now)
        samples[FAILING_USERS] = {(node,): number for node, number in users.items()}
        return samples

    def _blame(self, job: Job, failed: Sequence[str]) -> None:
        self._count(job, failed, "failed", 1)
        self._count(job, [node for node in _nodes(job.node_list) if node not in failed], "other", 1)

    def _count(self, job: Job, nodes: Sequence[str], outcome: str, runs: int) -> None:
        amounts = [
            (column, runs if name == outcome else 0) for name, column in _NODE_COLUMNS.items()
        ]
        for node in nodes:  # nodes are the administrator's, so each is a user of its own here
            self.sums.add((node,), node, amounts)
        if outcome != "other":
            self.failures.note(job, nodes, has_failed=outcome == "failed")


def _nodes(node_list: str) -> list[str]:
    with contextlib.suppress(ValueError):  # a host list past its limit
        return list(map(label_text, expand_hosts(node_list)))
    return []


NODES_COLLECTOR = counting("queue", NodeEndings, privacy.JOBS)
