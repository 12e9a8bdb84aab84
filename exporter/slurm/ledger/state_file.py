"""The stored position of the ledger, from which it goes on after a restart."""

import fcntl
import gzip
import logging
import os
import stat
import zlib
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from msgspec import Struct

from exporter.core.counters import Unshown
from exporter.slurm.accounting import RunPart
from exporter.slurm.ledger.meters import Meter
from exporter.slurm.ledger.tracking import (
    BlockKey,
    Cursor,
    RepeatedTime,
    RunSet,
    Tasks,
    UnsettledRuns,
)
from exporter.slurm.model import Job

StoredRunSet = list[tuple[BlockKey, tuple[int, int]]]


class StoredJob(Struct, gc=False, array_like=True):
    """The fields of a `Job` that counting needs. A comment is not among them."""

    id: int
    state: str
    user: str
    account: str
    partition: str
    name: str
    node_list: str
    restarts: int | None
    array_job_id: int | None
    array_task_id: str
    tasks: int | None
    submit_time: int | None
    start_time: int | None
    end_time: int | None

    @classmethod
    def of(cls, job: Job) -> "StoredJob":
        return cls(*_stored_fields(job))

    def restored(self) -> Job:
        return Job(**{field: getattr(self, field) for field in self.__struct_fields__})


_stored_fields = attrgetter(*StoredJob.__struct_fields__)


class StoredMeter(Struct, gc=False, array_like=True):
    job: StoredJob
    parts: list[RunPart]
    suspended_before: int
    ended_at: int | None
    is_accounted: bool

    @classmethod
    def of(cls, meter: Meter) -> "StoredMeter":
        parts = [RunPart(part.start, part.end, part.seconds, part.size) for part in meter.parts]
        job = StoredJob.of(meter.job)
        return cls(job, parts, meter.suspended_before, meter.ended_at, meter.is_accounted)

    def restored(self) -> Meter:
        job = self.job.restored()
        return Meter(job, self.parts, self.suspended_before, self.ended_at, self.is_accounted)


class StoredUnsettledRuns(Struct, gc=False, array_like=True):
    job: StoredJob
    tasks: Tasks
    state: str
    since: int

    @classmethod
    def of(cls, runs: UnsettledRuns) -> "StoredUnsettledRuns":
        return cls(StoredJob.of(runs.job), runs.tasks, runs.state, runs.since)

    def restored(self) -> UnsettledRuns:
        return UnsettledRuns(self.job.restored(), self.tasks, self.state, self.since)


class Position(Struct):
    """How far a ledger has counted, with the runs that it must still remember.

    Counters start again at 0, so of their values only `unshown` is stored: what was counted but
    not yet served. The names of the fields are the keys of the state file.
    """

    began: int
    horizon: int
    listed_until: int
    cursor: Cursor
    nodes_until: int | None = None
    ended: StoredRunSet = []
    accounted: StoredRunSet = []
    measured: StoredRunSet = []
    meters: list[StoredMeter] = []
    vanished: list[StoredUnsettledRuns] = msgspec.field(default_factory=list, name="departures")
    cancelled_ranges: list[StoredUnsettledRuns] = []
    unshown: dict[str, list[Unshown]] = {}
    slurm_time: int = 0  # the latest time in a record of Slurm's; 0.2.0 did not store it
    memories: dict[str, msgspec.Raw] = {}  # by tally: see `Tally.memory`. Nor did it store these
    last_settled_id: int | None = None  # the highest id of a job that is forgotten
    repeated: RepeatedTime | None = None

    @classmethod
    def at(cls, now: float) -> "Position":
        """Of a ledger that counts from now on."""
        began = int(now)
        return cls(began, began, began, Cursor(began, began))


def stored(runs: RunSet) -> StoredRunSet:
    return list(runs.entries.items())


log = logging.getLogger(__name__)

VERSION = 1
MAX_BYTES = 128 << 20  # unpacked
SYSTEM_FOLDER = Path("/var/lib/hpc-exporter")  # of the packages' unit, and of the image


class _Contents(msgspec.Struct):
    version: int
    user: str | None = None  # --slurm.user
    cluster: str = ""  # ClusterName, which 0.2.0 did not store
    position: msgspec.Raw = msgspec.Raw()


class StateFolder(NamedTuple):
    """Where state files are kept. The default folder is shared by all exporters of an account."""

    path: Path
    is_default: bool = False

    @classmethod
    def choose(cls, given: Path | None) -> "StateFolder | None":
        """--state.directory, systemd's, or the account's XDG state folder. None without a home."""
        from_systemd = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
        if given or from_systemd:
            return cls(given or Path(from_systemd))
        for base in (os.environ.get("XDG_STATE_HOME", ""), os.path.expanduser("~/.local/state")):
            if os.path.isabs(base):
                return cls(Path(base, "hpc-exporter"), is_default=True)
        return None

    @classmethod
    def likely(cls, given: Path | None) -> list["StateFolder"]:
        """Where a server may keep its state, for a command that systemd did not start."""
        if given:
            return [cls(given)]
        own = cls.choose(None)
        # The unit of a user has the default folder, but as systemd's.
        return [*([own, cls(own.path)] if own else []), cls(SYSTEM_FOLDER)]

    def file(self, target: str, cluster: str, user: str | None) -> "StateFile":
        """`target` is the cluster's name in the settings, and `cluster` its name in Slurm."""
        name = f"ledger-{target}" if target else "ledger"
        if self.is_default:
            name += "".join(f"@{quote(each, safe='')}" for each in (cluster, user) if each)
        return StateFile(self.path / f"{name}.json.gz", cluster, user)


class StateFile:
    """JSON packed with gzip, whose checksum shows damage. Only its owner can read it.

    A position that is older than what was served would count runs twice. So one that cannot be
    replaced is deleted, and one that cannot be deleted is not used. For the same reason, an
    exporter that found the file in use takes it over as soon as it is free.

    No fault stops the exporter, and only the first of a row of faults is logged.
    """

    def __init__(self, path: Path, cluster: str, user: str | None) -> None:
        self.path, self._cluster, self._user = path, cluster, user
        self.is_in_use = False  # by another exporter, at the last try
        self._lock: int | None = None
        self._is_refused = self._is_failing = False

    def open(self) -> Position | None:
        """Locks the file, and gives its position if it has one that can be used."""
        position = self._read() if self._take_lock() else None
        return position if position and self.save(position) else None

    def save(self, position: Position) -> bool:
        """False if an older position may still be stored."""
        if self._lock is None and not self._is_refused and self._take_lock():
            self._read()  # it may be another cluster's
        if self._lock is None:
            return False
        raw = msgspec.Raw(msgspec.json.encode(position))
        contents = msgspec.json.encode(_Contents(VERSION, self._user, self._cluster, raw))
        packed, new = gzip.compress(contents, compresslevel=1), Path(f"{self.path}.new")
        try:
            try:
                self._replace(new, packed)
            except OSError:  # a full disk may still have room for one copy
                self.path.unlink(missing_ok=True)
                self._replace(new, packed)
        except OSError as error:
            self._warn(f"cannot be written ({error.strerror})")
            return _delete(self.path) and _delete(new)
        self._is_failing = False
        return True

    def began(self) -> int | None:
        """Since when the file's exporter counts. This takes no lock, and changes nothing.

        None if there is no file of this cluster. ValueError if it cannot be read.
        """
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                return None
            contents = self._unpack()
            if contents.cluster not in ("", self._cluster):
                return None
            return msgspec.json.decode(contents.position, type=Position).began
        except (FileNotFoundError, NotADirectoryError):
            return None
        except _READING_ERRORS as error:
            raise ValueError(_fault(error)) from None

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def _take_lock(self) -> bool:
        self.is_in_use = False
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = _open_private(f"{self.path}.lock", os.O_RDWR | os.O_CREAT)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            self.is_in_use = isinstance(error, BlockingIOError)
            cause = f"cannot be locked ({error.strerror})"
            self._warn("is in use by another exporter" if self.is_in_use else cause)
        return self._lock is not None

    def _replace(self, new: Path, packed: bytes) -> None:
        new.unlink(missing_ok=True)
        with open(new, "xb", opener=_open_private) as file:
            file.write(packed)
            file.flush()
            os.fsync(file.fileno())
        new.replace(self.path)

    def _unpack(self) -> _Contents:
        with gzip.open(self.path) as file:
            return msgspec.json.decode(file.read(MAX_BYTES), type=_Contents)

    def _read(self) -> Position | None:
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):  # a FIFO would never answer
                log.warning("%s is not a regular file, so counting begins now", self.path)
                return None
            contents = self._unpack()
            if contents.cluster and self._cluster and contents.cluster != self._cluster:
                self._is_refused = True
                self.close()
                self._warn(f"belongs to the cluster {contents.cluster!r}, not {self._cluster!r}")
                return None
            if contents.version != VERSION:
                fault = f"has format {contents.version}, and this release reads {VERSION}"
            elif contents.user != self._user:
                fault = "was written with another --slurm.user"
            else:
                self._cluster = self._cluster or contents.cluster
                return msgspec.json.decode(contents.position, type=Position)
        except FileNotFoundError:
            return None
        except _READING_ERRORS as error:
            fault = _fault(error)
        log.warning("%s %s, so counting begins now", self.path, fault)
        return None

    def _warn(self, fault: str) -> None:
        if not self._is_failing or self._is_refused:
            log.warning(
                "%s %s. While that is so, nothing is stored, and a restart loses the jobs that end "
                "during it. --state.directory chooses another folder",
                *(self.path, fault),
            )
        self._is_failing = True


_READING_ERRORS = (OSError, EOFError, zlib.error, ValueError, RecursionError)


def _fault(error: Exception) -> str:
    cause = error.strerror if isinstance(error, OSError) else None
    return f"cannot be read ({cause})" if cause else "is damaged"


def _open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _delete(path: Path) -> bool:
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True
