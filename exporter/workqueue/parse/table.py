"""A catalog's table of one record: saved as a page, copied from it, or from /query.text."""

import contextlib
import re
from collections.abc import Iterator

from exporter.core.errors import SourceError
from exporter.workqueue.parse import jx, numbers
from exporter.workqueue.parse.jx import Record

_NUMBERS = {*numbers.HEARD, *numbers.MANAGER, *numbers.FACTORY}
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


def records(text: str) -> Iterator[Record]:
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
