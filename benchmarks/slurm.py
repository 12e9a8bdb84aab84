"""The speed goals, on a real slurmctld, as multiples of bare squeue timed in the same run."""

import argparse
import contextlib
import gzip
import os
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from benchmarks.living_queue import Environment, slurm
from benchmarks.measure import Timings, fetch, memory_megabytes, seconds, time_interfaces
from exporter.slurm.backends.command_backend import SQUEUE
from exporter.slurm.backends.commands import FIXED
from exporter.slurm.parse.squeue import Detail, field_list
from exporter.slurm.parse.values import new_separator
from tests.lab import jobs
from tests.lab.exporter import Exporter, Exposition, run
from tests.lab.slurm import Cluster, requests_by_type

FLOOR = ["squeue", "-a", "-h", "-t", "all", "-S", "i", "-O", "JobId"]
TOTALS = "/metrics?exclude[]=job"
PATHS = {"totals": TOTALS, "default": "/metrics"}
HEALTH = "slowest /-/healthy during a fresh scrape"
ALWAYS_FRESH = "--refresh.min-interval=0s"
GOALS = {
    "fresh, totals only": 1.5,
    "fresh, totals only, changed queue": 1.5,
    "fresh, default": 2.6,
    "fresh, default, changed queue": 2.6,
    "repeated, gzip": 0.02,
    HEALTH: 0.15,
}


def time_command(env: Environment, command: list[str]) -> float:
    return seconds(lambda: subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True))


def requests(env: Environment) -> Counter[str]:
    return Counter(requests_by_type(slurm(env, "sdiag")))


def churn(env: Environment, previous: list[str], size: int) -> list[str]:
    """Cancels the jobs that the last call submitted, and submits as many."""
    if previous:
        slurm(env, "scancel", *previous)
    submit = ["sbatch", "--parsable", "--hold", "-o", "/dev/null", "--wrap", "true"]
    return [slurm(env, *submit, f"--job-name=new{n}").strip() for n in range(size)]


class Rounds(defaultdict[str, list[tuple[float, float]]]):
    """Each time with that of the floor just before it, since the machine's speed drifts."""

    def __init__(self, env: Environment) -> None:
        super().__init__(list)
        self._env = env

    def take(self, name: str, measure: Callable[[], float]) -> None:
        floor = time_command(self._env, FLOOR)
        self[name].append((measure(), floor))

    def report(self) -> None:
        for name, pairs in self.items():
            taken, floor = map(median, zip(*pairs, strict=True))
            ratio = median(each / its_floor for each, its_floor in pairs)
            goal = f", goal {GOALS[name]}" if name in GOALS else ""
            print(f"  {name:<42}{taken * 1000:8.1f} ms {ratio:7.3f} x {floor * 1000:.0f} ms{goal}")


def slowest_health_check(exporter: Exporter) -> float:
    with ThreadPoolExecutor(1) as pool:
        scrape, waits = pool.submit(fetch, exporter), []
        while not scrape.done():
            waits.append(seconds(lambda: fetch(exporter, "/-/healthy")))
            time.sleep(0.01)
    return max(waits)


def time_fresh(env: Environment, name: str, path: str, rounds: int, changed: int) -> None:
    times = Rounds(env)
    fields = field_list(Detail.TOTALS if path == TOTALS else Detail.JOBS, new_separator())
    ours = [*SQUEUE, "-O", fields]
    our_env = env | FIXED
    with Exporter(ALWAYS_FRESH, env=env) as exporter:
        scrape = partial(seconds, lambda: fetch(exporter, path))
        times.take("first scrape after start", scrape)
        for _ in range(rounds):
            times.take("squeue with our fields", lambda: time_command(our_env, ours))
            times.take(f"fresh, {name}", scrape)
        submitted: list[str] = []
        for _ in range(rounds if changed else 0):
            submitted = churn(env, submitted, changed)
            times.take(f"fresh, {name}, changed queue", scrape)
        churn(env, submitted, 0)
        for _ in range(rounds if path == "/metrics" else 0):
            times.take(HEALTH, lambda: slowest_health_check(exporter))
        got = Exposition(gzip.decompress(fetch(exporter, path)).decode())
        assert all(up for _, up in got.select("hpc_exporter_source_up")), exporter.log
        series = sum(map(len, got.series.values()))
        print(f"{name}: {got.total('slurm_queue_jobs'):.0f} jobs, {series} series, ", end="")
        print(f"peak memory {memory_megabytes(exporter):.0f} MB (goal 150)")
    times.report()


def time_shared(env: Environment, rounds: int) -> None:
    timings = Timings()
    with Exporter(env=env) as exporter, ThreadPoolExecutor(20) as pool:
        before = requests(env)
        list(pool.map(lambda _: fetch(exporter), range(20)))
        for _ in range(rounds):
            timings.take("repeated, gzip", lambda: fetch(exporter))
        exporter.stop()
        time.sleep(0.5)  # lets its last commands finish
        dumps = (requests(env) - before)["REQUEST_JOB_INFO"]
        print(f"20 scrapes at once: {dumps} job dumps (goal 1)")
    report(env, timings)


def count_requests(env: Environment) -> None:
    unbudgeted = ("--slurm.usage-jobs-per-minute=0", "--slurm.placement-calls-per-minute=0")
    counts = []
    with Exporter(ALWAYS_FRESH, *unbudgeted, env=env) as exporter:
        for _ in range(3):
            before = requests(env)
            fetch(exporter)
            counts.append((requests(env) - before).total() - 1)  # less our own sdiag
    print(f"requests of three fresh scrapes, usage and placement aside: {counts} (goal 10)")


def time_others(env: Environment) -> None:
    timings = Timings()
    time_interfaces(timings, env=env, job=1, rounds=3)
    with tempfile.NamedTemporaryFile("w") as saved:
        dump = ["scontrol", "-d", "show", "job"]
        timings.take(
            " ".join(dump), lambda: subprocess.run(dump, env=env, stdout=saved, check=True)
        )
        flag = f"--slurm.jobs-file={saved.name}"
        timings.take("once, from that text", lambda: run("once", flag).check_returncode())
    report(env, timings)


def report(env: Environment, timings: Timings) -> None:
    """Against the floor as it is now, for times that cannot take turns with it."""
    times, floor = Rounds(env), median(time_command(env, FLOOR) for _ in range(5))
    times.update({name: [(timings.median(name), floor)] for name in timings})
    times.report()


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
    parser.add_argument("--accounting", action="store_true", help="with slurmdbd and limits")
    parser.add_argument("--attached", action="store_true", help="use the test cluster on PATH")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        env = {key: os.environ[key] for key in ("PATH", "SLURM_CONF") if key in os.environ}
        if not options.attached:
            conf = "AccountingStorageEnforce=limits" if options.accounting else ""
            cluster = Cluster(nodes=options.nodes, conf=conf, accounting=options.accounting)
            stack.enter_context(cluster)
            if options.accounting:
                jobs.add_associations(cluster, options.users)
            jobs.add_shapes(cluster, options.arrays, options.wide)
            jobs.fill(cluster, options.running, options.pending, options.users)
            env = cluster.env
        time_fresh(env, "totals only", TOTALS, options.rounds, options.changed)
        time_fresh(env, "default", "/metrics", options.rounds, options.changed)
        time_shared(env, options.rounds)
        count_requests(env)
        time_others(env)


if __name__ == "__main__":
    main()
