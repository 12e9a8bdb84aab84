"""Knows logs by what they hold, since applications give them any name."""

import contextlib
import glob
import math
import os
import re
import stat
from typing import BinaryIO

from exporter.core.errors import SourceError
from exporter.workqueue.logs.makeflow import MakeflowLog
from exporter.workqueue.logs.parsl import ParslLog
from exporter.workqueue.logs.performance import PerformanceLog
from exporter.workqueue.logs.tail import text_start
from exporter.workqueue.logs.transactions import TransactionsLog
from exporter.workqueue.logs.values import Parser

HEAD_BYTES = 4096
WRONG_KIND = "is not a transactions, performance or Makeflow log, or a parsl.log"

_TIME = re.compile(r"\b([0-9]{10})\.?([0-9]{6})\s")
_ROTATED = re.compile(r"(.*?)(?:\.[0-9]{1,4}|-[0-9]{8}(?:[0-9]{2}|-[0-9]{10})?)", re.DOTALL)
# What a program writes first, before any line about a task.
_BEGINNING = re.compile(
    r"\A\s*(?:#\s*(?:time|STARTED|NODE)|\S+\s+\S+\s+MANAGER\s+(?:\d+\s+)?START)"
    r"|: Starting DataFlowKernel"
)
_SIGNS: dict[type[Parser], str] = {
    TransactionsLog: r"# time manager_pid |\d{16}\s+\d+\s+(?:MANAGER|TASK|WORKER)\s",
    PerformanceLog: r"#\s*timestamp\s+workers_connected\s",
    MakeflowLog: r"# (?:STARTED|FILE|CACHE|MOUNT) \d{16}|# NODE\t\d|\d{16}(?: -?\d+){9}[ \t]*$",
    ParslLog: r"\d{10}\.\d{6} [\d-]{10} [\d:]{8} .{1,200} parsl\.dataflow\.dflow:\d",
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
    text = os.pread(file.fileno(), HEAD_BYTES, text_start(file)).decode("utf-8-sig", "replace")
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


def first_time(file: BinaryIO) -> float | None:
    found = _TIME.search(head(file))
    return float(f"{found[1]}.{found[2]}") if found else None


def has_beginning(file: BinaryIO) -> bool:
    return bool(_BEGINNING.search(head(file)))


def before_rotation(path: str) -> str | None:
    """`my.log` for `my.log.1` and `my.log-20270104`, which are the names that logrotate gives."""
    found = _ROTATED.fullmatch(path)
    return found[1] if found else None


def pieces_of(path: str) -> list[str]:
    """The files that rotation has cut this log into, the oldest first. Mostly just `path`."""
    with open_plain(path) as file:
        owner, own_time = os.fstat(file.fileno()).st_uid, first_time(file)
        is_cut = not has_beginning(file)
        if not (is_cut or os.path.exists(f"{path}.1")):
            return [path]
    pieces: dict[float, tuple[str, bool]] = {}
    for other in glob.glob(f"{glob.escape(path)}[.-][0-9]*"):
        if before_rotation(other) != path or os.path.islink(other):
            continue
        with contextlib.suppress(OSError), open_plain(other) as file:
            time = first_time(file)
            is_trusted = os.fstat(file.fileno()).st_uid in (owner, 0)  # root may rotate it
            if is_trusted and time and time < (own_time or math.inf):
                pieces[time] = other, has_beginning(file)
    earlier = [pieces[time] for time in sorted(pieces)]
    if not is_cut and all(is_whole for _, is_whole in earlier):
        return [path]  # logs of their own, such as run.1 and run.2
    return [other for other, _ in earlier] + ([path] if own_time or not earlier else [])
