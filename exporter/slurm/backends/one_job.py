"""The commands that ask about single jobs: `scontrol show job`, sstat or its helper, and more."""

import asyncio
import contextlib
import re
import socket
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from exporter import sstat_helper
from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm import job_texts
from exporter.slurm.accounting import selector
from exporter.slurm.backends.commands import CommandOutput, Commands, explain_exit
from exporter.slurm.inputs import SHOW
from exporter.slurm.job_texts import JobTexts
from exporter.slurm.model import Allocation, Job
from exporter.slurm.parse import sacct, saved_jobs, sstat
from exporter.slurm.parse.scontrol_job import MarkedJobs
from exporter.slurm.parse.values import new_separator

_MAX_REPLY_BYTES = 64 << 20


class _Reply(msgspec.Struct, forbid_unknown_fields=True):
    error: str = ""
    status: int = 0
    stdout: str = ""
    stderr: str = ""


async def ask_helper(path: Path, *ids: str) -> CommandOutput:
    """sstat's output for one job id, or for step ids. SourceError unless all are answered."""
    replies = [await _ask(path, each) for each in ids]
    return CommandOutput("".join(r.stdout for r in replies), "".join(r.stderr for r in replies))


async def _ask(path: Path, job_or_step: str) -> _Reply:
    try:
        reply = msgspec.json.decode(await _exchange(path, job_or_step), type=_Reply)
    except PermissionError:
        raise SourceError("this account may not use the sstat helper's socket") from None
    except OSError as error:
        raise SourceError(f"the sstat helper does not answer: {error.strerror or error}") from None
    except ValueError:
        raise SourceError("the sstat helper's socket gave no readable reply") from None
    if reply.error:
        raise SourceError(f"the sstat helper refused: {reply.error}")
    if reply.status:
        raise SourceError(f"in the helper, {explain_exit('sstat', reply.status, reply.stderr)}")
    return reply


async def _exchange(path: Path, job_or_step: str) -> bytes:
    # A plain socket, not a stream: a refusal comes before the request is read, and a stream would
    # lose it to the failed write.
    loop, reply = asyncio.get_running_loop(), bytearray()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        await loop.sock_connect(connection, str(path))
        with contextlib.suppress(BrokenPipeError):
            await loop.sock_sendall(connection, f"{job_or_step}\n".encode())
        while not reply.endswith(b"\n") and len(reply) < _MAX_REPLY_BYTES:
            if not (chunk := await loop.sock_recv(connection, 1 << 16)):
                break
            reply += chunk
    return bytes(reply)


MAX_NAMED_STEPS = 8  # each costs slurmctld a request
_MAX_OUTPUT_BYTES = 64 << 20


async def steps(job: Job, commands: Commands | None, helper: Path | None) -> list[sstat.StepUsage]:
    """Through the helper's socket, if there is one. Only the commands can name a job's steps."""
    ids = [str(job.id)]
    if job.id == job.array_job_id:  # for this id, sstat would poll every task of the array
        names = await _step_names(commands, job) if commands else []
        if not 0 < len(names) <= MAX_NAMED_STEPS:
            return []
        ids = [f"{job.id}.{name}" for name in names]
    if helper:
        output = await ask_helper(helper, *ids)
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


async def listed_texts(commands: Commands, job_id: int) -> dict[int, JobTexts]:
    separator = new_separator()
    columns = ("JobId", "WorkDir", "StdOut", "StdErr", "admin_comment")
    text = await commands.text(
        *("squeue", "--all", "--local", "--noheader", "--states=all", f"--jobs={job_id}"),
        environment={"SQUEUE_FORMAT2": ",".join(f"{name}:{separator}" for name in columns)},
        max_bytes=_MAX_OUTPUT_BYTES,
    )
    rows = _rows(text, separator, len(columns))
    return {number: job_texts.of_controller(*cells) for number, cells in rows}


async def accounted_texts(commands: Commands, job_ids: Sequence[str]) -> dict[int, JobTexts]:
    separator = new_separator()
    columns = ["JobIDRaw", "WorkDir", "AdminComment", "SubmitLine"]
    if await commands.release("sacct") >= sacct.OUTPUT_FILES_SINCE:
        columns += ["StdOut", "StdErr"]
    text = await commands.text(
        *("sacct", "--local", "--allusers", "--allocations", "--noheader", "--parsable"),
        *(f"--delimiter={separator}", f"--format={','.join(columns)}"),
        f"--jobs={','.join(job_ids)}",
        max_bytes=_MAX_OUTPUT_BYTES,
    )
    rows = _rows(text, separator, len(columns))
    return {number: job_texts.of_accounting(*cells) for number, cells in rows}


def _rows(text: str, separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """The separator follows each cell, so a newline in a cell does not end its row."""
    cells = text.split(separator)
    for start in range(0, len(cells) - width, width):
        if (number := cells[start].strip()).isdecimal():
            yield int(number), cells[start + 1 : start + width]


def _record(text: str, job_id: int) -> Job | None:
    try:
        records = saved_jobs.parse(text, time.time()).value
    except SourceError:  # the job's own text makes its record ambiguous
        return None
    return next((each for each in records if each.id == job_id), None)
