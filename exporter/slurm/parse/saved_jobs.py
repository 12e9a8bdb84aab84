"""Saved `scontrol show job` text and job pages. Several snapshots become one listing.

Slurm prints names, comments and paths as they are, so they can hold lines that read as another
record. A record is therefore followed through all its parts, from `JobId=` to its last path, and
is skipped unless exactly one reading of that text is possible. Only where a part is missing from
the whole text, which no job's owner can bring about, are records taken without it.
"""

import calendar
import itertools
import re
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.model import WAITING_STATES, Job, Queue, Usage
from exporter.slurm.parse import records, saved_text, values
from exporter.slurm.parse.scontrol_job import Fields, key_pattern, parse_record

_FLAGS = re.IGNORECASE | re.MULTILINE
_HEAD = re.compile(r"^[^\S\n]*+(JobId=[0-9]++\s++(?:\w++=\S++\s++){0,6}?)(?:Job)?Name=", _FLAGS)
_ABOVE_HEAD = re.compile(r"\n(?=[^\S\n]*+(?i:JobId=))")
# Long stretches are searched for these two keys, which is fastest from the "=" that ends them.
_AFTER_COMMAND = re.compile(r"=(?<=(?i:Command)=)(?<!\S.{8})")
_AFTER_USER = re.compile(
    r"=(?<=(?i:UserId)=)(?<!\S.{7})"
    r"(?i:[^\n=]{1,300}\sGroupId=[^\n=]{1,300}(?:\sMCS_label=\S*+)?\s++Priority=[0-9]++\s++Nice=)"
)
_ABOVE_BODY = re.compile(r"(?<!\S)(?:SLUID=\S{1,20}\s+)?(?:HetJobIdSet=\S{1,200}\s+)?\Z", _FLAGS)
_STATE = re.compile(r"\sJobState=", _FLAGS)
_COMMAND = re.compile(key_pattern("Command"))
_WORK_DIR = re.compile(key_pattern("WorkDir"))
_STD_OUT = re.compile(key_pattern("StdOut"))
_BATCH = re.compile(key_pattern("BatchFlag") + "[1-9]")
_NEXT_KEY = re.compile(r"\n|\s(?:SLUID|HetJobIdSet|UserId|JobState)=", _FLAGS)

_KEY_LINE = re.compile(r"^[^\S\n]*+[A-Za-z][\w:/]{0,31}=.*+", _FLAGS)
_OTHER_TEXT = re.compile(r"\n[^\S\n]*+\n(?=[^\n=]*+(?:\n|\Z))(?![^\S\n]*+\n)")
# The job's size is there whole, or a line of dots says that someone left lines out.
_SIZES = re.compile(
    r"\s(?:NumCPUs=.{0,999}+\n|MinCPUsNode=)|^[^\w\n]{0,40}?(?:\.\.\.|…)[^\w\n]{0,40}+$", _FLAGS
)

_HEADING = re.compile(r"[Jj](?i:OB DETAILS FOR JOB)\s++([0-9]++)")
_CAPTURED = re.compile(r"captured:?[^\S\n]++([^\n]{1,80})", _FLAGS)
_DATE_OUTPUT = re.compile(
    r"\w+,? +(?:(\w{3})\w* +(\d\d?)|(\d\d?) +(\w{3})\w*) +"
    r"(\d\d?):(\d\d):(\d\d) *([AP]M)? *(\S*) +(\d{4})",
    _FLAGS,
)
_USAGE = re.compile(r"(?<!\S)((?:Max|Ave)[A-Za-z]{1,20}+)=(\S*+)", _FLAGS)
_UNUSED_FIELD = re.compile(r"(?<!\S)(?:MinTmpDiskNode|DelayBoot|Network|Command|CoreSpec)=", _FLAGS)
_NUMERIC_ZONE = re.compile(r"[+-][0-9]{2}(?::?[0-9]{2})?")
_LONGEST_INDENT = 100
_MONTHS = [name.lower() for name in calendar.month_abbr]


class _Record(NamedTuple):
    head: re.Match[str]
    name: str
    body: str
    tail: str


def parse(text: str, saved_time: float) -> Reading[list[Job]]:
    """Every snapshot, in order. SourceError if the text holds no job and does not say so."""
    text = saved_text.restore(text)
    heads = _heads(text)
    if not heads:
        if text.strip().lower().endswith("no jobs in the system"):
            return Reading([])
        raise SourceError("it holds no 'JobId=... JobName=' record of 'scontrol show job' in UTF-8")
    before = dict(zip(heads, (0, *(head.start() for head in heads)), strict=False))
    bodies = [found.start() - len("UserId") for found in _AFTER_USER.finditer(text)]
    has_paths = _COMMAND.search(text) and _WORK_DIR.search(text)
    whole = bodies and has_paths
    jobs, cause, body_end = [], "", 0
    for record in _whole_records(text, heads, bodies) if whole else _short_records(text, heads):
        above = text[max(before[record.head], body_end) : record.head.start()]
        body_end = record.head.end() + len(record.name) + len(record.body)
        try:
            if bodies and not whole:
                _refuse_cut(record)
            saved_text.refuse_broken_lines(record.body)
            jobs.append(_job(record, above, saved_time))
        except ValueError as error:
            cause = cause or str(error)
    cause = cause or "it is cut short, wrapped or damaged, or can be read in two ways"
    if not jobs:
        raise SourceError(f"no record in it is whole: {cause}")
    skipped = len(heads) - len(jobs)
    return Reading(jobs, skipped, faults=records.left_out(skipped, cause))


def _heads(text: str) -> list[re.Match[str]]:
    """Without the line in which a script printed its own id and name above its record."""
    return [
        head
        for head, below in itertools.pairwise([*_all_heads(text), None])
        if head
        and not (
            below
            and _job_id(below) == _job_id(head)
            and not _STATE.search(text, head.end(), below.start())
        )
    ]


def _all_heads(text: str) -> Iterator[re.Match[str]]:
    """As `_HEAD.finditer`, which is three times slower because it tries every character."""
    end = 0
    for start in (0, *(line.end() for line in _ABOVE_HEAD.finditer(text))):
        if start >= end and (head := _HEAD.match(text, start)):
            end = head.end()
            yield head


def _whole_records(text: str, heads: list[re.Match[str]], bodies: list[int]) -> Iterator[_Record]:
    starts = [*(head.start() for head in heads), len(text)]
    has_output_paths = _STD_OUT.search(text)
    index = 0
    while index < len(heads):
        head = heads[index]
        first_body = bisect_left(bodies, head.end())
        if first_body == len(bodies):
            return
        body = bodies[first_body]
        if above_body := _ABOVE_BODY.search(text, head.end(), body):
            body = above_body.start()
        command = _AFTER_COMMAND.search(text, body)
        body_end = command.start() - len("Command") if command else len(text)
        paths = [_WORK_DIR.search(text, body_end)]
        if paths[0] and has_output_paths and _BATCH.search(text, body, body_end):
            paths.append(_STD_OUT.search(text, paths[0].end()))
        if not (work_dir := paths[0]) or not (last_path := paths[-1]):
            return  # the text is cut short
        following = bisect_left(starts, last_path.end())
        end = starts[following]
        # A later head that runs straight into the body has as good a claim to it.
        nearest = heads[bisect_left(starts, body) - 1]
        contested = nearest is not head and "\n" not in text[nearest.end() : body].rstrip()
        tail = text[last_path.end() : end]
        # Paths left over belong to a record that this one lies inside.
        nested = _left_over(tail, work_dir, "WorkDir=") > 0 or _left_over(
            tail, last_path, "StdOut="
        ) > (1 if last_path is work_dir else 0)
        if not contested and not nested and bisect_left(bodies, end) == first_body + 1:
            yield _Record(head, text[head.end() : body].rstrip(), text[body:body_end], tail)
        index = following


def _left_over(tail: str, own: re.Match[str], key: str) -> int:
    """How often `key` stands as scontrol prints it, or as the record's `own` path is written.

    What a script prints later, such as `+ WORKDIR=/scratch`, is neither.
    """
    if key not in tail and own[0] not in tail:
        return 0
    spelled = {key, own[0]} if own[0].lower() == key.lower() else {key}
    lead = own.string[max(own.start() - _LONGEST_INDENT, 0) : own.start()]
    indent = lead.rpartition("\n")[2]
    if indent.strip():  # the record is on one line
        return sum(tail.count(f" {each}") - tail.count(f"+ {each}") for each in spelled)
    forms = {f"\n   {key}", *(f"\n{indent}{each}" for each in spelled)}
    return sum(map(tail.count, forms)) + tail.partition("\n")[0].count(f" {key}")


def _short_records(text: str, heads: list[re.Match[str]]) -> Iterator[_Record]:
    """Someone removed lines from every record, so there is no shape to hold them to."""
    for head, end in zip(heads, (*(head.start() for head in heads[1:]), len(text)), strict=True):
        rest = text[head.end() : end]
        name = _NEXT_KEY.split(rest, 1)[0]
        body = _COMMAND.split(_OTHER_TEXT.split(rest[len(name) :], 1)[0], 1)[0]
        ends = [line.end() for line in _KEY_LINE.finditer(body)]
        yield _Record(head, name.rstrip(), body[: max(ends, default=0)], rest)


def _refuse_cut(record: _Record) -> None:
    """A guide leaves out whole lines, below the job's size. A half-written file stops anywhere."""
    last_line = record.tail.rpartition("\n")[2]
    is_last_value_whole = "=" not in last_line or _UNUSED_FIELD.search(last_line)
    if not (_SIZES.search(record.tail) and is_last_value_whole):
        raise ValueError("a record is cut short")


def _job_id(head: re.Match[str]) -> str:
    return head[1].split()[0].partition("=")[2]


def _job(record: _Record, above: str, saved_time: float) -> Job:
    headings = list(_HEADING.finditer(above))
    job_id = _job_id(record.head)
    page = above[headings[-1].end() :] if headings and headings[-1][1] == job_id else ""
    captured = _CAPTURED.search(page)
    printed = _captured_time(captured[1].strip()) if captured else None
    job = parse_record(record.head[1], record.name, record.body, record.tail, printed, saved_time)
    if page and (shown := Fields((key.lower(), value) for key, value in _USAGE.findall(page))):
        read, written = values.size(shown["avediskread"]), values.size(shown["avediskwrite"])
        # A page does not say over how many tasks its means are.
        is_one_task = job.details and job.details.tasks == 1
        job.usage = Usage(
            time=printed or saved_time,
            # Pages round to whole gibibytes: "0G" is some size below that, not none.
            task_memory_peak_bytes=values.size(shown["maxram"] or shown["maxrss"]) or None,
            task_virtual_memory_peak_bytes=values.size(shown["maxvmsize"]) or None,
            disk_read_bytes=read if is_one_task else None,
            disk_written_bytes=written if is_one_task else None,
            task_mean_disk_read_bytes=read,
            task_mean_disk_written_bytes=written,
            cpu_frequency_hertz=values.frequency(shown["avecpufreq"]),
        )
    return job


def _captured_time(text: str) -> float | None:
    """As `date` prints it. A zone's abbreviation is ambiguous, so all but UTC read as our own.

    In the hour that is repeated when clocks go back, it tells which of the two is meant.
    """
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
        local = datetime(*day, hour, int(found[6]), int(found[7])).isoformat()
    except ValueError:
        return None
    zone = found[9].upper()
    if zone in ("UTC", "GMT"):
        zone = "+00"
    choices = values.instants(local + zone if _NUMERIC_ZONE.fullmatch(zone) else local)
    if len(choices) > 1:
        choices = tuple(each for each in choices if time.localtime(each).tm_zone == zone)
    return choices[0] if choices else None


def merge(snapshots: Iterable[Job]) -> Queue:
    """Each job as it was captured last, with the usage and GPUs that its run was last seen with."""
    current: dict[int, Job] = {}
    for job in sorted(snapshots, key=_captured):
        current[job.id] = _completed(job, current[job.id]) if job.id in current else job
    jobs = list(current.values())
    # A running job tells when the text was printed; a file's time tells when it was copied.
    printed = [
        job.start_time + job.run_time
        for job in jobs
        if job.start_time and job.state == "running" and job.run_time
    ]
    return Queue(jobs, max(printed or map(_captured, jobs), default=0))


def _completed(job: Job, earlier: Job) -> Job:
    """Slurm forgets a job's GPU indices when it ends, and a page then has no usage."""
    is_same_run = (job.start_time, job.restarts) == (earlier.start_time, earlier.restarts)
    if job.state in WAITING_STATES or not is_same_run:
        return job
    has_indices = any(each.gpus or each.shared_gpus for each in job.allocations)
    keeps_place = earlier.allocations and not has_indices and job.node_list == earlier.node_list
    return replace(
        job,
        usage=job.usage or earlier.usage,
        allocations=earlier.allocations if keeps_place else job.allocations,
    )


def _captured(job: Job) -> float:
    return (job.details.captured_time if job.details else None) or 0
