"""Values with their words. None gives an empty cell."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from exporter.core import words
from exporter.reports.model import Cell, Link, Listing, Tone

UNKNOWN = Cell(None, "")

_LONGEST_TEXT = 200
_LONGEST_IN_ADDRESS = 2000
_LAST_INSTANT = 253402214400  # the year 9999; records from the network can claim anything


def text(value: str | None, tone: Tone = "") -> Cell:
    return Cell(value, shortened(value), tone) if value else UNKNOWN


def shortened(value: str) -> str:
    return value if len(value) <= _LONGEST_TEXT else value[:_LONGEST_TEXT] + "..."


def state(value: str, tone: Tone = "") -> Cell:
    return Cell(value, words.label(value), tone) if value else UNKNOWN


def link(target: Link, shown: str = "") -> Cell:
    return Cell(target.name, shortened(shown or target.name), link=target)


def named(kind: Literal["node", "user", "account", "partition", "runs"], name: str) -> Cell:
    """A link. The name can also be a list, such as `c[1-3]` or `cpu,gpu`."""
    if not name or len(name) > _LONGEST_IN_ADDRESS:
        return text(name)
    if {*name}.isdisjoint("[,"):
        return link(Link(kind, name))
    if kind == "node":
        return link(Link("nodes", name))
    return replace(joined([link(Link(kind, each)) for each in name.split(",")], ","), value=name)


def joined(parts: Iterable[Cell | str], separator: str = "") -> Cell:
    """One text, in which each part keeps its link."""
    pieces: list[Cell] = []
    for part in parts:
        cell = Cell(part, part) if isinstance(part, str) else part
        pieces += [Cell(separator, separator)] if pieces and separator else []
        pieces += cell.pieces or [cell]
    whole = "".join(each.text for each in pieces)
    return Cell(whole, whole, pieces=pieces)


def leading_to(listing: Listing, cell: Cell) -> Cell:
    """For a figure that counts these things."""
    return replace(cell, link=listing.link) if listing else cell


def number(value: float | None) -> Cell:
    return UNKNOWN if value is None else Cell(round(value), f"{value:,.0f}", is_amount=True)


def duration(seconds: float | None) -> Cell:
    return UNKNOWN if seconds is None else Cell(seconds, words.duration(seconds), is_amount=True)


def size(byte_count: float | None) -> Cell:
    return (
        UNKNOWN if byte_count is None else Cell(byte_count, words.size(byte_count), is_amount=True)
    )


def instant(seconds: float | None) -> Cell:
    if seconds is None or not 0 < seconds < _LAST_INSTANT:
        return UNKNOWN
    return Cell(seconds, time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds)))


def part_of(part: float | None, whole: float | None, tone: Tone = "") -> Cell:
    """Such as `12 of 128`, with a bar."""
    if part is None or not whole:
        return UNKNOWN
    value = {"count": round(part), "of": round(whole)}
    return Cell(value, f"{part:,.0f} of {whole:,.0f}", tone, share=part / whole)


def share(value: float | None, tone: Tone = "") -> Cell:
    return UNKNOWN if value is None else Cell(value, words.percent(value), tone, share=value)


def names(values: Sequence[str]) -> Cell:
    """JSON has them all, and a reader gets the first few."""
    return Cell(values, shortened(words.some(values)))


def total(values: Iterable[float | None]) -> float | None:
    """None if any is unknown, because a sum over some would be too low."""
    result: float = 0
    for value in values:
        if value is None:
            return None
        result += value
    return result
