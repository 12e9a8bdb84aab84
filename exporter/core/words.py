"""Figures as a person reads them."""

import time
from collections.abc import Sequence

_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_SPELLINGS = {"cpus": "CPUs", "gpus": "GPUs", "qos": "QOS", "tres": "TRES"}
_HOURS_UP_TO = 4 * 86400  # people set time limits in hours, and so compare them in hours


def duration(seconds: float) -> str:
    """The two largest units, such as `1 h 57 min`, `75 h` or `12 d 3 h`."""
    rest = max(int(seconds), 0)
    units = [each for each in _TIME_UNITS[rest < _HOURS_UP_TO :] if each[1] <= rest]
    parts = []
    for unit, length in units[:2]:
        number, rest = divmod(rest, length)
        if number:
            parts.append(f"{number:,} {unit}")
    return " ".join(parts) or "0 s"


def size(byte_count: float) -> str:
    """Such as `8.9 GiB` or `512 MiB`."""
    power = 0
    while byte_count >= 1024 and power < len(_SIZE_UNITS) - 1:
        byte_count, power = byte_count / 1024, power + 1
    digits = f"{byte_count:.0f}" if byte_count >= 100 else f"{byte_count:.1f}".removesuffix(".0")
    return f"{digits} {_SIZE_UNITS[power]}"


def count(number: float, noun: str, plural: str = "") -> str:
    """Such as `1 task` or `290,605 attempts`."""
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Never `0%` for something, nor `100%` for less than all."""
    if 0 < share < 0.01:
        return "under 1%"
    return f"{min(share, 0.99) if share < 1 else share:.0%}"


def moment(epoch: float) -> str:
    """In the exporter's time zone, which it names."""
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(epoch))


def some(items: Sequence[str], shown: int = 3) -> str:
    """Such as `c1, c2, c3 and 4 more`."""
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + more


def label(code: str) -> str:
    """A state or a cause in words: `idle_cpus` becomes `idle CPUs`."""
    return " ".join(_SPELLINGS.get(word, word) for word in code.split("_"))
