"""Rows as CSV, for a spreadsheet. They can be written in batches, so that none need be kept."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from exporter.core.words import printable
from exporter.reports.model import Table, Value

_FORMULA_STARTS = ("=", "+", "-", "@")
_AS_THEY_ARE = frozenset({int, float, bool, type(None)})


def lines(rows: Iterable[Iterable[Value]]) -> str:
    """A line for each row. An unknown value is empty."""
    text = io.StringIO()
    cells = ([each if type(each) in _AS_THEY_ARE else _cell(each) for each in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def render(table: Table) -> str:
    """The keys of the table's fields, and then the values that JSON would show."""
    header = [[field.key for field in row] for row in table.rows[:1]]
    return lines([*header, *([cell.value for cell in row.values()] for row in table.rows)])


def _cell(value: Any) -> str:
    """A leading quote keeps a spreadsheet from taking a user's text for a formula."""
    text = value if isinstance(value, str) else " ".join(map(str, value))
    text = text if text.isprintable() else printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
