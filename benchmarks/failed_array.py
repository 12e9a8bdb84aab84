"""`job ID` for an array of 10,000 failed tasks, against bare sacct and the command's start."""

import json
import os
import time

from benchmarks.measure import Timings
from tests.lab import history, sandbox
from tests.lab.exporter import run
from tests.lab.slurm import Cluster

TASKS, ROUNDS, USER = 10_000, 5, 1
PROGRESS = "epoch 1 of 100, loss 0.123456, 512 samples a second\n" * 200
ERRORS = ("KeyError: 'row{}'", "CUDA out of memory", "/data/{}: Disk quota exceeded", "gave up")


def main() -> None:
    sandbox.enter()
    with Cluster(accounting=True, conf=history.CONF) as cluster:
        (folder := cluster.folder / "work").mkdir()
        now = int(time.time())
        array = history.write_failed_array(cluster, TASKS, USER, now, f"{folder}/%a.out")
        for task in range(TASKS):
            (path := folder / f"{task}.out").write_text(PROGRESS + ERRORS[task % 4].format(task))
            os.chown(path, sandbox.FIRST_UID + USER, sandbox.GID)
        commands = {
            "job ID": lambda: run("job", array, env=cluster.env).check_returncode(),
            "job ID, one task": lambda: run("job", f"{array}_1", env=cluster.env),
            "sacct -X": lambda: cluster.run("sacct", "-XP", "-j", array),
            "sacct with steps": lambda: cluster.run("sacct", "-P", "-j", array),
        }
        timings = Timings()
        for _ in range(ROUNDS):
            for name, command in commands.items():
                timings.take(name, command)
        for name in commands:
            print(f"{name:<20}{timings.median(name):6.2f} s")
        report = json.loads(run("job", array, "--json", env=cluster.env).stdout)
        print(*report["notes"], *((e["tasks"], e["error"]) for e in report["errors"]), sep="\n")


if __name__ == "__main__":
    main()
