"""Timing helpers that the benchmarks share."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tests.lab.exporter import Exporter

# What Prometheus 2.53 sends.
PROMETHEUS_HEADERS = {
    "Accept": "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5",
    "Accept-Encoding": "gzip",
    "X-Prometheus-Scrape-Timeout-Seconds": "120",
}


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def fetch(exporter: Exporter, path: str = "/metrics") -> bytes:
    status, _, body = exporter.get(path, PROMETHEUS_HEADERS)
    assert status == 200, body
    return bytes(body)


def memory_megabytes(exporter: Exporter, field: str = "VmHWM") -> float:
    """The exporter's peak resident memory, or with `VmRSS` its present one."""
    status = Path(f"/proc/{exporter.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024 / 1e6


class Timings(defaultdict[str, list[float]]):
    def __init__(self) -> None:
        super().__init__(list)

    def take(self, name: str, action: Callable[[], object]) -> None:
        self[name].append(seconds(action))

    def median(self, name: str) -> float:
        return statistics.median(self[name])
