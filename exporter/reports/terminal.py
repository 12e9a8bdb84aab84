"""A report as text. In a pipe it has no colours and no bars, and no line is wrapped."""

import shlex
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Columns
from rich.text import Text

from exporter.core.words import printable
from exporter.reports.model import (
    Cell,
    Facts,
    Finding,
    Grid,
    Problems,
    Quotation,
    Report,
    Script,
    Section,
    Table,
)

_STYLES = {"critical": "red", "warning": "yellow", "info": "cyan", "good": "green", "": ""}
_BAR_WIDTH = 10
_NARROWEST_WITH_BARS = 120
_UNWRAPPED = 10_000
_WRAPPED_FROM = 32
_GAP = 2
_INDENT = (0, 0, 0, _GAP)


class _Screen(NamedTuple):
    width: int
    has_bars: bool


def render(report: Report, *, is_plain: bool = False) -> str:
    """`is_plain` gives the text for a pipe, wherever standard output leads."""
    is_terminal = sys.stdout.isatty() and not is_plain
    console = Console(
        file=sys.stdout,
        width=None if is_terminal else _UNWRAPPED,
        color_system=None if is_plain else "auto",
    )
    is_wide = is_terminal and console.width >= _NARROWEST_WITH_BARS
    has_bars = is_wide and console.encoding == "utf-8"
    with console.capture() as captured:
        for block in _blocks(report, _Screen(console.width, has_bars)):
            console.print(block)
    lines = "\n".join(line.rstrip() for line in captured.get().splitlines())
    return lines.encode(console.encoding, "backslashreplace").decode(console.encoding)


def _blocks(report: Report, screen: _Screen) -> Iterator[RenderableType]:
    title = _text(report.title, "bold")
    if report.state:
        title += Text(": ") + _text(report.state.replace("_", " "), _STYLES[report.tone])
    yield title
    yield _indented(_text(report.verdict, f"bold {_STYLES[report.tone]}"))
    if report.evidence:
        yield _indented(_text(report.evidence))
    if report.next_step:
        yield _indented(_next_step(report.next_step))
    if report.summary:
        yield Text()
        yield _text(report.summary)
    for section in report.blocks:
        if section.title:
            yield Text()
            yield _text(section.title, "bold")
        for finding in section.findings if isinstance(section, Problems) else ():
            yield from _finding(finding)
        if isinstance(section, Script):  # sbatch passes over a line that is indented
            yield from map(_text, section.lines)
        yield from map(_indented, _section(section, screen))
    if report.notes:
        yield Text()
        yield from (_text(note, "dim") for note in report.notes)


def _finding(finding: Finding) -> Iterator[RenderableType]:
    cause = finding.cause
    yield Text()
    severity = _text(cause.severity.upper(), f"bold {_STYLES[cause.severity]}")
    yield Text.assemble(severity, " ", _text(finding.title, "bold"))
    if finding.summary:
        yield _indented(_text(finding.summary, "dim"))
    yield _indented(_text(cause.evidence))
    if cause.next_step:
        yield _indented(_next_step(cause.next_step))
    if finding.links:
        first = finding.links[0]
        command = f"{first.command} {shlex.quote(first.name)}"
        yield _indented(_text(f"More: hpc-exporter {command}", "dim"))


def _section(section: Section, screen: _Screen) -> Iterator[RenderableType]:
    match section:
        case Facts():
            lines = Columns.grid(padding=(0, 2))
            lines.add_column(style="dim")
            lines.add_column(overflow="fold")
            for name, cell in section.known.items():
                lines.add_row(_text(name.title), _cell(cell, screen.has_bars))
            yield lines
        case Table():
            yield from _table(section, screen)
            if section.omitted:
                yield _text(f"and {section.omitted:,} more", "dim")
        case Grid():
            counts = (f"{count:,} {name}" for name, count in section.counts.items())
            yield _text(", ".join(counts).replace("_", " "))
        case Quotation():
            yield _text(section.path)
            yield from (Text.assemble(("| ", "dim"), _text(line)) for line in section.lines)
    if section.note:
        yield _text(section.note, "dim")


def _table(table: Table, screen: _Screen) -> Iterator[RenderableType]:
    """Only long text is wrapped. The last columns are left out if the others need the room."""
    lines = Columns(box=None, pad_edge=False, header_style="dim")
    room = screen.width
    shown: list[list[Text]] = []
    left_out = []
    for column in table.columns:
        texts = [_cell(row[column], screen.has_bars) for row in table.rows]
        width = max(len(column.title), *(each.cell_len for each in texts))
        room -= min(width, _WRAPPED_FROM) + _GAP
        if room < 0 and len(shown) > 1:
            left_out.append(column.title)
            continue
        justify: Literal["right", "left"] = "right" if table.is_numeric(column) else "left"
        is_short = width <= _WRAPPED_FROM
        lines.add_column(_text(column.title), justify=justify, overflow="fold", no_wrap=is_short)
        shown.append(texts)
    for row in zip(*shown, strict=True):
        lines.add_row(*row)
    yield lines
    if left_out:
        yield _text(f"A wider terminal also shows: {', '.join(left_out)}.", "dim")


def _cell(cell: Cell, has_bars: bool) -> Text:
    shown = _text(cell.text, _STYLES[cell.tone])
    if cell.share is None or not has_bars:
        return shown
    filled = round(min(max(cell.share, 0), 1) * _BAR_WIDTH)
    bar = ("━" * filled, _STYLES[cell.tone] or "blue"), ("─" * (_BAR_WIDTH - filled), "dim")
    return Text.assemble(*bar, " ", shown)


def _next_step(sentence: str) -> Text:
    return Text.assemble(("Next: ", "bold"), _text(sentence))


def _indented(block: RenderableType) -> Padding:
    return Padding(block, _INDENT, expand=False)


def _text(plain: str, style: str = "") -> Text:
    """Rich reads no markup in a `Text`."""
    return Text(printable(plain), style)
