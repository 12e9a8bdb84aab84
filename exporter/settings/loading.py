"""YAML, the environment and flags become one `Settings`; each overrides the one before."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import inspect

from exporter.core.errors import SettingsError
from exporter.settings.kinds import bare, leaf, type_of
from exporter.settings.schema import Settings

S = TypeVar("S")

PREFIX = "HPC_EXPORTER_"


class Flag(NamedTuple):
    path: tuple[str, ...]
    help: str
    kind: inspect.Type
    default: Any

    @property
    def name(self) -> str:
        return ".".join(self.path).removesuffix(".enabled")

    @property
    def variable(self) -> str:
        return PREFIX + re.sub(r"[.-]", "_", "_".join(self.path)).upper()

    @property
    def repeatable(self) -> bool:
        return isinstance(self.kind, inspect.CollectionType)


@functools.cache
def flags() -> list[Flag]:
    def walk(section: inspect.Type, path: tuple[str, ...]) -> Iterator[Flag]:
        for field in section.fields if isinstance(section, inspect.StructType) else ():
            here = (*path, field.encode_name)
            if isinstance(field.type, inspect.Metadata) and field.type.extra_json_schema:
                help = field.type.extra_json_schema["description"]
                yield Flag(here, help, bare(field.type), field.default)
            yield from walk(field.type, here)

    return list(walk(type_of(Settings), ()))


def load(
    config_file: Path | None, environment: Mapping[str, str], given: Mapping[str, str | list[str]]
) -> Settings:
    """`given` holds the command line's values by flag name."""
    tree = _read_yaml(config_file, Settings) if config_file else {}
    for flag in flags():
        values = []
        if text := environment.get(flag.variable):
            values.append((flag.variable, text.split(",") if flag.repeatable else text))
        if flag.name in given:
            values.append((f"--{flag.name}", given[flag.name]))
        for origin, value in values:
            typed = leaf(flag.kind, value)
            _convert(functools.reduce(lambda inner, key: {key: inner}, flag.path[::-1], typed),
                     Settings, origin)  # fmt: skip
            section = functools.reduce(lambda at, key: at.setdefault(key, {}), flag.path[:-1], tree)
            section[flag.path[-1]] = typed
    return _convert(tree, Settings, str(config_file or "settings"))


def load_yaml(path: Path, shape: type[S]) -> S:
    """A YAML file as a struct. An unknown or repeated key is a SettingsError."""
    return _convert(_read_yaml(path, shape), shape, str(path))


def _convert(tree: object, shape: type[S], origin: str) -> S:
    def parse(kind: type[Any], text: Any) -> Any:
        if not isinstance(text, str):
            raise TypeError("expected one value")
        return Path(os.path.expanduser(text)) if kind is Path else kind.parse(text)

    try:
        return msgspec.convert(tree, shape, strict=False, dec_hook=parse)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{origin}: {str(error).replace('`$.', '`')}") from None
    except UnicodeError:
        raise SettingsError(f"{origin}: a value is not UTF-8 text") from None


def _read_yaml(path: Path, shape: type) -> dict[str, Any]:
    from exporter.settings import yaml_file  # without a file, the start is quicker and smaller

    return yaml_file.read(path, shape)
