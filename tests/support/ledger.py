"""A ledger with its tallies, fed by hand."""

from collections import Counter

import msgspec
from msgspec.structs import replace

from exporter.slurm.accounting import RecordBuilder, join_resized
from exporter.slurm.collectors import endings, hours
from exporter.slurm.collectors.endings import NodeEndings, Runtimes, Waits
from exporter.slurm.collectors.hours import AccountedUsage, NodeTime
from exporter.slurm.ledger.ledger import Ledger, Visibility
from exporter.slurm.ledger.state_file import Position
from exporter.slurm.ledger.tally import CounterLimits
from exporter.slurm.model import Job, Queue, Resources
from tests.support.slurm import exposed

TALLIES = (endings.Endings, hours.Allocated, AccountedUsage, Waits, NodeEndings, NodeTime, Runtimes)
RUNNING = Job(
    1,
    "running",
    user="u",
    partition="p",
    resources=Resources(cpus=2),
    restarts=0,
    submit_time=1001,
    eligible_time=1001,
    start_time=1002,
    node_list="c1",
)
FAILED = replace(RUNNING, state="failed", end_time=1010, run_time=8)


def record(job):
    """What accounting has of the job."""
    return RecordBuilder(replace(job, restarts=None), None, None, "", None).finish()


class Books:
    """It begins at the time 1000."""

    def __init__(self, accounting=False, hold=0, position=None, **visibility):
        self.visibility = Visibility(300, "me", accounting)._replace(**visibility)
        self.ledger = self._open(position or Position.at(1000), hold)

    def _open(self, position, hold=0):
        return Ledger(position, [kind(CounterLimits(hold, 5000)) for kind in TALLIES])

    def restart(self):
        stored = msgspec.json.encode(self.ledger.position())
        self.ledger = self._open(msgspec.json.decode(stored, type=Position))

    def listed(self, time, *jobs, is_partial=False):
        """The endings by state, after this listing."""
        self.last_runs = self.ledger.update(
            Queue(list(jobs), time, is_partial=is_partial), self.visibility
        )
        return self.ended

    def told(self, time, *jobs, backlog=0):
        """A reading of accounting, which has these records."""
        begin, is_complete = self.ledger.plan_reading(backlog, time)
        runs = join_resized([record(job) for job in jobs])
        self.ledger.account([run for run in runs if begin <= run.job.end_time <= time])
        self.ledger.has_read(time, is_complete)

    def samples(self, kind):
        return self.ledger.use(kind, kind.build)

    def exposed(self, kind):
        return exposed(self.samples(kind))

    @property
    def ended(self):
        counts = Counter()
        for labels, value in self.samples(endings.Endings).get(endings.ENDED, {}).items():
            counts[labels[-1]] += value
        return +counts

    def held(self, metric=hours.CPU_SECONDS):
        return sum(self.samples(hours.Allocated).get(metric, {}).values())

    def spent(self, metric=endings.CPU_SECONDS):
        return sum(self.samples(endings.Endings).get(metric, {}).values())
