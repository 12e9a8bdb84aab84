"""Finds logs by what they hold, and what can be learned about the process that writes one."""

import contextlib
import fcntl
import functools
import glob
import gzip
import math
import os
import pwd
import re
import signal
import socket
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from exporter.core.errors import SourceError
from exporter.workqueue.logs.makeflow import MakeflowLog
from exporter.workqueue.logs.parsl import ParslLog
from exporter.workqueue.logs.performance import PerformanceLog
from exporter.workqueue.logs.transactions import TransactionsLog
from exporter.workqueue.logs.values import BLOCK_BYTES, Parser, Tail, read_at, text_start

HEAD_BYTES = 4096
MAX_COMPRESSED_PIECES = 60
WRONG_KIND = "is not a transactions, performance or Makeflow log, or a parsl.log"

_TIME = re.compile(r"\b([0-9]{10})\.?([0-9]{6})\s")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_NUMBERED = re.compile(r"\.([0-9]{1,4})(?:\.[a-z0-9]+)?")
_ROTATED = re.compile(
    r"(.*?)(?:\.[0-9]{1,4}|-[0-9]{8}(?:[0-9]{2}|-[0-9]{10})?)"
    rf"(?:{'|'.join(map(re.escape, _COMPRESSED))})?",
    re.DOTALL,
)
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


def is_compressed(piece: str) -> bool:
    return piece.endswith(_COMPRESSED) and before_rotation(piece) is not None


@contextlib.contextmanager
def open_piece(piece: str) -> Iterator[BinaryIO]:
    """The text of a piece of a log. Reading it is an OSError if its compression is not gzip."""
    with open_plain(piece) as file:
        if is_compressed(piece):
            with gzip.GzipFile(fileobj=file) as unpacked:
                yield cast(BinaryIO, unpacked)
        else:
            yield file


def head(file: BinaryIO) -> str:
    text = read_at(file, text_start(file), HEAD_BYTES).decode("utf-8-sig", "replace")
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
    """`my.log` for logrotate's names, such as `my.log.1`, `my.log.2.gz` and `my.log-20270104`."""
    found = _ROTATED.fullmatch(path)
    return found[1] if found else None


def pieces_of(path: str) -> list[str]:
    """The files that rotation has cut this log into, the oldest first. Mostly just `path`.

    A compressed piece that cannot be read is among them, so that its loss is noticed.
    """
    with open_plain(path) as file:
        owner, own_time = os.fstat(file.fileno()).st_uid, first_time(file)
        is_cut = not has_beginning(file)
        if not (is_cut or os.path.exists(f"{path}.1")):
            return [path]
    pieces: dict[float, tuple[str, bool]] = {}
    others = []
    for other in glob.glob(f"{glob.escape(path)}[.-][0-9]*"):
        with contextlib.suppress(OSError):
            status = os.lstat(other)
            is_trusted = status.st_uid in (owner, 0)  # root may rotate it
            if is_trusted and stat.S_ISREG(status.st_mode) and before_rotation(other) == path:
                others.append((status, other))
    names, compressed = {other for _, other in others}, 0
    for status, other in sorted(others, key=lambda each: -each[0].st_mtime):
        if is_compressed(other):
            compressed += 1
            is_being_written = os.path.splitext(other)[0] in names
            if is_being_written or compressed > MAX_COMPRESSED_PIECES:
                continue
        start, is_whole = _first_line(other, status.st_ino, status.st_ctime_ns, status.st_size)
        if start is None and is_whole and is_compressed(other):
            start = min(status.st_mtime, math.nextafter(own_time or math.inf, 0))
        if start and start < (own_time or math.inf):
            pieces[start] = other, is_whole
    earlier = [pieces[start] for start in sorted(pieces)]
    if not is_cut and all(is_whole for _, is_whole in earlier):
        return [path]  # logs of their own, such as run.1 and run.2
    return [other for other, _ in earlier] + ([path] if own_time or not earlier else [])


def lacks_next(path: str, piece: str) -> bool:
    """Whether a number is missing after this piece of the log, as when my.log.2 has no my.log.1."""
    if not (found := _NUMBERED.fullmatch(piece.removeprefix(path))) or int(found[1]) < 2:
        return False
    number = str(int(found[1]) - 1)
    names = (f"{path}.{each}" for each in (number, number.zfill(len(found[1]))))
    return not any(os.path.exists(name + end) for name in names for end in ("", *_COMPRESSED))


@functools.lru_cache(10_000)
def _first_line(piece: str, *_version: int) -> tuple[float | None, bool]:
    """Its time, and whether a log may begin with it. Kept, because unpacking can take long."""
    try:
        with open_piece(piece) as file:
            return first_time(file), has_beginning(file)
    except OSError:
        return None, True


_PORT = re.compile(r"\[([0-9]+)\]vine: Manager is listening on port ([0-9]{1,5})\.")
_VERSION = re.compile(r"vine: TaskVine version ([0-9.]{1,16} [A-Z]{1,16})")
_RECOVERY = re.compile(r"Submitted recovery task ([0-9]{1,10}) ")
_LISTENING = "0A"
_MOST_PID = 1 << 22
# No other host can have a file on one of these open.
_LOCAL_TYPES = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return ""


class Writer:
    """A run's process. It is seen only on this host, by its own account or by root.

    A log from another host names a process id too, so only the open file counts as proof.
    Makeflow's log names none: `pid` is None for that.
    """

    def __init__(self, path: str, pid: int | None) -> None:
        self.ports: frozenset[int] = frozenset()
        self.version = ""
        self.pid: int | None = None  # if it was seen
        self._path, self._link, self._logged_pid = path, "", pid
        for process in _makeflows() if pid is None else [f"/proc/{pid}"]:
            with contextlib.suppress(OSError):
                self._look_at(process)
        with contextlib.suppress(OSError):
            self._read_debug_log(pid)

    @property
    def was_seen(self) -> bool:
        return bool(self._link)

    def is_alive(self) -> bool:
        return self.was_seen and self._is_the_log(_target(self._link))

    def has_gone(self, *, is_original: bool, host: str = "") -> bool:
        """Also if it was never seen, but only on proof. `host` is the one that its log names."""
        if self.was_seen:
            return not self.is_alive()
        pid = self._logged_pid
        if not is_original or (pid or 0) > _MOST_PID:
            return False
        try:
            with open_plain(self._path) as file:
                status = os.fstat(file.fileno())
                if os.geteuid() not in (0, status.st_uid):
                    return False
                if _is_local(status.st_dev):
                    return not _has_writer(file) or self._has_only_orphans
        except OSError:
            return False
        return host == socket.gethostname() and not os.path.exists(f"/proc/{pid}")

    @functools.cached_property
    def _has_only_orphans(self) -> bool:
        """Its children, such as local workers, keep the log open after it has died.

        A process in a container has another id there, and so may be the run's own.
        """
        spaces = set()
        for link in glob.iglob("/proc/[0-9]*/fd/*"):
            with contextlib.suppress(OSError):
                if os.readlink(link) == self._path and os.lstat(link).st_mode & stat.S_IWUSR:
                    spaces.add(os.readlink(os.path.join(link.rpartition("/fd/")[0], "ns/pid")))
        return spaces == {os.readlink("/proc/self/ns/pid")}

    def _is_the_log(self, target: str) -> bool:
        return self._path in (target, before_rotation(target))

    def _look_at(self, process: str) -> None:
        links = (f"{process}/fd/{name}" for name in os.listdir(f"{process}/fd"))
        opened = {_target(link): link for link in links}
        if target := next(filter(self._is_the_log, opened), None):
            self._link, self.pid = opened[target], int(os.path.basename(process))
            tables = (Path(each).read_text() for each in glob.glob(f"{process}/net/tcp*"))
            sockets = (line.split() for table in tables for line in table.splitlines()[1:])
            self.ports = frozenset(
                int(each[1].rpartition(":")[2], 16)
                for each in sockets
                if each[3] == _LISTENING and f"socket:[{each[9]}]" in opened
            )

    def _read_debug_log(self, pid: int | None) -> None:
        """TaskVine keeps one beside its other logs."""
        with open_plain(_debug_log(self._path)) as file:
            text = head(file)
        port, version = _PORT.search(text), _VERSION.search(text)
        if port and port[1] == str(pid):
            self.ports, self.version = frozenset([int(port[2])]), version[1] if version else ""


class RecoveryTasks:
    """Follows TaskVine's debug log, which alone says which tasks make a lost file again."""

    def __init__(self, transactions: str) -> None:
        self._path, self._tail = _debug_log(transactions), Tail()

    def add_to(self, task_ids: set[int], until: float) -> bool:
        """False if it has stopped at `until` (monotonic), before the end."""
        with contextlib.suppress(OSError), open_plain(self._path) as file:
            size = os.fstat(file.fileno()).st_size
            for text in self._tail.blocks(file, size):
                task_ids.update(map(int, _RECOVERY.findall(text)))
                if time.monotonic() > until:
                    return self._tail.offset >= size
        return True


def has_had_no_worker(parsl_log: str, executor: str) -> bool:
    """Only the interchange of a HighThroughputExecutor logs its workers. False if it is unknown."""
    path = os.path.join(os.path.dirname(parsl_log), executor, "interchange.log")
    with contextlib.suppress(OSError), open_plain(path) as file:
        text = read_at(file, 0, BLOCK_BYTES)
        is_whole = b"Bound to port" in text and len(text) < BLOCK_BYTES
        return is_whole and b"Registration info for manager" not in text
    return False


def _debug_log(beside: str) -> str:
    return os.path.join(os.path.dirname(beside), "debug")


def _is_local(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        mount, _, source = line.partition(" - ")
        if mount.split()[2] == number:
            return source.split()[0] in _LOCAL_TYPES
    return False


def _has_writer(file: BinaryIO) -> bool:
    """The kernel gives a lease only if no process, in any container, has the file open to write."""
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal of a lease would end us
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _makeflows() -> Iterator[str]:
    for name in glob.glob("/proc/[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if Path(name).read_bytes().startswith(b"makeflow"):
                yield os.path.dirname(name)
