"""A real Prometheus on loopback."""

import json
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from tests.lab import programs
from tests.lab.processes import Process, free_port, wait_for


def scrape_job(*addresses, **options):
    targets = [{"targets": list(addresses)}]
    return {"job_name": "hpc-exporter", "static_configs": targets} | options


class Prometheus(Process):
    """Scrapes every `interval`. `config` adds top-level keys to prometheus.yml.

    With `data`, it keeps its samples in that folder, which may already hold some.
    """

    def __init__(self, *scrape_configs, interval="1s", config=None, flags=(), release=3, data=None):
        program = programs.monitoring(release).command("prometheus")
        self._folder = tempfile.TemporaryDirectory()
        self.address = f"127.0.0.1:{free_port()}"
        pace = {"scrape_interval": interval, "evaluation_interval": interval}
        path = Path(self._folder.name, "prometheus.yml")
        whole = {"global": pace, "scrape_configs": scrape_configs} | (config or {})
        path.write_text(json.dumps(whole))
        super().__init__(
            [
                *program,
                f"--config.file={path}",
                f"--storage.tsdb.path={data or Path(self._folder.name, 'data')}",
                f"--web.listen-address={self.address}",
                *flags,
            ]
        )
        wait_for(lambda: not self.running or self.api("status/buildinfo"))
        assert self.running, self.log

    def api(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    def query(self, expression):
        """The (labels, value) of each series in the result."""
        result = self.api("query", query=expression)["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def wait_value(self, expression, timeout=60):
        """The first value of the expression, once it has one."""
        return wait_for(lambda: self.query(expression), timeout, interval=0.3)[0][1]

    def stop(self):
        super().stop()
        self._folder.cleanup()
