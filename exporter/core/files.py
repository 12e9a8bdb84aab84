"""Saved files as a source: a file or a folder, read again when it changes."""

import functools
import itertools
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from exporter.core.background import SerialThread
from exporter.core.errors import SettingsError, SourceError
from exporter.core.source import Reading, Source, Sources

T = TypeVar("T")

MAX_FILE_BYTES = 1 << 30
MAX_FILES = 100_000
MAX_NAMED = 10

Parse = Callable[[str, float], Reading[list[T]]]
_Version = tuple[float, Path, int, int]  # of a file; these sort oldest first


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The file's text with plain spaces and line ends. SourceError if missing, special or large."""
    try:
        if not path.is_file():
            raise SourceError(f"{path} is {'not a regular file' if path.exists() else 'missing'}")
        if path.stat().st_size > limit:
            raise SourceError(f"{path} is larger than the limit of {limit >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
    return text.replace("\u00a0", " ").replace("\u202f", " ")  # they come with pasting from a page


def need_path(path: Path, *, folder_too: bool = False) -> None:
    """SettingsError, with the system's reason, unless this account finds a file there."""
    try:
        mode = path.stat().st_mode
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path}: {str(getattr(error, 'strerror', error)).lower()}") from None
    if not (folder_too or stat.S_ISREG(mode)):
        raise SettingsError(f"{path} is not a regular file")


def add_saved(
    sources: Sources, path: Path, parse: Parse[T], limit: int = MAX_FILE_BYTES
) -> Source[list[T]]:
    """A source of the records in `path`, oldest file first. Unchanged files give the same list.

    `parse` gets a file's text and its modification time, and raises SourceError if the text is
    not of its kind. In a folder such a file is a skipped record and a fault, unless all are so.
    A path that is already a source of another kind gets a number, as in `file:dump.txt#2`.
    """
    need_path(path, folder_too=True)
    names = itertools.chain([f"file:{path}"], (f"file:{path}#{n}" for n in itertools.count(2)))
    name = next(each for each in names if each not in sources.by_name)
    return sources.add(
        name, functools.partial(SerialThread().run, SavedFiles(path, parse, limit).read)
    )


class SavedFiles(Generic[T]):
    """Reads a file, or the files of a folder, and parses each version of a file only once.

    What the parser says of a version is kept, also a refusal. A failure to read is not kept,
    because it can pass while the file stays the same (too many open files, a stale NFS handle).
    """

    def __init__(self, path: Path, parse: Parse[T], limit: int = MAX_FILE_BYTES) -> None:
        self._path, self._parse, self._limit = path, parse, limit
        self._parsed: dict[_Version, Reading[list[T]] | str] = {}
        self._records: list[T] = []

    def read(self) -> Reading[list[T]]:
        """SourceError, which names the files and the causes, if no file can be read."""
        versions, failures = self._list()
        parsed = {}
        for version in sorted(versions):
            try:
                parsed[version] = self._parsed.get(version) or self._read_one(version)
            except SourceError as error:
                failures.append(str(error))
        good = {key: each for key, each in parsed.items() if isinstance(each, Reading)}
        failures += [each for each in parsed.values() if isinstance(each, str)]
        if parsed.keys() != self._parsed.keys():
            self._records = [record for each in good.values() for record in each.value]
        self._parsed = parsed
        if failures and not good:
            raise SourceError("; ".join(_first_few(failures)))
        skipped = len(failures) + sum(each.skipped for each in good.values())
        faults = failures + [
            f"{path.name}: {fault}" for (_, path, *_), each in good.items() for fault in each.faults
        ]
        if not versions:
            faults.append(f"{self._path} is empty; fix: save the files in this folder")
        return Reading(self._records, skipped, faults=_first_few(faults))

    def _list(self) -> tuple[list[_Version], list[str]]:
        """The files to read, and a sentence about each one that cannot be examined."""
        is_folder = self._path.is_dir()
        try:
            entries = list(self._path.iterdir()) if is_folder else [self._path]
        except OSError as error:
            raise SourceError(f"cannot read {self._path}: {error.strerror}") from None
        if len(entries) > MAX_FILES:
            raise SourceError(f"{self._path} holds more than the limit of {MAX_FILES} files")
        versions, failures = [], []
        for path in entries:
            if is_folder and path.name.startswith("."):
                continue
            try:
                found = path.stat()
            except OSError as error:
                failures.append(f"cannot read {path}: {error.strerror}")
                continue
            if stat.S_ISREG(found.st_mode) or not is_folder:
                versions.append((found.st_mtime, path, found.st_size, found.st_ctime_ns))
        if entries and not versions and not failures:
            raise SourceError(
                f"{self._path} holds no file to read: subfolders and hidden files are left out"
            )
        return versions, failures

    def _read_one(self, version: _Version) -> Reading[list[T]] | str:
        modified, path, *_ = version
        text = read_text(path, self._limit)
        try:
            return self._parse(text, modified)
        except SourceError as error:
            return f"{path.name}: {error}"


def _first_few(sentences: list[str]) -> tuple[str, ...]:
    more = len(sentences) - MAX_NAMED
    return (*sentences[:MAX_NAMED], *([f"and {more} more"] if more > 0 else []))
