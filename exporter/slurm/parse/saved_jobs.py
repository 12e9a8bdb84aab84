"""Saved `scontrol show job` text, and job pages, which put a heading and usage above a record.

Slurm prints names, comments and paths as they are, so they can hold lines that read as another
record. A record is therefore followed through all its parts, from `JobId=` to its last path, and
is skipped unless exactly one reading of that text is possible.
"""

import calendar
import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.model import Job, Usage
from exporter.slurm.parse import values
from exporter.slurm.parse.scontrol_job import Fields, parse_record

_FLAGS = re.IGNORECASE | re.MULTILINE
_HEAD = re.compile(
    r"^[^\S\n]*+(JobId=[0-9]++[^\S\n]++(?:\w++=\S++[^\S\n]++){0,6}?)JobName=", _FLAGS
)
_BODY = re.compile(
    r"(?<!\S)(?:SLUID=\S{1,20}+\s++)?(?:HetJobIdSet=\S{1,200}+\s++)?"
    r"UserId=[^\n=]{1,300}\sGroupId=[^\n=]{1,300}(?:\sMCS_label=\S*+)?\s++Priority=[0-9]++\s++Nice=",
    _FLAGS,
)
_COMMAND = re.compile(r"(?<!\S)Command=", _FLAGS)
_WORK_DIR = re.compile(r"(?<!\S)WorkDir=", _FLAGS)
_STD_OUT = re.compile(r"(?<!\S)StdOut=", _FLAGS)
_BATCH = re.compile(r"\sBatchFlag=[1-9]", _FLAGS)
_NEXT_KEY = re.compile(r"\n|\s(?:SLUID|HetJobIdSet|UserId|JobState)=", _FLAGS)

_HEADING = re.compile(r"JOB DETAILS FOR JOB\s++([0-9]++)", _FLAGS)
_CAPTURED = re.compile(r"captured:?[^\S\n]++([^\n]{1,80})", _FLAGS)
_DATE_OUTPUT = re.compile(
    r"\w+,? +(?:(\w{3})\w* +(\d\d?)|(\d\d?) +(\w{3})\w*) +"
    r"(\d\d?):(\d\d):(\d\d) *([AP]M)? *(\S*) +(\d{4})",
    _FLAGS,
)
_USAGE = re.compile(r"(?<!\S)((?:Max|Ave)[A-Za-z]{1,20}+)=(\S*+)", _FLAGS)
_MONTHS = [name.lower() for name in calendar.month_abbr]


class _Record(NamedTuple):
    head: re.Match[str]
    name: str
    body: str
    tail: str


def parse(text: str, saved_time: float) -> Reading[list[Job]]:
    """Every snapshot, in order. SourceError if the text holds no job and does not say so."""
    heads = list(_HEAD.finditer(text))
    if not heads:
        if text.strip().lower().endswith("no jobs in the system"):
            return Reading([])
        raise SourceError("it holds no 'JobId=... JobName=' record of 'scontrol show job' in UTF-8")
    before = dict(zip(heads, (0, *(head.start() for head in heads)), strict=False))
    bodies = [found.start() for found in _BODY.finditer(text)]
    jobs = []
    for record in _whole_records(text, heads, bodies) if bodies else _short_records(text, heads):
        above = text[before[record.head] : record.head.start()]
        try:
            jobs.append(_job(record, above, saved_time))
        except ValueError:
            continue
    if not jobs:
        raise SourceError("no record in it is whole: each is cut short, damaged or ambiguous")
    return Reading(jobs, skipped=len(heads) - len(jobs))


def _whole_records(text: str, heads: list[re.Match[str]], bodies: list[int]) -> Iterator[_Record]:
    starts = [*(head.start() for head in heads), len(text)]
    index = 0
    while index < len(heads):
        head = heads[index]
        first_body = bisect_left(bodies, head.end())
        if first_body == len(bodies):
            return
        body = bodies[first_body]
        command = _COMMAND.search(text, body)
        body_end = command.start() if command else len(text)
        last_path = _WORK_DIR.search(text, body_end)
        if last_path and _BATCH.search(text, body, body_end):
            last_path = _STD_OUT.search(text, last_path.end())
        if not last_path:
            return  # the text is cut short
        following = bisect_left(starts, last_path.end())
        end = starts[following]
        # A later head that runs straight into the body has as good a claim to it.
        nearest = heads[bisect_left(starts, body) - 1]
        contested = nearest is not head and "\n" not in text[nearest.end() : body].rstrip()
        tail = text[last_path.end() : end]
        # Paths left over belong to a record that this one lies inside.
        nested = _WORK_DIR.search(tail) or len(_STD_OUT.findall(tail)) > (last_path.re is _WORK_DIR)
        if not contested and not nested and bisect_left(bodies, end) == first_body + 1:
            yield _Record(head, text[head.end() : body].rstrip(), text[body:body_end], tail)
        index = following


def _short_records(text: str, heads: list[re.Match[str]]) -> Iterator[_Record]:
    """Someone removed lines from every record, so there is no shape to hold them to."""
    for head, end in zip(heads, (*(head.start() for head in heads[1:]), len(text)), strict=True):
        rest = text[head.end() : end]
        name = _NEXT_KEY.split(rest, 1)[0]
        body = _COMMAND.split(rest[len(name) :], 1)[0]
        yield _Record(head, name.rstrip(), body, rest)


def _job(record: _Record, above: str, saved_time: float) -> Job:
    headings = list(_HEADING.finditer(above))
    job_id = record.head[1].split()[0].partition("=")[2]
    page = above[headings[-1].end() :] if headings and headings[-1][1] == job_id else ""
    captured = _CAPTURED.search(page)
    time = (captured and _captured_time(captured[1].strip())) or saved_time
    job = parse_record(record.head[1], record.name, record.body, record.tail, time)
    if shown := Fields((key.lower(), value) for key, value in _USAGE.findall(page)):
        job.usage = Usage(
            time=time,
            # Pages round to whole gibibytes: "0G" is some size below that, not none.
            task_memory_peak_bytes=values.size(shown["maxram"] or shown["maxrss"]) or None,
            task_virtual_memory_peak_bytes=values.size(shown["maxvmsize"]) or None,
            disk_read_bytes=values.size(shown["avediskread"]),
            disk_written_bytes=values.size(shown["avediskwrite"]),
            cpu_frequency_hertz=values.frequency(shown["avecpufreq"]),
        )
    return job


def _captured_time(text: str) -> float | None:
    """As `date` prints it. A zone's abbreviation is ambiguous, so all but UTC read as our own."""
    found = _DATE_OUTPUT.fullmatch(text)
    if not found:
        return values.instant(text)
    hour = int(found[5])
    if found[8]:
        hour = hour % 12 + 12 * (found[8].upper() == "PM")
    try:
        day = (
            int(found[10]),
            _MONTHS.index((found[1] or found[4]).lower()),
            int(found[2] or found[3]),
        )
        zone = UTC if found[9].upper() in ("UTC", "GMT") else None
        return datetime(*day, hour, int(found[6]), int(found[7]), tzinfo=zone).timestamp()
    except ValueError:
        return None
