"""Timing helpers that the benchmarks share."""

import os
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from exporter.service import NAMES
from tests.lab.exporter import Exporter, run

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


def cpu_seconds(exporter: Exporter) -> float:
    """The CPU time so far of the exporter, and of its commands that have ended."""
    fields = Path(f"/proc/{exporter.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


class Timings(defaultdict[str, list[float]]):
    def __init__(self) -> None:
        super().__init__(list)

    def take(self, name: str, action: Callable[[], object]) -> None:
        self[name].append(seconds(action))

    def median(self, name: str) -> float:
        return statistics.median(self[name])


def time_interfaces(timings: Timings, *, env: dict[str, str], job: int, rounds: int) -> None:
    """`once`, `check`, and a fresh reading for each Slurm collector and for a probe of `job`."""
    for command in ("once", "check") * rounds:
        timings.take(command, lambda c=command: run(c, env=env).check_returncode())
    fresh = ("--refresh.min-interval=0s", "--slurm.slow-interval=0s")
    with Exporter(*fresh, env=env) as serving:
        paths = [f"/metrics?collect[]={name}" for name in NAMES[: NAMES.index("workqueue")]]
        for path in [*paths, "/metrics", f"/probe?job={job}"] * rounds:
            timings.take(path, partial(fetch, serving, path))


def write_programs(folder: Path, **scripts: str) -> None:
    for name, text in scripts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def print_growth(small: dict[str, float], large: dict[str, float]) -> None:
    for row, value in small.items():
        print(f"  {row:<28}{value:9.2f}{large[row]:9.2f}{large[row] / value:7.1f}", flush=True)
