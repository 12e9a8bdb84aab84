"""What can be learned about the process that writes a log, beyond the log."""

import contextlib
import glob
import os
import pwd
import re
from collections.abc import Iterator
from pathlib import Path

from exporter.workqueue.logs.files import before_rotation, head, open_plain

_PORT = re.compile(r"\[([0-9]+)\]vine: Manager is listening on port ([0-9]{1,5})\.")
_VERSION = re.compile(r"vine: TaskVine version ([0-9.]{1,16} [A-Z]{1,16})")
_LISTENING = "0A"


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
        self._path, self._link = path, ""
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
        with open_plain(os.path.join(os.path.dirname(self._path), "debug")) as file:
            text = head(file)
        port, version = _PORT.search(text), _VERSION.search(text)
        if port and port[1] == str(pid):
            self.ports, self.version = frozenset([int(port[2])]), version[1] if version else ""


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _makeflows() -> Iterator[str]:
    for name in glob.glob("/proc/[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if Path(name).read_bytes() == b"makeflow\n":
                yield os.path.dirname(name)
