"""The commands that ask about single jobs: sstat, and `scontrol show job`."""

import asyncio
import re
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from exporter import sstat_helper
from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.backends import sstat_socket
from exporter.slurm.backends.commands import Commands
from exporter.slurm.model import Allocation, Job
from exporter.slurm.parse import saved_jobs, sstat
from exporter.slurm.parse.marked_jobs import MarkedJobs
from exporter.slurm.parse.values import new_separator
from exporter.slurm.query import SHOW

MAX_NAMED_STEPS = 8  # each costs slurmctld a request
_MAX_OUTPUT_BYTES = 64 << 20


def selector(job: Job) -> str:
    """What names this record alone: the plain id of an array's last task names the whole array."""
    is_task = job.array_job_id and job.array_task_id.isdecimal()
    return f"{job.array_job_id}_{job.array_task_id}" if is_task else str(job.id)


async def steps(job: Job, commands: Commands | None, helper: Path | None) -> list[sstat.Step]:
    """Through the helper's socket, if there is one. Only the commands can name a job's steps."""
    ids = [str(job.id)]
    if job.id == job.array_job_id:  # for this id, sstat would poll every task of the array
        names = await _step_names(commands, job) if commands else []
        if not 0 < len(names) <= MAX_NAMED_STEPS:
            return []
        ids = [f"{job.id}.{name}" for name in names]
    if helper:
        output = await sstat_socket.sstat(helper, *ids)
    else:
        assert commands
        output = await commands.run(*sstat_helper.command(*ids), max_bytes=_MAX_OUTPUT_BYTES)
    if failure := sstat.failure(output.stderr):
        raise SourceError(failure)
    try:
        return [step for step in sstat.parse(output.text) if step.job_id == job.id]
    except ValueError:
        raise SourceError("sstat printed other columns than those asked for") from None


async def _step_names(commands: Commands, job: Job) -> list[str]:
    listing = ("squeue", "--all", "--local", "--noheader", "--steps", "--format=%i")
    text = await commands.text(*listing, f"--jobs={job.id}", max_bytes=_MAX_OUTPUT_BYTES)
    return re.findall(rf"^{selector(job)}\.({sstat_helper.STEP_NAME})$", text, re.MULTILINE)


async def allocations(commands: Commands, jobs: Sequence[Job]) -> dict[int, tuple[Allocation, ...]]:
    marked = MarkedJobs({job.id: job for job in jobs}, new_separator())
    which = [selector(jobs[0])] if len(jobs) == 1 else []
    environment = {"SLURM_TIME_FORMAT": marked.time_format}
    try:
        await commands.stream(marked.feed, *SHOW, "job", *which, environment=environment)
    except SourceError as error:
        if "Invalid job id" not in str(error):  # it has ended since
            raise
    return marked.found


async def details(commands: Commands, job: Job) -> Reading[Job]:
    mark = new_separator()
    marked = MarkedJobs({job.id: job}, mark)
    environment = {"SLURM_TIME_FORMAT": marked.time_format}
    text = await commands.text(*SHOW, "job", selector(job), environment=environment)
    try:
        marked.feed(text.encode())
    except ValueError as error:
        raise SourceError(f"scontrol show job: {error}") from None
    found = await asyncio.to_thread(_record, text.replace(mark, ""), job.id)
    shown = replace(job, allocations=marked.found.get(job.id, ()))
    if found:
        shown = replace(
            shown, details=found.details, wait=found.wait, failed_node=found.failed_node
        )
    return Reading(shown, skipped=int(found is None))


def _record(text: str, job_id: int) -> Job | None:
    try:
        records = saved_jobs.parse(text, time.time()).value
    except SourceError:  # the job's own text makes its record ambiguous
        return None
    return next((each for each in records if each.id == job_id), None)
