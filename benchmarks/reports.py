"""`job ID` against the start-up time, and pages from held readings against bare squeue."""

import argparse
import contextlib
import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import Timings, fetch, seconds
from benchmarks.nodes import listing
from benchmarks.slurm import FLOOR, Environment, requests, slurm, time_command
from tests.lab import jobs
from tests.lab.exporter import Exporter, run
from tests.lab.slurm import Cluster

START_UP = "start to first answer"
COMMAND_GOAL, PAGE_GOAL, SIZE_GOAL = 2, 0.2, 500_000


def choose_jobs(env: Environment) -> dict[str, str]:
    def first(state: str) -> str:
        return slurm(env, "squeue", "-ah", "-t", state, "-o", "%A").split()[0]

    ended = slurm(env, "sbatch", "--parsable", "--hold", "-o", "/dev/null", "--wrap", "true")
    slurm(env, "scancel", ended.strip())
    return {"running": first("running"), "ended": ended.strip(), "pending": first("pending")}


def time_commands(env: Environment, ids: dict[str, str], rounds: int) -> None:
    def first_answer() -> float:
        with contextlib.ExitStack() as stack:
            return seconds(lambda: fetch(stack.enter_context(Exporter(env=env)), "/-/ready"))

    commands = {f"job ID, {state}": ("job", job) for state, job in ids.items()}
    commands["status"] = ("status",)
    timings, dumps = Timings(), dict.fromkeys(commands, 0)
    for _ in range(rounds):
        timings[START_UP].append(first_answer())
        for name, command in commands.items():
            before = requests(env)["REQUEST_JOB_INFO"]
            timings.take(name, lambda c=command: run(*c, env=env).check_returncode())
            dumps[name] += requests(env)["REQUEST_JOB_INFO"] - before
    print(f"{START_UP:<28}{timings.median(START_UP) * 1000:7.0f} ms")
    for name in commands:
        ratio = timings.median(name) / timings.median(START_UP)
        goal = "" if name in ("status", "job ID, pending") else f" (goals: {COMMAND_GOAL}, none)"
        print(
            f"{name:<28}{timings.median(name) * 1000:7.0f} ms {ratio:5.2f} x start-up, "
            f"{dumps[name] / rounds:g} dumps of the queue{goal}"
        )


def time_pages(env: Environment, ids: dict[str, str], rounds: int) -> None:
    paths = {"/": "/"} | {f"/job/ID, {state}": f"/job/{job}" for state, job in ids.items()}
    timings = Timings()
    with Exporter("--refresh.min-interval=1h", "--slurm.publish-private", env=env) as serving:
        fetch(serving)
        first = {name: seconds(partial(fetch, serving, path)) for name, path in paths.items()}
        for _ in range(rounds):
            timings["floor"].append(time_command(env, FLOOR))
            for name, path in paths.items():
                timings.take(name, partial(fetch, serving, path))
        sizes = {name: len(fetch(serving, path)) for name, path in paths.items()}
    floor = timings.median("floor")
    print(f"{'floor':<28}{floor * 1000:7.0f} ms")
    for name in paths:
        print(
            f"{name:<28}{timings.median(name) * 1000:7.0f} ms {timings.median(name) / floor:5.2f} "
            f"floors (goal {PAGE_GOAL}); {first[name] / floor:.2f} for a reading's first request; "
            f"{sizes[name] / 1000:.0f} kB"
        )


def measure_size(nodes: int, rounds: int) -> None:
    """On generated `scontrol show node` text, since the lab cannot run so many nodes."""
    timings = Timings()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nodes.txt")
        path.write_text(listing(nodes, 0))
        with Exporter(f"--slurm.nodes-file={path}", "--refresh.min-interval=1h") as serving:
            fetch(serving)
            page = fetch(serving, "/")
            assert f" of {nodes:,}<".encode() in page
            for _ in range(rounds):
                timings.take("page", partial(fetch, serving, "/"))
    name = f"/, {nodes} nodes"
    print(
        f"{name:<28}{timings.median('page') * 1000:7.0f} ms, "
        f"{len(page) / 1000:.0f} kB (goal {SIZE_GOAL // 1000})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--running", type=int, default=10_000)
    parser.add_argument("--pending", type=int, default=40_000)
    parser.add_argument("--nodes", type=int, default=300)
    parser.add_argument("--generated-nodes", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--attached", action="store_true", help="use the test cluster on PATH")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        env = {key: os.environ[key] for key in ("PATH", "SLURM_CONF") if key in os.environ}
        if not options.attached:
            cluster = stack.enter_context(Cluster(nodes=options.nodes, accounting=True))
            jobs.fill(cluster, options.running, options.pending)
            env = cluster.env
        ids = choose_jobs(env)
        time_commands(env, ids, options.rounds)
        time_pages(env, ids, options.rounds)
    measure_size(options.generated_nodes, options.rounds)


if __name__ == "__main__":
    main()
