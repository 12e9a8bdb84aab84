"""The files of --state.directory: one for each cluster, with the position of its ledger."""

import fcntl
import gzip
import logging
import os
import time
import zlib
from pathlib import Path

import msgspec

from exporter.core.errors import SettingsError
from exporter.slurm.history.cursor import OVERLAP
from exporter.slurm.history.position import Position

log = logging.getLogger(__name__)

VERSION = 1
MAX_BYTES = 128 << 20  # unpacked


class _Contents(msgspec.Struct):
    version: int
    user: str | None = None  # --slurm.user
    position: msgspec.Raw = msgspec.Raw()


class StateFile:
    """JSON packed with gzip, whose checksum shows damage. Only its owner can read it.

    A position that is older than what was served would count runs twice. So one that cannot be
    replaced is deleted, and one that cannot be deleted is not used. No fault stops the exporter:
    each is logged once.
    """

    def __init__(self, directory: Path, cluster: str, user: str | None) -> None:
        self.path = directory / (f"ledger-{cluster}.json.gz" if cluster else "ledger.json.gz")
        self._user = user
        self._lock: int | None = None
        self._is_failing = False

    def open(self) -> Position:
        """Where to go on: now, if nothing is stored. SettingsError if another exporter has it."""
        fresh = Position.at(time.time())
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = _open_private(f"{self.path}.lock", os.O_RDWR | os.O_CREAT)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SettingsError(
                f"another exporter uses {self.path}: give each its own --state.directory"
            ) from None
        except OSError as error:
            log.warning("cannot lock %s (%s), so nothing is stored", self.path, error.strerror)
            return fresh
        self._lock = lock
        position = self._read(fresh) or fresh
        return position if self.save(position) else fresh

    def save(self, position: Position) -> bool:
        """False if an older position is still stored."""
        if self._lock is None:
            return False
        contents = _Contents(VERSION, self._user, msgspec.Raw(msgspec.json.encode(position)))
        new = Path(f"{self.path}.new")
        try:
            new.unlink(missing_ok=True)
            with open(new, "xb", opener=_open_private) as file:
                file.write(gzip.compress(msgspec.json.encode(contents), compresslevel=1))
                file.flush()
                os.fsync(file.fileno())
            new.replace(self.path)
        except OSError as error:
            if not self._is_failing:
                log.warning(
                    "cannot write %s (%s): a restart will lose the jobs that end during it",
                    *(self.path, error.strerror),
                )
            self._is_failing = True
            return _delete(self.path) and _delete(new)
        self._is_failing = False
        return True

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def _read(self, fresh: Position) -> Position | None:
        try:
            with gzip.open(self.path) as file:
                contents = msgspec.json.decode(file.read(MAX_BYTES), type=_Contents)
            if contents.version != VERSION:
                fault = f"has format {contents.version}, and this release reads {VERSION}"
            elif contents.user != self._user:
                fault = "was written with another --slurm.user"
            else:
                position = msgspec.json.decode(contents.position, type=Position)
                if position.listed_until < fresh.began + OVERLAP:
                    return position
                fault = "was written at a time that has not come yet"
        except FileNotFoundError:
            return None
        except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
            cause = error.strerror if isinstance(error, OSError) else None
            fault = f"cannot be read ({cause})" if cause else "is damaged"
        log.warning("%s %s, so counting begins now", self.path, fault)
        return None


def _open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _delete(path: Path) -> bool:
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True
