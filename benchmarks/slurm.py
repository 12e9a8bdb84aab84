"""The speed goals, on a real slurmctld, as multiples of bare squeue timed in the same run."""

import argparse
import contextlib
import gzip
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.measure import Timings, fetch, memory_megabytes, seconds, time_interfaces
from exporter.slurm.parse.squeue import Detail, field_list
from exporter.slurm.parse.values import new_separator
from exporter.slurm.sources.command_jobs import HEAP
from tests.lab import jobs
from tests.lab.exporter import Exporter, Exposition, run
from tests.lab.slurm import Cluster

FLOOR = ["squeue", "-a", "-h", "-t", "all", "-S", "i", "-O", "JobId"]
TOTALS = "/metrics?exclude[]=job"
OUR_SQUEUE = "squeue with our fields"
ALWAYS_FRESH = "--refresh.min-interval=0s"
GOALS = {
    "fresh, totals only": 1.5,
    "fresh, totals only, changed queue": 1.5,
    "fresh, default": 2.6,
    "fresh, default, changed queue": 2.6,
    "repeated, gzip": 0.02,
    "slowest /-/healthy during a fresh scrape": 0.15,
}

Environment = dict[str, str]


def slurm(env: Environment, *command: str) -> str:
    return subprocess.run(command, env=env, capture_output=True, check=True, text=True).stdout


def discard_output(env: Environment, command: list[str]) -> None:
    subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)


def requests(env: Environment) -> Counter[str]:
    rows = re.findall(r"(REQUEST_\w+) *\( *\d+\) count:(\d+)", slurm(env, "sdiag"))
    return Counter({name: int(count) for name, count in rows})


def churn(env: Environment, previous: list[str], size: int) -> list[str]:
    """Cancels the jobs that the last call submitted, and submits as many."""
    if previous:
        slurm(env, "scancel", *previous)
    submit = ["sbatch", "--parsable", "--hold", "-o", "/dev/null", "--wrap", "true"]
    return [slurm(env, *submit, f"--job-name=new{n}").strip() for n in range(size)]


def time_fresh(env: Environment, name: str, path: str, rounds: int, changed: int) -> Timings:
    timings = Timings()
    fields = field_list(Detail.TOTALS if path == TOTALS else Detail.JOBS, new_separator())
    ours = ["squeue", "-a", "-h", "-t", "all", "-S", "c", "--local", "-O", fields]
    our_env = env | HEAP | {"TZ": "UTC0", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}

    def time_squeue() -> None:
        for label, command, variables in (("floor", FLOOR, env), (OUR_SQUEUE, ours, our_env)):
            timings[label].append(seconds(partial(discard_output, variables, command)))

    with Exporter(ALWAYS_FRESH, env=env) as exporter:
        timings.take(f"first scrape after start ({name})", lambda: fetch(exporter, path))
        for _ in range(rounds):
            time_squeue()
            timings.take(f"fresh, {name}", lambda: fetch(exporter, path))
        submitted: list[str] = []
        for _ in range(rounds if changed else 0):
            submitted = churn(env, submitted, changed)
            time_squeue()
            timings.take(f"fresh, {name}, changed queue", lambda: fetch(exporter, path))
        churn(env, submitted, 0)
        with ThreadPoolExecutor(1) as pool:
            for _ in range(rounds if path == "/metrics" else 0):
                scrape, waits = pool.submit(fetch, exporter), []
                while not scrape.done():
                    waits.append(seconds(lambda: fetch(exporter, "/-/healthy")))
                    time.sleep(0.01)
                timings["slowest /-/healthy during a fresh scrape"].append(max(waits))
        got = Exposition(gzip.decompress(fetch(exporter, path)).decode())
        assert all(up for _, up in got.select("hpc_exporter_source_up")), exporter.log
        series = sum(map(len, got.series.values()))
        print(f"{name}: {got.total('slurm_queue_jobs'):.0f} jobs, {series} series, ", end="")
        print(f"peak memory {memory_megabytes(exporter):.0f} MB (goal 150)")
    return timings


def time_shared(env: Environment, rounds: int) -> Timings:
    timings = Timings()
    with Exporter(env=env) as exporter, ThreadPoolExecutor(20) as pool:
        before = requests(env)
        list(pool.map(lambda _: fetch(exporter), range(20)))
        for _ in range(rounds):
            timings.take("repeated, gzip", lambda: fetch(exporter))
        exporter.stop()
        time.sleep(0.5)  # lets its last commands finish
        asked = requests(env) - before - Counter(REQUEST_STATS_INFO=1)
        # Each sstat and each `scontrol -d show job` sends two requests.
        others = asked.total() - 2 * (asked["REQUEST_FED_INFO"] + asked["REQUEST_JOB_INFO_SINGLE"])
        print(f"20 scrapes at once: {asked['REQUEST_JOB_INFO']} job dumps (goal 1), ", end="")
        print(f"{others} requests beside usage and placement (goal 10): {dict(asked)}")
        for _ in range(rounds):
            timings.take("floor", lambda: discard_output(env, FLOOR))
    return timings


def time_others(env: Environment) -> Timings:
    timings = Timings()
    time_interfaces(timings, env=env, job=1, rounds=3)
    with tempfile.NamedTemporaryFile("w") as saved:
        dump = ["scontrol", "-d", "show", "job"]
        timings.take(
            " ".join(dump), lambda: subprocess.run(dump, env=env, stdout=saved, check=True)
        )
        flag = f"--slurm.jobs-file={saved.name}"
        timings.take("once, from that text", lambda: run("once", flag).check_returncode())
    for _ in range(5):
        timings.take("floor", lambda: discard_output(env, FLOOR))
    return timings


def report(timings: Timings) -> None:
    floor = timings.median("floor")
    for name in timings:
        median, goal = timings.median(name), f"goal {GOALS[name]}" if name in GOALS else ""
        if name.startswith("fresh"):
            goal += f"; {median / timings.median(OUR_SQUEUE):.2f} x {OUR_SQUEUE}"
        print(f"  {name:<44}{median * 1000:8.1f} ms {median / floor:7.3f} x floor  {goal}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--running", type=int, default=10_000)
    parser.add_argument("--pending", type=int, default=40_000)
    parser.add_argument("--users", type=int, default=400)
    parser.add_argument("--arrays", type=int, default=0, help="pending arrays of 100 tasks")
    parser.add_argument("--wide", type=int, default=0, help="running jobs of 1,000 nodes")
    parser.add_argument("--nodes", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--changed", type=int, default=100, help="jobs replaced between scrapes")
    parser.add_argument("--attached", action="store_true", help="use the test cluster on PATH")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        env = {key: os.environ[key] for key in ("PATH", "SLURM_CONF") if key in os.environ}
        if not options.attached:
            cluster = stack.enter_context(Cluster(nodes=options.nodes))
            jobs.add_shapes(cluster, options.arrays, options.wide)
            jobs.fill(cluster, options.running, options.pending, options.users)
            env = cluster.env
        report(time_fresh(env, "totals only", TOTALS, options.rounds, options.changed))
        report(time_fresh(env, "default", "/metrics", options.rounds, options.changed))
        report(time_shared(env, options.rounds))
        report(time_others(env))


if __name__ == "__main__":
    main()
