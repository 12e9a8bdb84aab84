"""The commands and pages about jobs, nodes and the past, at one site and at one ten times as busy.

Each page is the first request of a new exporter that has been scraped once, so it reads accounting.
"""

import argparse
import time
from collections.abc import Iterator

from benchmarks.jobs import USER, cost
from benchmarks.measure import fetch, memory_megabytes, print_growth
from exporter.reports.past import STILL_READING
from tests.lab import history, jobs, sandbox
from tests.lab.exporter import COMMAND, Exporter, environment
from tests.lab.slurm import Cluster

DAYS = 2
JOBS_A_DAY, RUNNING, PENDING = 7200, 100, 400  # at the smaller site


def time_commands(cluster: Cluster, day: list[str], ids: list[str]) -> Iterator[tuple[str, float]]:
    commands = {
        "status --me": ["status", "--me"],
        "status --since": ["status", *day],
        "job ID, waiting": ["job", ids[0]],
        "job with four ids": ["job", *ids],
        "jobs --user": ["jobs", f"--user={USER}", *day],
        "jobs --all": ["jobs", "--all", *day],
        "jobs --all --json": ["jobs", "--all", "--json", *day],
        "node": ["node", "c5", *day],
        "usage": ["usage", *day],
        "usage --by=user --csv": ["usage", "--by=user", "--csv", *day],
        "backfill": ["backfill", *day],
    }
    largest = 0.0
    for name, arguments in commands.items():
        own = cost([*COMMAND, *arguments], environment(cluster.env), [])
        largest = max(largest, own.megabytes)
        yield name, own.seconds
    yield "largest command, MB", largest


def time_pages(cluster: Cluster, day: list[str], ids: list[str]) -> Iterator[tuple[str, float]]:
    span = "&".join(each.removeprefix("--") for each in day)
    paths = {
        "/?since=": f"/?{span}",
        "/job/ID, waiting": f"/job/{ids[0]}",
        "/jobs": f"/jobs?{span}",
        "/jobs?user=": f"/jobs?user={USER}&{span}",
        "/node/NAME": f"/node/c5?{span}",
        "/find, a job's name": "/find?name=job7",
        "/runbook": "/runbook",
    }
    largest = 0.0
    for name, path in paths.items():
        with Exporter("--slurm.publish-private", env=cluster.env) as serving:
            fetch(serving)
            started = time.perf_counter()
            while (status := serving.get(path)[0]) == STILL_READING:
                pass
            assert status == 200, (path, status)
            yield name, time.perf_counter() - started
            largest = max(largest, memory_megabytes(serving))
    yield "largest exporter, MB", largest


def measure(times: int) -> dict[str, float]:
    with Cluster(nodes=64, accounting=True, conf=history.CONF) as cluster:
        past = history.write(cluster, DAYS, JOBS_A_DAY * times, users=400)
        jobs.fill(cluster, RUNNING * times, PENDING * times)
        waiting = cluster.submit("--exclusive", "-pall", "--nodes=64", "--wrap", "true", user=3)
        ids = [str(waiting), *(past.ids[name] for name in ("sweep", "requeued", "node-failure"))]
        day = [
            time.strftime(f"--{name}=%Y-%m-%dT%H:%M:%S", time.gmtime(moment))
            for name, moment in (("since", past.until - history.DAY), ("until", past.until))
        ]
        return dict([*time_commands(cluster, day, ids), *time_pages(cluster, day, ids)])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    sandbox.enter()
    small, large = measure(1), measure(10)
    print(f"Seconds for a day of {JOBS_A_DAY:,} jobs, for ten times that, and their ratio")
    print_growth(small, large)


if __name__ == "__main__":
    main()
