"""Values as the logs write them."""

import contextlib
import re
from collections import deque
from datetime import UTC, datetime

import msgspec

from exporter.workqueue.logs.model import Progress

MICROSECONDS = 1_000_000
RECENT_RUNS = 200

_STAMP_DIGITS = 16  # so stamps compare as text, which saves converting most of them
_STEP = 10 * MICROSECONDS
_STEPS = 360
_UNITS = {"MB": 1 << 20, "us": 1 / MICROSECONDS, "Mbps": 1_000_000 / 8}
_OBJECT = re.compile(r"\{[^{}]*\}")
_RESOURCE = re.compile(r"[a-z_]{1,32}")
_decoder = msgspec.json.Decoder(dict[str, tuple[float, str]])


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

    def add(self, stamp: str, finished: int, submitted: int) -> None:
        self._steps.append(Progress(seconds(stamp), finished, submitted))
        self.due = str(int(stamp) + _STEP)

    def up_to(self, stamp: str, finished: int, submitted: int) -> tuple[Progress, ...]:
        """The steps, and the last progress if it came after them."""
        if self._steps and self._steps[-1].finished != finished:
            return (*self._steps, Progress(seconds(stamp), finished, submitted))
        return tuple(self._steps)
