"""Start-up, and each interface on a small real cluster, against importing our dependencies."""

import subprocess
import sys

from benchmarks.measure import Timings, fetch
from exporter.scrape import COLLECTORS
from tests.lab import exporter, jobs
from tests.lab.slurm import Cluster

DEPENDENCIES = "aiohttp.web, bcrypt, click, isal.igzip, msgspec, prometheus_client, yaml"
ROUNDS = 9


def main() -> None:
    timings = Timings()
    with Cluster(accounting=True, conf="AccountingStorageEnforce=limits") as cluster:
        jobs.submit_awkward(cluster)

        def first_answer() -> None:
            with exporter.Exporter(env=cluster.env) as serving:
                fetch(serving, "/-/ready")

        importing = [sys.executable, "-c", f"import {DEPENDENCIES}"]
        for _ in range(ROUNDS):
            timings.take("importing", lambda: subprocess.run(importing, check=True))
            timings.take("start to first answer", first_answer)
            for command in ("once", "check"):
                timings.take(command, lambda c=command: exporter.run(c, env=cluster.env))
        fresh = ("--refresh.min-interval=0s", "--slurm.slow-interval=0s")
        with exporter.Exporter(*fresh, env=cluster.env) as serving:
            paths = [f"/metrics?collect[]={name}" for name in COLLECTORS[:-2]]
            for path in [*paths, "/metrics", "/probe?job=2"] * ROUNDS:
                timings.take(path, lambda path=path: fetch(serving, path))
    for name in timings:
        ratio = timings.median(name) / timings.median("importing")
        print(f"{name:<36}{timings.median(name) * 1000:7.0f} ms {ratio:6.2f} x importing")


if __name__ == "__main__":
    main()
