"""The metrics reference and the table of settings, from their declarations."""

import importlib
import pkgutil
from pathlib import Path

from msgspec import inspect

import exporter
from exporter.core.metrics import DECLARED, Metric
from exporter.registry import NAMES
from exporter.settings import loading

FOLDER = Path(__file__).parents[1] / "docs"
SETTINGS_HEADING = "## Every setting\n"

_INTRODUCTION = """# Metrics

`make generate` writes this page from the code. The brackets at the end of a help text name the field of Slurm or CCTools
that the value comes from.

Units are seconds and bytes. A name that ends in `_time_seconds` is a Unix time. An unknown value has no series, and an
unknown label is empty. The label `cluster` is not set by the exporter, but by Prometheus's scrape job.
"""  # noqa: E501


def declared() -> list[Metric]:
    for module in pkgutil.walk_packages(exporter.__path__, "exporter."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    return sorted(DECLARED.values(), key=lambda metric: metric.name)


def pages() -> dict[Path, str]:
    configure = FOLDER / "configure.md"
    by_hand = configure.read_text().partition(SETTINGS_HEADING)[0]
    return {FOLDER / "metrics.md": _metrics(), configure: by_hand + _settings()}


def _metrics() -> str:
    sections, metrics = [_INTRODUCTION], declared()
    for collector in ("always", *NAMES):
        rows = [
            [
                f"`{each.name}`",
                each.kind,
                " ".join(f"`{label}`" for label in each.labels),
                each.help,
            ]
            for each in metrics
            if each.collector == collector
        ]
        title = "Always present" if collector == "always" else f"Collector `{collector}`"
        sections.append(f"## {title}\n\n{_table(['Metric', 'Type', 'Labels', 'Meaning'], rows)}")
    return "\n".join(sections)


def _settings() -> str:
    rows = [
        [f"`--{flag.name}`", _default(flag), flag.help + " Repeatable." * flag.repeatable]
        for flag in loading.flags()
    ]
    table = _table(["Flag", "Default", "Meaning"], rows)
    return f"{SETTINGS_HEADING}\n`make generate` writes this table.\n\n{table}"


def _default(flag: loading.Flag) -> str:
    if isinstance(flag.kind, inspect.BoolType):
        return "on" if flag.default else "off"
    values = flag.default if flag.repeatable else [flag.default]
    return " ".join(f"`{value}`" for value in values if value is not None)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    escaped = ([cell.replace("|", "\\|").replace("*", "\\*") for cell in row] for row in rows)
    lines = [headings, ["---"] * len(headings), *escaped]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
