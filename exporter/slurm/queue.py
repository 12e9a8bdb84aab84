"""One reading of the jobs."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.parse import values

CLOCK_WIDTH, PRIORITY_WIDTH = 12, 10


class Clocks(NamedTuple):
    """Each job's run time and priority, as squeue printed them, in `width` bytes.

    These two change by themselves. They are kept beside the records, so that a job's record stays
    the same object from one listing to the next, and they are parsed only where they are needed.
    """

    text: bytearray
    width: int


class Queue(Struct, frozen=True, eq=False, dict=True, weakref=True):
    """The jobs at one time. `serial` orders readings, which the clock cannot be trusted to."""

    jobs: list[Job]
    time: float
    serial: int = field(default_factory=itertools.count().__next__)
    has_details: bool = True  # names, time limits, exit codes and priorities
    is_partial: bool | None = False  # PrivateData hides some jobs; None if that is not known
    clocks: Clocks | None = None  # in the order of `jobs`; without it, the records have them

    @cached_property
    def placed(self) -> list[Job]:
        """The jobs that hold or held nodes."""
        return [job for job in self.jobs if job.node_list]

    def run_time(self, job: Job) -> int | None:
        """Of one of this queue's records, less suspensions."""
        if self.clocks and job.start_time and job.state in RUNNING_STATES:
            return _run_time(self._clock(job, self.clocks))
        return job.run_time

    def current(self, jobs: Iterable[Job]) -> list[Job]:
        """Copies of some of this queue's records, with their run time and priority filled in."""
        if not (clocks := self.clocks):
            return list(jobs)
        copies = []
        for job in jobs:
            clock = self._clock(job, clocks)
            is_running = job.start_time and job.state in RUNNING_STATES
            run_time = _run_time(clock) if is_running else job.run_time
            priority = values.integer(clock[CLOCK_WIDTH:].lstrip())
            copies.append(replace(job, run_time=run_time, priority=priority))
        return copies

    def priorities(self, jobs: Iterable[Job]) -> list[int]:
        """Of some of this queue's records, much faster than `current`. 0 where it is not known."""
        if not self.clocks:
            return [job.priority or 0 for job in jobs]
        (text, width), places = self.clocks, self._places
        ends = ((places[id(job)] + 1) * width for job in jobs)
        cells = (text[end - PRIORITY_WIDTH : end].lstrip() for end in ends)
        return [int(cell) if cell.isdigit() else 0 for cell in cells]

    def changes(self, since: "Queue | None") -> tuple[list[Job], list[Job]]:
        """The records that are new, and those that are gone. A changed job is in both."""
        if since is None:
            return self.jobs, []
        if since not in self._changes:
            old, new = since._places, self._places
            added = [self.jobs[new[each]] for each in itertools.filterfalse(old.__contains__, new)]
            all_stayed = len(old) == len(new) - len(added)
            gone = () if all_stayed else itertools.filterfalse(new.__contains__, old)
            self._changes[since] = added, [since.jobs[old[each]] for each in gone]
        return self._changes[since]

    def _clock(self, job: Job, clocks: Clocks) -> str:
        start = self._places[id(job)] * clocks.width
        return clocks.text[start : start + clocks.width].decode(errors="replace")

    @cached_property
    def _changes(self) -> "WeakKeyDictionary[Queue, tuple[list[Job], list[Job]]]":
        return WeakKeyDictionary()

    @cached_property
    def _places(self) -> dict[int, int]:
        """Where each record is in `jobs`, by its identity."""
        return dict(zip(map(id, self.jobs), itertools.count()))


def _run_time(clock: str) -> int | None:
    return values.seconds(clock[:CLOCK_WIDTH].lstrip())
