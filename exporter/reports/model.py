"""A report, in a form that a terminal, a page and JSON can all show.

All text is plain, and may hold what users typed: whoever renders it must escape it. Keys and
values are what JSON shows, so they are public names; values are in base units.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from exporter.core import words
from exporter.core.causes import Cause, Severity

Tone = Severity | Literal["good", ""]
Value = str | float | None | Sequence[str | float] | Mapping[str, float | None]


class Link(NamedTuple):
    """Leads to another report. A user, an account and a partition lead to their jobs."""

    kind: Literal["job", "manager", "node", "user", "account", "partition"]
    name: str

    @property
    def is_filter(self) -> bool:
        return self.kind in ("user", "account", "partition")

    @property
    def command(self) -> str:
        """What goes between `hpc-exporter` and the name."""
        if self.is_filter:
            return f"jobs --{self.kind}"
        return "status --manager" if self.kind == "manager" else self.kind


@dataclass(frozen=True, slots=True)
class Cell:
    """One value and its words. The value None is unknown. `share` is drawn as a bar."""

    value: Value
    text: str
    tone: Tone = ""
    link: Link | None = None
    share: float | None = None
    is_amount: bool = False  # a column of these is aligned to the right


class Field(NamedTuple):
    key: str
    title: str


Row = Mapping[Field, Cell]


@dataclass(frozen=True)
class Facts:
    """Named values about one thing. A page shows those that are `prominent` as large tiles."""

    key: str
    title: str
    row: Row
    prominent: bool = False
    note: str = ""
    kind = "facts"

    @property
    def known(self) -> Row:
        return {name: cell for name, cell in self.row.items() if cell.text}

    def __bool__(self) -> bool:
        return bool(self.known)


@dataclass(frozen=True)
class Table:
    """Every row has the same fields. `omitted` rows were left out to keep the report short."""

    key: str
    title: str
    rows: Sequence[Row]
    omitted: int = 0
    note: str = ""
    kind = "table"

    @property
    def columns(self) -> list[Field]:
        """The fields of which something is known."""
        fields = self.rows[0] if self.rows else ()
        return [each for each in fields if any(row[each].text for row in self.rows)]

    def is_numeric(self, column: Field) -> bool:
        return all(row[column].is_amount for row in self.rows if row[column].text)

    def __bool__(self) -> bool:
        return bool(self.rows)


class Square(NamedTuple):
    status: str
    text: str


@dataclass(frozen=True)
class Grid:
    """Nodes as coloured squares. Only a page draws them; all views show the `counts` by status."""

    key: str
    title: str
    counts: Mapping[str, int]
    squares: Sequence[Square]
    nodes_a_square: int = 1
    note: str = ""
    kind = "grid"

    def __bool__(self) -> bool:
        return bool(self.counts)


@dataclass(frozen=True)
class Script:
    """Lines to paste into a script. They are shown as they are, from the left edge."""

    key: str
    title: str
    lines: Sequence[str]
    note: str = ""
    kind = "script"

    def __bool__(self) -> bool:
        return bool(self.lines or self.note)


@dataclass(frozen=True)
class Quotation:
    """Lines from a user's file. Only commands have them, and a page has no way to draw them."""

    key: str
    title: str
    path: str = field(repr=False)
    lines: Sequence[str] = field(repr=False)
    note: str = ""


Section = Facts | Table | Grid | Script | Quotation


@dataclass(frozen=True)
class Finding:
    """A cause, under a few words on what it is about."""

    title: str
    cause: Cause
    links: Sequence[Link] = ()
    summary: str = ""

    @classmethod
    def of(cls, cause: Cause) -> "Finding":
        """One more cause of what the whole report is about."""
        title = words.label(cause.code)
        return cls(title[0].upper() + title[1:], cause)


@dataclass(frozen=True)
class Part:
    """What one kind of record adds to the status."""

    findings: Sequence[Finding] = ()
    sections: Sequence[Section] = ()
    totals: Row = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    """`verdict`, `evidence` and `next_step` come first, and are enough for a reader in a hurry.

    `cause` is the code of the cause that the verdict tells, if it tells one. `findings` has the
    others, the worst first. `notes` say what could not be shown, and why.
    """

    title: str
    verdict: str
    tone: Tone
    state: str = ""
    summary: str = ""  # what the report is about, in a line
    evidence: str = ""
    next_step: str = ""
    cause: str = ""
    findings: Sequence[Finding] = ()
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    answers: Mapping[str, bool | None] = field(default_factory=dict)  # for JSON, beside `cause`


class NoReportError(Exception):
    """Its message says why there is no report. `status` is that of an HTTP response."""

    def __init__(self, status: int, message: str, retry_seconds: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_seconds = status, retry_seconds
