"""Asks slurmctld, once a run and within a budget, which GPUs a job holds."""

import asyncio
import time
from collections.abc import Iterable, Sequence

from exporter.core.background import Tasks
from exporter.core.errors import SourceError
from exporter.core.source import Reading, Sources
from exporter.slurm.backends.commands import Commands
from exporter.slurm.budget import Budget
from exporter.slurm.model import Allocation, Job
from exporter.slurm.parse.marked_jobs import MarkedJobs
from exporter.slurm.parse.values import new_separator

# One dump of all jobs is cheaper than a backlog of this many minutes of single calls.
BACKLOG_MINUTES = 10
DUMP_INTERVAL = 300

Run = tuple[int, int | None, str]


def run_of(job: Job) -> Run:
    """Changes when the job is requeued or resized."""
    return job.id, job.start_time, job.node_list


def selector(job: Job) -> str:
    """What names this record alone: the plain id of an array's last task names the whole array."""
    is_task = job.array_job_id and job.array_task_id.isdecimal()
    return f"{job.array_job_id}_{job.array_task_id}" if is_task else str(job.id)


class Placer:
    def __init__(self, commands: Commands, sources: Sources, calls_per_minute: int) -> None:
        self.known: dict[Run, tuple[Allocation, ...]] = {}
        self.work = Tasks()
        self.source = sources.add("scontrol-job", self._health)
        self._commands, self._timeout = commands, sources.settings.timeout
        self._budget = Budget(calls_per_minute)
        self._unread: list[Job] = []
        self._failed: set[Run] = set()
        self._fault: str | None = None
        self._next_dump = 0.0

    def follow(self, jobs: Sequence[Job]) -> None:
        """Reads, in the background and in this order, the runs that are new; forgets all others."""
        runs = {run_of(job): job for job in jobs}
        self.known = {run: held for run, held in self.known.items() if run in runs}
        self._failed &= runs.keys()
        unread = [job for run, job in runs.items() if run not in self.known]
        self._unread = sorted(unread, key=lambda job: run_of(job) in self._failed)[::-1]
        if unread and not self.work:
            self.work.start(self._read_unread())

    async def _read_unread(self) -> None:
        while self._unread and self._budget.take():
            is_behind = len(self._unread) > BACKLOG_MINUTES * self._budget.per_minute
            if is_behind and time.monotonic() >= self._next_dump:
                self._next_dump = time.monotonic() + DUMP_INTERVAL
                await self._read(self._unread)
            else:
                job = self._unread.pop()
                self._failed.add(run_of(job))  # until it is known
                await self._read([job], selector(job))
            self._unread = [job for job in self._unread if run_of(job) not in self.known]

    async def _read(self, jobs: Iterable[Job], *which: str) -> None:
        by_id = {job.id: job for job in jobs}
        marked = MarkedJobs(by_id, new_separator())
        command = ["scontrol", "--all", "--local", "--details", "show", "job", *which]
        try:
            async with asyncio.timeout(self._timeout):
                environment = {"SLURM_TIME_FORMAT": marked.time_format}
                await self._commands.stream(marked.feed, *command, environment=environment)
            self._fault = None
        except (SourceError, OSError) as error:
            if "Invalid job id" not in str(error):  # it has ended since
                self._fault = str(error) or f"scontrol show job: no answer within {self._timeout}"
        self.known |= {run_of(by_id[job_id]): held for job_id, held in marked.found.items()}

    async def _health(self) -> Reading[None]:
        if self._fault and self._failed and not self.known:
            raise SourceError(self._fault)
        return Reading(None)
