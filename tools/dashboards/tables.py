"""Tables: a query for each column, merged into rows, with links to the other dashboards."""

from collections.abc import Sequence
from dataclasses import dataclass

from grafana_foundation_sdk.builders import common as common_builders
from grafana_foundation_sdk.builders import table as table_builders
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from exporter.rules.promql import nested, total
from tools.dashboards import panels
from tools.dashboards.panels import CLOCK, COUNT, RATIO, Levels, Panel, heading, setting

MOST_ROWS = 100

_BOARD_OF_LABEL = {
    "job_id": "job",
    "node": "nodes",
    "manager": "workqueue",
    "user": "users",
    "account": "users",
    "partition": "queue",
}
_MAY_BE_EMPTY = {"user", "account", "partition", "qos", "project", "gpu_type", "resource"}
_DECIMALS = {COUNT: 0, RATIO: 0, panels.PLAIN: 2}
_WIDE_LABELS = {
    "name": 150,
    "alertname": 240,
    "cause": 180,
    "manager": 200,
    "factory": 200,
    "instance": 180,
    "source": 220,
    "reason": 280,
    "type": 280,
}


@dataclass(frozen=True)
class Column:
    """`expression` is summed for each row, within one replica. With no title it is not shown.

    A ratio with `levels` is drawn as a bar.
    """

    title: str
    expression: str
    unit: str = COUNT
    levels: Levels | None = None
    decimals: int | None = None  # else the unit's
    mappings: Sequence[model.ValueMapping] = ()


def table(
    title: str,
    description: str,
    keys: str,
    columns: Sequence[Column],
    *,
    about: str = "",
    lowest_first: bool = False,
    is_cut: bool = False,
    keeps_all_rows: bool = False,
    when_empty: str = "",
    width: int = 24,
    height: int = 8,
) -> Panel:
    """The first column chooses and orders the rows, and brings the further labels `about`.

    With `is_cut`, only the first rows are fetched. With `keeps_all_rows`, any column can add a row,
    which spares the others the first one's query.
    """
    first, labels = columns[0], ["cluster", *keys.split(), *about.split()]
    rows = total(first.expression, f"{keys} {about}")
    if is_cut:
        rows = _cut(rows, lowest_first)
    same_row = f"\nand on ({', '.join(['cluster', *keys.split()])}) {nested(rows)}"
    expressions = [rows] + [
        total(column.expression, keys) + ("" if keeps_all_rows else same_row)
        for column in columns[1:]
    ]
    if len(columns) > 1:
        expressions = [_with_every_key(each, keys) for each in expressions]
    order = common_builders.TableSortByFieldState().display_name(first.title or heading(labels[1]))
    panel = (
        panels.framed(table_builders.Panel(), title, description, width, height)
        .sort_by([order.desc(bool(first.title) and not lowest_first)])
        .cell_height(common.TableCellHeight.SM)
        .cell_options(common.TableAutoCellOptions())
        .min_width(80)
        .filterable(True)
        .thresholds(panels.thresholds(panels.NEUTRAL))
        .with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(_organize(labels, columns))
    )
    if when_empty:
        panel.no_value(when_empty)
        panel.override_by_regexp("/.*/", [setting("noValue", "-")])
    for number, expression in enumerate(expressions):
        panel.with_target(panels.query(number, expression).instant().format(PromQueryFormat.TABLE))
    for label in labels:
        if settings := _label_settings(label):
            panel.override_by_name(heading(label), settings)
    for column in columns:
        if column.title:
            panel.override_by_name(column.title, _column_settings(column))
    return panel


def _with_every_key(expression: str, keys: str) -> str:
    """Grafana merges by the labels that all queries have, and an empty label is none.

    Without this, a query whose series all lack a key would be copied into other rows.
    """
    for key in (each for each in keys.split() if each in _MAY_BE_EMPTY):
        expression = f'label_replace({expression}, "{key}", " ", "{key}", "")'
    return expression


def _cut(rows: str, lowest_first: bool) -> str:
    """The first rows, and all that tie with the last of them.

    Each column repeats this, and topk alone may break a tie differently each time. The margin is
    for sums whose last digit depends on the order of their terms.
    """
    if lowest_first:
        return f"{rows}\n<= scalar(max(bottomk({MOST_ROWS}, {rows}))) + 1e-6"
    return f"{rows}\n>= scalar(min(topk({MOST_ROWS}, {rows}))) - 1e-6"


def _organize(labels: Sequence[str], columns: Sequence[Column]) -> model.DataTransformerConfig:
    # Grafana calls the value of a lone query "Value".
    names = {label: heading(label) for label in labels} | {"Value": columns[0].title}
    names |= {f"Value #{chr(ord('A') + n)}": column.title for n, column in enumerate(columns)}
    options = {
        "excludeByName": {"Time": True} | {field: True for field in names if not names[field]},
        "indexByName": {field: index for index, field in enumerate(names)},
        "renameByName": {field: name for field, name in names.items() if name},
    }
    return model.DataTransformerConfig(id_val="organize", options=options)


def _label_settings(label: str) -> list[model.DynamicConfigValue]:
    settings = []
    if label in _WIDE_LABELS:
        settings.append(setting("custom.minWidth", _WIDE_LABELS[label]))
    if board := _BOARD_OF_LABEL.get(label):
        kept = panels.KEPT_IN_LINKS
        if label in ("job_id", "node"):  # two clusters can have the same
            of_row = "var-cluster=${__data.fields.Cluster:percentencode}"
            kept = kept.replace("${cluster:queryparam}", of_row)
        url = f"/d/{panels.uid(board)}?var-{label}=${{__value.raw:percentencode}}&{kept}"
        settings.append(setting("links", [{"title": f"Open the {board} dashboard", "url": url}]))
    return settings


def _column_settings(column: Column) -> list[model.DynamicConfigValue]:
    settings = [setting("unit", column.unit)]
    if (decimals := column.decimals or _DECIMALS.get(column.unit)) is not None:
        settings.append(setting("decimals", decimals))
    if column.mappings:
        settings.append(setting("mappings", list(column.mappings)))
    needed = 170 if column.unit == panels.INSTANT else 24 + 8 * len(column.title)
    settings.append(
        setting("custom.minWidth", max(needed, 110 if column.unit in (CLOCK, RATIO) else 0))
    )
    if column.levels and column.unit == RATIO:
        # Grafana draws an empty cell in the first colour, where it would look like 0.
        (_, lowest), *higher = column.levels
        levels: Levels = [(None, "transparent"), (0, lowest), *higher]
        settings.append(setting("thresholds", panels.thresholds(levels).build()))
        settings.append(setting("custom.cellOptions", {"type": "gauge", "mode": "basic"}))
        settings += [setting("min", 0), setting("max", 1)]
    elif column.levels:
        settings.append(setting("thresholds", panels.thresholds(column.levels).build()))
        settings.append(setting("custom.cellOptions", {"type": "color-text"}))
    return settings
