"""Kinds of value that settings have, and the base of every settings section."""

import re
from typing import Self

import msgspec

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"(?<![\d.])(\d++(?:\.\d++)?) ?(ms|s|m|h|d)")


class Section(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    """Settings. A field with a `Meta(description=...)` is also a flag and a variable."""


class Duration(float):
    """Seconds, written as Prometheus writes them (`1m30s`) or as a bare number."""

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.lower()
        if text.replace(".", "", 1).isdecimal():
            return cls(text)
        if not text or _PART.sub("", text).strip():
            raise ValueError(f"{text!r} is not a duration such as 10s or 1m30s")
        return cls(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)))

    def __str__(self) -> str:
        return f"{self:g}s"


def is_host_name(text: str) -> bool:
    """False where a look-up would raise UnicodeError: for an empty or overlong part."""
    try:
        text.encode("idna")
    except UnicodeError:
        return False
    return True


class Address:
    """`HOST:PORT`, with an IPv6 host in brackets. An empty host is every address."""

    def __init__(self, host: str, port: int) -> None:
        self.host, self.port = host, port

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]*)):([0-9]{1,5})", text)
        if not found or int(found[3]) > 65535 or not is_host_name(found[1] or found[2]):
            raise ValueError(f"{text!r} is not HOST:PORT")
        return cls(found[1] or found[2], int(found[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class Pattern:
    """A regular expression that must match a whole value, as in Prometheus."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.fullmatch = re.compile(text).fullmatch

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return cls(text)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{text!r} is not a regular expression: {error}") from None

    def __str__(self) -> str:
        return self.text
