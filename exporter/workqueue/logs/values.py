"""The lines of a growing log, and the values in them."""

import abc
import bisect
import contextlib
import gzip
import os
import re
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import BinaryIO

import msgspec

from exporter.workqueue.logs.model import Progress, RunLog, Workflow

BLOCK_BYTES = 1 << 18  # small enough for the processor's cache; also the limit of a line
MAX_UNPACKED_BYTES = 256 << 20  # of one compressed piece
_KEPT_BYTES = 512
_LAST_LINE = re.compile(
    rb"(?:[0-9]{16} [0-9]+ MANAGER (?:[0-9]+ END [0-9]+|END)"
    rb"|# (?:COMPLETED|FAILED|ABORTED) [0-9]{16})\s*"
)


def read_at(file: BinaryIO, offset: int, count: int) -> bytes:
    """OSError also if a compressed file is damaged or too large. Going back in one is slow."""
    if offset > MAX_UNPACKED_BYTES and isinstance(file, gzip.GzipFile):
        raise OSError(0, "too large when unpacked")
    try:
        file.seek(offset)
        return file.read(count)
    except (EOFError, zlib.error) as error:
        raise OSError(0, "damaged") from error


def text_start(file: BinaryIO) -> int:
    """TaskVine writes on at its old place in a truncated file, which then begins with NUL bytes."""

    def is_text(offset: int) -> bool:
        return read_at(file, offset, 1) != b"\0"

    if is_text(0) or is_text(1):
        return 0
    if isinstance(file, gzip.GzipFile):
        offset = 0
        while (data := read_at(file, offset, BLOCK_BYTES)) == bytes(BLOCK_BYTES):
            offset += BLOCK_BYTES
        return offset + len(data) - len(data.lstrip(b"\0"))
    return bisect.bisect_left(range(os.fstat(file.fileno()).st_size), True, key=is_text)


class Tail:
    """A position in a file. `overlong` counts the lines that were passed over for their length."""

    def __init__(self, offset: int = 0) -> None:
        self.overlong = 0
        self.offset = offset
        self._last_bytes = b""  # before the offset; they hold times, so no other log has them
        self._is_in_long_line = False

    @property
    def has_begun(self) -> bool:
        return bool(self._last_bytes)

    def fits(self, file: BinaryIO) -> bool:
        """Whether this is the file that was read. Not if it was truncated and has grown back."""
        found = read_at(file, self.offset - len(self._last_bytes), len(self._last_bytes))
        return self.has_begun and found == self._last_bytes

    def blocks(self, file: BinaryIO, size: float) -> Iterator[str]:
        """Whole lines, up to about `size`. A last line without its end waits for the next call,
        unless it is the one that ends a run."""
        # Reading the cut line again costs less than copying each block, unless it must be unpacked.
        rest, keeps_rest = b"", isinstance(file, gzip.GzipFile)
        while self.offset < size:
            data = rest + read_at(file, self.offset + len(rest), BLOCK_BYTES - len(rest))
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
            if not end and len(data) < BLOCK_BYTES:
                if _LAST_LINE.fullmatch(data):
                    self._pass(data)
                    yield f"{data.decode()}\n"
                return
            rest = data[end:] if end and keeps_rest else b""
            if not end:
                self.overlong += not self._is_in_long_line
                self._is_in_long_line = True
                self._pass(data)
                continue
            self._pass(lines := memoryview(data)[:end])
            text = str(lines, "utf-8", "replace").removeprefix("\N{BYTE ORDER MARK}")
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            if self._is_in_long_line:
                text, self._is_in_long_line = text.partition("\n")[2], False
            yield text

    def _pass(self, data: bytes | memoryview) -> None:
        self.offset += len(data)
        self._last_bytes = (self._last_bytes + data[-_KEPT_BYTES:])[-_KEPT_BYTES:]


MICROSECONDS = 1_000_000
RECENT_RUNS = 200
MAX_CATEGORIES = 1000
# For `Parser.size`, in which an unfinished task counts as 1.
RUN_SIZE, CATEGORY_SIZE, WORKER_SIZE, COUNT_SIZE = 200, 60, 50, 8

_STAMP_DIGITS = 16  # so stamps compare as text, which saves converting most of them
_STEP = 10 * MICROSECONDS
_STEPS = 360
_UNITS = {"MB": 1 << 20, "us": 1 / MICROSECONDS, "Mbps": 1_000_000 / 8}
_OBJECT = re.compile(r"\{[^{}]*\}")
_RESOURCE = re.compile(r"[a-z_]{1,32}")
_decoder = msgspec.json.Decoder(dict[str, tuple[float, str]])


class Parser(abc.ABC):
    """Reads the lines of one log. Categories beyond `max_categories` are summed as one."""

    skipped = 0
    has_missed_lines = False  # a line has shown that one before it is missing
    max_categories = MAX_CATEGORIES

    @abc.abstractmethod
    def feed(self, text: str) -> None:
        """`text` is whole lines."""

    @abc.abstractmethod
    def records(self) -> Sequence[RunLog | Workflow]:
        """The oldest first."""

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """A measure of the memory that it and its records take."""

    def lose_track(self) -> None:  # noqa: B027 (where each line has totals, nothing is lost)
        """Lines may be missing here, so what waits and runs is no longer known."""


def seconds(stamp: str) -> float:
    """The time that a line begins with. ValueError if it is none."""
    if not (len(stamp) == _STAMP_DIGITS and stamp.isascii() and stamp.isdigit()):
        raise ValueError("not a time in microseconds")
    return int(stamp) / MICROSECONDS


def run_name(prefix: str, start_time: float) -> str:
    """A name that stays the same across restarts, and tells nothing about any path."""
    return f"{prefix}-{datetime.fromtimestamp(start_time, UTC):%Y%m%d-%H%M%S-%f}"


def resources(text: str) -> list[dict[str, float]]:
    """Each `{"memory":[500,"MB"]}` in the text, in base units. An unreadable one is empty."""
    found: list[dict[str, float]] = []
    for each in _OBJECT.findall(text):
        found.append({})
        with contextlib.suppress(msgspec.DecodeError):
            for name, (value, unit) in _decoder.decode(each).items():
                if value >= 0 and _RESOURCE.fullmatch(name):
                    found[-1][name] = value * _UNITS.get(unit, 1)
    return found


class Steps:
    """Recent progress. The caller adds a step when a line's stamp has reached `due`."""

    def __init__(self) -> None:
        self.due = ""
        self._steps: deque[Progress] = deque(maxlen=_STEPS - 1)

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, stamp: str, finished: int, submitted: int) -> None:
        self._steps.append(Progress(seconds(stamp), finished, submitted))
        self.due = str(int(stamp) + _STEP)

    def up_to(self, stamp: str, finished: int, submitted: int) -> tuple[Progress, ...]:
        """The steps, and the last progress if it came after them."""
        if self._steps and self._steps[-1].finished != finished:
            return (*self._steps, Progress(seconds(stamp), finished, submitted))
        return tuple(self._steps)
