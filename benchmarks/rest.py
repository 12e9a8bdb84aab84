"""A fresh scrape over a real slurmrestd, against curl fetching the same replies side by side."""

import argparse
import gzip
import subprocess

from benchmarks.measure import Timings, fetch, memory_megabytes
from tests.lab import jobs
from tests.lab.exporter import Exporter, Exposition
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

GOAL = 1.3
VERSION = "v0.0.42"  # the newest of the lab's Slurm
SCRAPES = {
    "default": ("/metrics", "jobs/"),
    "totals": ("/metrics?exclude[]=job", "jobs/?flags=ALL"),
}


def curl(rest: Rest, jobs_path: str) -> int:
    """The bytes of all replies."""
    command = ["curl", "--silent", "--fail", "--parallel", "--parallel-immediate"]
    command += [
        "--write-out",
        "%{size_download}\n",
        "--header",
        f"X-SLURM-USER-TOKEN: {rest.token}",
    ]
    for path in (jobs_path, "nodes/", "partitions/", "diag/", "ping/"):
        command += ["--output", "/dev/null", f"{rest.url}/slurm/{VERSION}/{path}"]
    sizes = subprocess.run(command, capture_output=True, check=True, timeout=600).stdout
    return sum(map(int, sizes.split()))


def compare(rest: Rest, name: str, rounds: int) -> None:
    path, jobs_path = SCRAPES[name]
    timings = Timings()
    size = curl(rest, jobs_path)
    flags = ("--refresh.min-interval=0s", "--slurm.publish-private")
    with Exporter(*rest.flags, *flags) as exporter:
        bodies = []
        timings.take("first", lambda: bodies.append(fetch(exporter, path)))
        for _ in range(rounds):
            timings.take("curl", lambda: curl(rest, jobs_path))
            timings.take("scrape", lambda: bodies.append(fetch(exporter, path)))
        for body in bodies:
            assert b"slurm_queue_jobs{" in gzip.decompress(body), exporter.log
        memory = memory_megabytes(exporter)
    got, floor = Exposition(gzip.decompress(bodies[-1]).decode()), timings.median("curl")
    print(
        f"{name}: {got.total('slurm_queue_jobs'):.0f} jobs, replies {size / 1e6:.0f} MB, "
        f"curl {floor:.2f} s, scrape {timings.median('scrape'):.2f} s "
        f"= {timings.median('scrape') / floor:.2f} x (goal {GOAL}), "
        f"first scrape {timings.median('first') / floor:.2f} x, peak memory {memory:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--running", type=int, default=1000)
    parser.add_argument("--pending", type=int, default=4000)
    parser.add_argument("--nodes", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scrape", choices=SCRAPES, default="default")
    options = parser.parse_args()
    with Cluster(nodes=options.nodes) as cluster:
        jobs.fill(cluster, options.running, options.pending)
        compare(Rest(cluster), options.scrape, options.rounds)


if __name__ == "__main__":
    main()
