"""Starts a real cluster with accounting and a queue that can be kept changing, and holds it."""

import argparse
import contextlib
import http.client
import json
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tests.lab import jobs, sandbox
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

USERS = 400
GPU_JOB_EVERY = 60
_STATE_KEPT_SECONDS = 8 * 3600  # the first running jobs reach their time limit after ten hours
# Slurm recalculates priorities once a minute at most. An age weight this large moves them all.
# The scheduler and the steps' own sampling run rarely, so that they stay out of the timings.
_SCHEDULER = (
    "bf_interval=3600,sched_interval=3600,defer_batch,batch_sched_delay=10,default_queue_depth=1000"
)
CONF = f"""
    AccountingStorageEnforce=limits
    PriorityType=priority/multifactor
    PriorityCalcPeriod=1
    PriorityWeightAge=10000000
    PriorityWeightFairshare=100000
    PriorityFlags=ACCRUE_ALWAYS
    MinJobAge=60
    PartitionName=low Nodes=ALL MaxTime=7-0 PriorityTier=0
    JobAcctGatherFrequency=36000
    SchedulerParameters={_SCHEDULER}
"""

Environment = dict[str, str]


def slurm(env: Environment, *command: str) -> str:
    return subprocess.run(command, env=env, capture_output=True, check=True, text=True).stdout


class LivingQueue:
    """Submits and replaces jobs through slurmrestd, which is many times faster than sbatch.

    A job's name says its kind: `batch` runs a step on a node, `allocation` runs without a process,
    and `pending` waits for a licence, for its begin time, or on hold. A `held` job waits for one
    of the last two, as in `jobs.fill`.
    """

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._rest = json.loads(_rest_file(env).read_text())

    def submit(self, kind: str, numbers: Iterable[int]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: self._submit(kind, number), numbers))

    def replace(self, count: int) -> None:
        """Cancels the oldest jobs without a step, a fifth of them running, and submits as many."""
        rows = slurm(self._env, "squeue", "-ah", "-t", "PD,R", "-S", "i", "-o", "%i %j").split("\n")
        names = dict(row.split() for row in rows if row)
        for kind, share in (("allocation", count // 5), ("pending", count - count // 5)):
            old = [job for job, name in names.items() if name.startswith(kind)][:share]
            slurm(self._env, "scancel", *old)
            self.submit(kind, (int(names[job].removeprefix(kind)) for job in old))

    def _submit(self, kind: str, number: int) -> None:
        path = "allocate" if kind == "allocation" else "submit"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._rest["port"])) as to:
            headers = {
                "X-SLURM-USER-NAME": f"user{_user(number)}",
                "X-SLURM-USER-TOKEN": self._rest["token"],
                "Content-Type": "application/json",
            }
            body = json.dumps({"job": _description(kind, number)})
            to.request("POST", f"/slurm/v0.0.44/job/{path}", body, headers)
            reply = to.getresponse()
            assert reply.status == 200, reply.read()


def _user(number: int) -> int:
    return number * 7919 % USERS


def _description(kind: str, number: int) -> dict[str, Any]:
    job: dict[str, Any] = {
        "name": f"{kind}{number}",
        "account": f"account{_user(number) % 40}",
        "partition": "cpu",
        "cpus_per_task": 1 + number % 4,
        "time_limit": 600 + number % 900,
        "current_working_directory": "/tmp",
    }
    if number % GPU_JOB_EVERY == 0:
        job |= {"partition": "gpu", "tres_per_node": "gres/gpu:a100:1"}
    if kind != "allocation":
        job |= {"script": "#!/bin/sh\nexec sleep 86400", "standard_output": "/dev/null"}
        job |= {"environment": ["PATH=/usr/bin"]}
    if kind == "batch" and number == 0:
        job["licenses"] = "matlab:20"  # all of them, so that the others wait
    later = {"begin_time": int(time.time()) + 30 * 86400}
    if kind == "pending":
        licensed = {"licenses": "matlab", "partition": "low"}  # or no allocation could pass it
        job |= {0: {"hold": True}, 1: later}.get(number % 7, licensed)
    if kind == "held":
        job |= {"hold": True} if number % 3 else later
    return job


def _start_rest(cluster: Cluster) -> LivingQueue:
    rest = Rest(cluster)
    _rest_file(cluster.env).write_text(json.dumps({"port": rest.port, "token": rest.token}))
    return LivingQueue(cluster.env)


def _rest_file(env: Environment) -> Path:
    return Path(env["SLURM_CONF"]).with_name("rest.json")


def _have_started(cluster: Cluster) -> bool:
    cluster.run("scontrol", "update", "PartitionName=cpu", "State=UP")  # wakes the scheduler
    return set(cluster.states()) == {"RUNNING"}


@contextlib.contextmanager
def filled(running: int, pending: int, with_steps: int, lifetime: int) -> Iterator[Environment]:
    """The environment of a new cluster. Every running GPU job is among those with a step."""
    with Cluster(nodes=300, conf=CONF, accounting=True, lifetime=lifetime) as cluster:
        jobs.add_associations(cluster, USERS)
        queue = _start_rest(cluster)
        numbers = sorted(range(running), key=lambda number: number % GPU_JOB_EVERY != 0)
        queue.submit("batch", numbers[:with_steps])
        wait_for(lambda: _have_started(cluster), timeout=900, interval=3)
        queue.submit("allocation", numbers[with_steps:])
        queue.submit("pending", range(running, running + pending))
        yield cluster.env


@contextlib.contextmanager
def standard() -> Iterator[Environment]:
    """A cluster of 300 nodes without accounting, with 10,000 running and 40,000 pending jobs.

    Submitting them takes minutes, so slurmctld's saved state is kept in the lab's cache.
    """
    with Cluster(nodes=300) as cluster:
        kept = sandbox.CACHE / f"standard-queue-{cluster.release}-{cluster.name}.tar"
        tar = ("tar", "--directory", cluster.folder)
        if kept.exists() and time.time() < kept.stat().st_mtime + _STATE_KEPT_SECONDS:
            cluster.stop_controller()
            shutil.rmtree(cluster.folder / "state")
            cluster.run(*tar, "--extract", "--file", kept)
        else:
            queue = _start_rest(cluster)
            queue.submit("allocation", range(10_000))
            queue.submit("held", range(10_000, 50_000))
            cluster.stop_controller()
            unfinished = kept.with_suffix(f".{os.getpid()}")
            cluster.run(*tar, "--create", "--file", unfinished, "state")
            unfinished.replace(kept)
        cluster.start_controller()
        states = Counter(cluster.states())
        assert states == {"RUNNING": 10_000, "PENDING": 40_000}, f"{states}: remove {kept}"
        yield cluster.env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--running", type=int, default=10_000)
    parser.add_argument("--pending", type=int, default=40_000)
    parser.add_argument("--with-steps", type=int, default=1000, help="each takes two processes")
    parser.add_argument("--minutes", type=int, default=120, help="when the cluster ends")
    options = parser.parse_args()
    end = time.monotonic() + options.minutes * 60
    with filled(options.running, options.pending, options.with_steps, options.minutes * 60) as env:
        entry = f"nsenter --target={os.getpid()} --net --mount --wd=."
        variables = " ".join(f"{name}={value}" for name, value in env.items())
        print(f"Ready. Run a benchmark with --attached after: {entry} env {variables}", flush=True)
        time.sleep(max(0, end - time.monotonic()))


if __name__ == "__main__":
    main()
