"""The type that the schema gives a setting, and text as a value of that type."""

import functools
from collections.abc import Sequence
from typing import Any

from msgspec import inspect

_TRUTH = {"yes": "true", "on": "true", "no": "false", "off": "false"}


@functools.cache
def type_of(shape: type) -> inspect.Type:
    return inspect.type_info(shape)


def bare(kind: inspect.Type) -> inspect.Type:
    if isinstance(kind, inspect.Metadata):
        return bare(kind.type)
    return bare(kind.types[0]) if isinstance(kind, inspect.UnionType) else kind


def leaf(kind: inspect.Type, value: str | Sequence[str]) -> Any:
    if not isinstance(value, str):
        return [item.strip() for item in value if item.strip()]
    value = value.strip()
    if isinstance(kind, inspect.BoolType):
        return _TRUTH.get(value.lower(), value.lower())
    if isinstance(kind, inspect.LiteralType):
        return next((v for v in kind.values if str(v).lower() == value.lower()), value)
    return value
