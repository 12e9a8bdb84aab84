"""Many jobs that end at once, in several shapes, and a day's gap after a restart.

Slurm is the tests' stand-in with prepared answers, so the times are the exporter's own.
"""

import argparse
import bisect
import calendar
import gzip
import re
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

from benchmarks.measure import PROMETHEUS_HEADERS, memory_megabytes, print_growth
from exporter.slurm.parse.sacct import FORMAT
from tests.lab.exporter import Exporter
from tests.lab.processes import cpu_seconds
from tests.support.stand_in import Call, Job, StandIn

FLAGS = (
    "--slurm.new-counter-hold=0s",
    "--slurm.publish-private",
    "--slurm.usage-jobs-per-minute=0",
)
SCRAPE_TIMEOUT = 10
DAY = 86400

Shape = Callable[[int], dict[str, Any]]


def spread(n: int) -> dict[str, Any]:
    return {"user": f"user{n % 400}", "account": f"account{n % 40}", "nodes": f"c{n % 300}"}


def task(n: int) -> dict[str, Any]:
    return {"array": (1, str(n)), "nodes": f"c{n % 300}"}


# Each shape's jobs, the state that they have first, and what becomes of them.
SHAPES: dict[str, tuple[Shape, str, str]] = {
    "one array": (task, "RUNNING", "FAILED"),
    "one array, waiting": (task, "PENDING", "CANCELLED"),
    "one array, already forgotten": (task, "RUNNING", "TIMEOUT"),
    "one user": (lambda n: spread(n) | {"user": "user1", "account": f"a{n}"}, "RUNNING", "FAILED"),
    "one account": (lambda n: {"user": f"user{n // 10}"} | task(n), "RUNNING", "COMPLETED"),
    "one node": (lambda n: spread(n) | {"nodes": "c1"}, "RUNNING", "FAILED"),
    "one heterogeneous job": (lambda n: {"het": (1, n - 1)}, "RUNNING", "FAILED"),
    "mass requeue": (spread, "RUNNING", "REQUEUED"),
    "mass requeue of one array": (task, "RUNNING", "REQUEUED"),
}


class PreparedSlurm:
    """Answers squeue with text that was made beforehand, and sacct from an index."""

    def __init__(self, slurm: StandIn) -> None:
        self._slurm = slurm
        self._listings: dict[str, str] = {}
        self._ends: list[int] = []
        self._rows: list[str] = []
        self._with_steps: dict[str, str] = {}
        slurm.answer("squeue", self._squeue)
        slurm.answer("sacct", self._sacct)

    def list_again(self) -> None:
        self._listings.clear()
        self._squeue(self._slurm.calls("squeue")[-1])

    def account(self, run: Job) -> None:
        """Runs must come in the order of their ends."""
        own = {"JobIDRaw": run.id, "JobID": run.full_id, "State": run.state, "UID": run.uid}
        own |= {"Account": run.account, "JobName": run.name, "Partition": run.partition}
        own |= {"QOS": run.qos, "Submit": run.submit, "Eligible": run.eligible, "End": run.end}
        if run.start:
            minutes, seconds = divmod(run.elapsed(run.end), 60)
            own |= {"Start": run.start, "Elapsed": f"{minutes}:{seconds:02}", "TotalCPU": "0:30"}
            own |= {"NodeList": run.nodes, "AllocTRES": run.resources, "Timelimit": "1:00:00"}
        step = own | {"JobIDRaw": f"{run.id}.batch", "TRESUsageInTot": "cpu=0:30,mem=99999999"}
        row, step_row = (
            "\t".join(str(each.get(name, "")) for name in FORMAT.split(",")) + "\n"
            for each in (own, step)
        )
        self._ends.append(run.end)
        self._rows.append(row)
        self._with_steps[run.full_id if run.array else str(run.id)] = row + step_row

    def _squeue(self, call: Call) -> str:
        fields = call.env["SQUEUE_FORMAT2"]
        if fields not in self._listings:
            self._listings[fields] = self._slurm.usual(call)
        return self._listings[fields]

    def _sacct(self, call: Call) -> str:
        if call.option("--state") == "RESIZING" or not call.option("--delimiter"):
            return ""
        if jobs := call.option("--jobs"):
            rows = [self._with_steps.get(job, "") for job in jobs.split(",")]
        else:
            begin, end = (_epoch(call.option(name)) for name in ("--starttime", "--endtime"))
            rows = self._rows[
                bisect.bisect_left(self._ends, begin) : bisect.bisect(self._ends, end)
            ]
        return "".join(rows).replace("\t", call.option("--delimiter"))


def _epoch(text: str) -> int:
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%S"))


def scrape(exporter: Exporter) -> tuple[float, str]:
    """How long a whole scrape took, and its text. No collector may miss the deadline."""
    headers = PROMETHEUS_HEADERS | {"X-Prometheus-Scrape-Timeout-Seconds": str(SCRAPE_TIMEOUT)}
    started = time.perf_counter()
    status, _, body = exporter.get("/metrics", headers)
    seconds, text = time.perf_counter() - started, gzip.decompress(body).decode()
    assert status == 200
    assert not re.search(r"^hpc_exporter_collector_success\S* 0", text, re.MULTILINE), exporter.log
    return seconds, text


def wait_until_idle(exporter: Exporter) -> None:
    """Accounting is read in the background, with pauses."""
    earlier = -1.0
    while (used := cpu_seconds(exporter.pid)) > earlier + 0.02:
        earlier = used
        time.sleep(3)


def total(text: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^{name}{{.*}} (\S+)$", text, re.MULTILINE)))


def end_at_once(shape: str, jobs: int) -> dict[str, float]:
    attributes, first_state, ending = SHAPES[shape]
    with StandIn() as slurm, Exporter(*FLAGS, env=slurm.env) as exporter:
        prepared = PreparedSlurm(slurm)
        scrape(exporter)
        listed = [slurm.add_job(first_state, **attributes(n)) for n in range(1, jobs + 1)]
        prepared.list_again()
        slurm.clock.advance(61)
        scrape(exporter)
        for job in listed:
            prepared.account(slurm.end_job(job, ending, accounted=False))
            if ending == "REQUEUED":
                slurm.requeue_job(job)
        if "forgotten" in shape:
            slurm.purge()
        prepared.list_again()
        slurm.clock.advance(61)
        before = cpu_seconds(exporter.pid)
        seconds, _ = scrape(exporter)
        wait_until_idle(exporter)
        slurm.clock.advance(11)
        _, text = scrape(exporter)
        work = cpu_seconds(exporter.pid) - before
        assert total(text, "slurm_jobs_ended_total") == jobs
        used = total(text, "slurm_accounted_cpu_used_seconds_total")
        assert used == (30 * jobs if first_state == "RUNNING" else 0)
        return {
            "the scrape": seconds,
            "CPU, with steps": work,
            "peak MB": memory_megabytes(exporter),
        }


def fill_gap(endings: int, queue: int) -> None:
    with StandIn() as slurm, tempfile.TemporaryDirectory() as folder:
        prepared, flags = PreparedSlurm(slurm), (*FLAGS, f"--state.directory={folder}")
        with Exporter(*flags, env=slurm.env) as exporter:
            scrape(exporter)
            exporter.signal(signal.SIGTERM)
            exporter.wait(30)
        stopped = slurm.clock.now()
        for n in range(endings):
            start = stopped + 1 + n * (DAY - 100) // endings
            times = {"submit": start, "eligible": start, "start": start, "end": start + 60}
            prepared.account(Job(10_000_000 + n, "COMPLETED", **times, **spread(n)))
        slurm.clock.advance(DAY)
        with Exporter(*flags, env=slurm.env) as exporter:
            started, durations = time.monotonic(), [scrape(exporter)[0]]
            for n in range(queue):
                slurm.add_job("PENDING" if n % 5 else "RUNNING", **spread(n))
            prepared.list_again()
            while True:
                seconds, text = scrape(exporter)
                durations.append(seconds)
                if total(text, "slurm_accounted_cpu_used_seconds_total") >= 30 * endings:
                    break
                time.sleep(5)
            assert total(text, "slurm_jobs_ended_total") == endings
            assert "down" not in exporter.log, exporter.log
            print(f"a day's gap of {endings} endings, beside a queue of {queue} jobs")
            print(
                f"  filled in {time.monotonic() - started:.0f} s, {len(slurm.calls('sacct'))} calls"
            )
            print(f"  slowest scrape {max(durations):.2f} s (goal {SCRAPE_TIMEOUT})")
            print(f"  peak memory {memory_megabytes(exporter):.0f} MB (goal 250)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=4000, help="the smaller size")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=[*SHAPES, "gap"], action="append")
    parser.add_argument("--gap-endings", type=int, default=200_000)
    parser.add_argument("--gap-queue", type=int, default=50_000)
    options = parser.parse_args()

    def median(shape: str, jobs: int) -> dict[str, float]:
        rounds = [end_at_once(shape, jobs) for _ in range(options.rounds)]
        return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}

    for shape in options.only or [*SHAPES, "gap"]:
        if shape == "gap":
            fill_gap(options.gap_endings, options.gap_queue)
        else:
            print(f"{shape}: {options.jobs} jobs, ten times that, ratio (goal 12)")
            print_growth(median(shape, options.jobs), median(shape, 10 * options.jobs))


if __name__ == "__main__":
    main()
