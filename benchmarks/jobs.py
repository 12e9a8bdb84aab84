"""`jobs` beside reportseff, at a site of 72,000 jobs a day. Install reportseff somewhere else."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from typing import NamedTuple

from tests.lab import history, sandbox
from tests.lab.exporter import COMMAND, environment
from tests.lab.slurm import Cluster

GOALS = {"jobs": 1 / 3, "jobs --csv": 1}  # of reportseff's time
USER = "user3"  # about a twentieth of all jobs


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process
    lines: int


def cost(command: list[str], env: dict[str, str]) -> Cost:
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(["timeout", "900", *command], env=env, stdout=output, cwd="/")
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        assert status == 0, command
        output.seek(0)
        return Cost(seconds, usage.ru_maxrss / 1000, sum(1 for _ in output))


def compare(env: dict[str, str], until: int, reportseff: str, rounds: int) -> None:
    def moment(days_before: int) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(until - days_before * history.DAY))

    for title, days, user in (("one user's week", 7, USER), ("everybody's day", 1, None)):
        since, end = moment(days), moment(0)
        who = [f"--user={user}"] if user else []
        span = [f"--since={since}", f"--until={end}"]
        sacct = ["sacct", "-nPX", "-S", since, "-E", end, *(who or ["-a"])]
        commands = {
            "sacct -X": sacct,
            "reportseff": [reportseff, "--no-color", *span, *who],
            "jobs": [*COMMAND, "jobs", *span, *(who or ["--all"])],
            "jobs --csv": [*COMMAND, "jobs", "--csv", *span, *(who or ["--all"])],
        }
        costs = defaultdict(list)
        for name, command in [*commands.items()] * rounds:
            costs[name].append(cost(command, environment(env) | {"LC_ALL": "C.UTF-8"}))
        medians = {name: statistics.median(c.seconds for c in own) for name, own in costs.items()}
        print(title)
        for name, (first, *_) in costs.items():
            goal = f" (goal: {GOALS[name]:.2f})" if name in GOALS else ""
            print(
                f"  {name:<12}{medians[name]:7.1f} s{first.megabytes:6.0f} MB{first.lines:9,} lines"
                f"{medians[name] / medians['reportseff']:7.2f} x reportseff{goal}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reportseff", help="the path of its command")
    parser.add_argument("--jobs-a-day", type=int, default=72_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sandbox.enter()
    with Cluster(nodes=64, accounting=True, conf=history.CONF, lifetime=3600) as cluster:
        past = history.write(cluster, 7, options.jobs_a_day, users=400)
        compare(cluster.env, past.until, options.reportseff, options.rounds)


if __name__ == "__main__":
    main()
