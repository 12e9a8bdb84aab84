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
_QUOTED = re.compile(r'\s*+"((?:[^"]|"")*+)"\s*+(?:[|\t,;]|$)')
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


def records(text: str) -> Iterator[Record]:
    """A field that comes again begins the next record. SourceError for an unreadable value."""
    text = _PAGE_ROW_END.sub("\n", _PAGE_ROW.sub(r"\n\1\t", text)) if "<td" in text else text
    if text.count("\n") > jx.MAX_VALUES:
        raise SourceError(f"more than the limit of {jx.MAX_VALUES} lines")
    record: Record = {}
    for number, line in enumerate(_COLOUR.sub("", text).split("\n"), 1):
        if not (row := _row(line.rstrip())):
            continue
        name, separator, rest = row
        value = _cell(rest, separator)
        if value.lower() in _HEADINGS and not record:
            continue
        if name in record and "type" in record:
            yield record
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
        yield record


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
