"""`usage` beside `sacct -X`, and `backfill`, at a site of 72,000 jobs a day."""

import argparse
import time

from benchmarks.jobs import busy_site, median_costs, print_costs
from tests.lab import history
from tests.lab.exporter import COMMAND

FLOOR, HOURS = "sacct -X", "usage --efficiency=none"
GOALS = {HOURS: 1.5}


def commands_for(until: int, days: int, names: list[str]) -> dict[str, list[str]]:
    since, end = (
        time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(each))
        for each in (until - days * history.DAY, until)
    )
    return {
        name: ["sacct", "-nPX", "--allusers", "-S", since, "-E", end]
        if name == FLOOR
        else [*COMMAND, *name.split(), f"--since={since}", f"--until={end}"]
        for name in names
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs-a-day", type=int, default=72_000)
    parser.add_argument("--days", type=int, default=7, help="30 also times a month")
    parser.add_argument("--rounds", type=int, default=3, help="of the week; the others have one")
    options = parser.parse_args()
    ranges = [(7, [FLOOR, HOURS, "usage"], options.rounds)]
    if options.days > 7:  # sacct alone would need about 12 GB for a month
        ranges.append((options.days, ["usage"], 1))
    ranges.append((1, ["usage", "usage --efficiency=all", "backfill"], 1))
    with busy_site(options.days, options.jobs_a_day) as (env, daemons, until):
        print("No process of ours may need more than 300 MB, whatever the range.")
        for days, names, rounds in ranges:
            print(f"{days * 24} hours")
            costs = median_costs(commands_for(until, days, names), env, daemons, rounds)
            print_costs(costs, FLOOR, GOALS)


if __name__ == "__main__":
    main()
