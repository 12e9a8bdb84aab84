"""`usage` beside `sacct -X`, and `backfill`, at a site of 72,000 jobs a day."""

import argparse
import time

from benchmarks.jobs import cost
from tests.lab import history, sandbox
from tests.lab.exporter import COMMAND, environment
from tests.lab.slurm import Cluster

GOALS = "goals for a week's hours: 1.5 x sacct -X, and 300 MB whatever the range"


def compare(
    env: dict[str, str], daemons: list[int], until: int, days: int, commands: list[str]
) -> None:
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
        own = cost(command, environment(env), daemons)
        floor = own if name == "sacct -X" else floor
        figures = f"{own.seconds:7.1f} s{own.cpu_seconds:7.1f} CPU s{own.megabytes:6.0f} MB"
        ratio = f"{own.seconds / floor.seconds:7.2f} x sacct -X" if floor else ""
        print(f"  {name:<26}{figures}{own.lines:12,} lines{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs-a-day", type=int, default=72_000)
    parser.add_argument("--days", type=int, default=7, help="30 also times a month")
    options = parser.parse_args()
    sandbox.enter()
    with Cluster(nodes=64, accounting=True, conf=history.CONF, lifetime=7200) as cluster:
        until = history.write(cluster, options.days, options.jobs_a_day, users=400).until
        daemons = cluster.processes("^(slurmdbd|mariadbd)")
        print(GOALS)
        compare(cluster.env, daemons, until, 7, ["sacct -X", "usage --efficiency=none", "usage"])
        if options.days > 7:  # sacct alone would need about 12 GB for a month
            compare(cluster.env, daemons, until, options.days, ["usage"])
        compare(cluster.env, daemons, until, 1, ["usage", "usage --efficiency=all", "backfill"])


if __name__ == "__main__":
    main()
