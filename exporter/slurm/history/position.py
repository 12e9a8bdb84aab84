"""What the ledger needs in order to go on after a restart. This is the stored format."""

from msgspec import Struct

from exporter.core.sums import Unshown
from exporter.slurm.history.cursor import Cursor
from exporter.slurm.history.departures import Departure
from exporter.slurm.history.marks import MarkKey, Marks, Tasks
from exporter.slurm.history.meters import Meter
from exporter.slurm.history.runs import Part
from exporter.slurm.model import Job

StoredMarks = list[tuple[MarkKey, tuple[int, int]]]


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


class StoredDeparture(Struct, gc=False, array_like=True):
    job: StoredJob
    tasks: Tasks
    state: str
    since: int

    @classmethod
    def of(cls, departure: Departure) -> "StoredDeparture":
        return cls(StoredJob.of(departure.job), departure.tasks, departure.state, departure.since)

    def restored(self) -> Departure:
        return Departure(self.job.restored(), self.tasks, self.state, self.since)


class Position(Struct):
    """Counters start again at 0. `unshown` has what was counted but not yet served."""

    began: int
    horizon: int
    listed_until: int
    cursor: Cursor
    nodes_until: int | None = None
    ended: StoredMarks = []
    accounted: StoredMarks = []
    measured: StoredMarks = []
    meters: list[StoredMeter] = []
    departures: list[StoredDeparture] = []
    cancelled_ranges: list[StoredDeparture] = []
    unshown: dict[str, list[Unshown]] = {}

    @classmethod
    def at(cls, now: float) -> "Position":
        """Of a ledger that counts from now on."""
        began = int(now)
        return cls(began, began, began, Cursor(began, began))


def stored(marks: Marks) -> StoredMarks:
    return list(marks.entries.items())
