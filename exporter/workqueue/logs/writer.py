"""What can be learned about the process that writes a log, beyond the log."""

import contextlib
import os
import pwd
import re

from exporter.workqueue.logs.files import head, open_plain

_PORT = re.compile(r"\[([0-9]+)\]vine: Manager is listening on port ([0-9]{1,5})\.")
_VERSION = re.compile(r"vine: TaskVine version ([0-9.]{1,16} [A-Z]{1,16})")


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return ""


def port_and_version(path: str, pid: int) -> tuple[int | None, str]:
    """From the first lines of the debug log that TaskVine keeps beside its other logs."""
    try:
        with open_plain(os.path.join(os.path.dirname(path), "debug")) as file:
            text = head(file)
    except OSError:
        return None, ""
    port, version = _PORT.search(text), _VERSION.search(text)
    if not port or port[1] != str(pid):
        return None, ""
    return int(port[2]), version[1] if version else ""


class Writer:
    """A manager's process. It is seen only on this host, by its own account or by root.

    A log from another host names a process id too, so only the open file counts as proof.
    """

    def __init__(self, pid: int, path: str) -> None:
        self._folder, self._path = f"/proc/{pid}/fd", path
        self._link = ""
        with contextlib.suppress(OSError):
            links = (f"{self._folder}/{name}" for name in os.listdir(self._folder))
            self._link = next(filter(self._is_the_log, links), "")

    @property
    def was_seen(self) -> bool:
        return bool(self._link)

    def is_alive(self) -> bool:
        return self.was_seen and self._is_the_log(self._link)

    def _is_the_log(self, link: str) -> bool:
        try:
            return os.readlink(link).removesuffix(" (deleted)") == self._path
        except OSError:
            return False
