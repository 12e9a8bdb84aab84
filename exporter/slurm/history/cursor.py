"""How far accounting has been read, and how far it is known to be complete."""

from msgspec import Struct

OVERLAP = 300  # how late slurmdbd may hear of an ending when nothing is held up
LONGEST_GAP = 7 * 86400
# After so long, what slurmdbd has is taken as complete, so that the ledger can forget.
_LONGEST_BACKLOG = 6 * 3600
_LONGEST_UNKNOWN_BACKLOG = 900


class Cursor(Struct):
    """Tells which time the next reading of accounting must cover.

    slurmdbd answers before slurmctld has sent it the endings that piled up in an outage. While
    there is such a backlog, only `read_until` moves on. When it is gone, the time since
    `complete_until` is read once more.
    """

    read_until: int
    complete_until: int
    backlog_since: int | None = None
    unknown_since: int | None = None

    def plan(self, backlog: int | None, now: int) -> tuple[int, bool]:
        """Where to begin reading, and whether the answers will be complete."""
        self.backlog_since = (self.backlog_since or now) if backlog else None
        self.unknown_since = (self.unknown_since or now) if backlog is None else None
        is_complete = (
            backlog == 0
            or now - (self.backlog_since or now) > _LONGEST_BACKLOG
            or now - (self.unknown_since or now) > _LONGEST_UNKNOWN_BACKLOG
        )
        begin = (self.complete_until if is_complete else self.read_until) - OVERLAP
        return max(begin, now - LONGEST_GAP), is_complete

    def rewind(self, to: int) -> None:
        """Has all that ended since this time read again."""
        self.read_until = min(self.read_until, to)
        self.complete_until = min(self.complete_until, to)

    def advance(self, until: int, is_complete: bool) -> None:
        self.read_until = max(self.read_until, until)
        if is_complete:
            self.complete_until = max(self.complete_until, until)
