"""What one Prometheus has scraped, loaded into another under other target labels."""

import tempfile
from pathlib import Path

from tests.lab import programs
from tests.lab.processes import Process, free_port, wait_for
from tests.lab.prometheus import Prometheus
from tests.rules.cases.model import selector
from tests.support.monitoring import run_tool


def scraped(prometheus, window="1h"):
    """Every sample of the exporter and of the recording rules."""
    everything = f'{{__name__=~"(slurm|workqueue|hpc_exporter|scrape)_.+|up"}}[{window}]'
    return prometheus.api("query", query=everything)["result"]


class Replay(Prometheus):
    """Holds these series, each with `metric` and `values` as the API gives, and scrapes nothing."""

    def __init__(self, series, flags=()):
        self._folder = tempfile.TemporaryDirectory()
        self.address = f"127.0.0.1:{free_port()}"
        text, data = Path(self._folder.name, "history"), Path(self._folder.name, "data")
        text.write_text("".join(map(_as_openmetrics, series)) + "# EOF\n")
        run_tool("promtool", "tsdb", "create-blocks-from", "openmetrics", text, data)
        places = [f"--storage.tsdb.path={data}", f"--web.listen-address={self.address}"]
        program = programs.monitoring().command("prometheus")
        Process.__init__(self, [*program, "--config.file=/dev/null", *places, *flags])
        wait_for(lambda: self.api("status/buildinfo"))


def _as_openmetrics(series):
    labels = {key: value for key, value in series["metric"].items() if value}
    name = selector(labels.pop("__name__"), labels)
    return "".join(f"{name} {value} {time}\n" for time, value in series["values"])
