"""The metrics reference, and the manual's tables of settings, statuses and causes."""

import importlib
import pkgutil
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import inspect

import exporter
from exporter.core.causes import Kind
from exporter.core.metrics import DECLARED, Metric
from exporter.service import NAMES
from exporter.settings import loading
from exporter.slurm.causes import endings, nodes, waits, waste
from exporter.slurm.cluster import NODE_STATUSES

FOLDER = Path(__file__).parents[1] / "docs"
SETTINGS_HEADING = "## Every setting\n"
_PAGES_WITH_TABLES = ("reference/cluster.md", "researcher/job-causes.md")
_GENERATED_TABLE = re.compile(r"(<!-- make generate: ([a-z ]+) -->\n\n)(?:\|.*\n)*")
_CAUSE_HEADINGS = ["`cause`", "Severity", "Meaning", "Next step"]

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
    configure = FOLDER / "operator/configure.md"
    by_hand = configure.read_text().partition(SETTINGS_HEADING)[0]
    with_tables = {FOLDER / name: _with_tables(FOLDER / name) for name in _PAGES_WITH_TABLES}
    return {
        FOLDER / "reference/metrics.md": _metrics(),
        configure: by_hand + _settings(),
        **with_tables,
    }


def _with_tables(page: Path) -> str:
    """Writes each table again that follows a comment such as `<!-- make generate: waits -->`."""
    tables = {
        "node statuses": _node_statuses(),
        "node causes": _causes([*nodes.OUTAGES, *nodes.LOSSES, *nodes.CLOSED_PARTITIONS.values()]),
        "waits": _waits(),
        "endings": _causes(endings.ENDINGS),
        "waste": _causes(waste.WASTE),
    }
    return _GENERATED_TABLE.sub(lambda found: found[1] + tables[found[2]], page.read_text())


def _cause_row(kind: Kind) -> list[str]:
    next_step = kind.next_step.format(id="ID", name="NAME")
    return [f"`{kind.code}`", kind.severity, kind.meaning, next_step]


def _causes(kinds: Iterable[Kind]) -> str:
    return _table(_CAUSE_HEADINGS, [_cause_row(each) for each in kinds])


def _waits() -> str:
    rows = [
        [*_cause_row(each), _yes_or_no(not each.needs_action), _in_code(*each.reasons)]
        for each in waits.WAITS
    ]
    return _table([*_CAUSE_HEADINGS, "Waiting helps", "Slurm's reasons"], rows)


def _node_statuses() -> str:
    rows = [
        [
            *(_in_code(each.code), each.meaning, _yes_or_no(each.takes_jobs)),
            *(_in_code(each.partition_state), _in_code(each.unavailable_state)),
        ]
        for each in NODE_STATUSES.values()
    ]
    series = ["In `slurm_partition_state_nodes`", "In the unavailable time"]
    return _table(["`status`", "Meaning", "A job can start", *series], rows)


def _in_code(*names: str) -> str:
    return " ".join(f"`{name}`" for name in names if name)


def _yes_or_no(answer: bool) -> str:
    return "Yes" if answer else "No"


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
