"""The exporter's own use of the host, as prometheus-client measures it."""

import time
from collections.abc import Mapping

from prometheus_client import ProcessCollector

from exporter.core.inputs import Input, Scrape, derived
from exporter.core.metrics import Samples, Table
from exporter.core.source import DEFAULT_INTERVAL
from exporter.core.target import PUBLIC, Collector

_process = Table("process")
_METRICS = (
    _process.counter("process_cpu_seconds_total", "CPU time that the exporter has used."),
    _process.gauge("process_resident_memory_bytes", "The exporter's resident memory."),
    _process.gauge("process_virtual_memory_bytes", "The exporter's virtual memory."),
    _process.gauge("process_start_time_seconds", "When the exporter started."),
    _process.gauge("process_open_fds", "Files and connections that the exporter has open."),
    _process.gauge(
        "process_max_fds", "The most files and connections that the exporter may have open."
    ),
)

# Only /metrics has it. With `once`, node_exporter's textfile collector would refuse these names.
FIGURES: Input[Mapping[str, float]] = Input()


class ProcessFigures:
    """The provider of FIGURES. It keeps them for 10 s, so that repeated scrapes share one body."""

    def __init__(self) -> None:
        self._collector = ProcessCollector(registry=None)
        self._figures: dict[str, float] = {}
        self._due = 0.0

    async def __call__(self, _: Scrape) -> Mapping[str, float]:
        if time.monotonic() >= self._due:
            families = self._collector.collect()
            self._figures = {each.name: each.value for one in families for each in one.samples}
            self._due = time.monotonic() + DEFAULT_INTERVAL
        return self._figures


def build(figures: Mapping[str, float]) -> Samples:
    samples = Samples()
    for metric in _METRICS:
        samples.set(metric, (), figures.get(metric.name))
    return samples


COLLECTOR = Collector("process", derived(build, FIGURES), privacy=PUBLIC)
