"""`usage` beside `sacct -X`, and `backfill`, at a site of 72,000 jobs a day."""

import argparse
import time

from benchmarks.jobs import cost
from tests.lab import history, sandbox
from tests.lab.exporter import COMMAND, environment
from tests.lab.slurm import Cluster

GOALS = "goals for a week's hours: 1.5 x sacct -X, and 300 MB whatever the range"


def compare(env: dict[str, str], until: int, days: int, commands: list[str]) -> None:
    since, end = (
        time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(each))
        for each in (until - days * history.DAY, until)
    )
    print(f"{days} days")
    floor = None
    for name in commands:
        command = [*COMMAND, *name.split(), f"--since={since}", f"--until={end}"]
        if name == "sacct -X":
            command = ["sacct", "-nPX", "--allusers", "-S", since, "-E", end]
        seconds, megabytes, lines = cost(command, environment(env))
        floor = seconds if name == "sacct -X" else floor
        ratio = f"{seconds / floor:7.2f} x sacct -X" if floor else ""
        print(
            f"  {name:<26}{seconds:7.1f} s{megabytes:6.0f} MB{lines:12,} lines{ratio}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs-a-day", type=int, default=72_000)
    parser.add_argument("--days", type=int, default=7, help="30 also times a month")
    options = parser.parse_args()
    sandbox.enter()
    with Cluster(nodes=64, accounting=True, conf=history.CONF, lifetime=7200) as cluster:
        until = history.write(cluster, options.days, options.jobs_a_day, users=400).until
        print(GOALS)
        compare(cluster.env, until, 7, ["sacct -X", "usage --efficiency=none", "usage"])
        if options.days > 7:  # sacct alone would need 13 GB for a month
            compare(cluster.env, until, options.days, ["usage"])
        compare(cluster.env, until, 1, ["usage", "usage --efficiency=all", "backfill"])


if __name__ == "__main__":
    main()
