"""A dashboard: its variables, and the matchers that they add to every query."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from exporter.rules import promql, recording, reports
from tools.dashboards import totals
from tools.dashboards.panels import DATASOURCE, Panel, heading, uid
from tools.published import published

TAG = "hpc-exporter"

_LABELS = published() | {each.name: tuple(each.labels.split()) for each in recording.RECORDS}
_LABELS |= {reports.RECORDED: ()} | {
    name(counter): _LABELS[counter]
    for counter in reports.COUNTERS
    for name in (reports.gained, totals.thinned)
}
# Some Grafana versions do not escape a quote in a variable's value, so such values are not offered.
_WITHOUT_QUOTES = '/^[^"]*$/'


class Collapsed(list[Panel]):
    """The panels of a row that is closed at first. Grafana sends no query until it is opened."""


def unfiltered(label: str) -> str:
    """The matcher that exempts a selector from the variable of this label."""
    return f'{label}=~".*"'


@dataclass(frozen=True)
class Board:
    """`rows` maps a heading to its panels; the first has none, and holds the answer.

    `filters` maps a label to the metrics that list its values, with `|` between them. Each becomes
    a variable, which narrows every metric that has the label, except where the query asks for
    `label=""` or is `unfiltered`. `fixed` maps a label to the one value that it must have, which
    comes from the board's own `variables`.
    """

    name: str
    title: str
    description: str
    rows: Mapping[str, Sequence[Panel]]
    filters: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, str] = field(default_factory=dict)
    variables: Sequence[Builder[model.VariableModel]] = ()
    time_range: str = "6h"
    refresh: str = "1m"

    def as_json(self) -> dict[str, Any]:
        others = dashboard.DashboardLink("HPC dashboards").type(model.DashboardLinkType.DASHBOARDS)
        board = (
            dashboard.Dashboard(f"HPC / {self.title}")
            .uid(uid(self.name))
            .description(self.description)
            .tags([TAG])
            .time(f"now-{self.time_range}", "now")
            .refresh(self.refresh)
            .tooltip(model.DashboardCursorSync.CROSSHAIR)
            .link(others.tags([TAG]).as_dropdown(True).keep_time(True).include_vars(True))
            .variables(list(self._variables()))
        )
        for title, panels in self.rows.items():
            row = dashboard.Row(title)
            if isinstance(panels, Collapsed):
                for panel in panels:
                    row.with_panel(panel)
                board.with_row(row)
                continue
            if title:
                board.with_row(row)
            for panel in panels:
                board.with_panel(panel)
        document: dict[str, Any] = json.loads(JSONEncoder(sort_keys=True).encode(board.build()))
        every = (each for top in document["panels"] for each in (top, *top.get("panels", ())))
        for number, each in enumerate(every, 1):
            each["id"] = number
            each.get("options", {}).pop("footer", None)  # the SDK's; Grafana's schema has none
            for target in each.get("targets", ()):
                target["expr"] = self._narrowed(target["expr"])
        for variable in document["templating"]["list"]:
            for key in ("auto", "auto_count", "auto_min"):  # likewise
                variable.pop(key, None)
            if variable["query"].startswith("query_result"):
                variable["query"] = " ".join(self._narrowed(variable["query"]).split())
                variable["skipUrlSync"] = True
        for link in document["links"]:
            link.pop("placement")  # the SDK's default hides the link in a menu
        return document

    def _narrowed(self, expression: str) -> str:
        return re.sub(r', \w+=~"\.\*"', "", promql.select(expression, self._matchers))

    def _matchers(self, metric: str, own: str) -> Iterator[str]:
        if ":" not in metric:  # recorded series need no scrape job
            yield 'job=~"$scrape_job"'
        yield 'cluster=~"$cluster"'
        for label in _LABELS[metric]:
            if unfiltered(label) in own:
                continue
            if label in self.filters and f'{label}=""' not in own:
                yield f'{label}=~"${label}"'
            if label in self.fixed:
                yield f'{label}="{self.fixed[label]}"'

    def _variables(self) -> Iterator[Builder[model.VariableModel]]:
        yield dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        # Its "All" is the jobs that scrape this exporter: others use some of the same names.
        yield _choice("scrape_job", "job", "hpc_exporter_build_info").hide(
            model.VariableHide.HIDE_VARIABLE
        )
        # ".*" also matches series that lack the label.
        yield _choice("cluster", "cluster", "hpc_exporter_build_info").all_value(".*")
        for label, metric in self.filters.items():
            start = f'{{__name__=~"{metric}", ' if "|" in metric else f"{metric}{{"
            selector = f'{start}job=~"$scrape_job", cluster=~"$cluster"}}'
            yield _choice(label, label, selector).all_value(".*")
        yield from self.variables
        panels = [panel.build() for row in self.rows.values() for panel in row]
        text = JSONEncoder().encode(panels)
        for name, expression in totals.SWITCHES.items():
            if f"${name}" in text:
                yield computed(name, expression, 'targets="([^"]+)"')


def computed(name: str, expression: str, pattern: str) -> dashboard.QueryVariable:
    """A hidden variable: what the pattern's group finds in the expression's result."""
    return (
        dashboard.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(f"query_result({expression})")
        .regex(f"/{pattern}/")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .hide(model.VariableHide.HIDE_VARIABLE)
    )


def _choice(name: str, label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(heading(name))
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .regex(_WITHOUT_QUOTES)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
        .multi(True)
        .include_all(True)
        .current(model.VariableOption(selected=True, text="All", value="$__all"))
    )
