"""Given series, loaded into a Prometheus or a VictoriaMetrics."""

import json
import tempfile
import urllib.request
from functools import partial
from pathlib import Path

from tests.lab.prometheus import Prometheus
from tests.lab.victoria import VictoriaMetrics
from tests.rules.cases.model import selector
from tests.support.monitoring import run_tool


def scraped(prometheus, window="1h"):
    """Every sample of the exporter and of the recording rules."""
    everything = (
        f'{{__name__=~"(slurm|workqueue|hpc_exporter|scrape|process|node)_.+|up|ALERTS"}}[{window}]'
    )
    return prometheus.api("query", query=everything)["result"]


class Replay(Prometheus):
    """Holds these series, each with `metric` and `values` as the API gives, and scrapes nothing."""

    def __init__(self, series, flags=(), release=3):
        self._blocks = tempfile.TemporaryDirectory()
        text, data = Path(self._blocks.name, "history"), Path(self._blocks.name, "data")
        text.write_text("".join(map(_as_openmetrics, series)) + "# EOF\n")
        long_blocks = "--max-block-duration=168h"
        run_tool("promtool", "tsdb", "create-blocks-from", long_blocks, "openmetrics", text, data)
        super().__init__(flags=flags, release=release, data=data)

    def stop(self):
        super().stop()
        self._blocks.cleanup()


class VictoriaReplay(VictoriaMetrics):
    def __init__(self, series):
        super().__init__(flags=["-search.disableCache"])
        lines = "\n".join(map(_as_json_line, series)).encode()
        for path, body in (("api/v1/import", lines), ("internal/force_flush", None)):
            urllib.request.urlopen(f"http://{self.address}/{path}", body, timeout=120).close()


STORES = {
    "prometheus-2": partial(Replay, release=2),
    "prometheus-3": Replay,
    "victoria-metrics": VictoriaReplay,
}


def _as_json_line(series):
    times = [round(1000 * time) for time, _ in series["values"]]
    values = [float(value) for _, value in series["values"]]
    return json.dumps({"metric": series["metric"], "timestamps": times, "values": values})


def _as_openmetrics(series):
    labels = {key: value for key, value in series["metric"].items() if value}
    name = selector(labels.pop("__name__"), labels)
    return "".join(f"{name} {value} {time}\n" for time, value in series["values"])
