"""One reading of the jobs."""

import itertools
from functools import cached_property
from weakref import WeakKeyDictionary

from msgspec import Struct, field

from exporter.slurm.model import Job


class Queue(Struct, frozen=True, eq=False, dict=True, weakref=True):
    """One reading of the jobs. `serial` orders readings, which the clock cannot be trusted to."""

    jobs: list[Job]
    time: float
    serial: int = field(default_factory=itertools.count().__next__)

    @cached_property
    def placed(self) -> list[Job]:
        """The jobs that hold or held nodes."""
        return [job for job in self.jobs if job.node_list]

    def changes(self, since: "Queue | None") -> tuple[list[Job], list[Job]]:
        """The records that are new, and those that are gone. A changed job is in both."""
        if since is None:
            return self.jobs, []
        if since not in self._changes:
            old, new = since._by_identity, self._by_identity
            added = [new[each] for each in itertools.filterfalse(old.__contains__, new)]
            all_stayed = len(old) == len(new) - len(added)
            gone = () if all_stayed else itertools.filterfalse(new.__contains__, old)
            self._changes[since] = added, [old[each] for each in gone]
        return self._changes[since]

    @cached_property
    def _changes(self) -> "WeakKeyDictionary[Queue, tuple[list[Job], list[Job]]]":
        return WeakKeyDictionary()

    @cached_property
    def _by_identity(self) -> dict[int, Job]:
        return dict(zip(map(id, self.jobs), self.jobs, strict=True))
