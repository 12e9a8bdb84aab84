"""Panels of numbers and of graphs, and what all panels share."""

import string
from collections.abc import Mapping, Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    dashboard,
    prometheus,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.builders import common as common_builders
from grafana_foundation_sdk.builders import stat as stat_builders
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from exporter.rules.promql import by, nested, total

Panel = stat_builders.Panel | timeseries.Panel | table.Panel | statetimeline.Panel | bargauge.Panel
P = TypeVar(
    "P", stat_builders.Panel, timeseries.Panel, table.Panel, statetimeline.Panel, bargauge.Panel
)
Levels = Sequence[tuple[float | None, str]]  # from each value on, a colour

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")

KEPT_IN_LINKS = "${datasource:queryparam}&${cluster:queryparam}&${__url_time_range}"
SHORTEST_WAIT = 10  # seconds: the first bucket of waits
MOST_POINTS = 240  # of a line. A query costs in proportion, and Grafana's default is one a pixel
TEN_LARGEST = " The ten largest over the time range."
UNNAMED = "(not named)"  # PrivateData or a cap has emptied the label

# Grafana's ids of units. An instant is in milliseconds.
COUNT, PLAIN, RATIO, BYTES, SECONDS = "locale", "none", "percentunit", "bytes", "s"
INSTANT, CLOCK, YES_NO = "dateTimeAsIso", "dtdhms", "bool_yes_no"
PER_MINUTE, PER_SECOND = "suffix:/min", "suffix:/s"

NEUTRAL: Levels = [(None, "text")]
ANY_IS_BAD: Levels = [(None, "green"), (1, "red")]
YES_IS_GOOD: Levels = [(None, "red"), (1, "green")]
ANY_IS_NOTABLE: Levels = [(None, "green"), (1, "orange")]

_HEADINGS = {
    "job_id": "Job id",
    "array_job_id": "Array",
    "array_task_id": "Task",
    "qos": "QOS",
    "gpu_type": "GPU type",
    "gpu_index": "GPU index",
    "lack": "The node lacked",
    "alertname": "Alert",
    "gres": "GRES",
    "license": "Licence",
    "tls": "TLS",
    "het_job_id": "Het job",
    "preferred_connection": "Connect",
}
STATE_COLOURS = {
    **dict.fromkeys(("running", "completed", "allocated", "success"), "green"),
    **dict.fromkeys(("pending", "timeout"), "yellow"),
    **dict.fromkeys(("failed", "down"), "red"),
    **dict.fromkeys(("out_of_memory", "draining", "drained"), "orange"),
    **dict.fromkeys(("node_fail", "maintenance"), "purple"),
    **dict.fromkeys(("cancelled", "idle"), "blue"),
    "mixed": "super-light-green",
    **dict.fromkeys(("power_saving", "draining_to_power_down"), "gray"),
}


def uid(board: str) -> str:
    return f"hpc-{board}"


def heading(label: str) -> str:
    return _HEADINGS.get(label, label.replace("_", " ").capitalize())


def summed(expression: str, labels: str = "") -> str:
    """The sum over the chosen clusters, with one replica of each."""
    return f"sum {by(labels)} {nested(total(expression, labels))}"


def summed_or(zero: str, expression: str) -> str:
    """`zero` tells an empty sum from one that is unknown."""
    return f"sum({total(expression)} or {zero})"


def highest(expression: str, labels: str = "") -> str:
    return f"max {by(labels)} {nested(expression)}"


def rate(counter: str) -> str:
    return f"rate({counter}[$__rate_interval])"


def per_minute(counter: str) -> str:
    return f"60 * {rate(counter)}"


def named(expression: str, label: str) -> str:
    """Grafana would show a series without its label as "Value"."""
    return f'label_replace({expression}, "{label}", "{UNNAMED}", "{label}", "")'


def quantile(share: float, buckets: str, labels: str = "") -> str:
    """`buckets` are increases. Where nothing was observed, there is no series."""
    return f"histogram_quantile({share}, {summed(buckets, f'le {labels}')}) >= 0"


def query(number: int, expression: str, legend: str = "") -> prometheus.Dataquery:
    target = prometheus.Dataquery().datasource(DATASOURCE).expr(expression)
    return target.ref_id(string.ascii_uppercase[number]).legend_format(legend)


def framed(panel: P, title: str, description: str, width: int, height: int) -> P:
    panel.title(title).description(description).datasource(DATASOURCE).span(width).height(height)
    return panel


def thresholds(levels: Levels) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(value=value, color=colour) for value, colour in levels]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def setting(name: str, value: object) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(id_val=name, value=value)


def short_waits() -> list[model.ValueMapping]:
    """A quantile inside the first bucket says only that it lies there."""
    words = model.ValueMappingResult(text=f"up to {SHORTEST_WAIT} s")
    span = model.DashboardRangeMapOptions(from_val=0, to=SHORTEST_WAIT, result=words)
    return [model.RangeMap(options=span)]


def fixed_colour(colour: str) -> list[model.DynamicConfigValue]:
    return [setting("color", {"mode": "fixed", "fixedColor": colour})]


def numbers(title: str, description: str, width: int, height: int) -> stat_builders.Panel:
    return (
        framed(stat_builders.Panel(), title, description, width, height)
        .reduce_options(common_builders.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_mode(common.BigValueColorMode.VALUE)
        .thresholds(thresholds(NEUTRAL))
        .no_value("-")
    )


def stat(
    title: str,
    description: str,
    expression: str,
    unit: str = COUNT,
    levels: Levels = NEUTRAL,
    width: int = 4,
    trend_while: str = "",
    decimals: int = 0,
) -> Panel:
    """One number, as of the end of the time range.

    With `trend_while`, a sparkline of the last hour is behind it. Grafana then shows the line's
    last point however old it is, so it is drawn only if that selector has a series at the end.
    """
    panel = numbers(title, description, width, 4).unit(unit).thresholds(thresholds(levels))
    if unit in (COUNT, RATIO):
        panel.decimals(1 if unit == RATIO else decimals)
    panel.text_mode(common.BigValueTextMode.VALUE)
    if not trend_while:
        return panel.with_target(query(0, expression, title).instant())
    line = f"{nested(expression)}\nand on () {trend_while} @ end()"
    panel.graph_mode(common.BigValueGraphMode.AREA).time_from("1h").hide_time_override(True)
    return panel.min(0).max_data_points(120).with_target(query(0, line, title).range())


def word(title: str, description: str, expression: str, label: str, width: int = 4) -> Panel:
    """The values of a label."""
    return (
        numbers(title, description, width, 4)
        .unit(PLAIN)
        .text_mode(common.BigValueTextMode.NAME)
        .orientation(common.VizOrientation.HORIZONTAL)
        .with_target(query(0, expression, f"{{{{{label}}}}}").instant())
    )


def facts(
    title: str, description: str, lines: Mapping[str, tuple[str, str]], width: int = 8
) -> Panel:
    """A list of named numbers: each has an expression and a unit."""
    panel = (
        numbers(title, description, width, 9)
        .unit(COUNT)
        .text_mode(common.BigValueTextMode.VALUE_AND_NAME)
        .orientation(common.VizOrientation.HORIZONTAL)
        .text(common_builders.VizTextDisplayOptions().title_size(14).value_size(14))
    )
    for number, (name, (expression, unit)) in enumerate(lines.items()):
        panel.with_target(query(number, expression, name).instant())
        if unit != COUNT:
            panel.override_by_name(name, [setting("unit", unit)])
    return panel


def graph(
    title: str,
    description: str,
    unit: str,
    lines: Mapping[str, str],
    width: int = 8,
    stacked: bool = False,
    step: str = "",
) -> timeseries.Panel:
    """`lines` maps a legend, in which `{{label}}` stands for a label's value, to an expression.

    `step` is the least time between two points. The window of a rate is at least four times that.
    """
    stacking = common.StackingMode.NORMAL if stacked else common.StackingMode.NONE
    legend = common_builders.VizLegendOptions().show_legend(True)
    tooltip = common_builders.VizTooltipOptions().sort(common.SortOrder.DESCENDING)
    panel = (
        framed(timeseries.Panel(), title, description, width, 8)
        .unit(unit)
        .min(0)
        .max_data_points(MOST_POINTS)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .stacking(common_builders.StackingConfig().mode(stacking))
        .fill_opacity(50 if stacked else 0)
        .line_width(1 if stacked else 2)
        .show_points(common.VisibilityMode.AUTO)
        .point_size(3)
        .legend(legend.display_mode(common.LegendDisplayMode.LIST))
        .tooltip(tooltip.mode(common.TooltipDisplayMode.MULTI))
    )
    if unit in (RATIO, COUNT, PER_MINUTE):
        panel.axis_soft_max(0.01 if unit == RATIO else 1)
    for number, (name, expression) in enumerate(lines.items()):
        target = query(number, expression, name).range()
        panel.with_target(target.interval(step) if step else target)
    if not lines.keys().isdisjoint(("{{state}}", "{{status}}", "{{result}}")):
        for state, colour in STATE_COLOURS.items():
            panel.override_by_name(state, fixed_colour(colour))
    return panel


def split(
    title: str, description: str, unit: str, expression: str, label: str, width: int = 8
) -> Panel:
    """A sum, stacked by one label. Parts that are 0 are left out."""
    lines = {f"{{{{{label}}}}}": f"{summed(expression, label)} > 0"}
    return graph(title, description, unit, lines, width, stacked=True)


def at_end(function: str, metric: str) -> str:
    """One figure for the whole time range, which is the same at each point of a graph."""
    return f"{function}({metric}[$__range] @ end())"


def first_ten(lines: str, score: str, labels: str, choose: str = "topk") -> str:
    """The same ten lines at every point. topk over the lines would choose anew at each."""
    return f"{lines}\nand on ({', '.join(labels.split())}) {choose}(10, {score})"


def largest_parts(expression: str, score: str, label: str) -> dict[str, str]:
    """The lines of a graph: the ten parts of a sum that have the highest score."""
    ten = first_ten(summed(expression, label), f"{summed(score, label)} > 0", label)
    return {f"{{{{{label}}}}}": named(ten, label)}


def leaders(
    title: str, description: str, unit: str, metric: str, label: str, width: int = 8
) -> Panel:
    """The ten largest parts of the sum of a gauge, or of the rate of a counter."""
    is_counter = metric.endswith("_total")
    score = at_end("increase" if is_counter else "sum_over_time", metric)
    lines = largest_parts(rate(metric) if is_counter else metric, score, label)
    return graph(title, description + TEN_LARGEST, unit, lines, width)
