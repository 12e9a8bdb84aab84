"""Counters whose first step `increase()` can see, and whose number is bounded."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from exporter.core.metrics import DECLARED, Labels, Metric, Samples
from exporter.core.shares import has_room
from exporter.core.withholding import blanked

IDLE_SECONDS = 86400
_MAX_FOLDED = 100_000  # so many label sets past the limit are told apart, to count them

Column = tuple[Metric, Labels]  # a metric, and the labels that follow those of the group
# A group's labels, its user, and its columns with what each has not shown yet.
Unshown = tuple[Labels, str, list[tuple[str, Labels, float]]]


@dataclass(slots=True, eq=False)
class _Cell:
    metric: Metric
    labels: Labels
    group_width: int  # so many of its labels are its group's
    value: float = 0
    shown: float = 0
    held_until: float | None = None  # None until it is built, at first or after it was withheld


@dataclass(slots=True)
class _Group:
    user: str
    used: float
    cells: dict[Column, _Cell] = field(default_factory=dict)


class Sums:
    """Groups of counters that begin with the same labels.

    A new series shows 0 for `hold` seconds. None ever goes down: after a negative amount it waits
    until the sum has caught up. A group that is not used for a day is dropped.

    There are at most `limit` groups, shared out among the users who cause them. The amounts of any
    other go to the group that `fold` names, so that totals stay right.

    Each amount is served once: while its labels are withheld under empty ones, else under its own.
    """

    def __init__(self, hold: float, limit: int, fold: Callable[[Labels], Labels]) -> None:
        self._hold, self._limit, self._fold = hold, limit, fold
        self.clear()

    def clear(self) -> None:
        """Forgets every series."""
        self._groups: dict[Labels, _Group] = {}
        self._groups_of: Counter[str] = Counter()
        self._folded: dict[Labels, float] = {}  # when each was last used
        self._withheld: frozenset[str] = frozenset()
        self._behind: dict[_Cell, None] = {}  # those that may not show their value, in order
        self._samples = Samples()

    @property
    def folded(self) -> int:
        """How many label sets have had no group of their own in the last day."""
        return len(self._folded)

    def add(self, labels: Labels, user: str, amounts: Iterable[tuple[Column, float]]) -> None:
        """An amount of 0 creates the series."""
        now = time.monotonic()
        if labels not in self._groups:
            labels = self._admit(labels, user, now)
        group = self._groups[labels]
        group.used = now
        for column, amount in amounts:
            if not (cell := group.cells.get(column)):
                cell = group.cells[column] = _Cell(column[0], labels + column[1], len(labels))
            elif not amount:
                continue
            cell.value += amount
            self._behind[cell] = None

    def open(self, labels: Labels, user: str, columns: Iterable[Column]) -> None:
        """Creates a group with these series at 0, or keeps an existing one from being dropped."""
        is_known = labels in self._groups or labels in self._folded
        self.add(labels, user, () if is_known else ((column, 0) for column in columns))

    def withhold(self, names: frozenset[str]) -> None:
        """From now on, series with these labels stand still and are left out.

        One that comes back shows its old value for `hold` seconds, as a new one shows 0.
        """
        if names == self._withheld:
            return
        self._withheld, before, self._samples = names, self._samples, Samples()
        for group in self._groups.values():
            for cell in group.cells.values():
                self._behind[cell] = None
                if self._is_public(cell) and cell.labels in before.get(cell.metric, ()):
                    self._samples[cell.metric][cell.labels] = cell.shown
                else:
                    cell.held_until = None

    def build(self) -> Samples:
        """The same object until a series changes."""
        now = time.monotonic()
        changed: dict[Metric, dict[Labels, float]] = {}

        def series_of(metric: Metric) -> dict[Labels, float]:
            if metric not in changed:
                changed[metric] = dict(self._samples.get(metric, {}))
            return changed[metric]

        if self._withheld:
            self._move_to_totals()
        behind, self._behind = self._behind, {}
        for cell in behind:
            if cell.held_until is None:
                cell.held_until = now + self._hold
                series_of(cell.metric)[cell.labels] = cell.shown
            if now < cell.held_until:
                self._behind[cell] = None
            elif cell.value > cell.shown:
                cell.shown = series_of(cell.metric)[cell.labels] = cell.value
        for cell in filter(self._is_public, self._drop_idle(now)):
            del series_of(cell.metric)[cell.labels]
        if changed:
            self._samples = Samples({m: s for m, s in (self._samples | changed).items() if s})
        return self._samples

    def unshown(self) -> list[Unshown]:
        """What another process must add, so that no amount is lost or served twice."""
        found = []
        for labels, group in self._groups.items():
            if any(cell.value != cell.shown for cell in group.cells.values()):
                cells = group.cells.items()
                columns = [(m.name, more, cell.value - cell.shown) for (m, more), cell in cells]
                found.append((labels, group.user, columns))
        return found

    def restore(self, unshown: Iterable[Unshown]) -> None:
        """Leaves out metrics that this release does not have with these labels."""
        for labels, user, columns in unshown:
            amounts = []
            for name, more, amount in columns:
                if metric := DECLARED.get(name):
                    bound = 1 if metric.kind == "histogram" else 0
                    if len(labels + more) == len(metric.labels) + bound:
                        amounts.append(((metric, more), amount))
            self.add(labels, user, amounts)

    def _admit(self, labels: Labels, user: str, now: float) -> Labels:
        """Gives the labels of the group to add to, which then exists."""
        if has_room(self._groups_of[user], len(self._groups), self._limit):
            self._folded.pop(labels, None)
        elif (folded := self._fold(labels)) != labels:
            if labels in self._folded or len(self._folded) < _MAX_FOLDED:
                self._folded[labels] = now
            labels, user = folded, ""
        if labels not in self._groups:
            self._groups[labels] = _Group(user, now)
            self._groups_of[user] += 1
        return labels

    def _is_public(self, cell: _Cell) -> bool:
        return blanked(cell.metric, cell.labels, self._withheld) == cell.labels

    def _move_to_totals(self) -> None:
        """Gives what withheld series have not shown yet to the series with empty labels."""
        for cell in [each for each in self._behind if not self._is_public(each)]:
            labels = blanked(cell.metric, cell.labels, self._withheld)
            group, more = labels[: cell.group_width], labels[cell.group_width :]
            self.add(group, "", [((cell.metric, more), cell.value - cell.shown)])
            cell.value = cell.shown
            del self._behind[cell]

    def _drop_idle(self, now: float) -> list[_Cell]:
        since = now - IDLE_SECONDS
        self._folded = {labels: used for labels, used in self._folded.items() if used > since}
        dropped: list[_Cell] = []
        for labels in [labels for labels, group in self._groups.items() if group.used <= since]:
            cells = self._groups[labels].cells.values()
            is_total = self._withheld and not all(labels) and any(map(self._is_public, cells))
            if not (is_total or any(cell in self._behind for cell in cells)):
                self._groups_of[self._groups.pop(labels).user] -= 1
                dropped += cells
        return dropped


class Buckets:
    """The columns of a histogram."""

    def __init__(self, metric: Metric, bounds: Iterable[int]) -> None:
        self._bounded = [((metric, (f"{bound}.0",)), bound) for bound in bounds]
        self._all, self._count, self._sum = ((metric, (end,)) for end in ("+Inf", "count", "sum"))
        self.columns = [column for column, _ in self.observe(0)]

    def observe(self, value: float) -> list[tuple[Column, float]]:
        """The amounts for one observation. They name every column, so that all exist together."""
        buckets = [(column, 1 if value <= bound else 0) for column, bound in self._bounded]
        return [*buckets, (self._all, 1), (self._count, 1), (self._sum, value)]
