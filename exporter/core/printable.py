"""Users' text, made safe to put before a reader."""

import logging
import re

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
