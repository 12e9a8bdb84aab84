"""Rows as CSV, for a spreadsheet. They can be written in batches, so that none need be kept."""

import csv
import io
from collections.abc import Iterable

from exporter.core.words import printable
from exporter.reports.model import Table, Value

_FORMULA_STARTS = ("=", "+", "-", "@")


def lines(rows: Iterable[Iterable[Value]]) -> str:
    """A line for each row. An unknown value is empty."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def render(table: Table) -> str:
    """The keys of the table's fields, and then the values that JSON would show."""
    header = [[field.key for field in row] for row in table.rows[:1]]
    return lines([*header, *([cell.value for cell in row.values()] for row in table.rows)])


def _cell(value: Value) -> object:
    """A leading quote keeps a spreadsheet from taking a user's text for a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = printable(value if isinstance(value, str) else " ".join(map(str, value)))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
