"""The ledger's events, and the tallies that turn them into counters."""

from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import NamedTuple

from exporter.core.counters import Sums
from exporter.core.metrics import Labels, Samples
from exporter.slurm.accounting import Accounted, Amounts
from exporter.slurm.cluster import Node
from exporter.slurm.model import ENDED_STATES, Job

STATES = (*sorted(ENDED_STATES), "requeued", "unknown")

_kind = attrgetter("state", "partition", "account", "user", "qos", "resources")
_node_list = attrgetter("node_list")


class CounterLimits(NamedTuple):
    hold: float  # how long a new series stays at 0
    groups: int  # label sets of one family


class Listener:
    """Hears each event once. The ledger calls it under its lock, so it needs none of its own."""

    def meet(self, jobs: Collection[Job]) -> None:
        """Lets series be created early: one job of each kind that is new, or still listed."""

    def meet_nodes(self, node_lists: Collection[str]) -> None:
        """The same for the nodes of those jobs."""

    def started(self, job: Job) -> None:
        """A run started."""

    def held(self, job: Job, amounts: Amounts) -> None:
        """Runs of this job's owner held so much more, as sreport counts. A correction is < 0."""

    def ended(self, job: Job, state: str, runs: int) -> None:
        """So many of the record's runs ended. It has an end time only if its figures are final."""

    def spent(self, job: Job, amounts: Amounts) -> None:
        """An ended run's resources times its run time, or a correction of that."""

    def measured(self, run: Accounted) -> None:
        """Accounting has the usage of an ended run."""

    def nodes_passed(self, nodes: Sequence[Node], since: int, until: int) -> None:
        """The nodes as they are at `until`. The reading before was at `since`."""

    def counted(self, seconds: int) -> None:
        """Accounting has been read for so many more seconds."""


class Tally(Listener):
    """A listener with one family of counters. `name` is that family's in the state file."""

    name: str
    share_of_groups = 1.0  # of `Limits.groups`

    def __init__(self, limits: CounterLimits) -> None:
        self.sums = Sums(limits.hold, int(limits.groups * self.share_of_groups), self.fold)

    @staticmethod
    def fold(labels: Labels) -> Labels:
        """The labels that a set past the limit is counted under: by default, its first alone."""
        return (labels[0], *("" for _ in labels[1:]))

    def build(self) -> Samples:
        return self.sums.build()

    def serve(self, now: float) -> Samples:
        """The series for a scrape. A tally that has gauges too adds them here."""
        return self.build()

    def memory(self) -> bytes:
        """JSON of what it must know after a restart, beside its counters. Most have nothing."""
        return b""

    def recall(self, memory: bytes) -> None:
        """Takes the `memory` of the last process."""


class Tallies(Listener, dict[str, Tally]):
    """Passes each event on to every tally."""

    def meet(self, jobs: Collection[Job]) -> None:
        one_of_each_kind = dict(zip(map(_kind, jobs), jobs, strict=True)).values()
        node_lists = dict.fromkeys(map(_node_list, jobs))
        for tally in self.values():
            tally.meet(one_of_each_kind)
            tally.meet_nodes(node_lists)

    def started(self, job: Job) -> None:
        for tally in self.values():
            tally.started(job)

    def held(self, job: Job, amounts: Amounts) -> None:
        for tally in self.values():
            tally.held(job, amounts)

    def ended(self, job: Job, state: str, runs: int) -> None:
        for tally in self.values():
            tally.ended(job, state if state in STATES else "unknown", runs)

    def spent(self, job: Job, amounts: Amounts) -> None:
        for tally in self.values():
            tally.spent(job, amounts)

    def measured(self, run: Accounted) -> None:
        for tally in self.values():
            tally.measured(run)

    def nodes_passed(self, nodes: Sequence[Node], since: int, until: int) -> None:
        for tally in self.values():
            tally.nodes_passed(nodes, since, until)

    def counted(self, seconds: int) -> None:
        for tally in self.values():
            tally.counted(seconds)


def first(names: str) -> str:
    """A job that never started may have several partitions or QOS, and counts under the first."""
    return names.partition(",")[0]
