"""Shares and limits by the number of users, on generated output."""

import argparse
import gzip
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import Timings, fetch, memory_megabytes, print_growth, write_programs
from exporter.slurm.system import DEMO
from tests.lab import exporter

CONFIGURATION = """PrivateData = none
AccountingStorageType = accounting_storage/slurmdbd
AccountingStorageEnforce = limits
PriorityType = priority/multifactor
"""
SCONTROL = """#!/bin/sh
case "$*" in
*config*) exec /bin/cat {folder}/config ;;
*assoc_mgr*) exec /bin/cat {folder}/limits ;;
esac
"""


def prepare(folder: Path, users: int) -> None:
    """Every user has a copy of one of the demo's associations, which has a limit."""
    head, _, record, *_ = (DEMO / "cluster" / "limits.txt").read_text().split("ClusterName=")
    associations = (f"ClusterName={record}".replace("user1", f"u{n}") for n in range(users))
    (folder / "limits").write_text(head + "".join(associations))
    rows = (f"  a{n % 100}|u{n}||1|0.01|{n}|0.0001|0.0002|0.5|1.5\n" for n in range(users))
    (folder / "shares").write_text("".join(rows))
    (folder / "config").write_text(CONFIGURATION)
    write_programs(
        folder,
        squeue="#!/bin/sh\n",
        scontrol=SCONTROL.format(folder=folder),
        sshare=f"#!/bin/sh\nexec /bin/cat {folder}/shares\n",
    )


def measure(users: int) -> dict[str, float]:
    timings = Timings()
    fresh = ("--refresh.min-interval=0s", "--slurm.slow-interval=0s")
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), users)
        env = {"PATH": folder}
        for _ in range(5):
            with exporter.Exporter(*fresh, env=env) as serving:
                for name in ("share", "limit"):
                    path = f"/metrics?collect[]={name}"
                    timings.take(path, partial(fetch, serving, path))
                memory = memory_megabytes(serving)
                text = gzip.decompress(fetch(serving, path))
                assert b"slurm_limit_" in text
                assert "down" not in serving.log, serving.log
            once = partial(exporter.run, "once", "--collect=share", "--collect=limit", env=env)
            timings.take("once", lambda once=once: once().check_returncode())
    return {name: timings.median(name) for name in timings} | {"peak MB": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=2000, help="the smaller size")
    users = parser.parse_args().users
    print(f"{users} users, ten times that, ratio")
    print_growth(measure(users), measure(10 * users))


if __name__ == "__main__":
    main()
