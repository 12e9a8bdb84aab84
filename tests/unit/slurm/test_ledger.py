"""Orders of events that a real cluster cannot be made to show on request."""

import pickle
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from exporter.core import sums
from exporter.slurm.collectors.endings import ENDED, Endings
from exporter.slurm.config import SlurmConfig
from exporter.slurm.ledger import Ledger
from exporter.slurm.model import Accounted, Job
from exporter.slurm.parse import sacct
from exporter.slurm.queue import Queue

RUNNING = Job(1, "running", partition="p", submit_time=1001, start_time=1002, restarts=0)
FAILED = replace(RUNNING, state="failed", end_time=1010, run_time=8)


class Books:
    def __init__(self, accounting=False, hold=0):
        self.site = SlurmConfig(has_accounting=accounting)
        self.ledger = Ledger(1000, Endings(hold), hears_accounting=True)
        self.listed(1000)

    def listed(self, time, *jobs):
        return self.count(Queue(list(jobs), time))

    def count(self, queue):
        series = self.ledger.update(queue, self.site).get(ENDED, {})
        return +Counter({labels[0]: value for labels, value in series.items()})

    def told(self, time, *jobs):
        self.ledger.account(map(Accounted, jobs), time)


def test_what_ended_before_the_start_is_not_counted():
    ledger = Ledger(1020, Endings(0))
    ledger.account([Accounted(FAILED)], 1021)
    assert not any(ledger.update(Queue([FAILED], 1021), SlurmConfig())[ENDED].values())


def test_a_reused_id_is_another_run():
    books = Books()
    books.listed(1020, FAILED)
    assert books.listed(1900, replace(FAILED, submit_time=1800, end_time=1890)) == {"failed": 2}


def test_an_older_listing_changes_nothing():
    books = Books()
    older, newer = Queue([], 1001), Queue([RUNNING], 1005)
    books.count(newer)
    assert books.count(older) == {}


def test_a_controller_that_forgot_an_ending_does_not_count_it_twice():
    books = Books()
    books.listed(1020, FAILED)
    books.listed(1030, RUNNING)
    assert books.listed(1040, replace(FAILED, end_time=1035)) == {"failed": 1}


def test_several_requeues_between_readings():
    books = Books()
    books.listed(1005, RUNNING)
    assert books.listed(1500, replace(RUNNING, submit_time=1400, restarts=3)) == {"requeued": 3}


def test_accounting_first_and_a_resized_job():
    books = Books(accounting=True)
    books.told(1015, replace(FAILED, submit_time=1006))
    assert books.listed(1020, FAILED) == {"failed": 1}


def test_a_vanished_job_waits_for_accounting_but_not_for_ever():
    books = Books(accounting=True)
    books.listed(1005, RUNNING, replace(RUNNING, id=2))
    assert books.listed(1400) == {}
    books.told(1410, FAILED)
    assert books.listed(1410) == {"failed": 1}
    books.told(1800)
    assert books.listed(1800) == {"failed": 1, "unknown": 1}


def test_accounting_that_is_down_for_hours_loses_nothing_that_comes_later():
    books = Books(accounting=True)
    books.listed(1005, RUNNING)
    for time in range(1400, 9000, 200):
        counts = books.listed(time)
    assert counts == {"unknown": 1}
    books.told(9000, FAILED)
    assert books.listed(9000) == {"unknown": 1}


def test_a_gap_of_hours_is_filled():
    books = Books(accounting=True)
    books.listed(1005, RUNNING)
    assert books.listed(30000) == {}
    for time in range(30010, 30700, 100):
        books.listed(time)
    books.told(30700, FAILED, replace(FAILED, id=2))
    assert books.listed(30700) == {"failed": 2}


def test_memory_does_not_grow_with_uptime():
    books, sizes = Books(accounting=True), []
    for minute in range(1, 600):
        now = 100_000 + minute * 60
        job = replace(FAILED, id=100_000 + minute, submit_time=now - 9, end_time=now - 1)
        books.told(now, job)
        counts = books.listed(now, job)
        sizes.append(len(pickle.dumps([v for k, v in vars(books.ledger).items() if k != "_lock"])))
    assert counts == {"failed": 599}
    assert max(sizes[400:]) <= max(sizes[:200]) * 1.05


def test_new_counters_are_held_and_idle_ones_dropped(monkeypatch):
    clock = [0]
    monkeypatch.setattr(sums.time, "monotonic", lambda: clock[0])
    books = Books(hold=120)
    assert books.listed(1020, FAILED) == {}
    clock[0] = 121
    assert books.listed(1141) == {"failed": 1}
    clock[0] = 90000
    assert ENDED not in books.ledger.update(Queue([], 91000), books.site)


def test_another_sites_accounting(shared):
    text = (shared / "samples/slurm-public/sacct-allocations.txt").read_text()
    columns = (
        "JobID,JobIDRaw,JobName,User,Account,QOS,Partition,State,ExitCode,DerivedExitCode,Reason,"
        "Submit,Start,End,Elapsed,Timelimit,AllocCPUS,ReqMem,ReqTRES,AllocTRES,NNodes,NodeList,Dir"
    )
    jobs = [run.job for run in sacct.parse(text, "|", columns).value]
    assert [job.state for job in jobs] == ["cancelled", "completed", "failed", "preempted"]
    assert [job.run_time for job in jobs] == [None, 48911, 150, 64]
    assert [job.resources.gpus for job in jobs[2:]] == [(("rtx6000", 1),), (("", 1),)]


@given(st.integers(0, 12), st.text("0123456789_[]-,.:%|\n ²"))
def test_a_damaged_accounting_row_costs_only_itself(column, text):
    good = "7|7|FAILED|1001|1001|1002|1010|00:00:08|cpu=1|00:00:01||p|a"
    cells = good.replace("7", "8").split("|")
    cells[column] = text
    books = Books(accounting=True)
    runs = sacct.parse(f"{good}\n{'|'.join(cells)}\n", "|").value
    books.ledger.account(runs, 1020)
    assert books.listed(1020)["failed"] >= 1
