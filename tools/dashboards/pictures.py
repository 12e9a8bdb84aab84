"""Panels that answer by colour and length: a grid, a timeline and bars."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders import bargauge, dashboard, statetimeline
from grafana_foundation_sdk.builders import common as common_builders
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from tools.dashboards import panels
from tools.dashboards.panels import PLAIN, RATIO, STATE_COLOURS, Levels, Panel, fixed_colour, query


def _coloured_by_last_word(panel: Panel) -> Panel:
    fixed = dashboard.FieldColor().mode(model.FieldColorModeId.FIXED)
    panel.color_scheme(fixed.fixed_color("orange"))
    for state, colour in STATE_COLOURS.items():
        panel.override_by_regexp(f"/(^| ){state}$/", fixed_colour(colour))
    return panel


def node_grid(title: str, description: str, statuses: str) -> Panel:
    """A tile for each series, which has the labels `node` and `status`."""
    url = f"/d/{panels.uid('nodes')}?var-node=${{__field.labels.node}}&{panels.KEPT_IN_LINKS}"
    return _coloured_by_last_word(
        panels.numbers(title, description, 24, 8)
        .unit(PLAIN)
        .text_mode(common.BigValueTextMode.NAME)
        .color_mode(common.BigValueColorMode.BACKGROUND_SOLID)
        .justify_mode(common.BigValueJustifyMode.CENTER)
        .orientation(common.VizOrientation.AUTO)
        .data_links([dashboard.DashboardLink("Open ${__field.labels.node}").url(url)])
        .with_target(query(0, statuses, "{{node}} {{status}}").instant())
    )


def timeline(
    title: str, description: str, legend: str, expression: str, width: int = 24, height: int = 8
) -> Panel:
    """A row for each series, filled while it exists. The legend's last word gives the colour."""
    return _coloured_by_last_word(
        panels.framed(statetimeline.Panel(), title, description, width, height)
        .unit(PLAIN)
        .max_data_points(panels.MOST_POINTS)
        .show_value(common.VisibilityMode.NEVER)
        .merge_values(True)
        .per_page(20)
        .legend(common_builders.VizLegendOptions().show_legend(False))
        .tooltip(common_builders.VizTooltipOptions().mode(common.TooltipDisplayMode.SINGLE))
        .with_target(query(0, expression, legend).range().interval("1m"))
    )


def bars(
    title: str, description: str, shares: Mapping[str, str], levels: Levels, width: int, height: int
) -> Panel:
    """A bar from 0 to 100% for each legend."""
    panel = (
        panels.framed(bargauge.Panel(), title, description, width, height)
        .reduce_options(common_builders.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(common.VizOrientation.HORIZONTAL)
        .display_mode(common.BarGaugeDisplayMode.BASIC)
        .thresholds(panels.thresholds(levels))
        .text(common_builders.VizTextDisplayOptions().title_size(14).value_size(18))
        .unit(RATIO)
        .decimals(0)
        .min(0)
        .max(1)
    )
    for number, (name, expression) in enumerate(shares.items()):
        panel.with_target(query(number, expression, name).instant())
    return panel
