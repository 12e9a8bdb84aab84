"""Finds logs by what they hold, since applications give them any name."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from typing import BinaryIO

from exporter.core.errors import SourceError
from exporter.workqueue.logs.makeflow import MakeflowLog
from exporter.workqueue.logs.performance import PerformanceLog
from exporter.workqueue.logs.transactions import TransactionsLog

Parser = TransactionsLog | PerformanceLog | MakeflowLog

MAX_DEPTH = 6
MAX_ENTRIES = 200_000
HEAD_BYTES = 4096
WRONG_KIND = "is not a transactions, performance or Makeflow log"

# TaskVine and Parsl keep a file or more for each task in these.
_NO_LOGS = {"staging", "vine-cache", "library-logs", "function_data", "package_data", "task_logs"}
_SIGNS: dict[type[Parser], str] = {
    TransactionsLog: r"# time manager_pid |\d{16}\s+\d+\s+(?:MANAGER|TASK|WORKER)\s",
    PerformanceLog: r"#\s*timestamp\s+workers_connected\s",
    MakeflowLog: r"# (?:STARTED|FILE|CACHE|MOUNT) \d{16}|# NODE\t\d|\d{16}(?: -?\d+){9}[ \t]*$",
}
_PATTERNS = {kind: re.compile(rf"^[ \t]*(?:{sign})", re.MULTILINE) for kind, sign in _SIGNS.items()}
_OTHER_KINDS = {
    r"^\d{4}/\d\d/\d\d [\d:.]+ \S+\[\d+\]": "it looks like a debug log",
    r'\A\s*(?:\[\s*)?\{\s*"': "it looks like JSON; give a saved reply to --workqueue.file",
    r"\A\x1f\ufffd": "it is compressed; unpack it first",
    r"\A\ufffd{2}(?:.\x00|\x00.)": "it is in UTF-16; save it as UTF-8",
    r"^\d{16}(?: -?[\d.]+){40}": "it looks like a performance log without its first line",
}


def open_plain(path: str) -> BinaryIO:
    """OSError unless it is a plain file. A pipe that was put in its place does not block."""
    file = open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(0, "not a regular file")
    return file


def head(file: BinaryIO) -> str:
    text = os.pread(file.fileno(), HEAD_BYTES, 0).decode("utf-8-sig", "replace")
    return text.replace("\r", "\n")


def parser_for(file: BinaryIO) -> Parser | None:
    """None while the file has no whole line yet. SourceError if it is of another kind."""
    text = head(file)
    places = {kind: hit.start() for kind, each in _PATTERNS.items() if (hit := each.search(text))}
    if places:
        return min(places, key=lambda kind: places[kind])()
    for sign, hint in _OTHER_KINDS.items():
        if re.search(sign, text, re.MULTILINE):
            raise SourceError(f"{WRONG_KIND}: {hint}")
    if not text.strip() or re.fullmatch(r"[#0-9][^\n]{0,200}", text):
        return None
    raise SourceError(WRONG_KIND)


def find(pattern: str) -> dict[str, os.stat_result]:
    """The plain files that a path or glob leads to, by real path. OSError if its folder is missing.

    Inside a folder, links and hidden names are passed over.
    """
    fixed = pattern
    while glob.has_magic(fixed) and not os.path.exists(fixed):
        fixed = os.path.dirname(fixed)
    os.stat(fixed or ".")
    matches = [pattern] if fixed == pattern else glob.iglob(pattern, recursive=True)
    found: dict[str, os.stat_result] = {}
    walked: set[str] = set()
    paths = (path for each in matches for path in _walk(os.path.realpath(each), MAX_DEPTH, walked))
    for count, path in enumerate(paths):
        if count >= MAX_ENTRIES:
            raise SourceError(
                f"matches more than the limit of {MAX_ENTRIES} files: name a subfolder"
            )
        try:
            status = os.lstat(path)
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            found[path] = status
    if fixed == pattern and not found:
        os.scandir(pattern).close()  # tells an empty folder from a forbidden one, or a pipe
    return found


def _walk(path: str, depth: int, walked: set[str]) -> Iterator[str]:
    if path in walked:
        return
    walked.add(path)
    yield path
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _NO_LOGS:
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif depth:
                    yield from _walk(entry.path, depth - 1, walked)
    except OSError:
        return  # a file, or a folder that has gone or is someone else's
