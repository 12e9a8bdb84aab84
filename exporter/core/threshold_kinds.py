"""Kinds of value that a threshold can have.

Each has a JSON Schema, with which the Helm chart refuses what `parse` refuses.
"""

import re
from typing import Any, ClassVar, Self

from exporter.settings.values import Duration

MAX_COUNT = 10**9
MAX_SECONDS = 365 * 86400


class Count(int):
    schema: ClassVar[dict[str, Any]] = {"type": "integer", "minimum": 1, "maximum": MAX_COUNT}

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (re.fullmatch("[0-9]{1,10}", text) and 1 <= int(text) <= MAX_COUNT):
            raise ValueError(f"{text[:64]!r} is not a whole number from 1 to {MAX_COUNT}")
        return cls(text)


class Share(float):
    schema: ClassVar[dict[str, Any]] = {"type": "number", "exclusiveMinimum": 0, "maximum": 1}

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and 0 < float(text) <= 1):
            raise ValueError(f"{text[:64]!r} is not a share above 0 and up to 1, such as 0.25")
        return cls(text)


def _time_schema(units: str) -> dict[str, Any]:
    """The chart's templates check the range, which a pattern cannot."""
    return {"type": ["string", "number"], "pattern": rf"^([0-9]+(\.[0-9]+)?({units}))+$"}


class Time(int):
    """Whole seconds, such as how long a state must last."""

    schema: ClassVar[dict[str, Any]] = _time_schema("s|m|h|d")
    least: ClassVar[int] = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        seconds = Duration.parse(text)
        if not (cls.least <= seconds <= MAX_SECONDS and seconds.is_integer()):
            raise ValueError(f"{text[:64]!r} must be whole seconds, from {cls.least}s to 365d")
        return cls(seconds)


class Window(Time):
    """How far a rule looks back. It must hold two scrapes."""

    least = 120


class Latency(float):
    """Seconds, with fractions."""

    schema: ClassVar[dict[str, Any]] = _time_schema("ms|s|m|h|d")
    least: ClassVar[float] = 0.001

    @classmethod
    def parse(cls, text: str) -> Self:
        seconds = Duration.parse(text)
        if not cls.least <= seconds <= MAX_SECONDS:
            raise ValueError(f"{text[:64]!r} must be from 1ms to 365d")
        return cls(seconds)


class Text(str):
    """Its pattern lets nothing through that PromQL or an alert's template would read as code."""

    schema: ClassVar[dict[str, Any]]
    expected: ClassVar[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(cls.schema["pattern"], text, re.ASCII):
            shown = "this value" if "@" in text else repr(text[:64])  # it may hold a password
            raise ValueError(f"{shown} is not {cls.expected}")
        return cls(text)


def text_schema(pattern: str) -> dict[str, Any]:
    return {"type": "string", "pattern": f"^{pattern}$"}


class Words(Text):
    schema = text_schema(r"[\w :/-]+(\|[\w :/-]+)*")
    expected = "a list of words separated by |, such as maint|upgrade"
