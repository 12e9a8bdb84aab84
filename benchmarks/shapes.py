"""Generated queues of several shapes, through each interface, at one size and at ten times it.

A stand-in squeue prints a prepared listing, so the times are the exporter's own.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measure import Timings, fetch, memory_megabytes, print_growth, write_programs
from exporter.slurm.parse.squeue import Detail, field_list
from tests.lab import exporter
from tests.lab.generated import squeue_row

Values = dict[str, object]
SEPARATOR = "Sabcdefgh"

# Prints the listing whose turn it is, with the separators that the exporter asked for.
SQUEUE = """#!{python} -S
import os, re, sys
wanted = os.environ["SQUEUE_FORMAT2"]
turn = int(open("{folder}/turn").read())
listing = open(f"{folder}/{{turn}}", "rb")
separator, end = re.search(r":(S[^,]+),", wanted)[1], wanted.rpartition(":")[2]
while lines := b"".join(listing.readlines(1 << 20)):
    lines = lines.replace(b"{separator}", separator.encode())
    sys.stdout.buffer.write(lines.replace(b"{end}", end.encode()))
"""
SCONTROL = """#!/bin/sh
case "$*" in
*config*) echo 'PrivateData = none' ;;
*node*) echo 'NodeName=c1 CPUAlloc=0 CPUTot=8 RealMemory=9 State=IDLE CfgTRES=cpu=8 AllocTRES=' ;;
*partition*) echo 'No partitions in the system' ;;
*reservation*) echo 'No reservations in the system' ;;
*lic*) echo 'No licenses configured in Slurm.' ;;
esac
"""


def running(n: int, nodes: str = "") -> Values:
    return {
        "State": "RUNNING",
        "StartTime": 1700000100 + n % 50_000,
        "TimeUsed": f"{n % 23}:{n % 59:02}:00",
        "NodeList": nodes or f"c{n % 9000}",
    }


def array(n: int) -> Values:
    return {"JobArrayId": f"{n}_[{n % 7}-{n % 900 + 99}:{1 + n % 3}%10]"}


def wide(n: int) -> Values:
    first = n % 9000
    return running(n, f"c[{first}-{first + 999}]") | {"tres-alloc": "cpu=128000,node=1000"}


SHAPES: dict[str, Callable[[int], Values]] = {
    "mostly running": lambda n: running(n) if n % 10 else {},
    "mostly pending": lambda n: {"Partition": f"p{n % 3},p3"} if n % 50 else running(n),
    "mostly arrays": lambda n: array(n) if n % 10 else running(n),
    "5,000 users": lambda n: (
        {"UserId": n % 5000, "Account": f"a{n % 500}"} | ({} if n % 7 > 1 else running(n))
    ),
    "1,000-node jobs": lambda n: wide(n) if n % 50 == 0 else {},
}


def prepare(folder: Path, shape: Callable[[int], Values], jobs: int) -> None:
    """Listing 1 differs from 0 in priorities alone. In listing 2 every job has changed."""
    fields = field_list(Detail.JOBS, SEPARATOR)
    for turn in range(3):
        with open(folder / str(turn), "w") as listing:
            for n in range(1, jobs + 1):
                own: Values = {"JobId": n, "Name": f"job{n}", "UserId": n % 400}
                own |= {"PriorityLong": n + turn, "EligibleTime": 1700000000 + n // 9 + turn // 2}
                own |= {"tres-alloc": f"cpu={1 + n % 13},mem={1 + n % 11}G,node=1"}
                listing.write(squeue_row(fields, own | shape(n)))
    names = {"python": sys.executable, "folder": folder, "separator": SEPARATOR}
    squeue = SQUEUE.format(**names, end=fields.rpartition(":")[2])
    write_programs(folder, squeue=squeue, scontrol=SCONTROL)


def measure(shape: Callable[[int], Values], jobs: int) -> dict[str, float]:
    timings = Timings()
    path = "/metrics?collect[]=queue&collect[]=job&collect[]=placement&collect[]=usage"
    with tempfile.TemporaryDirectory() as name:
        folder, env = Path(name), {"PATH": name}
        prepare(folder, shape, jobs)
        with exporter.Exporter("--refresh.min-interval=0s", env=env) as serving:
            for turn in [0, 1, 2] * 3:
                (folder / "turn").write_text(str(turn))
                changed = "new priorities" if turn == 1 else "all jobs changed"
                timings.take(changed, lambda: fetch(serving, path))
                timings.take("/probe", lambda: fetch(serving, f"/probe?job={jobs}"))
                timings.take("page /", lambda: fetch(serving, "/"))
                timings.take("page /job/ID", lambda: fetch(serving, f"/job/{jobs - 1}"))
            memory = memory_megabytes(serving)
            assert "down" not in serving.log, serving.log
        collect = ("--collect=queue", "--collect=job", "--collect=placement")
        timings.take("once", lambda: exporter.run("once", *collect, env=env).check_returncode())
        for command in ("check", "status", f"job {jobs - 1}"):
            timings.take(command.split()[0], partial(exporter.run, *command.split(), env=env))
    return {name: timings.median(name) for name in timings} | {"peak MB": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50_000, help="the smaller size")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    options = parser.parse_args()
    for name in options.shape or SHAPES:
        small, large = (measure(SHAPES[name], options.jobs * times) for times in (1, 10))
        print(f"{name}: {options.jobs} jobs, ten times that, ratio (goal 12)")
        print_growth(small, large)


if __name__ == "__main__":
    main()
