"""Why something is wrong, as series, alerts, commands and pages all tell it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["critical", "warning", "info"]

_WORST_FIRST: tuple[Severity, ...] = ("critical", "warning", "info")


@dataclass(frozen=True, slots=True)
class Cause:
    """One reason why a job or a run is stalled, failing or wasteful.

    `code` is the value of a `cause` label, such as `workers_timed_out`, and comes from a fixed set.
    `evidence` and `next_step` are full sentences of plain text. They may quote names that users
    chose, so a page or a terminal must escape them. They never hold a command line or a path.
    `info` means that nobody has to act yet. `subject` is the host or category that it is about.
    """

    code: str
    evidence: str
    next_step: str
    severity: Severity = "warning"
    subject: str = ""


def worst_first(causes: Iterable[Cause]) -> list[Cause]:
    """Causes of the same severity keep their order."""
    return sorted(causes, key=lambda cause: _WORST_FIRST.index(cause.severity))
