"""A job's id as a person types it."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from exporter.slurm.model import Job
from exporter.slurm.parse.ranges import index_ranges

_JOB_ID = re.compile(r"([0-9]{1,10})(?:([_+ ])([0-9]{1,7}))?")
_LARGEST = 0xFFFFFFFD  # Slurm's commands would read a larger number as another job's


class JobId(NamedTuple):
    """`12`, the array task `12_3`, or the component `12+1`."""

    number: int
    kind: str = ""
    part: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """ValueError, with a sentence, if it is no id. A URL turns a `+` into a space."""
        found = _JOB_ID.fullmatch(text)
        if not found or not 0 < int(found[1]) <= _LARGEST:
            raise ValueError("job must be 12, an array task 12_3 or a component 12+1")
        return cls(int(found[1]), (found[2] or "").replace(" ", "+"), int(found[3] or 0))

    def __str__(self) -> str:
        return f"{self.number}{self.kind}{self.part}" if self.kind else str(self.number)

    def select(self, jobs: Iterable[Job]) -> list[Job]:
        """The records that it names. A plain id names all of an array or a heterogeneous job."""
        number = self.number
        if self.kind == "_":
            return [job for job in jobs if job.array_job_id == number and self._holds(job)]
        if self.kind:  # components take their ids in order, all at once
            return [j for j in jobs if j.het_job_id == number and j.id == number + self.part]
        return [j for j in jobs if number in (j.id, j.array_job_id, j.het_job_id)]

    def own(self, selected: list[Job]) -> Job | None:
        """Of the records that it names, the one whose id it is."""
        return next((job for job in selected if self.kind or job.id == self.number), None)

    def _holds(self, job: Job) -> bool:
        ranges = index_ranges(job.array_task_id) if job.tasks and job.array_task_id else ()
        return any(self.part in each for each in ranges)
