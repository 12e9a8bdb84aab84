"""What a way to reach Slurm can provide."""

import asyncio
import enum
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from exporter.core.source import Read, Reading
from exporter.core.span import Span
from exporter.slurm.accounting import Accounted, RunQuery
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import Query
from exporter.slurm.job_texts import JobTexts
from exporter.slurm.model import Allocation, Job, Queue
from exporter.slurm.parse.controller import Pings
from exporter.slurm.parse.events import Events
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.parse.sstat import StepUsage

T = TypeVar("T")
Raw = TypeVar("Raw")

Role = Literal["ordinary", "coordinator", "operator"]


class Ability(enum.Enum):
    LIVE = "the present jobs, the configuration and accounting"
    ACCOUNTING_PRIVACY = "what slurmdbd's PrivateData hides"
    NODE_EVENTS = "when nodes were down or drained"
    USAGE = "what running jobs use"
    USAGE_BY_HELPER = "the same for every user's jobs, asked for by SlurmUser"
    JOB_DETAILS = "what a listing lacks of a job: the details for a probe"


class Reader(NamedTuple, Generic[T]):
    source_name: str
    read: Read[T]


def make_reader(
    source_name: str, fetch: Callable[[], Awaitable[Raw]], parse: Callable[[Raw], Reading[T]]
) -> Reader[T]:
    """Parses in a thread, so that a large reply holds up no other source."""

    async def read() -> Reading[T]:
        return await asyncio.to_thread(parse, await fetch())

    return Reader(source_name, read)


class Backend:
    """One way to reach Slurm. It only asks and parses: when to ask is its callers' decision.

    A subclass declares its `abilities`, and overrides the methods under each of them. No other
    method is called. Each raises SourceError if it fails.
    """

    abilities: frozenset[Ability] = frozenset()
    slow_at_once = 4  # how many slow queries one scrape may read

    def reader(self, query: Query[T]) -> Reader[T] | None:
        """None if this backend cannot answer the query."""
        raise NotImplementedError

    async def close(self) -> None:
        """Ends whatever is still running."""

    # LIVE

    jobs_source_name: str
    config_source_name: str
    accounting_source_name: str
    ping_source_name: str
    allocations_source_name: str

    async def jobs(self, detail: Detail, user: str | None) -> Reading[Queue]:
        raise NotImplementedError

    async def jobs_by_id(self, job_id: int) -> Reading[Queue]:
        """One job, or all records of an array or a heterogeneous job, with no dump of the queue."""
        raise NotImplementedError

    async def allocations(self, jobs: Sequence[Job]) -> dict[int, tuple[Allocation, ...]]:
        """By job id, for those that still run as listed. More than one job may cost a dump of all.

        A backend that has no such dump answers for the first job only.
        """
        raise NotImplementedError

    async def config(self) -> SlurmConfig:
        raise NotImplementedError

    async def pings(self) -> Reading[Pings]:
        """Which controllers answer. Where reading the configuration told that, it asks nothing."""
        raise NotImplementedError

    async def is_operator(self, account: str) -> bool | None:
        raise NotImplementedError

    async def client_version(self) -> str | None:
        """The release of the programs that ask, where that can differ from the controller's."""
        return None

    async def records(self, query: RunQuery) -> Reading[list[Accounted]]:
        raise NotImplementedError

    async def listed_texts(self, job_id: int) -> dict[int, JobTexts]:
        """By job id, of the records that `jobs_by_id` gives. They are private: for commands."""
        raise NotImplementedError

    async def accounted_texts(self, job_ids: Sequence[str]) -> dict[int, JobTexts]:
        """The same from accounting, for ids such as `12` and `12_3`."""
        raise NotImplementedError

    # ACCOUNTING_PRIVACY

    can_act_as_nobody = False

    async def accounting_is_public(self) -> bool | None:
        """By slurmdbd's own word; None if it does not tell."""
        raise NotImplementedError

    async def accounting_role(self) -> Role:
        raise NotImplementedError

    async def accounted_jobs_of_others(
        self, job_ids: Sequence[str] = (), *, seconds: int = 0, as_nobody: bool = False
    ) -> list[str]:
        """The ids of the other users' jobs that it shows: of these, or else of the last seconds."""
        raise NotImplementedError

    # NODE_EVENTS

    async def events(self, cluster: str, span: Span, *, as_nobody: bool = False) -> Events:
        """Those that touch the range. slurmrestd has no path for them, up to Slurm 26.05."""
        raise NotImplementedError

    # USAGE

    async def steps(self, job: Job) -> list[StepUsage]:
        """What each running step of the job has used."""
        raise NotImplementedError

    # JOB_DETAILS

    async def details(self, job: Job) -> Reading[Job]:
        """The job with its `details`, its `allocations` and all of its `wait`."""
        raise NotImplementedError
