"""Work Queue's speed goals: `python -m benchmarks.workqueue [catalog|direct|scale|pilots]...`."""

import contextlib
import functools
import itertools
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.measure import Timings, fetch, memory_megabytes, seconds
from exporter.pilots.jobs import manager_jobs, survey, worker_jobs
from exporter.slurm.model import Job, Queue
from exporter.workqueue.roster import Merger
from exporter.workqueue.settings import Selection
from tests.lab import sandbox
from tests.lab.cctools import ENGINES, Catalog, Manager
from tests.lab.exporter import COMMAND, Exporter, Exposition, environment, run
from tests.lab.processes import cpu_seconds
from tests.support.workqueue import HEADERS, Server, listing, listings, record

ROUNDS = 5
EACH_SCRAPE = "--refresh.min-interval=0s"
ALL_SERIES = "--workqueue.max-series=10000000"
IDENTITY = ("port", "starttime", "time_when_started", "lastheardfrom")


def managers(count: int, step: int = 0, *, all_change: bool = True) -> list[dict[str, Any]]:
    """Records with 3 categories. From step to step every figure changes, or only the times."""

    def grown(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: grown(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [grown(each) for each in value[:3]]
        changes = name not in IDENTITY and (all_change or name.startswith("time_"))
        return value + step if type(value) is int and value >= 0 and changes else value

    base = grown(record())
    return [
        base | {"port": 20000 + n, "project": f"p{n}", "owner": f"user{n % 200}"}
        for n in range(count)
    ]


def catalog() -> None:
    timings = Timings()
    with Catalog() as real:

        def announce(step: int, *, all_change: bool) -> None:
            for each in managers(1000, step, all_change=all_change):
                real.send(each | {"name": "localhost"})

        for turn in range(ROUNDS):
            with Exporter(EACH_SCRAPE, "--workqueue.catalog", real.address) as exporter:
                scrape = functools.partial(fetch, exporter)
                announce(turn, all_change=False)
                timings.take("first scrape", scrape)
                announce(turn + 1, all_change=False)
                timings.take("fresh, times changed", scrape)
                announce(turn + 2, all_change=True)
                timings.take("fresh, every figure changed", scrape)
                if turn == 0:
                    families = list(
                        text_string_to_metric_families(exporter.get("/metrics")[2].decode())
                    )
            registry: Any = SimpleNamespace(collect=families.__iter__)
            timings.take("prometheus-client alone", functools.partial(generate_latest, registry))
    count = {family.name: len(family.samples) for family in families}
    assert count["workqueue_manager_info"] == 1000
    print(f"A real catalog of 1,000 managers: {sum(count.values()):,} series (goal: 1.5 times)")
    for name in timings:
        ratio = timings.median(name) / timings.median("prometheus-client alone")
        print(f"  {name}: {timings.median(name):.2f} s, {ratio:.2f} times")


def direct() -> None:
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(10) as pool:

        def start(number: int) -> Manager:
            return stack.enter_context(Manager(ENGINES[number % 2], tasks=[{"count": 10}]))

        started = list(pool.map(start, range(100)))
        list(pool.map(Manager.leave_wait, started[:20]))
        flags = [f"--workqueue.manager={each.address}" for each in started]
        exporter = stack.enter_context(Exporter(EACH_SCRAPE, *flags))
        print("100 real managers, 20 of them away from wait (goal: within the deadline of 9.5 s)")
        for name in ("first scrape", "second scrape"):
            bodies: list[bytes] = []
            took = seconds(lambda bodies=bodies: bodies.append(exporter.get("/metrics")[2]))
            got = Exposition(bodies[0].decode())
            states = (
                len(got.select("workqueue_manager_state", state=s)) for s in ("answering", "busy")
            )
            print("  {}: {:.2f} s, {} answering, {} busy".format(name, took, *states))


def scale() -> None:
    print("Generated listings (goal: at most 12 times the figure at a tenth of the size)")
    figures = {1000: Timings(), 10000: Timings()}
    with contextlib.ExitStack() as stack:
        servers = {count: stack.enter_context(Server("")) for count in figures}
        exporters = {
            count: stack.enter_context(
                Exporter(EACH_SCRAPE, ALL_SERIES, "--workqueue.catalog", each.address)
            )
            for count, each in servers.items()
        }
        # The sizes take turns, so that a change in the machine's load meets both.
        for step, (count, own) in itertools.product(range(ROUNDS), figures.items()):
            servers[count].reply = HEADERS + listing(*managers(count, step))
            before = cpu_seconds(exporters[count].pid)
            own.take("/metrics, s", functools.partial(fetch, exporters[count]))
            own["/metrics, CPU s"].append(cpu_seconds(exporters[count].pid) - before)
            own["peak memory, MB"] = [memory_megabytes(exporters[count])]
            if step < 3:
                own.take("once, s", functools.partial(_once, servers[count].address))
    for name in figures[1000]:
        small, large = (own.median(name) for own in figures.values())
        print(f"  {name}: {small:.2f} at 1,000, {large:.2f} at 10,000: {large / small:.1f} times")


def growth(runs: int) -> list[float]:
    """In each run, a fresh scrape of 10,000 managers over the mean of six of 1,000 around it."""
    with contextlib.ExitStack() as stack:

        def scraper(count: int) -> Callable[[], float]:
            server, replies = stack.enter_context(Server("")), itertools.cycle(_replies(count))
            flags = (EACH_SCRAPE, "--workqueue.catalog", server.address)
            # An older release may have no cap, and no --help-all.
            has_cap = "max-series" in run("--help").stdout + run("--help-all").stdout
            exporter = stack.enter_context(Exporter(*flags, *([ALL_SERIES] if has_cap else [])))

            def scrape() -> float:
                server.reply = next(replies)
                return seconds(functools.partial(fetch, exporter))

            for _ in range(3):  # until it holds two readings, its memory still grows
                scrape()
            return scrape

        small, large, ratios = scraper(1000), scraper(10_000), []
        for _ in range(runs):
            times = [scrape() for scrape in (*[small] * 3, large, *[small] * 3)]
            ratios.append(times.pop(3) / statistics.mean(times))
        return ratios


@functools.cache
def _replies(count: int) -> list[str]:
    return [HEADERS + listing(*managers(count, step)) for step in range(2)]


def _once(catalog_address: str) -> None:
    command = [*COMMAND, "once", "--workqueue.catalog", catalog_address]
    subprocess.run(command, env=environment(), stdout=subprocess.DEVNULL, check=True, timeout=120)


def pilots() -> None:
    print("The join, on generated jobs (a fifth run, a twentieth are workers) and 1,000 managers")
    roster = Merger().merge([listings(listing(*managers(1000)))], [])
    for count in (50_000, 500_000):
        jobs = [
            Job(
                n,
                "pending" if n % 5 else "running",
                user=f"user{n // 20 % 5000}",
                name=f"job{n}" if n % 20 else "wqWorker",
                node_list=f"c[{n % 9000}-{n % 9000 + 3}]",
                start_time=1,
            )
            for n in range(count)
        ]

        def work(jobs: list[Job] = jobs) -> None:
            found = survey(Queue(jobs, 0), ())
            list(manager_jobs(roster.managers, found, None))
            worker_jobs(found, roster, Selection())

        print(f"  {count:,} jobs: {min(seconds(work) for _ in range(ROUNDS)):.3f} s")


if __name__ == "__main__":
    sandbox.enter()
    parts = {part.__name__: part for part in (catalog, direct, scale, pilots)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
