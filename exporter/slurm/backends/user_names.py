"""Users' names, by this host's account database.

squeue could print them, but would look each up again at every call. From 24.05 to 25.11 it also
tells users apart by only 16 bits of their ids, and so gives one user's jobs another's name.
"""

import asyncio
import contextlib
import pwd
import time
from collections.abc import Collection, Iterable

from exporter.core.background import Lane, Tasks
from exporter.core.metrics import label_text

RECHECK_SECONDS = 300
PATIENCE = 1.0  # for each name
LONGEST_WAIT = 20.0  # for all of them


class UserNames:
    """`known` has a name, else the number, for each id. A change of name makes it a new object."""

    def __init__(self) -> None:
        self.known: dict[str, str] = {}
        self._lookups, self._rechecks = Lane(), Lane()
        self._late, self._rechecking = Tasks(), Tasks()
        self._checked = time.monotonic()

    async def look_up(self, ids: Collection[str]) -> dict[str, str]:
        """Names for ids that are not known yet. Now and then, rechecks the others, unawaited.

        If the directory does not answer, the ids keep their numbers until it does.
        """
        if not self._rechecking and time.monotonic() >= self._checked + RECHECK_SECONDS:
            self._rechecking.start(self._recheck())
        found: dict[str, str] = {}
        if ids:
            is_hanging, give_up = bool(self._late), time.monotonic() + LONGEST_WAIT
            lookup, answered = self._late.start(self._find(self._lookups, ids, found)), -1
            while not (is_hanging or lookup.done()) and len(found) > answered:
                answered = len(found)
                await asyncio.wait([lookup], timeout=min(PATIENCE, give_up - time.monotonic()))
        names = {uid: found.get(uid) or str(_number(uid)) for uid in ids}
        self.known |= names
        return names

    async def _recheck(self) -> None:
        await self._find(self._rechecks, list(self.known), {})
        self._checked = time.monotonic()

    async def _find(self, lane: Lane, ids: Iterable[str], found: dict[str, str]) -> None:
        """A name that is no longer found stays: an outage of the directory renames nobody."""
        await lane.run(_ask_directory, ids, found)
        if any(name and self.known.get(uid, name) != name for uid, name in found.items()):
            self.known = self.known | {uid: name for uid, name in found.items() if name}


def _ask_directory(ids: Iterable[str], found: dict[str, str]) -> None:
    for uid in ids:
        name = ""
        with contextlib.suppress(KeyError):
            name = label_text(pwd.getpwuid(_number(uid)).pw_name)
        found[uid] = name


def _number(uid: str) -> int:
    return int(uid) % (1 << 32)  # squeue prints the largest ids as negative
