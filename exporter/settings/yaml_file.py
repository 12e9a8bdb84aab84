"""A YAML file as a tree of settings, or a message that names the line to fix."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec import inspect

from exporter.core.errors import SettingsError, SourceError
from exporter.core.files import read_text
from exporter.settings.kinds import bare, leaf, type_of

MAX_CONFIG_BYTES = 1 << 20
MAX_NESTING = 20
MAX_ALIASES = 200
_NO_COLON = "expected 'name: value', with a colon and a space after the name"


def read(path: Path, shape: type) -> dict[str, Any]:
    try:
        text = read_text(path, MAX_CONFIG_BYTES)
        _check_syntax(text)
        # Nodes, not values: the schema decides each type, so `no` and `0123` stay as typed.
        root = yaml.compose(text, yaml.BaseLoader)
        return (_from_node(root, type_of(shape)) if root else None) or {}
    except SourceError as error:
        raise SettingsError(str(error)) from None
    except yaml.MarkedYAMLError as error:
        raise SettingsError(f"{path}, {_explain(error)}") from None
    except yaml.YAMLError:
        raise SettingsError(f"{path} holds control characters: save it as UTF-8 text") from None


def _explain(error: yaml.MarkedYAMLError) -> str:
    mark, problem = error.problem_mark, error.problem or ""
    if error.context == "while scanning a simple key":
        mark, problem = error.context_mark, _NO_COLON
    elif "'\\t'" in problem:
        problem = "this line has a tab; use spaces in YAML"
    elif "'`'" in problem:
        problem = "a backtick is Markdown and not YAML; delete the lines with ```"
    return f"line {mark.line + 1 if mark else 1}: {problem}"


def _check_syntax(text: str) -> None:
    """Raises at the line to fix, and before anything past a limit is built."""
    depth = aliases = 0
    event: Any = None
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            elif isinstance(event, yaml.AliasEvent):
                aliases += 1
            if aliases > MAX_ALIASES:
                raise _fault(event, f"more aliases than the limit of {MAX_ALIASES}")
            if depth > MAX_NESTING:
                raise _fault(event, f"nested deeper than the limit of {MAX_NESTING}")
    except yaml.scanner.ScannerError as error:
        # A line without a colon runs on into the next line, and the library blames that one.
        stands_alone = (
            isinstance(event, yaml.ScalarEvent)
            and event.start_mark
            and not text.split("\n")[event.start_mark.line][: event.start_mark.column].strip()
        )
        if stands_alone and error.problem == "mapping values are not allowed here":
            raise _fault(event, _NO_COLON) from None
        raise


def _fault(where: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


def _is_empty(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def _from_node(node: yaml.Node, kind: inspect.Type) -> Any:
    kind = bare(kind)
    if _is_empty(node):
        return None
    if isinstance(kind, inspect.CollectionType):
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [_from_node(item, kind.item_type) for item in items if not _is_empty(item)]
    if not isinstance(kind, inspect.StructType | inspect.DictType):
        if not isinstance(node, yaml.ScalarNode):
            raise _fault(node, "expected one value")
        return leaf(kind, node.value)
    if not isinstance(node, yaml.MappingNode):
        raise _fault(node, "expected 'name: value' lines")
    tree: dict[str, Any] = {}
    for key, value in node.value:
        name = _from_node(key, inspect.StrType()) or ""
        if isinstance(kind, inspect.DictType):
            path, inner = [name], kind.value_type
        else:
            found = _find(kind, name)
            if not found:
                raise _fault(key, _unknown(kind, name))
            path, inner = found
        _place(tree, path, _from_node(value, inner), key)
    return tree


def _place(tree: dict[str, Any], path: Sequence[str], value: Any, key: yaml.Node) -> None:
    for step in path[:-1]:
        tree = tree.setdefault(step, {})
    if isinstance(value, dict):
        tree.setdefault(path[-1], {})
        for name, inner in value.items():
            _place(tree, [*path[-1:], name], inner, key)
    elif value is not None:
        if path[-1] in tree:
            raise _fault(key, f"{path[-1]} is set twice")
        tree[path[-1]] = value


def _find(section: inspect.StructType, name: str) -> tuple[list[str], inspect.Type] | None:
    """The path and type of a key, which may be dotted as its flag is."""
    name = name.lower().replace("_", "-")
    for field in section.fields:
        own, inner = field.encode_name.replace("_", "-"), bare(field.type)
        if name in (own, own.replace(".", "-")):
            return [field.encode_name], inner
        is_parent = name.startswith(own + ".")
        if is_parent and isinstance(inner, inspect.StructType):
            found = _find(inner, name[len(own) + 1 :])
            return found and ([field.encode_name, *found[0]], found[1])
    return None


def _unknown(section: inspect.StructType, name: str) -> str:
    known = [field.encode_name for field in section.fields]
    if parents := [f"'{each}:'" for each in known if _find(section, f"{each}.{name}")]:
        return f"{name[:64]!r} must be indented under {' or '.join(parents)}"
    close = difflib.get_close_matches(name[:64], known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"known here: {', '.join(known)}"
    return f"{name[:64]!r} is not a supported setting; {hint}"
