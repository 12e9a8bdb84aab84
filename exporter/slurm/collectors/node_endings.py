"""How the runs on each node ended, and which nodes make jobs fail."""

import contextlib
from collections.abc import Collection

from exporter.core.collector import Collector
from exporter.core.metrics import Labels, Samples, Table, label_text
from exporter.slurm import privacy
from exporter.slurm.history.inputs import Count, Counted, History
from exporter.slurm.history.quick_failures import QuickFailures
from exporter.slurm.history.tally import Limits, Tally
from exporter.slurm.model import Job
from exporter.slurm.parse.ranges import expand_hosts

MAX_NODES = 20_000

_node = Table("queue", "node")
ENDED = _node.counter(
    "slurm_node_jobs_ended_total",
    "Jobs that ended on this node. The outcome is completed, failed (which includes node_fail and "
    "boot_fail) or other. A job counts on each of its nodes (JobState, NodeList).",
    "outcome",
)
FAILING_USERS = _node.gauge(
    "slurm_node_failing_users",
    "The number of users whose jobs failed on this node within 2 minutes of their start, in the "
    "last 30 minutes. A job that then completes there resets it. Users whose jobs also fail "
    "elsewhere are left out. It is absent when it is 0 (JobState, NodeList).",
)

_FAILED = ("failed", "node_fail", "boot_fail")
_COLUMNS = {outcome: (ENDED, (outcome,)) for outcome in ("completed", "failed", "other")}


class NodeEndings(Tally):
    name = "node_endings"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits._replace(groups=MAX_NODES))
        self.failures = QuickFailures()

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return ("",)

    def meet_nodes(self, node_lists: Collection[str]) -> None:
        for node in dict.fromkeys(node for each in node_lists for node in _nodes(each)):
            self.sums.open((node,), node, _COLUMNS.values())

    def ended(self, job: Job, state: str, runs: int) -> None:
        if not job.node_list:
            return
        outcome = "failed" if state in _FAILED else state if state == "completed" else "other"
        amounts = [(column, runs if name == outcome else 0) for name, column in _COLUMNS.items()]
        nodes = _nodes(job.node_list)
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
    now, samples = count.occasion.time, count.build().extended()
    users = count.ledger.use(NodeEndings, lambda tally: tally.failures.users_by_node(now))
    samples[FAILING_USERS] = {(node,): number for node, number in users.items()}
    return samples


COLLECTOR = Collector("queue", inputs=[Counted(NodeEndings)], privacy=privacy.JOBS, build=build)
