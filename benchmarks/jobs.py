"""`jobs` beside reportseff, at a site of 72,000 jobs a day. Install reportseff somewhere else."""

import argparse
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.lab import history, sandbox
from tests.lab.exporter import COMMAND, environment
from tests.lab.slurm import Cluster

GOALS = {"jobs": 1 / 3, "jobs --csv": 1}  # of reportseff's time
USER = "user3"  # about a twentieth of all jobs


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of slurmdbd and MariaDB. A busy machine changes them less
    megabytes: float  # of the largest process
    lines: int
    daemon_seconds: float  # the part of `cpu_seconds` that slurmdbd and MariaDB took


def cpu_seconds(pids: list[int]) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def cost(command: list[str], env: dict[str, str], daemons: list[int]) -> Cost:
    with tempfile.TemporaryFile() as output:
        started, before = time.perf_counter(), cpu_seconds(daemons)
        process = subprocess.Popen(["timeout", "900", *command], env=env, stdout=output, cwd="/")
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        assert status == 0, command
        output.seek(0)
        of_daemons = cpu_seconds(daemons) - before
        cpu = of_daemons + usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu, usage.ru_maxrss / 1000, sum(1 for _ in output), of_daemons)


def median_costs(
    commands: dict[str, list[str]], env: dict[str, str], daemons: list[int], rounds: int
) -> dict[str, Cost]:
    """The commands take turns, so that a slow minute of the machine hits them all."""
    costs = defaultdict(list)
    for name, command in [*commands.items()] * rounds:
        costs[name].append(cost(command, environment(env) | {"LC_ALL": "C.UTF-8"}, daemons))
    return {
        name: Cost(*map(statistics.median, zip(*own, strict=True))) for name, own in costs.items()
    }


def print_costs(costs: dict[str, Cost], measure: str, goals: dict[str, float]) -> None:
    """Each time is also given as a multiple of that of the command `measure`, if it was run."""
    for name, each in costs.items():
        line = (
            f"  {name:<24}{each.seconds:6.1f} s, CPU{each.cpu_seconds:6.1f} s (daemons"
            f"{each.daemon_seconds:5.1f}),{each.megabytes:5.0f} MB,{each.lines:8,.0f} lines"
        )
        if measure in costs and name != measure:
            ratio = each.seconds / costs[measure].seconds
            line += f", {ratio:.2f} x {measure}"
            if name in goals:
                line += f" (goal {goals[name]:.2f}: {'met' if ratio <= goals[name] else 'MISSED'})"
        print(line, flush=True)


@contextlib.contextmanager
def busy_site(days: int, jobs_a_day: int) -> Iterator[tuple[dict[str, str], list[int], int]]:
    """Its commands' environment, its daemons of accounting, and the end of its past."""
    sandbox.enter()
    started = time.perf_counter()
    with Cluster(nodes=64, accounting=True, conf=history.CONF, lifetime=7200) as cluster:
        until = history.write(cluster, days, jobs_a_day, users=400).until
        print(f"{days * jobs_a_day:,} jobs took {time.perf_counter() - started:.0f} s to set up")
        yield cluster.env, cluster.processes("^(slurmdbd|mariadbd)"), until


def compare(
    env: dict[str, str], daemons: list[int], until: int, reportseff: str, rounds: int
) -> None:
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
        print(title)
        print_costs(median_costs(commands, env, daemons, rounds), "reportseff", GOALS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reportseff", help="the path of its command")
    parser.add_argument("--jobs-a-day", type=int, default=72_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with busy_site(7, options.jobs_a_day) as (env, daemons, until):
        compare(env, daemons, until, options.reportseff, options.rounds)


if __name__ == "__main__":
    main()
