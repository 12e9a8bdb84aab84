"""One reading of the jobs."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from exporter.slurm.model import Job

PRIORITY_WIDTH = 10


class Clocks(NamedTuple):
    """Each job's run time and priority, which change by themselves.

    They are kept beside the records, so that a job's record stays the same object from one listing
    to the next.
    """

    run_times: Mapping[int, int | None]  # of the running jobs, by id
    priorities: bytearray  # as squeue printed them, in the order of the queue's jobs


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
        return self.clocks.run_times.get(job.id, job.run_time) if self.clocks else job.run_time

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
        starts, text = dict.fromkeys((job.id for job in jobs), 0), self.clocks.priorities
        for job, start in zip(self.jobs, itertools.count(0, PRIORITY_WIDTH)):
            if job.id in starts:
                starts[job.id] = start
        cells = (text[(start := starts[job.id]) : start + PRIORITY_WIDTH].lstrip() for job in jobs)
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
    def _changes(self) -> "WeakKeyDictionary[Queue, tuple[list[Job], list[Job]]]":
        return WeakKeyDictionary()


def _without(jobs: list[Job], others: list[Job]) -> list[Job]:
    identities = set(map(id, others))
    return [job for job in jobs if id(job) not in identities]
