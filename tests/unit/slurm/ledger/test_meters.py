"""Held resources, against figures worked out by hand and against a simulated cluster."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from exporter.slurm.collectors import endings, hours
from exporter.slurm.ledger.meters import LAG
from exporter.slurm.ledger.state_file import Position
from exporter.slurm.model import Resources
from tests.support.ledger import FAILED, RUNNING, Books, record

ONE_GPU, FOUR_GPUS = (Resources(cpus=2, gpus=(("", count),)) for count in (1, 4))


def test_the_counters_grow_while_a_job_runs():
    books = Books()
    for time in (1100, 1200):
        books.listed(time, replace(RUNNING, run_time=time - 1002))
        assert books.held() == 2 * (time - 1002 - LAG)
    assert (books.spent(), books.held(hours.GPU_SECONDS)) == (0, 0)


@pytest.mark.parametrize("accounting", [False, True])
def test_a_suspended_job_keeps_its_gpus_but_not_its_cpus(accounting):
    books, job = Books(accounting), replace(RUNNING, resources=ONE_GPU)
    books.listed(1100, replace(job, state="suspended", run_time=50))
    books.listed(1200, replace(job, run_time=70))
    ended = replace(job, state="completed", end_time=1232, run_time=102)
    books.told(1240, *[ended] * accounting)
    books.listed(1240, ended)
    assert (books.held(), books.held(hours.GPU_SECONDS)) == (2 * 102, 230)
    assert books.spent(endings.GPU_SECONDS) == 102


@pytest.mark.parametrize("accounting", [False, True])
def test_of_an_older_job_only_the_time_since_the_start_is_held(accounting):
    books = Books(accounting, position=Position.at(2000))
    books.listed(2010, replace(RUNNING, run_time=908))  # it was suspended for 100 s
    ended = replace(FAILED, end_time=2100, run_time=998)
    books.told(2110, *[ended] * accounting)
    books.listed(2110, ended)
    assert (books.held(), books.spent()) == (2 * 100, 2 * 998)


@pytest.mark.parametrize("order", ["listing first", "accounting first"])
def test_a_job_that_shrinks_is_one_run(order):
    before = replace(RUNNING, state="resizing", end_time=1028, run_time=26)
    ended = replace(FAILED, resources=Resources(cpus=1), end_time=1053, run_time=51)
    after = replace(ended, submit_time=1028, eligible_time=1028, start_time=1028, run_time=25)
    books = Books(accounting=True)
    books.listed(1020, replace(RUNNING, run_time=18))
    if order == "listing first":
        books.listed(1055, ended)
    books.told(1060, after, before)
    books.told(1500)
    assert books.listed(1500, ended) == {"failed": 1}
    assert (books.held(), books.spent()) == (77, 77)


@pytest.mark.parametrize("order", ["listing first", "accounting first"])
@pytest.mark.parametrize(("was_placed", "seconds"), [(True, 160), (False, 40)])
def test_gpus_that_accounting_does_not_track(order, was_placed, seconds):
    books = Books(accounting=True, tracks_gpus=False)
    books.listed(1000)
    if was_placed:
        books.listed(1010, replace(RUNNING, resources=ONE_GPU))
        books.listed(1020, replace(RUNNING, resources=FOUR_GPUS))
    ended = replace(FAILED, end_time=1042, run_time=40)
    if order == "listing first":
        books.listed(1045, replace(ended, resources=ONE_GPU))
    books.told(1050, ended)
    books.listed(1050, replace(ended, resources=ONE_GPU))
    assert books.spent(endings.GPU_SECONDS) == books.held(hours.GPU_SECONDS) == seconds


def test_the_time_that_nodes_boot_is_not_held():
    books = Books()
    books.listed(1100, replace(RUNNING, state="configuring"))
    books.listed(1200, replace(FAILED, start_time=1150, end_time=1160, run_time=10))
    assert books.held() == 20


class Simulation:
    """Jobs that start, pause, shrink, are requeued and end, as squeue and sacct show them."""

    def __init__(self, dice):
        self.dice, self.now, self.jobs, self.records, self.parts = dice, 1001, {}, [], {}

    def pass_time(self, seconds):
        self.now += seconds
        for job in list(self.jobs.values()):
            if job.state == "running":
                self.jobs[job.id] = replace(job, run_time=job.run_time + seconds)
                self.parts[job.id].run_time += seconds
            elif job.end_time and job.end_time < self.now - 60:
                del self.jobs[job.id]

    def submit(self, job_id):
        size = Resources(cpus=self.dice.randint(1, 9), gpus=(("", 1),))
        job = replace(RUNNING, id=job_id, state="pending", resources=size, start_time=None)
        if self.dice.random() < 0.5:
            job = replace(job, array_job_id=job_id, array_task_id=str(job_id * 31))
        self.jobs[job_id] = replace(job, submit_time=self.now, eligible_time=self.now)

    def change(self, job, action):
        now = self.now
        if job.state == "pending":
            job = replace(job, state="running", start_time=now, run_time=0)
            self.parts[job.id] = replace(job)
        elif job.state == "suspended" or action == "suspended":
            job = replace(job, state="running" if job.state == "suspended" else action)
        else:
            self.records.append(replace(self.parts[job.id], state=action, end_time=now))
            times = {"submit_time": now, "eligible_time": now}
            if action == "resizing":
                size = replace(job.resources, cpus=max(1, job.resources.cpus // 2))
                job = replace(job, resources=size)
                self.parts[job.id] = replace(job, start_time=now, run_time=0, **times)
            elif action == "requeued":
                job = replace(job, state="pending", start_time=None, run_time=None, **times)
                job.restarts += 1
            else:
                job = replace(job, state=action, end_time=now)
        self.jobs[job.id] = job

    def unended(self):
        return [job for job in self.jobs.values() if not job.end_time]


@pytest.mark.parametrize("seed", range(25))
def test_with_any_gaps_outages_and_restarts_the_sums_equal_accounting(seed):
    dice, books = random.Random(seed), Books(accounting=True)
    slurm, served = Simulation(dice), Counter()

    def totals():
        held = {"cpu": books.held(), "gpu": books.held(hours.GPU_SECONDS)}
        return books.ended + Counter(held | {"spent": books.spent()})

    for step in range(1, 80):
        slurm.pass_time(dice.choice([1, 3, 10, 10, 60, 500]))
        if step % 3 == 1:
            slurm.submit(step)
        for job in slurm.unended():
            if job.submit_time < slurm.now and dice.random() < 0.3:
                actions = ["suspended", "resizing", "requeued", "completed", "failed"]
                slurm.change(job, dice.choice(actions))
        if dice.random() < 0.6:
            books.listed(slurm.now, *slurm.jobs.values())
        if dice.random() < 0.3:
            unsent = dice.randrange(4) if dice.random() < 0.4 else 0
            books.told(slurm.now, *slurm.records[: -unsent or None], backlog=unsent)
        if dice.random() < 0.1:
            served += totals()
            books.restart()
    while unended := slurm.unended():
        slurm.pass_time(5)
        for job in unended:
            slurm.change(slurm.jobs[job.id], "completed")
    for _ in range(3):
        slurm.pass_time(200)
        books.told(slurm.now, *slurm.records)
        books.listed(slurm.now, *slurm.jobs.values())
    truth = Counter(job.state for job in slurm.records if job.state != "resizing")
    truth["cpu"] = truth["spent"] = sum(record(job).held.cpus for job in slurm.records)
    truth["gpu"] = sum(job.end_time - job.start_time for job in slurm.records)
    assert served + totals() == truth
