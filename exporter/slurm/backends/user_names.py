"""Users' names, by this host's account database.

squeue could print them, but would look each up again at every call. From 24.05 to 25.11 it also
tells users apart by only 16 bits of their ids, and so gives one user's jobs another's name.
"""

import contextlib
import pwd
import time
from collections.abc import Collection, Iterable

from exporter.core.background import Lane, Tasks
from exporter.core.metrics import label_text

RECHECK_SECONDS = 300


class UserNames:
    """`known` has a name, else the number, for each id. A change of name makes it a new object."""

    def __init__(self) -> None:
        self.known: dict[str, str] = {}
        self._lookups, self._rechecks, self._tasks = Lane(), Lane(), Tasks()
        self._checked = time.monotonic()

    async def look_up(self, ids: Collection[str]) -> dict[str, str]:
        """Names for ids that are not known yet. Now and then, rechecks the others, unawaited."""
        if not self._tasks and time.monotonic() >= self._checked + RECHECK_SECONDS:
            self._tasks.start(self._recheck())
        found = await self._lookups.run(_names, ids) if ids else {}
        names = {uid: found.get(uid) or str(_number(uid)) for uid in ids}
        self.known |= names
        return names

    async def _recheck(self) -> None:
        """A name that is no longer found stays: an outage of the directory renames nobody."""
        found = await self._rechecks.run(_names, list(self.known))
        if not found.items() <= self.known.items():
            self.known = self.known | found
        self._checked = time.monotonic()


def _names(ids: Iterable[str]) -> dict[str, str]:
    names = {}
    for uid in ids:
        with contextlib.suppress(KeyError):
            names[uid] = label_text(pwd.getpwuid(_number(uid)).pw_name)
    return names


def _number(uid: str) -> int:
    return int(uid) % (1 << 32)  # squeue prints the largest ids as negative
