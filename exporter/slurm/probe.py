"""One job in full, for `/probe?job=`."""

import asyncio
import re
import time
from collections.abc import Sequence

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.metrics import Samples, Table
from exporter.core.scrape import Scrape
from exporter.core.source import Reading, RefreshSettings, Source, Sources
from exporter.slurm import gpus
from exporter.slurm.backends.commands import Commands
from exporter.slurm.backends.placer import selector
from exporter.slurm.budget import Budget
from exporter.slurm.model import Details, Job
from exporter.slurm.parse import saved_jobs
from exporter.slurm.parse.marked_jobs import MarkedJobs
from exporter.slurm.parse.ranges import index_ranges
from exporter.slurm.parse.values import new_separator

DETAILS_KEPT_SECONDS = 60

FOUND = Table("job").gauge(
    "hpc_exporter_probe_job_found",
    "On /probe?job=: 1 if Slurm lists the job, 0 if not; absent if Slurm gave no reading.",
)

_JOB_ID = re.compile(r"([0-9]{1,10})(?:([_+ ])([0-9]{1,7}))?")


class ProbeRefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Query:
    """`12`, the array task `12_3`, or the component `12+1`, whose `+` a URL turns into a space."""

    def __init__(self, text: str) -> None:
        found = _JOB_ID.fullmatch(text)
        if not found:
            raise ProbeRefusedError(400, "job must be 12, an array task 12_3 or a component 12+1")
        self._id, self._kind, self._part = int(found[1]), found[2], int(found[3] or 0)

    def find(self, jobs: Sequence[Job]) -> Job | None:
        if self._kind == "_":
            fitting = (job for job in jobs if job.array_job_id == self._id and self._holds(job))
        elif self._kind:
            # Components take their ids in order, when the job is submitted.
            parts = sorted((job for job in jobs if job.het_job_id == self._id), key=lambda j: j.id)
            return parts[self._part] if self._part < len(parts) else None
        else:
            fitting = (job for job in jobs if job.id == self._id)
        return next(fitting, None)

    def _holds(self, job: Job) -> bool:
        ranges = index_ranges(job.array_task_id) if job.tasks and job.array_task_id else ()
        return any(self._part in each for each in ranges)


def found(job: Job | None) -> Samples:
    samples = Samples()
    samples.set(FOUND, (), job is not None)
    return samples


class DetailReader:
    """Shares `scontrol show job` among the probes of a job, for a minute or until it changes."""

    def __init__(self, commands: Commands, refresh: RefreshSettings, per_minute: int) -> None:
        self._commands, self._refresh = commands, refresh
        self._budget = Budget(per_minute)
        self._kept: dict[tuple[int, str, int | None], tuple[float, Source[Job]]] = {}

    async def add_details(self, job: Job, scrape: Scrape) -> Job:
        now, key = time.monotonic(), (job.id, job.state, job.start_time)
        self._kept = {k: v for k, v in self._kept.items() if v[0] > now or v[1].busy}
        if key not in self._kept:
            if not self._budget.take():
                limit = f"{self._budget.per_minute} jobs a minute (--slurm.probes-per-minute)"
                raise ProbeRefusedError(429, f"probes may ask Slurm about {limit}")
            source = Sources(self._refresh).add(
                "scontrol-probe", lambda: self._read(job), at_least=DETAILS_KEPT_SECONDS
            )
            self._kept[key] = (now + DETAILS_KEPT_SECONDS, source)
        shown = await scrape.read(self._kept[key][1])
        if shown is None:
            return job
        return gpus.with_allocations(replace(job, details=shown.details), shown.allocations)

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for _, source in self._kept.values()))

    async def _read(self, job: Job) -> Reading[Job]:
        mark = new_separator()
        marked = MarkedJobs({job.id: job}, mark)
        command = ["scontrol", "--all", "--local", "--details", "show", "job", selector(job)]
        text = await self._commands.text(
            *command, environment={"SLURM_TIME_FORMAT": marked.time_format}
        )
        try:
            marked.feed(text.encode())
        except ValueError as error:
            raise SourceError(f"scontrol show job: {error}") from None
        details = await asyncio.to_thread(_details, text.replace(mark, ""), job.id)
        shown = replace(job, details=details, allocations=marked.found.get(job.id, ()))
        return Reading(shown, skipped=int(details is None))


def _details(text: str, job_id: int) -> Details | None:
    try:
        records = saved_jobs.parse(text, time.time()).value
    except SourceError:  # the job's own text makes its record ambiguous
        return None
    return next((each.details for each in records if each.id == job_id), None)
