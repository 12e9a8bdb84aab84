"""A whole reply, or a saved file, to records. SourceError if it is not one, or passes a limit."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.shares import share_out
from exporter.core.source import Reading
from exporter.workqueue.logs.makeflow import listed_workflow
from exporter.workqueue.logs.model import RunningTask, Workflow
from exporter.workqueue.model import (
    LATE_SECONDS,
    SILENCE_SECONDS,
    Factory,
    Listing,
    Manager,
    Worker,
)
from exporter.workqueue.parse import jx, records
from exporter.workqueue.parse.jx import MAX_REPLY_BYTES, Record
from exporter.workqueue.settings import Selection

MAX_RECEIVED_BYTES = 1 << 30
MAX_RECORDS = 50_000
MAX_OTHER_LINES = 1_000_000

_LEAST_RECORD_COST = MAX_REPLY_BYTES // MAX_RECORDS + 1
_OBJECT_COST = 100  # `{}` is short, but takes memory once it is decoded
_OWNER = re.compile(rb'"owner": ?"([^"\\]{0,256})"')


class _Record(NamedTuple):
    place: int
    line: bytes
    owner: str
    cost: int


class Intake:
    """Holds at most about 64 MiB of a reply, whatever its length.

    A catalog prints one record a line. The lines of users whom the filter leaves out are dropped.
    If the others are too many, the owners who have most lose their last ones. Those are counted in
    `omitted`, and their owners are in `cut_users`. Any other line is kept for the parser to judge.
    """

    def __init__(self, selection: Selection) -> None:
        self.omitted = 0
        self.cut_users: set[str] = set()
        self._selection = selection
        self._records: list[_Record] = []
        self._others: list[tuple[int, bytes]] = []
        self._unfinished = bytearray()
        self._received = self._cost = self._other_bytes = self._lines = 0

    def feed(self, chunk: bytes) -> None:
        """SourceError if the reply passes a limit that cannot be shared out."""
        self._received += len(chunk)
        if self._received > MAX_RECEIVED_BYTES:
            raise SourceError(f"the reply exceeds the limit of {MAX_RECEIVED_BYTES >> 30} GiB")
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            for line in (bytes(self._unfinished) + whole).split(b"\n"):
                self._take(line)
            self._unfinished.clear()
        self._unfinished += rest
        if self._other_bytes + len(self._unfinished) > MAX_REPLY_BYTES:
            raise SourceError(f"the reply exceeds the limit of {MAX_REPLY_BYTES >> 20} MiB")
        if len(self._others) > MAX_OTHER_LINES:
            raise SourceError(
                f"the reply has more than {MAX_OTHER_LINES} lines that are not records"
            )
        if self._cost > MAX_REPLY_BYTES * 1.25:  # cutting for each line would take quadratic time
            self._cut()

    def text(self) -> str:
        """What is left of the reply."""
        self._cut()
        lines = sorted([*self._others, *((each.place, each.line) for each in self._records)])
        lines.append((self._lines + 1, bytes(self._unfinished)))
        return "\n".join(line.decode(errors="replace") for _, line in lines)

    def _take(self, line: bytes) -> None:
        self._lines += 1
        if not line.startswith(b'{"'):
            self._others.append((self._lines, line))
            self._other_bytes += len(line) + 1
            return
        found = _OWNER.search(line)
        owner = found[1].decode(errors="replace") if found else ""
        if not found or self._selection.has_user(owner):
            cost = max(len(line), line.count(b"{") * _OBJECT_COST, _LEAST_RECORD_COST)
            self._records.append(_Record(self._lines, line, owner, cost))
            self._cost += cost

    def _cut(self) -> None:
        kept = share_out(
            self._records, MAX_REPLY_BYTES, lambda each: each.owner, cost=lambda each: each.cost
        )
        places = {each.place for each in kept}
        self.cut_users.update(each.owner for each in self._records if each.place not in places)
        self.omitted += len(self._records) - len(kept)
        self._records, self._cost = kept, sum(each.cost for each in kept)


_NUMBERS = {*jx.HEARD, *jx.MANAGER, *jx.FACTORY}
_LISTS = {"categories", "managers", "workers_blocked"}
_TEXTS = {
    *("type", "name", "address", "project", "owner", "version", "working_dir", "my_manager"),
    *("manager_preferred_connection", "slurm_job_id", "factory_name", "project_regex", "ssl"),
}
_FIELDS = _NUMBERS | _LISTS | _TEXTS

# The catalog does not escape values in its page, so an HTML parser would misread them.
_PAGE_ROW = re.compile(r"<td[^<>]*+><b>(\w++)</b>\s*+(?:</td>\s*+)?<td[^<>]*+>", re.IGNORECASE)
_PAGE_ROW_END = re.compile(r"</td>|</tr>|<tr bgcolor", re.IGNORECASE)
_ROW = re.compile(r"""[\s|,;"*`]*+(\w++)(?:[ "*`]*+([|\t,;:=])|[*`]*+[ ]|$)(.*)""")
_ROW_OF_WORDS = re.compile(r"""[\s|,;"*`]*+(\w++(?:[ -][a-zA-Z]++){1,3})[ "*`]*+([|\t,;])(.*)""")
_QUOTED = re.compile(r'\s*+"([^"]*+(?:""[^"]*+)*)"\s*+(?:[|\t,;]|$)')
# A comma before a digit may be inside a number, and a bar with no space before it inside a name.
_CELL_ENDS = {
    "|": re.compile(r"(?:^|\s)\||\|$"),
    ",": re.compile(r",(?![0-9])"),
    ";": re.compile(";"),
    "\t": re.compile("\t"),
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[mK]")  # grep's, in text copied from a terminal
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,19}|[0-9]{1,3}(?:,[0-9]{3}){1,6})(\.00?)?")
_FRACTION = re.compile(r"-?[0-9]{1,19}\.[0-9]{1,19}")
_HEADINGS = {"value", "values"}

# Full and lean records of every release have these. A shorter table is someone's excerpt.
_IN_EVERY_MANAGER = (
    *("owner", "starttime", "tasks_waiting", "tasks_running", "tasks_on_workers"),
    *("tasks_complete", "workers", "tasks_total_cores", "tasks_total_memory", "tasks_total_disk"),
)
_LONGEST_EXCERPT = 15


def table_records(text: str) -> Iterator[Record]:
    """A field that comes again begins the next record.

    SourceError for an unreadable value, and for a table that is cut short.
    """
    if _PAGE_ROW.search(text) and not text.rstrip().endswith(">"):
        raise SourceError("the page is cut short: save it again")
    text = _PAGE_ROW_END.sub("\n", _PAGE_ROW.sub(r"\n\1\t", text)) if "<td" in text else text
    if text.count("\n") > jx.MAX_VALUES:
        raise SourceError(f"more than the limit of {jx.MAX_VALUES} lines")
    record: Record = {}
    lines = _COLOUR.sub("", text).split("\n")
    _check_last_row(lines)
    for number, line in enumerate(lines, 1):
        if not (row := _row(line.rstrip())):
            continue
        name, separator, rest = row
        value = _cell(rest, separator)
        if value.lower() in _HEADINGS and not record:
            continue
        if name in record and "type" in record:
            yield _whole(record)
            record = {}
        try:
            record[name] = _typed(name, value)
        except ValueError:
            if not record and not separator:
                continue  # a title that begins with a field's name
            kind = "a list in JSON" if name in _LISTS else "a plain number"
            shown = "" if name in _LISTS else f" {value[:32]!r}"
            raise SourceError(f"line {number}: {name}{shown} is not {kind}") from None
    if record:
        yield _whole(record)


def _check_last_row(lines: list[str]) -> None:
    """Where a row ends with a bar or a quote, one that does not is only a part of itself."""
    if len(lines) < 2 or not lines[-1].strip():
        return
    before = next((line for line in reversed(lines[:-1]) if line.strip()), "")
    last, first = lines[-1].strip(), before.lstrip()[:1]
    is_open = last.count('"') % 2 if first == '"' else last.count("|") < min(before.count("|"), 3)
    if first in ("|", '"') and before.rstrip().endswith(first) and last[0] == first and is_open:
        raise SourceError(f"line {len(lines)}: the table is cut short in the middle of this row")


def _whole(record: Record) -> Record:
    is_manager = any(name.startswith("capacity_") for name in record)
    missing = [name for name in _IN_EVERY_MANAGER if record.get(name) is None]
    if is_manager and missing and len(record) > _LONGEST_EXCERPT:
        raise SourceError(f"the table is cut short or damaged: {missing[0]} is missing")
    return record


def _row(line: str) -> tuple[str, str, str] | None:
    """The name, separator and rest of a line that holds a known field."""
    words = _ROW_OF_WORDS.match(line)
    if words and (name := re.sub("[ -]", "_", words[1].lower())) in _FIELDS:
        return name, words[2], words[3]
    row = _ROW.match(line)
    if not row or (name := row[1].lower()) not in _FIELDS:
        return None
    # What looks like a name in words may be a field, a space, and text with a separator in it.
    is_other_field = words and (name not in _TEXTS or line.lstrip().startswith("|"))
    return None if is_other_field else (name, row[2] or "", row[3])


def _cell(rest: str, separator: str) -> str:
    """The value that `rest` begins with, without any columns after it."""
    if quoted := _QUOTED.match(rest):
        return quoted[1].replace('""', '"').strip()
    if separator in _CELL_ENDS and not (separator == "," and rest.lstrip().startswith("[")):
        rest = _CELL_ENDS[separator].split(rest.lstrip("\t"), maxsplit=1)[0]
    return rest.strip()


def _typed(name: str, value: str) -> object:
    if name == "type":
        return value.lower()
    if name == "ssl":
        return {"true": True, "false": False}.get(value.lower())
    if name in _TEXTS:
        return value
    if name in _LISTS:
        with contextlib.suppress(IndexError):
            return jx.values(value)[0]
        return []
    if not value:
        return None
    if whole := _NUMBER.fullmatch(value):
        return int(value.removesuffix(whole[1] or "").replace(",", ""))
    if name == "priority" and _FRACTION.fullmatch(value):
        return float(value)
    raise ValueError(name)


LIMITS = {"records": MAX_RECORDS, "categories": 200_000, "series": 2_000_000}
EVERYTHING = Selection()

_JSON_START = re.compile(r'^[ \t]*+(?:\[\s*+(?:\]|\{\s*+")|\{\s*+")', re.MULTILINE)
_STATUS_LINE = re.compile(r"HTTP/\S+ ([0-9]{3})\b")


def parse_catalog(reply: str, now: float, selection: Selection = EVERYTHING) -> Reading[Listing]:
    """`reply` is the HTTP response, which `Intake` has brought within its limits."""
    if not (status := _STATUS_LINE.match(reply)):
        raise SourceError("the reply is not HTTP: is this a catalog's port?")
    if status[1] != "200":
        raise SourceError(f"the catalog answered HTTP {status[1]}")
    end_of_headers = re.search(r"\n\r?\n\s*+(?=\[)", reply)
    if not end_of_headers:
        raise SourceError("the reply holds no listing: is this a catalog's port?")
    return _listing(jx.records(reply, end_of_headers.end()), now, selection, is_saved=False)


def parse_saved(
    text: str, modified: float, selection: Selection = EVERYTHING
) -> Reading[list[Listing]]:
    """Silence is judged as of the file's newest record, not as of today."""
    if "\0" in text:
        raise SourceError("not UTF-8 text: save it as UTF-8")
    if start := _JSON_START.search(text):  # a title, or HTTP headers, may stand above
        found: Iterable[object] = jx.records(text.rstrip().removesuffix("```"), start.start())
    elif first := next(rest := table_records(text), None):
        found = itertools.chain([first], rest)
    else:
        raise SourceError("neither a reply in JSON nor a catalog's table of fields and values")
    reading = _listing(found, modified, selection, is_saved=True)
    return Reading([reading.value], reading.skipped)


def parse_manager(reply: str, now: float, selection: Selection = EVERYTHING) -> Manager:
    managers = _listing(jx.records(reply), now, selection, is_saved=True).value.managers
    if len(managers) != 1:
        raise SourceError("the reply is not one manager's record")
    return managers[0]


def parse_workers(reply: str) -> Reading[list[Worker]]:
    if not reply.startswith("["):
        raise SourceError("the reply is not a list of workers")
    workers, skipped = [], 0
    for count, record in enumerate(jx.records(reply), 1):
        _check_limits(records=count)
        try:
            if worker := records.worker(_checked(record)):
                workers.append(worker)
        except ValueError:
            skipped += 1
    return Reading(workers, skipped)


def parse_foremen(reply: str) -> tuple[Worker, ...]:
    """The foremen in a reply to `worker_status`."""
    foremen = []
    for record in jx.records(reply) if '"foreman"' in reply else ():
        with contextlib.suppress(ValueError):
            if _checked(record).get("os") == "foreman":
                foremen.append(records.foreman(_checked(record)))
    return tuple(foremen)


def parse_oldest_tasks(reply: str, now: float) -> Reading[dict[str, RunningTask]]:
    """The running task of each category that began first, from a reply to `task_status`."""
    oldest: dict[str, RunningTask] = {}
    skipped = 0
    for count, record in enumerate(jx.records(reply), 1):
        _check_limits(records=count)
        try:
            if found := records.running_task(_checked(record), now):
                category, task = found
                if category not in oldest or task.start_time < oldest[category].start_time:
                    oldest[category] = task
        except ValueError:
            skipped += 1
    return Reading(oldest, skipped)


def _listing(
    found: Iterable[object], read_time: float, selection: Selection, *, is_saved: bool
) -> Reading[Listing]:
    managers: list[Manager] = []
    factories: list[Factory] = []
    makeflow_users: set[str] = set()
    workflows: list[Workflow] = []
    faults: list[str] = []
    heard_times: list[float] = []
    figures = categories = count = 0
    for count, item in enumerate(found, 1):
        try:
            record = _checked(item)
            kind = records.text(record, "type")
            heard_times.append(records.heard_time(record) or 0)
            if kind in records.MANAGER_TYPES:
                managers.append(manager := records.manager(record, read_time, selection))
                categories += len(manager.categories)
                figures += len(manager.numbers) + sum(len(c.numbers) for c in manager.categories)
            elif kind in records.FACTORY_TYPES:
                factories.append(records.factory(record, read_time))
            elif kind == "makeflow":
                makeflow_users.add(records.text(record, "owner"))
                workflows.append(listed_workflow(record, read_time))
            elif not kind:
                raise ValueError("it has no type, such as wq_master or vine_manager")
        except ValueError as error:
            faults.append(str(error))
        _check_limits(records=count)
        if is_saved:
            _check_limits(categories=categories, series=figures)
    if faults and len(faults) == count and is_saved:
        raise SourceError(f"no record can be read: {faults[0]}")
    oldest = (max(heard_times, default=0) if is_saved else read_time) - SILENCE_SECONDS
    due = -math.inf if is_saved else read_time - LATE_SECONDS
    listing = Listing(
        [
            replace(m, reporting=m.report_time > oldest, is_late=m.report_time < due)
            for m in managers
        ],
        [replace(each, reporting=each.report_time > oldest) for each in factories],
        frozenset(makeflow_users),
        workflows=[replace(w, reporting=w.reporting and w.report_time > oldest) for w in workflows],
    )
    return Reading(listing, len(faults))


def _checked(record: object) -> jx.Record:
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def _check_limits(**counts: int) -> None:
    for what, count in counts.items():
        if count > LIMITS[what]:
            raise SourceError(f"more than the limit of {LIMITS[what]} {what}")
