"""The tables of docs/researcher/run-causes.md, from the table of causes."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from exporter.workqueue.causes.table import OF_MANAGERS, OF_WORKFLOWS, RunKind

PAGE = Path(__file__).parents[1] / "docs/researcher/run-causes.md"

_TABLE = re.compile(r"^\| `cause` \|.*\n(?:\|.*\n)+", re.MULTILINE)


def text() -> str:
    sections = [[kind for kind in OF_MANAGERS if _section(kind) == place] for place in range(5)]
    tables = iter([*map(_table, sections), _table(OF_WORKFLOWS)])
    return _TABLE.sub(lambda _: next(tables), PAGE.read_text(encoding="utf-8"))


def _section(kind: RunKind[Any]) -> int:
    """Its table's place on the page."""
    if kind.when == "always":
        return 4 if kind.severity == "info" else 2
    return {"no workers": 0, "undone": 3}.get(kind.when, 1)


def _table(kinds: Iterable[RunKind[Any]]) -> str:
    rows = (f"| `{k.code}` | {k.severity} | {k.manual} | {k.next_step} |\n" for k in kinds)
    return "| `cause` | Severity | Evidence | Next step |\n|---|---|---|---|\n" + "".join(rows)
