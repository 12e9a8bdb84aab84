"""What slurmrestd's replies have in common, in API versions v0.0.40 to v0.0.45."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.parse import records, values

T = TypeVar("T")
Shape = TypeVar("Shape")
Body = bytes | bytearray


class Wrapped(Struct, gc=False):
    set: bool = False
    infinite: bool = False
    number: int | float = 0


# The same field is plain in one version and wrapped, or a list, in the next.
Number = int | float | Wrapped | None
Words = list[str] | str


class Fault(Struct):
    description: str = ""
    error: str = ""
    source: str = ""

    @property
    def is_of_accounting(self) -> bool:
        """slurmrestd asks slurmdbd only to name some ids. What slurmctld gave is whole without."""
        return self.source.startswith("slurmdb_")


class Reply(Struct, kw_only=True):
    errors: list[Fault] = []


_NO_VALUES = frozenset({0xFFFFFFFE, 0xFFFFFFFF})
_BARE = re.compile(rb'(?<=[^\\]":)\s*+(?:(inf|Infinity)|-?(?:inf|Infinity|nan|NaN))(?=\s*+[,}])')


def number(value: Number) -> float | None:
    if isinstance(value, Wrapped):
        if value.infinite or not value.set:
            return math.inf if value.infinite else None
        value = value.number
    is_real = value is not None and 0 <= value < values.OVERFLOWED and value not in _NO_VALUES
    return value if is_real else None


def whole(value: Number, unit: int = 1) -> int | None:
    """None also for infinity."""
    found = number(value)
    return None if found is None or found == math.inf else int(found) * unit


def instant(value: Number) -> int | None:
    return whole(value) or None


def words(value: Words) -> list[str]:
    return value.split(",") if isinstance(value, str) else value


def without_bare_numbers(body: Body) -> bytes:
    """Slurm writes `inf`, `Infinity` and `NaN`, which are not JSON."""
    return _BARE.sub(lambda found: b'{"infinite":true}' if found[1] else b"null", body)


def faults(body: Body) -> str:
    """What an error's body says, if it is slurmrestd's."""
    return _describe(_errors(body))


def lacks_only_accounting(body: Body) -> bool:
    """Whether the body of an error is still a whole reply."""
    errors = _errors(body)
    return bool(errors) and all(each.is_of_accounting for each in errors)


def reply(body: Body | str, shape: type[Shape]) -> Shape:
    """SourceError if the body has another shape, or has errors that may leave it incomplete."""
    try:
        found = _decode(body, shape)
    except ValueError as error:
        raise SourceError(f"slurmrestd's reply is unreadable: {error}") from None
    if isinstance(found, Reply) and not all(each.is_of_accounting for each in found.errors):
        raise SourceError(f"slurmrestd reports: {_describe(found.errors)}")
    return found


def read_each(
    items: Iterable[Raw],
    shape: type[Shape],
    convert: Callable[[Shape], T],
    errors: Sequence[Fault] = (),
) -> Reading[list[T]]:
    """Decodes one by one, so that a bad record costs only itself. Slurm passes on invalid UTF-8.

    `errors` are those that `reply` let pass.
    """
    found = records.read_each(
        items, lambda raw: convert(_decode(str(raw, errors="replace"), shape))
    )
    if not errors:
        return found
    cause = (
        f"slurmrestd cannot ask slurmdbd ({_describe(errors)}), but its reply is complete; "
        "fix: check that slurmdbd runs, and that slurmrestd can reach it"
    )
    return replace(found, faults=(*found.faults, cause))


def _errors(body: Body) -> list[Fault]:
    try:
        return _decode(str(body, errors="replace"), Reply).errors
    except ValueError:
        return []


def _decode(text: Body | str, shape: type[Shape]) -> Shape:
    try:
        found: Shape = _decoder(shape).decode(text)  # type: ignore[arg-type]
    except msgspec.DecodeError as error:
        raise ValueError(str(error)[:200]) from None
    except RecursionError:
        raise ValueError("it is nested deeper than the limit of about 1000 levels") from None
    return found


@functools.cache
def _decoder(shape: type) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape)


def _describe(errors: Sequence[Fault]) -> str:
    text = "; ".join(f"{each.description}: {each.error}".strip(": ") for each in errors[:3])
    return " ".join(text[:300].split())
