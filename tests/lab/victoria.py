"""A real VictoriaMetrics on loopback, and its rule evaluator."""

import json
import tempfile
from pathlib import Path

from tests.lab import programs
from tests.lab.processes import Process, held_port, wait_for
from tests.lab.prometheus import Prometheus


def command(program):
    tree = programs.debian("victoria-metrics", "forky", "victoria-metrics", "extract")
    return tree.command(program)


class VictoriaMetrics(Prometheus):
    """Scrapes and answers as `Prometheus` does. By default it would hide the last 30 seconds."""

    def __init__(self, *scrape_configs, interval="1s", flags=()):
        self._folder = tempfile.TemporaryDirectory()
        self.address = f"127.0.0.1:{held_port()}"
        path = Path(self._folder.name, "scrape.yml")
        config = {"global": {"scrape_interval": interval}, "scrape_configs": scrape_configs}
        path.write_text(json.dumps(config))
        options = [
            f"-promscrape.config={path}",
            f"-storageDataPath={self._folder.name}/data",
            f"-httpListenAddr={self.address}",
            "-search.latencyOffset=1s",
        ]
        Process.__init__(self, [*command("victoria-metrics"), *options, *flags])
        wait_for(lambda: not self.running or self.api("status/buildinfo"))
        assert self.running, self.log


class Vmalert(Process):
    """Evaluates rule files on a VictoriaMetrics. `api` has Prometheus's `rules` and `alerts`."""

    api = Prometheus.api

    def __init__(self, storage, *patterns, interval="1s"):
        self.address = f"127.0.0.1:{held_port()}"
        options = [
            *(f"-rule={pattern}" for pattern in patterns),
            *(f"-{role}.url=http://{storage.address}" for role in ("datasource", "remoteWrite")),
            f"-httpListenAddr={self.address}",
            f"-evaluationInterval={interval}",
            *("-notifier.blackhole", "-rule.evalDelay=2s", "-remoteWrite.flushInterval=1s"),
        ]
        super().__init__([*command("vmalert"), *options])
        wait_for(lambda: not self.running or self.api("rules"))
        assert self.running, self.log
