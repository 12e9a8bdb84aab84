"""Asks a Prometheus or a VictoriaMetrics what Grafana would ask to draw a dashboard."""

import math
import re

from tests.support.monitoring import panels

SCRAPE_INTERVAL = 30  # the provisioned data source's
FIRST_SCREEN = 22  # rows of the grid, in a browser 1080 pixels high
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration):
    return int(duration[:-1]) * _SECONDS[duration[-1]]


class Page:
    """A dashboard over `span` seconds up to `end`. Variables that are not `chosen` are at "All"."""

    def __init__(self, store, dashboard, end, span=None, finest_step=SCRAPE_INTERVAL, **chosen):
        self.panels = panels(dashboard)
        self._store, self._end, self._finest_step = store, end, finest_step
        self._span = span or seconds(dashboard["time"]["from"].removeprefix("now-"))
        self.variables = {"__range": f"{self._span}s", "__range_s": str(self._span)}
        for variable in dashboard["templating"]["list"]:
            name = variable["name"]
            self.variables[name] = chosen[name] if name in chosen else self._default(variable)

    def _default(self, variable):
        if variable["type"] != "query":
            return ""
        if found := re.fullmatch(r"query_result\((.*)\)", variable["query"]):
            result = self._store.api("query", query=self._filled(found[1]), time=self._end)[
                "result"
            ]
            texts = (", ".join(f'{k}="{v}"' for k, v in each["metric"].items()) for each in result)
            values = (re.search(variable["regex"].strip("/"), text) for text in texts)
            return next((value[1] for value in values if value), "")
        return variable.get("allValue", "hpc-exporter")

    def _filled(self, expression, **more):
        values = self.variables | more
        return re.sub(r"\$([a-z_]+)|\$\{(\w+)\}", lambda m: values[m[1] or m[2]], expression)

    def answer(self, panel, target):
        """The labels of each series, with its values by time."""
        if target.get("instant"):
            result = self._store.api("query", query=self._filled(target["expr"]), time=self._end)
            return [(each["metric"], _by_time([each["value"]])) for each in result["result"]]
        span = min(self._span, seconds(panel.get("timeFrom", "999d")))
        finest = self._finest_step
        if finest == SCRAPE_INTERVAL and "interval" in target:
            finest = seconds(target["interval"])
        step = finest * math.ceil(span / panel["maxDataPoints"] / finest)
        window = max(step + finest, 4 * finest, 60)
        query = self._filled(target["expr"], __interval=f"{step}s", __rate_interval=f"{window}s")
        end = self._end // step * step
        times = {"start": end - span // step * step, "end": end, "step": step}
        result = self._store.api("query_range", query=query, **times)["result"]
        return [(each["metric"], _by_time(each["values"])) for each in result]

    def series(self, title, kind):
        """What each query of this panel gives."""
        (panel,) = (each for each in self.panels if (each["title"], each["type"]) == (title, kind))
        return [self.answer(panel, target) for target in panel["targets"]]

    def figure(self, title):
        """What a panel of one number or one word shows: its labels, its value, or None."""
        (found,) = self.series(title, "stat")
        assert len(found) <= 1, found
        return next((labels or values[max(values)] for labels, values in found), None)


def unmatched_rows(page):
    """The tables in which a column that is tied to the first has a row that the first lacks."""
    titles = set()
    for panel in (each for each in page.panels if each["type"] == "table"):
        first, *others = panel["targets"]
        rows = [labels.items() for labels, _ in page.answer(panel, first)]
        for target in (each for each in others if "\nand on (cluster, " in each["expr"]):
            for labels, _ in page.answer(panel, target):
                if not any(labels.items() <= row for row in rows):
                    titles.add(panel["title"])
    return titles


def _by_time(samples):
    return {time: float(value) for time, value in samples}
