"""How a backend is asked for accounting."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.history.runs import FINAL_STATES, Accounted
from exporter.slurm.model import Job

CLOSED_STATES = (*sorted(FINAL_STATES), "resizing")
EVER = 1_000_000  # the earliest time that Slurm reads in every form


class TooManyRowsError(SourceError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"accounting's answer has more than the limit of {limit} records")


class NotOfferedError(SourceError):
    """This way to Slurm has no accounting, whether or not the cluster has."""


class RunQuery(NamedTuple):
    """The records of the local cluster that were closed in one of `states` from `begin` to `end`.

    Without `states`, all that touch that time. `jobs` has ids such as `12`, `12_3` and `12+1`.
    Only steps that touch that time are given.
    """

    begin: int
    end: int
    states: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    user: str | None = None
    with_steps: bool = False
    max_rows: int | None = None

    @classmethod
    def of_job(cls, job_id: str, now: float, max_rows: int = 10_000) -> "RunQuery":
        """Every run that this id ever had, with its steps."""
        return cls(EVER, int(now) + 1, jobs=(job_id,), with_steps=True, max_rows=max_rows)


class Archive(NamedTuple):
    """A backend's accounting, and of it only the jobs of --slurm.user if that is set."""

    ask: Callable[[RunQuery], Awaitable[Reading[list[Accounted]]]]
    user: str | None

    async def records(self, query: RunQuery) -> Reading[list[Accounted]]:
        """A resized run has a record for each size: see `join_resized`. SourceError on a fault."""
        return await self.ask(query._replace(user=self.user))


def selector(job: Job) -> str:
    """The id that names this job alone. The last task's own id would name its whole array."""
    is_task = job.array_job_id and job.array_task_id.isdecimal()
    return f"{job.array_job_id}_{job.array_task_id}" if is_task else str(job.id)
