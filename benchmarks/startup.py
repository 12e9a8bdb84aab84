"""Start-up, and each interface on a small real cluster, against importing our dependencies."""

import subprocess
import sys

from benchmarks.measure import Timings, fetch, time_interfaces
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
        time_interfaces(timings, env=cluster.env, job=2, rounds=ROUNDS)
    for name in timings:
        ratio = timings.median(name) / timings.median("importing")
        print(f"{name:<36}{timings.median(name) * 1000:7.0f} ms {ratio:6.2f} x importing")


if __name__ == "__main__":
    main()
