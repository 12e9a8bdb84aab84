"""Why something is wrong, as series, alerts, commands, pages and the manual all tell it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["critical", "warning", "info"]

MOST_SEVERE_FIRST: tuple[Severity, ...] = ("critical", "warning", "info")


@dataclass(frozen=True, slots=True)
class Cause:
    """What was found about one job, node or run. `Kind.because` makes it.

    `evidence` and `next_step` are full sentences of plain text. They may quote names that users
    chose, so a page or a terminal must escape them. They never hold a command line or a path.
    `subject` is the host or category that it is about.
    """

    code: str
    evidence: str
    next_step: str
    severity: Severity = "warning"
    subject: str = ""


@dataclass(frozen=True)
class Kind:
    """One entry in a table of causes.

    `code` is the value of a `cause` label, such as `workers_timed_out`. `meaning` is the sentence
    that the manual and the alerts give. The severity `info` means that nobody has to act yet.
    """

    code: str
    meaning: str
    next_step: str
    severity: Severity = "warning"

    def because(self, evidence: str, subject: str = "", *, next_step: str = "") -> Cause:
        """Give a `next_step` where the evidence allows a more exact one than the table's."""
        return Cause(self.code, evidence, next_step or self.next_step, self.severity, subject)


def worst_first(causes: Iterable[Cause]) -> list[Cause]:
    """Causes of the same severity keep their order."""
    return sorted(causes, key=lambda cause: MOST_SEVERE_FIRST.index(cause.severity))
