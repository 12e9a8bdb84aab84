"""One reading of the jobs."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.parse import values

CLOCK_WIDTH, PRIORITY_WIDTH = 12, 10
CLOCKS_WIDTH = CLOCK_WIDTH + PRIORITY_WIDTH


class Clocks(NamedTuple):
    """Each job's run time and priority, as squeue printed them.

    These two change by themselves. They are kept beside the records, so that a job's record stays
    the same object from one listing to the next, and they are parsed only where they are needed.
    """

    text: bytes  # in the order of the queue's jobs
    places: dict[int, int]  # where the bytes of each job that has started begin, by job id


class Changes(NamedTuple):
    """What became of one list of records in the next. A changed job is added and removed."""

    before: list[Job]
    after: list[Job]
    added: list[Job]
    removed: list[Job]


class Queue(Struct, frozen=True, eq=False, dict=True, weakref=True):
    """The jobs at one time. `serial` orders readings, which the clock cannot be trusted to."""

    jobs: list[Job]
    time: float
    serial: int = field(default_factory=itertools.count().__next__)
    has_details: bool = True  # names, time limits, exit codes and priorities
    is_partial: bool | None = False  # PrivateData hides some jobs; None if that is not known
    clocks: Clocks | None = None  # without it, the records have them
    known_changes: Changes | None = None  # a parser can tell them while squeue still prints

    @cached_property
    def placed(self) -> list[Job]:
        """The jobs that hold or held nodes."""
        return [job for job in self.jobs if job.node_list]

    def run_time(self, job: Job) -> int | None:
        """Of one of this queue's records, less suspensions."""
        if not (self.clocks and job.start_time and job.state in RUNNING_STATES):
            return job.run_time
        text, places = self.clocks
        end = (start := places[job.id]) + CLOCK_WIDTH
        minutes, seconds = _minutes_in_seconds(text[start : end - 2]), text[end - 2 : end]
        return minutes + int(seconds) if minutes is not None and seconds.isdigit() else None

    def current(self, jobs: Iterable[Job]) -> list[Job]:
        """Copies of some of this queue's records, with their run time and priority filled in."""
        if not self.clocks:
            return list(jobs)
        jobs = list(jobs)
        return [
            replace(job, run_time=self.run_time(job), priority=priority)
            for job, priority in zip(jobs, self.priorities(jobs), strict=True)
        ]

    def priorities(self, jobs: Sequence[Job]) -> list[int | None]:
        """Of some of this queue's records, much faster than `current`."""
        if not self.clocks:
            return [job.priority for job in jobs]
        text, places = self.clocks
        if not all(job.start_time for job in jobs):
            places = self._places_of_all
        starts = (places[job.id] for job in jobs)
        cells = (text[start + CLOCK_WIDTH : start + CLOCKS_WIDTH].lstrip() for start in starts)
        return [int(cell) if cell.isdigit() else None for cell in cells]

    def changes(self, since: "Queue | None") -> tuple[list[Job], list[Job]]:
        """The records that are new, and those that are gone. A changed job is in both."""
        if since is None:
            return self.jobs, []
        known = self.known_changes
        if known and known.before is since.jobs and known.after is self.jobs:
            return known.added, known.removed
        if since not in self._changes:
            self._changes[since] = _without(self.jobs, since.jobs), _without(since.jobs, self.jobs)
        return self._changes[since]

    @cached_property
    def _places_of_all(self) -> dict[int, int]:
        return dict(zip(map(attrgetter("id"), self.jobs), itertools.count(0, CLOCKS_WIDTH)))

    @cached_property
    def _changes(self) -> "WeakKeyDictionary[Queue, tuple[list[Job], list[Job]]]":
        return WeakKeyDictionary()


def _without(jobs: list[Job], others: list[Job]) -> list[Job]:
    identities = set(map(id, others))
    return [job for job in jobs if id(job) not in identities]


@lru_cache(maxsize=1 << 14)
def _minutes_in_seconds(clock: bytes) -> int | None:
    """`1:05:` gives 3900. Far more jobs share this than the whole clock."""
    seconds = values.duration(clock.decode(errors="replace").lstrip() + "00")
    return None if seconds is None else int(seconds)
