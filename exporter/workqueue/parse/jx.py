"""JSON as CCTools prints it, which is not quite JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

from exporter.core.errors import SourceError

MAX_REPLY_BYTES = 64 << 20
MAX_VALUES = 2_000_000

Record = dict[str, Any]

_ESCAPE = re.compile(r"\\(')|(\\.)")
_SIGNED_BYTE = re.compile("\uffffff([89a-f][0-9a-f])")
_GAP = re.compile(r"[\s,]*")
_LINE = re.compile(r"\S[^\n]*")
# Indented JSON can hold a record on one line too, but it opens its first on a line alone.
_OPENING_LINE = re.compile(r"\s*+\[[ \t\r]*+\n(?!\s*+\{[ \t\r]*+\n)")
_RECORD_LINE = re.compile(r'^[ \t]*\{"[^\n]*\},?[ \t\r]*$', re.MULTILINE)


def _first_of_each(pairs: list[tuple[str, Any]]) -> Record:
    """Of a repeated key CCTools reads the first, and there a catalog puts what it knows itself.

    A TaskVine property is text, and does not hide the number whose name it takes.
    """
    record = dict(reversed(pairs))
    if len(record) < len(pairs):
        record.update((key, value) for key, value in reversed(pairs) if type(value) is int)
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_first_of_each, strict=False)


def records(text: str, start: int = 0) -> Iterator[object]:
    """The items of the arrays, or the objects, from `start` on; None for an unreadable line.

    A catalog prints one record a line, so that a broken one costs only itself. SourceError if
    the text is cut short or, being of any other shape, is not JSON.
    """
    opening = _OPENING_LINE.match(text, start)
    if not opening or not _RECORD_LINE.search(text, opening.end()):
        try:
            found = values(text[start:])
        except ValueError as error:
            raise SourceError(f"not JSON, or cut short: {error}") from None
        for value in found:
            yield from value if isinstance(value, list) else [value]
        return
    last = ""
    for line in _LINE.finditer(text, opening.end()):
        if (last := line[0].rstrip()) not in ("[", "]"):  # one saved listing may follow another
            try:
                yield from values(last)
            except ValueError:
                yield None
    if last != "]":
        raise SourceError("the listing is cut short: its last line is not ]")


def values(text: str) -> list[Any]:
    """The JSON values that follow one another in the text. ValueError if there is anything else."""
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise ValueError(f"more than the limit of {MAX_VALUES} values")
    if "\\'" in text:
        text = _ESCAPE.sub(r"\1\2", text)
    found: list[Any] = []
    at = 0
    while (gap := _GAP.match(text, at)) and gap.end() < len(text):
        try:
            value, at = _DECODER.raw_decode(text, gap.end())
        except RecursionError:
            raise ValueError("nested too deeply") from None
        if not isinstance(value, list | dict):
            raise ValueError("a value outside any record")
        found.append(value)
    return found


def mend(text: str) -> str:
    """CCTools escapes each byte of UTF-8 by itself, with its sign on x86: this undoes that."""
    if text.isascii():
        return text
    unsigned, signed = _SIGNED_BYTE.subn(lambda byte: chr(int(byte[1], 16)), text)
    try:
        return unsigned.encode("latin-1").decode(errors="replace" if signed else "strict")
    except UnicodeError:
        return text
