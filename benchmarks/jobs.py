"""`jobs` beside reportseff, at a site of 72,000 jobs a day. Install reportseff somewhere else."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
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
        cpu = cpu_seconds(daemons) - before + usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu, usage.ru_maxrss / 1000, sum(1 for _ in output))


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
        costs = defaultdict(list)
        for name, command in [*commands.items()] * rounds:
            costs[name].append(cost(command, environment(env) | {"LC_ALL": "C.UTF-8"}, daemons))
        medians = {
            name: Cost(*map(statistics.median, zip(*own, strict=True)))
            for name, own in costs.items()
        }
        theirs = medians["reportseff"]
        print(f"{title}, with each time also as a share of reportseff's")
        for name, each in medians.items():
            goal = f" (goal: {GOALS[name]:.2f})" if name in GOALS else ""
            print(
                f"  {name:<11}{each.seconds:6.1f} s {each.seconds / theirs.seconds:.2f}, CPU"
                f"{each.cpu_seconds:6.1f} s {each.cpu_seconds / theirs.cpu_seconds:.2f},"
                f"{each.megabytes:5.0f} MB,{each.lines:8,.0f} lines{goal}",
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
        daemons = cluster.processes("^(slurmdbd|mariadbd)")
        compare(cluster.env, daemons, past.until, options.reportseff, options.rounds)


if __name__ == "__main__":
    main()
