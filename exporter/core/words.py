"""Figures and users' text, as a person reads them."""

import logging
import re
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


# Control characters, marks that reorder or break a line, and bytes that were not UTF-8.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    r"""Writes each such character as Python does: the escape character becomes `\x1b`."""
    return _UNSAFE.sub(_escape, text)


def printable_exposition(text: str) -> str:
    r"""The same for metrics. Their format needs the backslash doubled, as in `\\x1b`."""
    lines = text.split("\n")
    return "\n".join(_UNSAFE.sub(lambda found: "\\" + _escape(found), line) for line in lines)


class PrintableFormatter(logging.Formatter):
    """Keeps users' text in a log from acting on a terminal, or passing for a line of the log."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        """A traceback keeps its lines, indented."""
        return "\n  ".join(map(printable, super().format(record).split("\n")))


def _escape(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()
