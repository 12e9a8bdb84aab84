"""A dashboard: its variables, and the matchers that they add to every query."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from exporter.rules import promql, recording
from tools.dashboards.panels import DATASOURCE, Panel, heading, uid
from tools.published import published

TAG = "hpc-exporter"

_LABELS = published() | {each.name: tuple(each.labels.split()) for each in recording.RECORDS}
# Some Grafana versions do not escape a quote in a variable's value, so such values are not offered.
_WITHOUT_QUOTES = '/^[^"]*$/'


@dataclass(frozen=True)
class Board:
    """`rows` maps a heading to its panels; the first has none, and holds the answer.

    `filters` maps a label to the metric that lists its values. Each becomes a variable, which
    narrows every metric that has the label, except where the query asks for `label=""`. With
    `typed`, the user types that label's one value.
    """

    name: str
    title: str
    description: str
    rows: Mapping[str, Sequence[Panel]]
    filters: Mapping[str, str] = field(default_factory=dict)
    typed: str | None = None

    def as_json(self) -> dict[str, Any]:
        others = dashboard.DashboardLink("HPC dashboards").type(model.DashboardLinkType.DASHBOARDS)
        board = (
            dashboard.Dashboard(f"HPC / {self.title}")
            .uid(uid(self.name))
            .description(self.description)
            .tags([TAG])
            .time("now-6h", "now")
            .refresh("1m")
            .tooltip(model.DashboardCursorSync.CROSSHAIR)
            .link(others.tags([TAG]).as_dropdown(True).keep_time(True).include_vars(True))
            .variables(list(self._variables()))
        )
        for title, panels in self.rows.items():
            if title:
                board.with_row(dashboard.Row(title))
            for panel in panels:
                board.with_panel(panel)
        document: dict[str, Any] = json.loads(JSONEncoder(sort_keys=True).encode(board.build()))
        for number, each in enumerate(document["panels"], 1):
            each["id"] = number
            each.get("options", {}).pop("footer", None)  # the SDK's; Grafana's schema has none
            for target in each.get("targets", ()):
                target["expr"] = promql.select(target["expr"], self._matchers)
        for variable in document["templating"]["list"]:
            for key in ("auto", "auto_count", "auto_min"):  # likewise
                variable.pop(key, None)
        return document

    def _matchers(self, metric: str, own: str) -> Iterator[str]:
        if ":" not in metric:  # recorded series have no scrape job
            yield 'job=~"$scrape_job"'
        yield 'cluster=~"$cluster"'
        for label in _LABELS[metric]:
            if label in self.filters and f'{label}=""' not in own:
                yield f'{label}=~"${label}"'
            if label == self.typed and not own.startswith(f"{label}!="):
                yield f'{label}="${label}"'

    def _variables(self) -> Iterator[Builder[model.VariableModel]]:
        yield dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        # Its "All" is the jobs that scrape this exporter: others use some of the same names.
        yield _choice("scrape_job", "job", "hpc_exporter_build_info").hide(
            model.VariableHide.HIDE_VARIABLE
        )
        # ".*" also matches series that lack the label.
        yield _choice("cluster", "cluster", "hpc_exporter_build_info").all_value(".*")
        for label, metric in self.filters.items():
            selector = f'{metric}{{job=~"$scrape_job", cluster=~"$cluster"}}'
            yield _choice(label, label, selector).all_value(".*")
        if self.typed:
            yield dashboard.TextBoxVariable(self.typed).label(heading(self.typed)).default_value("")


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
