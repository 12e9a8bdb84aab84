"""What a command adds to a job's report: its output files, and the error at their end.

A page gets an empty `Outputs`, because it has no `OutputReader`.
"""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.core import words
from exporter.core.causes import Cause
from exporter.core.output import OutputFile, OutputReader, Quote
from exporter.reports.model import Cell, Field, Finding, Quotation, Row
from exporter.slurm.causes import endings
from exporter.slurm.job_texts import JobTexts
from exporter.slurm.model import Job

_DISCARDED = "/dev/null"
_CLOCK_SECONDS = 300  # a file server's clock may differ, and a job writes while it is stopped
_TITLES = {"stderr": "Error output", "stdout": "Output"}


class Output(NamedTuple):
    """One file of a run. `caveat` says why its text may not be this run's."""

    stream: str
    path: str
    quote: Quote
    caveat: str = ""


@dataclass(frozen=True)
class Outputs:
    """By job id. `read` has the files of finished runs, the most telling first."""

    texts: Mapping[int, JobTexts] = field(default_factory=dict)
    read: Mapping[int, Sequence[Output]] = field(default_factory=dict, repr=False)

    def telling(self, job: Job) -> Output | None:
        """The file that has text of this very run."""
        own = (each for each in self.read.get(job.id, ()) if each.quote.line and not each.caveat)
        return next(own, None)

    def explained(self, job: Job, cause: Cause) -> Cause:
        """The cause, with the error where Slurm saw only that the job failed."""
        if not (is_in_output(cause) and (files := self.read.get(job.id))):
            return cause
        if not (found := self.telling(job)):
            why, step = _why_silent(files[0]), cause.next_step
            if files[0].path == _DISCARDED:
                step = "Submit it again with --output=FILE."
            elif files[0].quote.unread and not self.texts[job.id].is_guess:
                step = (
                    f"Read the end of `{files[0].path}`, which it wrote on {job.node_list[:200]}."
                )
            elif not any(each.quote.line or each.quote.unread for each in files):
                step = "Submit it again with `set -x` in its script, to see which command fails."
            return dataclasses.replace(cause, evidence=f"{cause.evidence} {why}", next_step=step)
        evidence, step = f"{cause.evidence} {_said(found.quote)}", _next_step(found)
        is_failure = cause.code != "stopped_early"
        return dataclasses.replace(
            cause, evidence=evidence, next_step=step if is_failure else cause.next_step
        )

    def unnoticed(self, job: Job) -> list[Finding]:
        """Of a job that completed: a script has the exit code of its last command."""
        found = self.telling(job)
        if not (found and found.quote.ends_with_error):
            return []
        evidence = f"Its script exited with 0, but a command may have failed. {_said(found.quote)}"
        step = f"{_next_step(found)} With `set -e`, a script stops at the first failure."
        return [Finding.of(Cause("error_in_output", evidence, step, "info"))]

    def sections(self, job: Job, cause: Cause | None) -> Iterator[Quotation]:
        for each in self.read.get(job.id, ()) if cause else ():
            # Of a job that Slurm stopped, an old error would mislead.
            lines = each.quote.lines if cause and is_in_output(cause) else each.quote.last_lines
            note = each.caveat if lines else _why_silent(each)
            if each.path != _DISCARDED:
                yield Quotation(each.stream, _TITLES[each.stream], each.path, lines, note)

    def details(self, job: Job, *, has_files: bool) -> Row:
        if not (texts := self.texts.get(job.id)):
            return {}
        paths = texts.paths(job) if has_files and not texts.is_guess else {}
        named = {
            Field("stdout", "Output file"): paths.get("stdout", ""),
            Field("stderr", "Error file"): paths.get("stderr", ""),
            Field("admin_comment", "Administrator's comment"): texts.admin_comment,
        }
        return {name: Cell(text or None, text) for name, text in named.items()}


def _said(quote: Quote) -> str:
    line, last = quote.line.strip(), "The last line of its output is"
    if not quote.error:
        return f'{last}: "{line}"'
    if quote.went_on:
        return f'{last}: "{quote.last_lines[-1].strip()}" It had gone on after this error: "{line}"'
    root = f' That came from: "{quote.root_line}"' if quote.root_line else ""
    return f'Its output says: "{line}"{root}'


def _next_step(found: Output) -> str:
    quote, read = found.quote, f"Read the end of the file `{found.path}`"
    if quote.is_echo:
        return f"{read}. The program's own words may be in its log, or in the --output of srun."
    return (quote.error and not quote.went_on and quote.error.next_step) or f"{read}."


def is_in_output(cause: Cause) -> bool:
    kind = endings.BY_CODE.get(cause.code)
    return bool(kind and kind.is_in_output)


async def read(reader: OutputReader, texts: Mapping[int, JobTexts], runs: Sequence[Job]) -> Outputs:
    """`runs` are the finished ones whose files are to be read."""
    paths = {job.id: texts[job.id].paths(job) for job in runs if job.id in texts}
    writers = [OutputFile(p, job.user) for job in runs for p in _of(paths, job).values()]
    quotes = await asyncio.to_thread(reader.read, writers)
    shared = {file for file, count in Counter(writers).items() if count > 1}
    found = {}
    for job in runs:
        files = []
        for stream, path in _of(paths, job).items():
            quote = quotes[file := OutputFile(path, job.user)]
            if quote.unread and texts[job.id].is_guess:
                quote = Quote(unread=f"{quote.unread}, and Slurm no longer has its real name")
            caveat = "Several tasks write to this file." if file in shared else _caveat(job, quote)
            files.append(Output(stream, path, quote, caveat))
        found[job.id] = sorted(files, key=lambda each: each.quote.rank, reverse=True)
    return Outputs(texts, found)


def _of(paths: Mapping[int, Mapping[str, str]], job: Job) -> Mapping[str, str]:
    return paths.get(job.id, {})


def _caveat(job: Job, quote: Quote) -> str:
    if not (quote.modified and job.start_time and job.end_time):
        return ""
    if job.start_time - _CLOCK_SECONDS <= quote.modified <= job.end_time + _CLOCK_SECONDS:
        return ""
    when = words.moment(quote.modified)
    return f"The file was last written at {when}, so its text may be from another run."


def _why_silent(output: Output) -> str:
    if output.path == _DISCARDED:
        return f"Its output went to {_DISCARDED}, and is lost."
    if output.quote.unread:
        return f"Its output was not read, because {output.quote.unread}."
    return output.caveat if output.quote.line else "Its output is empty."
