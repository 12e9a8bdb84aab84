"""One table of what the exporter costs on a living queue of 50,000 jobs.

With HPC_EXPORTER_COMMAND, that release is measured in turn, and gets a column of its own.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import workqueue
from benchmarks.living_queue import Environment, LivingQueue, filled
from benchmarks.load import LISTING, Load, sleep_until
from benchmarks.measure import fetch, memory_megabytes, seconds
from benchmarks.sizing import SITES
from benchmarks.slurm import ALWAYS_FRESH, FLOOR, PATHS, TOTALS, time_command
from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.support.simulated_day import simulate

REPLACED = 2000
ROUNDS = 3
PRIORITY_PERIOD = 60
OWN = "this"
RELEASES = {OWN: str(Path(sys.executable).with_name("hpc-exporter"))}
if "HPC_EXPORTER_COMMAND" in os.environ:
    RELEASES["other"] = os.environ["HPC_EXPORTER_COMMAND"]
GOALS = {
    "slurmctld's time, against totals alone": 1.4,
    "requests to slurmctld a minute": 240,
    "first scrape, totals, in floors": 1.7,
    "first scrape, default, in floors": 2.4,
    "fresh scrape, totals, in floors": 1.5,
    "fresh scrape, default, in floors": 2.2,
    "peak memory, MB": 150,
    "once, in floors": 4,
    "check, in floors": 4,
    "once on a saved file, against scontrol": 2,
    "ten times the managers, worst of five runs": 11,
    "new series a day, thousands (generated)": 700,
    "GPUs of older jobs with a sample, % (generated)": 95,
}


class Figures(defaultdict[str, defaultdict[str, list[float]]]):
    """By row and release. A cell shows its median."""

    def __init__(self) -> None:
        super().__init__(lambda: defaultdict(list))

    def print(self) -> None:
        print(f"{'':<50}{'goal':>8}", *(f"{release:>9}" for release in RELEASES))
        for row, cells in self.items():
            shown = (f"{median(cells[r]):9.4g}" if cells[r] else f"{'-':>9}" for r in RELEASES)
            print(f"{row:<50}{GOALS.get(row, ''):>8}", *shown)


def each_release() -> Iterator[str]:
    for release, command in RELEASES.items():
        exporter.COMMAND[:] = [command]
        yield release


def load(env: Environment, figures: Figures) -> None:
    """A minute with two scrapes, just after 2,000 jobs were replaced."""
    with Exporter(ALWAYS_FRESH, env=env) as serving:
        for _ in range(3):  # the slow sources take turns
            fetch(serving, TOTALS)
        before = Load.so_far(env)
        for _ in range(6):
            fetch(serving, TOTALS)
        totals = Load.so_far(env).since(before)
    a_listing = totals.microseconds[LISTING] / totals.requests[LISTING] / 1e6
    totals_alone = totals.controller_seconds(a_listing) / 3
    figures["slurmctld's time a minute, totals alone, s"][OWN].append(totals_alone)
    for release, minute in _minutes(env).items():
        controller = minute.controller_seconds(a_listing)
        for row, value in {
            "slurmctld's time a minute, s": controller,
            "slurmctld's time, against totals alone": controller / totals_alone,
            "requests to slurmctld a minute": minute.count("REQUEST_"),
            "slurmdbd's time a minute, s": minute.seconds("DBD_"),
            "requests to slurmdbd a minute": minute.count("DBD_"),
        }.items():
            figures[row][release].append(value)


def _minutes(env: Environment) -> dict[str, Load]:
    """Each includes the readings that are made once a minute, such as that of accounting."""
    with contextlib.ExitStack() as stack:
        started = {release: stack.enter_context(Exporter(env=env)) for release in each_release()}
        for serving in started.values():
            fetch(serving)
            serving.signal(signal.SIGSTOP)
        next_scrape = time.monotonic() + 31
        LivingQueue(env).replace(REPLACED)
        sleep_until(next_scrape)
        minutes = {}
        for release, serving in started.items():
            before, start = Load.so_far(env), time.monotonic()
            serving.signal(signal.SIGCONT)
            for second in (30, 60):
                fetch(serving)
                sleep_until(start + second)
            serving.stop()
            minutes[release] = Load.so_far(env).since(before)
        return minutes


def scrapes(env: Environment, figures: Figures) -> None:
    """Priorities move once a minute, so several exporters each scrape before and after a move.

    Between its scrapes an exporter is paused, so that its background calls disturb no other.
    """

    def take(row: str, release: str, name: str, serving: Exporter) -> None:
        serving.signal(signal.SIGCONT)
        time.sleep(1)  # all its timers are overdue, as they never are in real use
        floor = time_command(env, FLOOR)
        taken = seconds(partial(fetch, serving, PATHS[name]))
        serving.signal(signal.SIGSTOP)
        figures[f"{row}, {name}, in floors"][release].append(taken / floor)
        figures["the floor, s"][release].append(floor)

    with contextlib.ExitStack() as stack:
        started = [
            (release, name, stack.enter_context(Exporter(ALWAYS_FRESH, env=env)))
            for _ in range(ROUNDS)
            for name in PATHS
            for release in each_release()
        ]
        for each in started:
            take("first scrape", *each)
        moved = time.monotonic() + PRIORITY_PERIOD
        commands(env, figures)
        saved_file(env, figures)
        sleep_until(moved - 10)
        LivingQueue(env).replace(REPLACED)
        sleep_until(moved)
        for release, name, serving in started:
            take("fresh scrape", release, name, serving)
            if name == "default":
                figures["peak memory, MB"][release].append(memory_megabytes(serving))


def commands(env: Environment, figures: Figures) -> None:
    """On this cluster sstat is slow, because each step looks through one host's 2,000 processes."""
    for command in ("once", "check", "once --slurm.usage-jobs-per-minute=0"):
        for release in each_release():
            floor = time_command(env, FLOOR)
            taken = time_command(env, [*exporter.COMMAND, *command.split()])
            figures[f"{command}, in floors"][release].append(taken / floor)


def saved_file(env: Environment, figures: Figures) -> None:
    for release in each_release():
        with tempfile.NamedTemporaryFile("w") as saved:
            dump = ["scontrol", "-d", "show", "job"]
            written = seconds(partial(subprocess.run, dump, env=env, stdout=saved, check=True))
            read = time_command(env, [*exporter.COMMAND, "once", f"--slurm.jobs-file={saved.name}"])
        figures["once on a saved file, against scontrol"][release].append(read / written)


def managers(_: Environment, figures: Figures) -> None:
    for release in each_release():
        ratios = workqueue.growth(runs=5)
        figures["ten times the managers, best of five runs"][release].append(min(ratios))
        figures["ten times the managers, worst of five runs"][release].append(max(ratios))


def day(_: Environment, figures: Figures) -> None:
    large = simulate(SITES["large, short jobs"])  # the site with the most new series
    figures["new series a day, thousands (generated)"][OWN].append(large.new_series / 1000)
    figures["GPUs of older jobs with a sample, % (generated)"][OWN].append(100 * large.gpu_coverage)


def main() -> None:
    parts = {part.__name__: part for part in (scrapes, load, managers, day)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attached", action="store_true", help="use benchmarks.living_queue's")
    parser.add_argument("--only", action="append", choices=parts)
    options, figures = parser.parse_args(), Figures()
    with contextlib.ExitStack() as stack:
        if options.attached:
            env = {key: os.environ[key] for key in ("PATH", "SLURM_CONF")}
        else:
            env = stack.enter_context(filled(10_000, 40_000, with_steps=1000, lifetime=3600))
        stack.callback(figures.print)
        for name in options.only or parts:
            exporter.COMMAND[:] = [RELEASES[OWN]]
            taken = seconds(partial(parts[name], env, figures))
            print(f"{name}: {taken:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
