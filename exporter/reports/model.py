"""A report, in a form that a terminal, a page and JSON can all show.

All text is plain, and may hold what users typed: whoever renders it must escape it. Keys and
values are what JSON shows, so they are public names; values are in base units.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, TypeVar

from exporter.core import words
from exporter.core.causes import Cause, Severity

T = TypeVar("T")

Tone = Severity | Literal["good", ""]
Value = str | float | None | Sequence[str | float] | Mapping[str, float | None]


LinkKind = Literal[
    "job",
    "manager",
    "node",
    "user",
    "account",
    "partition",
    "nodes",
    "jobs",
    "runs",
    "list",
    "alert",
]


class Link(NamedTuple):
    """Leads to another report. A user, an account and a partition lead to their jobs.

    The name of `nodes` is a host list, that of `jobs` a job's name, and that of `runs` their owner.
    A `list` is part of the same report. `options` are further parameters of a page's address.
    """

    kind: LinkKind
    name: str
    options: tuple[tuple[str, str], ...] = ()
    listing: "Listing | None" = None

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
    """One value and its words. The value None is unknown. `share` is drawn as a bar.

    Where several words are links, `pieces` has the same text in parts.
    """

    value: Value
    text: str
    tone: Tone = ""
    link: Link | None = None
    share: float | None = None
    is_amount: bool = False  # a column of these is aligned to the right
    pieces: Sequence["Cell"] = ()


class Field(NamedTuple):
    """JSON leaves out a field that has no key."""

    key: str
    title: str


Row = Mapping[Field, Cell]


@dataclass(frozen=True, eq=False)
class Listing:
    """Things that a report only counts. Their rows are made when a reader follows its link.

    `key` is unique in the report, and the same in the next one. `lost` were not kept.
    """

    key: str
    title: str
    count: int
    rows: Callable[[slice], Sequence[Row]]
    lost: int = 0
    options: tuple[tuple[str, str], ...] = ()  # of its link

    @classmethod
    def of(
        cls, key: str, title: str, items: Sequence[T], row: Callable[[T], Row], lost: int = 0
    ) -> Self:
        return cls(key, title, len(items), lambda part: [row(each) for each in items[part]], lost)

    @property
    def link(self) -> Link:
        return Link("list", self.key, self.options, self)

    def __bool__(self) -> bool:
        return bool(self.count)


@dataclass(frozen=True)
class Facts:
    """Named values about one thing. A page shows those that are `prominent` as large tiles."""

    key: str
    title: str
    row: Row
    prominent: bool = False
    note: str = ""
    is_first: bool = False  # it stands above the findings
    kind = "facts"

    @property
    def known(self) -> Row:
        return {name: cell for name, cell in self.row.items() if cell.text}

    def __bool__(self) -> bool:
        return bool(self.known)


@dataclass(frozen=True)
class Table:
    """Every row has the same fields. `omitted` rows were left out to keep the report short.

    `more` has those rows.
    """

    key: str
    title: str
    rows: Sequence[Row]
    omitted: int = 0
    note: str = ""
    more: Listing | None = field(default=None, compare=False)
    kind = "table"

    @classmethod
    def of(
        cls, key: str, title: str, items: Sequence[T], row: Callable[[T], Row], most: int
    ) -> Self:
        """Shows the first `most` items."""
        more = Listing.of(key, title, items[most:], row)
        return cls(key, title, [row(each) for each in items[:most]], more.count, more=more)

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
    link: Link


@dataclass(frozen=True, eq=False)
class Grid:
    """Nodes as coloured squares. Only a page draws them; all views show the `counts` by status."""

    key: str
    title: str
    by_status: Mapping[str, Listing]
    squares: Sequence[Square]
    nodes_a_square: int = 1
    note: str = ""
    kind = "grid"

    @property
    def counts(self) -> dict[str, int]:
        return {status: nodes.count for status, nodes in self.by_status.items()}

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


@dataclass(frozen=True)
class Finding:
    """A cause, under a few words on what it is about.

    `links` leads to the first things that it is about, and `more` has the others. Its title
    leads to `every`. Where the evidence itself has links, `pieces` has it in parts.
    `alert` names the alert that tells of it.
    """

    title: str
    cause: Cause
    links: Sequence[Link] = ()
    summary: str = ""
    more: Listing | None = field(default=None, compare=False)
    pieces: Sequence[Cell] = ()
    alert: str = ""
    every: Listing | None = field(default=None, compare=False)

    @property
    def is_of_users(self) -> bool:
        """It is about jobs or a run, and so their owner's to solve."""
        return any(link.kind in ("job", "manager") for link in self.links[:1])

    @classmethod
    def of(cls, cause: Cause) -> "Finding":
        """One more cause of what the whole report is about."""
        title = words.label(cause.code)
        return cls(title[0].upper() + title[1:], cause)


@dataclass(frozen=True)
class Problems:
    """The place of those of a report's findings that do not stand at its top."""

    key: str
    title: str
    findings: Sequence[Finding]
    note: str = ""
    kind = "problems"

    def __bool__(self) -> bool:
        return bool(self.findings)


Section = Facts | Table | Grid | Script | Quotation | Problems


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
    is_live: bool = False  # it is about something that goes on, so its page refreshes

    @property
    def blocks(self) -> list[Section]:
        """All that follows the verdict, in the order in which a person reads it."""
        sections = [each for each in self.sections if each]
        first = [each for each in sections if isinstance(each, Facts) and each.is_first]
        lower = {id(f) for each in sections if isinstance(each, Problems) for f in each.findings}
        top = Problems("findings", "", [each for each in self.findings if id(each) not in lower])
        return [*first, *filter(None, [top]), *(each for each in sections if each not in first)]

    def links(self) -> Iterator[Link]:
        """All but those of a grid's squares."""
        cells: list[Cell] = []
        listings: list[Listing | None] = []
        for finding in self.findings:
            yield from finding.links
            listings += finding.more, finding.every
            cells += finding.pieces
        for section in self.sections:
            match section:
                case Facts():
                    cells += section.row.values()
                case Table():
                    listings.append(section.more)
                    cells += (cell for row in section.rows for cell in row.values())
                case Grid():
                    listings += section.by_status.values()
        yield from (each.link for each in listings if each)
        yield from (each.link for cell in cells for each in (cell, *cell.pieces) if each.link)


class NoReportError(Exception):
    """Its message says why there is no report. `status` is that of an HTTP response.

    `next_step` says what the reader of a page can do.
    """

    def __init__(
        self, status: int, message: str, retry_seconds: float = 0, *, next_step: str = ""
    ) -> None:
        super().__init__(message)
        self.status, self.retry_seconds, self.next_step = status, retry_seconds, next_step
