"""The limit on jobs that start to have series."""

from collections import Counter

import pytest

from exporter.slurm import caps
from exporter.slurm.caps import Admission
from exporter.slurm.model import Job, Queue, Resources
from exporter.slurm.settings import SlurmSettings
from tests.lab.exporter import Exporter
from tests.support.simulated_day import Site, simulate

GPU = Resources(cpus=1, gpus=(("", 1),))


def started(rate, cap=5000, first=()):
    """A function of a listing's jobs and time, which gives the ids that have series."""
    admission, settings = Admission(), SlurmSettings(max_jobs=cap, max_new_jobs_per_hour=rate)

    def shown(jobs, time, pinned=()):
        chosen = admission.choose(Queue(list(jobs), time), settings, frozenset(pinned))
        return {job.id for job in chosen}

    shown(first, 0)
    return shown


def running(ids, user="user1", **more):
    return [Job(n, "running", user=user, **more) for n in ids]


def test_under_the_rate_the_choice_is_that_of_the_cap_alone():
    shown = started(rate=60, cap=20)
    for minute in range(1, 200):
        jobs = [Job(n, "running", resources=Resources(n % 7)) for n in range(minute)][-40:]
        assert shown(jobs, minute * 60) == {j.id for j in caps.choose_jobs(jobs, 20, frozenset())}


def test_the_first_listing_is_free_and_a_long_pause_counts_in_full():
    shown = started(rate=10, first=running(range(100)))
    assert len(shown(running(range(200)), 1)) == 110
    assert len(shown(running(range(200)), 1 + 5 * 3600)) == 160


def test_the_order_over_the_rate():
    jobs = [
        Job(1, "completed", end_time=9),
        Job(2, "pending"),
        Job(3, "running", resources=GPU, start_time=990),
        Job(4, "running", resources=Resources(cpus=1), start_time=100),
        Job(5, "running", resources=Resources(cpus=64), start_time=900),
        Job(6, "running", resources=GPU, start_time=100),
        Job(7, "out_of_memory", end_time=9),
        Job(8, "pending"),
    ]
    for job in jobs:
        job.user = f"user{job.id}"
    for rate in range(2, 8):
        shown = started(rate)
        shown([], 999)
        assert shown(jobs, 1000, pinned=[8]) == set([8, 7, 6, 5, 4, 3, 2, 1][:rate])


def test_a_killed_job_gets_series_although_the_allowance_is_spent():
    shown, flood = started(rate=10), running(range(50))
    assert len(shown(flood, 1)) == 10
    assert 99 in shown([*flood, Job(99, "out_of_memory", user="user1", end_time=2)], 2)


@pytest.mark.parametrize("state", ["running", "failed"])
def test_a_flood_of_one_user_leaves_the_others_their_share(state):
    shown, seen, owners = started(rate=60), set(), Counter()
    for minute in range(1, 241):
        ids = range(minute * 100, minute * 100 + 50)
        jobs = [Job(n, state, user="noisy", resources=GPU, start_time=-999) for n in ids]
        jobs += [Job(n, "pending", user="quiet") for n in range(minute // 6)]
        new = shown(jobs, minute * 60) - seen
        seen |= new
        owners.update(job.user for job in jobs if job.id in new)
    assert owners["quiet"] >= 39
    assert 280 <= owners.total() <= 60 * 5 + 12


def test_over_the_rate_a_job_that_the_cap_pushed_out_does_not_come_back():
    jobs = running(range(50))
    shown = started(rate=2, cap=5, first=jobs)
    large = running(range(60, 70), resources=Resources(cpus=8))
    assert shown(jobs + large, 1) == {60, 61, 0, 1, 2}
    assert shown(jobs, 3000) == {0, 1, 2, 5}
    jobs[4] = Job(4, "timeout", end_time=3000)
    assert 4 in shown(jobs, 3001)


def test_a_day_at_a_fiftieth_of_a_large_site():
    settings = SlurmSettings(max_jobs=100, max_new_jobs_per_hour=20, usage_jobs_per_minute=1)
    day = simulate(Site(72_000 // 50, running=200, pending=800, users=20), settings)
    assert 450 < day.new_jobs <= 25 * 20
    assert day.new_series <= 700_000 / 50
    assert day.gpu_coverage >= 0.95
    assert len(day.bad_endings_shown) >= 0.95 * len(day.bad_endings)


def test_totals_and_probes_cover_the_jobs_that_are_left_out(slurm):
    slurm.add_job()
    with Exporter("--slurm.max-new-jobs-per-hour=2", env=slurm.env) as exporter:
        exporter.scrape()
        for cpus in (1, 8, 2, 4):
            slurm.add_job(cpus=cpus)
        slurm.clock.advance(30)
        got, probed = exporter.scrape(), exporter.scrape("/probe?job=2")
        slurm.clock.advance(1800)
        later = exporter.scrape()
    assert got.labels("slurm_job_info", "job_id") == ["1", "3", "5"]
    assert got.value("hpc_exporter_omitted", collector="job") == 2
    assert got.total("slurm_queue_jobs") == 5
    assert probed.value("slurm_job_cpus", job_id=2) == 1
    assert later.labels("slurm_job_info", "job_id") == ["1", "3", "4", "5"]


def test_a_job_that_cannot_start_gets_series_although_running_jobs_fill_the_cap():
    busy = [Job(n, "running", user=f"user{n}") for n in range(100)]
    held = Job(200, "pending", "JobHeldUser", user="ann")
    shown = started(rate=10, cap=50, first=[*busy, held, Job(201, "pending", "Dependency", "bob")])
    stuck = [Job(n, "pending", "DependencyNeverSatisfied", "bob") for n in range(201, 300)]
    assert {each for each in shown([*busy, held, *stuck], 60) if each >= 200} == {
        201,
        202,
        203,
        204,
        205,
    }
