"""How the runs on each node ended, and which nodes make jobs fail."""

import contextlib
from collections.abc import Collection, Sequence

from exporter.core.collector import Collector
from exporter.core.metrics import Labels, Samples, Table, label_text
from exporter.slurm import privacy
from exporter.slurm.cluster_model import Node
from exporter.slurm.history.inputs import Count, Counted, History
from exporter.slurm.history.quick_failures import QuickFailures
from exporter.slurm.history.runs import Accounted, RunKey, run_key
from exporter.slurm.history.tally import Limits, Tally
from exporter.slurm.model import Job
from exporter.slurm.parse.ranges import expand_hosts

MAX_NODES = 20_000
PATIENCE = 300  # seconds for which we wait to hear which of a run's nodes failed
_SAME_MOMENT = 60  # seconds between a node going down and the end of its runs

_node = Table("queue", "node")
ENDED = _node.counter(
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
_COLUMNS = {outcome: (ENDED, (outcome,)) for outcome in ("completed", "failed", "other")}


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
            self.sums.open((node,), node, _COLUMNS.values())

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

    def _blame(self, job: Job, failed: Sequence[str]) -> None:
        self._count(job, failed, "failed", 1)
        self._count(job, [node for node in _nodes(job.node_list) if node not in failed], "other", 1)

    def _count(self, job: Job, nodes: Sequence[str], outcome: str, runs: int) -> None:
        amounts = [(column, runs if name == outcome else 0) for name, column in _COLUMNS.items()]
        for node in nodes:  # nodes are the administrator's, so each is a user of its own here
            self.sums.add((node,), node, amounts)
        if outcome != "other":
            self.failures.note(job, nodes, has_failed=outcome == "failed")


def _nodes(node_list: str) -> list[str]:
    with contextlib.suppress(ValueError):  # a host list past its limit
        return list(map(label_text, expand_hosts(node_list)))
    return []


def build(count: Count) -> Samples:
    assert isinstance(count.occasion, History)
    now = count.occasion.time
    count.ledger.use(NodeEndings, lambda tally: tally.settle(now))
    samples = count.build().extended()
    users = count.ledger.use(NodeEndings, lambda tally: tally.failures.users_by_node(now))
    samples[FAILING_USERS] = {(node,): number for node, number in users.items()}
    return samples


COLLECTOR = Collector("queue", inputs=[Counted(NodeEndings)], privacy=privacy.JOBS, build=build)
