"""Cuts a catalog's reply down as it arrives, before any record is decoded."""

import re
from typing import NamedTuple

from exporter.core.errors import SourceError
from exporter.core.shares import share_out
from exporter.workqueue.parse.jx import MAX_REPLY_BYTES
from exporter.workqueue.selection import Selection

MAX_RECEIVED_BYTES = 1 << 30
MAX_RECORDS = 50_000
MAX_OTHER_LINES = 1_000_000

_LEAST_RECORD_COST = MAX_REPLY_BYTES // MAX_RECORDS + 1
_OBJECT_COST = 100  # `{}` is short, but takes memory once it is decoded
_OWNER = re.compile(rb'"owner": ?"([^"\\]{0,256})"')


class _Record(NamedTuple):
    place: int
    line: bytes
    owner: str
    cost: int


class Intake:
    """Holds at most about 64 MiB of a reply, whatever its length.

    A catalog prints one record a line. The lines of users whom the filter leaves out are dropped.
    If the others are too many, the owners who have most lose their last ones. Those are counted in
    `omitted`, and their owners are in `cut_users`. Any other line is kept for the parser to judge.
    """

    def __init__(self, selection: Selection) -> None:
        self.omitted = 0
        self.cut_users: set[str] = set()
        self._selection = selection
        self._records: list[_Record] = []
        self._others: list[tuple[int, bytes]] = []
        self._unfinished = bytearray()
        self._received = self._cost = self._other_bytes = self._lines = 0

    def feed(self, chunk: bytes) -> None:
        """SourceError if the reply passes a limit that cannot be shared out."""
        self._received += len(chunk)
        if self._received > MAX_RECEIVED_BYTES:
            raise SourceError(f"the reply exceeds the limit of {MAX_RECEIVED_BYTES >> 30} GiB")
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            for line in (bytes(self._unfinished) + whole).split(b"\n"):
                self._take(line)
            self._unfinished.clear()
        self._unfinished += rest
        if self._other_bytes + len(self._unfinished) > MAX_REPLY_BYTES:
            raise SourceError(f"the reply exceeds the limit of {MAX_REPLY_BYTES >> 20} MiB")
        if len(self._others) > MAX_OTHER_LINES:
            raise SourceError(
                f"the reply has more than {MAX_OTHER_LINES} lines that are not records"
            )
        if self._cost > MAX_REPLY_BYTES * 1.25:  # cutting for each line would take quadratic time
            self._cut()

    def text(self) -> str:
        """What is left of the reply."""
        self._cut()
        lines = sorted([*self._others, *((each.place, each.line) for each in self._records)])
        lines.append((self._lines + 1, bytes(self._unfinished)))
        return "\n".join(line.decode(errors="replace") for _, line in lines)

    def _take(self, line: bytes) -> None:
        self._lines += 1
        if not line.startswith(b'{"'):
            self._others.append((self._lines, line))
            self._other_bytes += len(line) + 1
            return
        found = _OWNER.search(line)
        owner = found[1].decode(errors="replace") if found else ""
        if not found or self._selection.has_user(owner):
            cost = max(len(line), line.count(b"{") * _OBJECT_COST, _LEAST_RECORD_COST)
            self._records.append(_Record(self._lines, line, owner, cost))
            self._cost += cost

    def _cut(self) -> None:
        kept = share_out(
            self._records, MAX_REPLY_BYTES, lambda each: each.owner, cost=lambda each: each.cost
        )
        places = {each.place for each in kept}
        self.cut_users.update(each.owner for each in self._records if each.place not in places)
        self.omitted += len(self._records) - len(kept)
        self._records, self._cost = kept, sum(each.cost for each in kept)
