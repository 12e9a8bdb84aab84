"""Python 3.11.2, which Debian 12 has, mismatches atomic groups and possessive repeats of groups.

A possessive repeat of one character, as in `\\s*+`, takes another path in `re` and is right there.
"""

import ast
import re
from pathlib import Path

import exporter

UNSAFE = re.compile(r"\(\?>|(?<!\\)\)(?:[*+?]|\{[0-9,]+\})\+")


def test_no_pattern_has_an_atomic_or_possessive_group():
    found = [
        f"{path.name}:{node.lineno}"
        for path in Path(exporter.__file__).parent.rglob("*.py")
        if UNSAFE.search(source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and UNSAFE.search(str(node.value))
    ]
    assert found == []
