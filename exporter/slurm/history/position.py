"""What the ledger needs in order to go on after a restart. This is the stored format."""

from msgspec import Struct

from exporter.core.sums import Unshown
from exporter.slurm.history.cursor import Cursor
from exporter.slurm.history.departures import UnsettledRuns
from exporter.slurm.history.marks import BlockKey, RunSet, Tasks
from exporter.slurm.history.meters import Meter
from exporter.slurm.history.runs import Part
from exporter.slurm.model import Job

StoredRunSet = list[tuple[BlockKey, tuple[int, int]]]


class StoredJob(Struct, gc=False, array_like=True):
    """The fields of a `Job` that counting needs. A comment is not among them."""

    id: int
    state: str
    user: str
    account: str
    partition: str
    name: str
    node_list: str
    restarts: int | None
    array_job_id: int | None
    array_task_id: str
    tasks: int | None
    submit_time: int | None
    start_time: int | None
    end_time: int | None

    @classmethod
    def of(cls, job: Job) -> "StoredJob":
        return cls(*[getattr(job, field) for field in cls.__struct_fields__])

    def restored(self) -> Job:
        return Job(**{field: getattr(self, field) for field in self.__struct_fields__})


class StoredMeter(Struct, gc=False, array_like=True):
    job: StoredJob
    parts: list[Part]
    suspended_before: int
    ended_at: int | None
    is_accounted: bool

    @classmethod
    def of(cls, meter: Meter) -> "StoredMeter":
        parts = [Part(part.start, part.end, part.seconds, part.size) for part in meter.parts]
        job = StoredJob.of(meter.job)
        return cls(job, parts, meter.suspended_before, meter.ended_at, meter.is_accounted)

    def restored(self) -> Meter:
        job = self.job.restored()
        return Meter(job, self.parts, self.suspended_before, self.ended_at, self.is_accounted)


class StoredUnsettledRuns(Struct, gc=False, array_like=True):
    job: StoredJob
    tasks: Tasks
    state: str
    since: int

    @classmethod
    def of(cls, runs: UnsettledRuns) -> "StoredUnsettledRuns":
        return cls(StoredJob.of(runs.job), runs.tasks, runs.state, runs.since)

    def restored(self) -> UnsettledRuns:
        return UnsettledRuns(self.job.restored(), self.tasks, self.state, self.since)


class Position(Struct):
    """How far a ledger has counted, with the runs that it must still remember.

    Counters start again at 0, so of their values only `unshown` is stored: what was counted but
    not yet served. The names of the fields are the keys of the state file.
    """

    began: int
    horizon: int
    listed_until: int
    cursor: Cursor
    nodes_until: int | None = None
    ended: StoredRunSet = []
    accounted: StoredRunSet = []
    measured: StoredRunSet = []
    meters: list[StoredMeter] = []
    departures: list[StoredUnsettledRuns] = []
    cancelled_ranges: list[StoredUnsettledRuns] = []
    unshown: dict[str, list[Unshown]] = {}
    slurm_time: int = 0  # the latest time in a record of Slurm's; 0.2.0 did not store it

    @classmethod
    def at(cls, now: float) -> "Position":
        """Of a ledger that counts from now on."""
        began = int(now)
        return cls(began, began, began, Cursor(began, began))


def stored(runs: RunSet) -> StoredRunSet:
    return list(runs.entries.items())
