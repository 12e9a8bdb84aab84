"""Finds the files that a path or glob leads to, with a share of the work for each owner."""

import contextlib
import fnmatch
import glob
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

MAX_DEPTH = 6
MAX_ENTRIES = 200_000
NEARBY_DEPTH = 2

# TaskVine and Parsl keep a file or more for each task in these.
_NO_LOGS = {"staging", "vine-cache", "library-logs", "function_data", "package_data", "task_logs"}
_OF_LOGS = {"vine-run-info", "vine-logs", "runinfo"}
_NOBODYS = "lost+found"
# CCTools and Parsl close these folders to other accounts, and write no logs in them.
_CLOSED = re.compile(r"(?:wq-py-staging|vine-factory)-\w+|certificates")


class FoundFile(Struct, frozen=True, gc=False):
    owner: int
    size: int
    modified: float
    changed: int


class Search:
    """One search. OSError if the part of `pattern` before any wildcard cannot be read.

    `files` has the plain files by real path, `unreadable` the folders that could not be entered,
    with the reason, and `cut` those that were left because their owner's share was used up.
    Inside a folder, and under `**`, links and hidden names are passed over.

    `is_nearby` is for a folder that nobody has named, which may be a whole home. Below
    NEARBY_DEPTH only the usual folders of logs are entered, and other owners' files are left alone.
    """

    def __init__(self, pattern: str, *, is_nearby: bool = False) -> None:
        self._is_nearby = is_nearby
        self.files: dict[str, FoundFile] = {}
        self.unreadable: dict[str, str] = {}
        self.cut: set[str] = set()
        self._entries: Counter[int] = Counter()  # by owner
        self._total = 0
        fixed, parts = pattern, list[str]()
        while glob.has_magic(fixed) and not os.path.exists(fixed):
            fixed, part = os.path.split(fixed)
            parts.insert(0, part)
        self._parts = [part for part in parts if part]
        start = os.path.realpath(fixed, strict=True)
        status = os.stat(start)
        if not stat.S_ISREG(status.st_mode):
            os.scandir(start).close()  # a forbidden folder, or a pipe, is an error
        # A step counts the parts of the glob that are matched, and then the levels below a match.
        todo, done = [(start, status, 0)], set[tuple[str, int]]()
        while todo:
            path, status, step = todo.pop()
            if stat.S_ISREG(status.st_mode) and set(self._parts[step:]) <= {"**"}:
                self._add(path, status)
            elif stat.S_ISDIR(status.st_mode) and (path, step) not in done:
                done.add((path, step))
                todo += self._inside(path, status.st_uid, step)
        for path in [each for each in self.files if each.endswith("/transaction_log")]:
            self._add_parsl_log(path)

    def _add_parsl_log(self, transactions: str) -> None:
        """Also if the glob leaves it out, since without it a failed app looks like a success."""
        path = os.path.join(os.path.dirname(os.path.dirname(transactions)), "parsl.log")
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_uid == self.files[transactions].owner:
                self._add(path, status)

    def _add(self, path: str, status: os.stat_result) -> None:
        self.files[path] = FoundFile(
            status.st_uid, status.st_size, status.st_mtime, status.st_ctime_ns
        )

    def _inside(self, folder: str, owner: int, step: int) -> list[tuple[str, os.stat_result, int]]:
        """The newest last, so that it is searched first."""
        found = []
        part = self._parts[step] if step < len(self._parts) else ""
        try:
            if part == "**":
                found.append((folder, os.stat(folder), step + 1))
            elif step > len(self._parts) + MAX_DEPTH or self._is_too_far(folder, step):
                return []
            for path, status in self._matches(folder, owner, part):
                if self._is_nearby and _is_foreign(path, status):
                    continue
                if part == "**":
                    if stat.S_ISDIR(status.st_mode):
                        found.append((path, status, step))
                elif stat.S_ISREG(status.st_mode) and not part:  # at once, which saves memory
                    self._add(path, status)
                else:
                    found.append((path, status, step + 1))
        except FileNotFoundError:
            pass
        except OSError as error:
            name = os.path.basename(folder)
            if not (name in _NO_LOGS or _CLOSED.fullmatch(name)):
                self.unreadable[folder] = error.strerror or ""
        return sorted(found, key=lambda each: each[1].st_mtime)

    def _is_too_far(self, folder: str, step: int) -> bool:
        return self._is_nearby and step > NEARBY_DEPTH and _OF_LOGS.isdisjoint(folder.split("/"))

    def _matches(self, folder: str, owner: int, part: str) -> Iterator[tuple[str, os.stat_result]]:
        if part and not glob.has_magic(part):
            path = os.path.join(folder, part)
            yield from self._followed(path, os.lstat(path))
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                if not self._take(status.st_uid):
                    self.cut.add(folder)
                    if status.st_uid == owner:
                        return  # but in a folder that many share, the others have their turn
                elif entry.name == _NOBODYS or (entry.name[0] == "." and part[:1] != "."):
                    continue
                elif part == "**" or (not part and entry.name not in _NO_LOGS):
                    yield entry.path, status
                elif fnmatch.fnmatchcase(entry.name, part):
                    yield from self._followed(entry.path, status)

    def _followed(self, path: str, status: os.stat_result) -> Iterator[tuple[str, os.stat_result]]:
        """A link that the glob itself matches, such as /scratch/alice, leads on."""
        if not stat.S_ISLNK(status.st_mode):
            yield os.path.normpath(path), status
            return
        try:
            yield os.path.realpath(path), os.stat(path)
        except PermissionError as error:
            self.unreadable[path] = error.strerror or ""
        except OSError:
            pass  # it leads nowhere, or in a circle

    def _take(self, owner: int) -> bool:
        """Once all places are taken, an owner who has less than an equal share still gets one."""
        held = self._entries.setdefault(owner, 0)
        if self._total >= MAX_ENTRIES and held * len(self._entries) >= MAX_ENTRIES:
            return False
        self._entries[owner] += 1
        self._total += 1
        return True


def _is_foreign(path: str, status: os.stat_result) -> bool:
    """A folder of somebody else may still hold one's own logs, as in a shared project."""
    is_open_folder = stat.S_ISDIR(status.st_mode) and os.access(path, os.R_OK | os.X_OK)
    return status.st_uid != os.getuid() and not is_open_folder
