"""This tree and other releases, scraped in turn on the standard cluster while its queue changes."""

import argparse
import contextlib
import gzip
import os
import signal
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.living_queue import Environment, standard
from benchmarks.measure import cpu_seconds, fetch, memory_megabytes, seconds
from benchmarks.slurm import ALWAYS_FRESH, PATHS, churn, requests
from tests.lab import exporter
from tests.lab.exporter import Exporter

OWN = str(Path(sys.executable).with_name("hpc-exporter"))


def scrape(env: Environment, serving: Exporter, path: str) -> dict[str, float]:
    """Between its scrapes an exporter is paused, so that its background calls disturb no other."""
    asked, used = requests(env), cpu_seconds(serving)
    serving.signal(signal.SIGCONT)
    taken = seconds(partial(fetch, serving, path))
    time.sleep(1)  # for the work that follows the answer, such as saving the state
    serving.signal(signal.SIGSTOP)
    sent = requests(env) - asked
    # sstat runs in the background, for as long as the exporter happens to be awake.
    sampling = sum(sent[kind] for kind in ("REQUEST_FED_INFO", "REQUEST_JOB_STEP_INFO"))
    return {
        "time, ms": 1000 * taken,
        "CPU time with commands, ms": 1000 * (cpu_seconds(serving) - used),
        "requests, without sstat": sent.total() - sampling - 1,  # less our own sdiag
    }


def compare(env: Environment, commands: list[str], name: str, rounds: int, changed: int) -> None:
    rows: defaultdict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in commands])
    with contextlib.ExitStack() as stack:
        started = []
        for command in commands:
            exporter.COMMAND[:] = [command]
            started.append(stack.enter_context(Exporter(ALWAYS_FRESH, env=env)))
            scrape(env, started[-1], PATHS[name])
        turns, submitted = list(enumerate(started)), list[str]()
        for _ in range(rounds):
            submitted = churn(env, submitted, changed)
            turns.append(turns.pop(0))  # no release is always the first after the change
            for column, serving in turns:
                for row, value in scrape(env, serving, PATHS[name]).items():
                    rows[row][column].append(value)
        churn(env, submitted, 0)
        for column, serving in turns:
            rows["peak memory, MB"][column].append(memory_megabytes(serving))
            serving.signal(signal.SIGCONT)
            lines = gzip.decompress(fetch(serving, PATHS[name])).splitlines()
            assert any(line.startswith(b"slurm_queue_jobs{") for line in lines), serving.log
            rows["series"][column].append(sum(not line.startswith(b"#") for line in lines))
            serving.stop()
    for row, columns in rows.items():
        own, *others = map(median, columns)
        cells = (f"{other:8.0f} ({own / other:.2f})" for other in others)
        print(f"{name + ': ' + row:<38}{own:8.0f}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="+", help="the hpc-exporter command of another release")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--changed", type=int, default=100, help="jobs replaced between scrapes")
    parser.add_argument("--only", action="append", choices=PATHS)
    parser.add_argument("--attached", action="store_true", help="use the test cluster on PATH")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if options.attached:
            env = {key: os.environ[key] for key in ("PATH", "SLURM_CONF")}
        else:
            env = stack.enter_context(standard())
        print("Medians of this tree, then of each other release (and this tree divided by it)")
        for name in options.only or PATHS:
            compare(env, [OWN, *options.others], name, options.rounds, options.changed)


if __name__ == "__main__":
    main()
