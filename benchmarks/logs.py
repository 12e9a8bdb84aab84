"""Reading a transactions log of a million tasks: python -m benchmarks.logs [TASKS] [--profile].

The floor is the time that Python takes to split each line of the same file. The lines have the
form of CCTools 7.16.4. In one shape the application keeps 1000 tasks waiting; in the other it
submits all of them first, which is the worst case for memory. Before those come a `parsl.log` of
100,000 apps, and a folder of logs with very many categories.
"""

import cProfile
import pstats
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Timings, memory_megabytes, seconds
from exporter.workqueue.logs.follower import Follower
from tests.lab.exporter import Exporter
from tests.support.workflow_logs import app, parsl_line

ROUNDS = 3
WORKERS, SLOTS = 200, 2000
SCRAPE_TIMEOUT = 2
NEW_TASKS = 1000

# Of four results, two arrive alone and two together, as in real logs.
_ARRIVALS = ((0,), (0,), (0, 1), ())
_SIZES = '"memory":[500,"MB"],"disk":[500,"MB"],"gpus":[0,"gpus"],"cores":[1,"cores"]'
_COMMIT = (
    '"time_commit_start":[1798900561.112737,"s"],"time_commit_end":[1798900561.112858,"s"],'
    '"time_input_mgr":[0.000121,"s"],"size_input_mgr":[0,"MB"]'
)
_TRANSFERS = (
    '{} {"wq_output_time":[9e-06,"s"],"wq_input_time":[6.4e-05,"s"],'
    '"wq_output_size":[0,"MB"],"wq_input_size":[0,"MB"]}'
)
_MEASURED = (
    '{} {"time_worker_start":[1798900561.054256,"s"],"time_worker_end":[1798900566.152745,"s"],'
    f'"time_output_mgr":[2e-06,"s"],"size_output_mgr":[0,"MB"],{_COMMIT},'
    '"start":[1798900561.054256,"s"],"end":[1798900566.152745,"s"],"wall_time":[5.098489,"s"],'
    f"{_SIZES}}}"
)


def events(is_vine: bool, tasks: range, waiting: int) -> Iterator[str]:
    """The lines of these tasks, without their times. One task in a hundred fails."""
    addresses = [f"10.0.0.{number}:40000" for number in range(WORKERS)]
    ids = [f"worker-{number:032x}" for number in range(WORKERS)]
    workers = ids if is_vine else addresses
    if tasks.start == 0:
        yield "MANAGER 4242 START 0" if is_vine else "MANAGER START"
        for name, address in zip(ids, addresses, strict=True):
            ending = f"CONNECTION {address}" if is_vine else f"{address}  CONNECTION"
            yield f"WORKER {name} {ending}"
    queued = "READY step{} FIRST_RESOURCES 1" if is_vine else "WAITING step{} FIRST_RESOURCES"
    allocation = f"{{{_COMMIT},{_SIZES}}}" if is_vine else f"{{{_SIZES}}}"
    for turn in range(tasks.start, tasks.stop + waiting + SLOTS):
        if turn in tasks:
            yield f"TASK {turn} {queued.format(turn % 10)} {{{_SIZES}}}"
        if (task := turn - waiting) in tasks:
            yield f"TASK {task} RUNNING {workers[task % WORKERS]}  FIRST_RESOURCES {allocation}"
        if (task := turn - waiting - SLOTS) in tasks:
            yield from endings(is_vine, [task + each for each in _ARRIVALS[task % 4]], workers)


def endings(is_vine: bool, together: list[int], workers: list[str]) -> Iterator[str]:
    """Work Queue returns each task as it fetches it, and TaskVine fetches all of them first."""
    results = {task: f"SUCCESS  {0 if task % 100 else 1} " for task in together}
    for task in together:
        yield f"TASK {task} WAITING_RETRIEVAL {workers[task % WORKERS]} "
    for task, result in results.items():
        yield f"TASK {task} RETRIEVED {result} {_MEASURED if is_vine else _TRANSFERS}"
        if not is_vine:
            yield f"TASK {task} DONE {result} {_TRANSFERS}"
    if is_vine:
        yield from (f"TASK {task} DONE {result}" for task, result in results.items())


def append(path: Path, lines: Iterator[str]) -> None:
    start = time.time_ns() // 1000
    with path.open("a") as file:
        file.writelines(f"{start + number} 4242 {line}\n" for number, line in enumerate(lines))


def split_lines(path: Path) -> None:
    with path.open() as file:
        for line in file:
            line.split()


def read(path: Path, tasks: int) -> None:
    (run,) = Follower(str(path)).read().value.runs
    assert run.numbers["tasks_done"] == tasks, run.numbers


def serve(path: Path, is_vine: bool, tasks: int) -> str:
    """Scrapes from the start until the log is read, and again after it has grown."""
    timings = Timings()

    def done(name: str) -> float:
        started = time.perf_counter()
        scraped = exporter.scrape(scrape_timeout=SCRAPE_TIMEOUT)
        timings[name].append(time.perf_counter() - started)
        return float(scraped.total("workqueue_task_results_total"))

    flags = (f"--workqueue.log={path}", "--no-slurm", "--refresh.min-interval=0s")
    with Exporter(*flags) as exporter:
        while (total := done("meanwhile")) != tasks:
            assert total == 0, "a part of the log was published"
        for first in range(tasks, tasks + ROUNDS * NEW_TASKS, NEW_TASKS):
            append(path, events(is_vine, range(first, first + NEW_TASKS), NEW_TASKS))
            assert done("later") == first + NEW_TASKS
        return (
            f"peak {memory_megabytes(exporter):.0f} MB; slowest scrape meanwhile "
            f"{max(timings['meanwhile']):.2f} s of {SCRAPE_TIMEOUT}; "
            f"a scrape after {NEW_TASKS} more tasks {timings.median('later'):.3f} s"
        )


def measure(path: Path, is_vine: bool, tasks: int) -> None:
    floors, ours = [], []
    for _ in range(ROUNDS):
        floors.append(seconds(partial(split_lines, path)))
        ours.append(seconds(partial(read, path, tasks)))
    floor, best = min(floors), min(ours)
    print(f"  floor {floor:.2f} s, read in {best:.2f} s: {best / floor:.2f} floors", flush=True)
    if "--profile" in sys.argv:
        with cProfile.Profile() as profile:
            read(path, tasks)
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(8)
    else:
        print(f"  {serve(path, is_vine, tasks)}", flush=True)


def parsl_lines(apps: range) -> Iterator[str]:
    """All apps are submitted first. One in ten fails, and each has some lines that say nothing."""
    calls = [app(n, f"step{n % 10}", *([] if n % 10 else [["OSError"], "failed"])) for n in apps]
    messages = ["Starting DataFlowKernel with config"] if apps.start == 0 else []
    for part in (slice(3), slice(3, None)):
        messages += (line for call in calls for line in (*call[part], *["Gathered"] * 4))
    now = time.time()
    return (parsl_line(now + number / 1e6, each) for number, each in enumerate(messages))


def write_parsl(path: Path, apps: range) -> None:
    with path.open("a") as file:
        file.writelines(parsl_lines(apps))


def measure_parsl(folder: Path, apps: int) -> None:
    write_parsl(path := folder / "parsl.log", range(apps))
    floor, follower = seconds(partial(split_lines, path)), Follower(str(path))
    first = seconds(follower.read)
    write_parsl(path, range(apps, apps + NEW_TASKS))
    print(
        f"Parsl, {apps} apps, {path.stat().st_size / 1e6:.0f} MB: floor {floor:.2f} s, read in "
        f"{first:.2f} s, {NEW_TASKS} more in {seconds(follower.read):.3f} s; "
        f"{peak(folder, apps + NEW_TASKS)}"
    )


def measure_categories(folder: Path) -> None:
    for number in range(300):
        tasks = (f"TASK {n} WAITING c{n} FIRST_RESOURCES {{}}" for n in range(1000))
        append(folder / f"log{number}", iter(["MANAGER START", *tasks]))
    print(f"300 logs with 1000 categories each: {peak(folder, 0)}")


def peak(folder: Path, results: int) -> str:
    with Exporter(f"--workqueue.log={folder}", "--no-slurm") as exporter:
        got = exporter.scrape_until(lambda got: got.select("workqueue_manager_info"))
        assert got.total("workqueue_task_results_total") == results
        runs = len(got.select("workqueue_manager_info"))
        return f"{runs} runs served, peak {memory_megabytes(exporter):.0f} MB"


def main() -> None:
    for shape in (partial(measure_parsl, apps=100_000), measure_categories):
        with tempfile.TemporaryDirectory() as folder:
            shape(Path(folder))
    tasks = next((int(each) for each in sys.argv[1:] if each.isdigit()), 1_000_000)
    for engine in ("Work Queue", "TaskVine"):
        for waiting in (1000, tasks):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "transactions")
                append(path, events(engine == "TaskVine", range(tasks), waiting))
                size = path.stat().st_size / 1e6
                print(f"{engine}, {tasks} tasks, {waiting} waiting at once, {size:.0f} MB")
                measure(path, engine == "TaskVine", tasks)


if __name__ == "__main__":
    main()
