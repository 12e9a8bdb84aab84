"""The report behind "12 more": the rows of one listing of another report."""

import itertools
import re
from dataclasses import replace

from exporter.reports.model import Listing, NoReportError, Report, Table

ROWS_A_PAGE = 500
_MOST_SEARCHED = 2000


def report(whole: Report, key: str, rows: str = "") -> Report:
    """`rows` chooses some of them, as in `11-20`."""
    listing = _find(whole, key)
    chosen = re.fullmatch("([1-9][0-9]{0,8})-([1-9][0-9]{0,8})", rows)
    if rows and not chosen:
        raise NoReportError(400, "Write the rows like 11-20.")
    start, end = (int(chosen[1]) - 1, int(chosen[2])) if chosen else (0, None)
    if not listing or start >= min(listing.count, end or listing.count):
        next_step = (
            "Things may have changed since the link was made. Go back, and reload that page."
        )
        raise NoReportError(404, "Nothing is in this list now.", next_step=next_step)
    end = min(end or listing.count, listing.count)
    stop = min(end, start + ROWS_A_PAGE)
    rest = replace(listing, options=(("rows", f"{stop + 1}-{end}"),)) if stop < end else None
    table = Table("rows", "", listing.rows(slice(start, stop)), end - stop, more=rest)
    notes = []
    if stop == listing.count and listing.lost:
        notes.append(
            f"{listing.lost:,} more were counted and not kept. For jobs, choose a shorter range or "
            "a filter, or run hpc-exporter jobs with --csv."
        )
    return Report(
        listing.title,
        "",
        "",
        summary=f"Rows {start + 1:,} to {stop:,} of {listing.count:,}.",
        sections=[table],
        notes=notes,
    )


def _find(whole: Report, key: str) -> Listing | None:
    """A row that a table left out can lead to a listing too."""
    tables = [each for each in whole.sections if isinstance(each, Table)]
    left_out = (
        replace(whole, sections=[Table("", "", each.more.rows(slice(_MOST_SEARCHED)))])
        for each in tables
        if each.more
    )
    links = (link for each in itertools.chain([whole], left_out) for link in each.links())
    return next((link.listing for link in links if link.listing and link.name == key), None)
