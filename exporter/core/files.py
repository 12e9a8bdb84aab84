"""Saved files as a source: a file or a folder, read again when it changes."""

import functools
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from exporter.core.background import Lane
from exporter.core.errors import SettingsError, SourceError
from exporter.core.source import Reading, Source, Sources

T = TypeVar("T")

MAX_FILE_BYTES = 1 << 30
MAX_FILES = 100_000

Parse = Callable[[str, float], Reading[list[T]]]


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The file's text with plain spaces and line ends. SourceError if missing, special or large."""
    try:
        if not path.is_file():
            raise SourceError(f"{path} is {'not a plain file' if path.exists() else 'missing'}")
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
        raise SettingsError(f"{path} is not a plain file")


def add_saved(
    sources: Sources, path: Path, parse: Parse[T], limit: int = MAX_FILE_BYTES
) -> Source[list[T]]:
    """A source of the records in `path`, oldest file first. Unchanged files give the same list.

    `parse` gets a file's text and its modification time, and raises SourceError if the text is
    not of its kind. In a folder such a file counts as one skipped record, unless all are so.
    """
    need_path(path, folder_too=True)
    saved = _Saved(path, parse, limit)
    return sources.add(f"file:{path}", functools.partial(Lane().run, saved.read))


class _Saved(Generic[T]):
    def __init__(self, path: Path, parse: Parse[T], limit: int) -> None:
        self._path, self._parse, self._limit = path, parse, limit
        self._files: dict[tuple[float, Path, int, int], Reading[list[T]] | SourceError] = {}
        self._whole: Reading[list[T]] = Reading([])

    def read(self) -> Reading[list[T]]:
        stats = ((path, path.stat()) for path in self._list())
        keys = sorted((s.st_mtime, path, s.st_size, s.st_ctime_ns) for path, s in stats)
        changed = keys != list(self._files)
        self._files = {key: self._files.get(key) or self._read_one(key[1], key[0]) for key in keys}
        good = [each for each in self._files.values() if isinstance(each, Reading)]
        bad = [each for each in self._files.values() if isinstance(each, SourceError)]
        if bad and not good:
            raise SourceError(*bad[0].args)
        if changed:
            records = [record for each in good for record in each.value]
            self._whole = Reading(records, len(bad) + sum(each.skipped for each in good))
        return self._whole

    def _list(self) -> list[Path]:
        if not self._path.is_dir():
            return [self._path]
        paths = [each for each in self._path.glob("[!.]*") if each.is_file()]
        if len(paths) > MAX_FILES:
            raise SourceError(f"{self._path} holds more than the limit of {MAX_FILES} files")
        return paths

    def _read_one(self, path: Path, modified: float) -> Reading[list[T]] | SourceError:
        try:
            return self._parse(read_text(path, self._limit), modified)
        except SourceError as error:
            return SourceError(f"{path.name}: {error}" if str(path) not in str(error) else error)
