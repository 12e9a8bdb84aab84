import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.slurm.caps import choose_jobs, in_turns
from exporter.slurm.collectors import placement, queue
from exporter.slurm.model import Job, Queue, Resources
from exporter.slurm.usage import followed


def test_the_order_of_the_cap():
    jobs = [
        Job(1, "completed", end_time=9),
        Job(2, "pending", submit_time=5),
        Job(3, "pending", submit_time=4),
        Job(4, "running", resources=Resources(cpus=1)),
        Job(5, "running", resources=Resources(cpus=64)),
        Job(6, "running", resources=Resources(cpus=1, gpus=(("", 1),))),
        Job(7, "running", resources=Resources(cpus=1)),
        Job(8, "out_of_memory", end_time=1),
        Job(9, "pending", submit_time=9),
        Job(10, "cancelled", end_time=1),
    ]
    for cap in range(10):
        chosen = [job.id for job in choose_jobs(jobs, cap, frozenset({9}))]
        assert chosen == [9, 8, 6, 5, 4, 7, 3, 2, 1][:cap]


def test_failures_cannot_crowd_out_running_jobs():
    array = [Job(n, "failed", array_job_id=1, end_time=9) for n in range(1, 1000)]
    single = [Job(n, "timeout", end_time=5) for n in range(1000, 1100)]
    running = [Job(n, "running") for n in range(2000, 3000)]
    states = [job.state for job in choose_jobs(array + single + running, 100, frozenset())]
    assert states == ["failed"] * 10 + ["timeout"] * 10 + ["running"] * 80


def test_totals_add_up_past_the_cap_on_groups(monkeypatch):
    monkeypatch.setattr(queue, "MAX_GROUPS", 3)
    samples = queue.QueueTotals().build(
        Queue([Job(n, "pending", user=f"u{n}") for n in range(10)], 0)
    )
    assert sorted(samples[queue.JOBS].values()) == [1, 1, 1, 7]
    assert samples[queue.OMITTED] == {("queue",): 7}


JOBS = st.builds(
    Job,
    id=st.integers(1, 9),
    state=st.sampled_from(["pending", "running", "failed"]),
    partition=st.sampled_from(["a", "a,b"]),
    eligible_time=st.none() | st.integers(1, 20),
)


@given(st.lists(JOBS, min_size=1), st.data())
def test_totals_kept_between_readings_equal_fresh_ones(jobs, data):
    kept = queue.QueueTotals()
    for _ in range(4):
        reading = Queue(data.draw(st.lists(st.sampled_from(jobs), unique_by=id)), 10)
        assert kept.build(reading) == queue.QueueTotals().build(reading)


def test_one_users_failures_do_not_push_out_anothers_killed_job():
    killed = Job(1, "out_of_memory", user="other", end_time=1)
    failures = [Job(n, "failed", user="noisy", end_time=9) for n in range(2, 1052)]
    running = [Job(n, "running", user=f"u{n % 50}") for n in range(2000, 8000)]
    chosen = choose_jobs([killed, *failures, *running], 5000, frozenset())
    assert killed in chosen
    assert len(chosen) == 5000


@pytest.mark.parametrize("flood", ["running", "pending", "failed", "completed", "pinned"])
def test_no_kind_of_one_users_jobs_pushes_out_anothers(flood):
    state = "running" if flood == "pinned" else flood
    large = Resources(cpus=64, gpus=(("", 4),))
    many = [Job(n, state, user="noisy", resources=large, end_time=9) for n in range(500)]
    states = ("running", "pending", "timeout", "completed")
    few = [Job(1000 + n, each, user="other", end_time=1) for n, each in enumerate(states)]
    chosen = choose_jobs(many + few, 100, frozenset(range(500) if flood == "pinned" else ()))
    assert [job for job in few if job not in chosen] == []
    assert len({job.id for job in chosen}) == 100


def test_one_users_invented_accounts_leave_the_others_their_totals(monkeypatch):
    monkeypatch.setattr(queue, "MAX_GROUPS", 20)
    monkeypatch.setattr(queue, "MAX_GROUPS_OF_A_USER", 5)
    jobs = [Job(n, "pending", user="noisy", account=f"a{n}") for n in range(100)]
    jobs += [Job(100, "running", user="noisy", account="z"), Job(101, "pending", user="other")]
    samples = queue.QueueTotals().build(Queue(jobs, 0))
    named = [(state, user) for state, _, _, user, _ in samples[queue.JOBS] if user]
    assert sorted(named) == [("pending", "noisy")] * 4 + [
        ("pending", "other"),
        ("running", "noisy"),
    ]
    assert sum(samples[queue.JOBS].values()) == 102
    assert samples[queue.OMITTED] == {("queue",): 96}


def test_one_users_gpu_jobs_come_before_many_users_small_jobs():
    gpu = Resources(cpus=1, gpus=(("", 1),))
    gpus = [Job(n, "running", user="one", resources=gpu) for n in range(120)]
    small = [Job(n, "running", user=f"u{n % 400}") for n in range(200, 3000)]
    assert sum(job.user == "one" for job in choose_jobs(gpus + small, 1000, frozenset())) == 100


def test_one_users_wide_jobs_leave_another_its_nodes():
    def running(number, user, nodes):
        size = Resources(cpus=nodes, nodes=nodes)
        return Job(number, "running", user=user, resources=size, node_list=f"c[1-{nodes}]")

    jobs = [*(running(number, "wide", 10) for number in range(20)), running(99, "small", 2)]
    shown = placement.build(jobs, cap=100)[placement.NODE]
    assert (("99", "c1") in shown, len(shown)) == (True, 92)
    assert [job.id for job in in_turns(jobs)[:3]] == [0, 99, 1]


def test_one_users_young_jobs_leave_another_its_samples():
    jobs = [Job(n, "running", user="many" if n else "one", start_time=990) for n in range(50)]
    assert [job.id for job in followed(jobs, 3, now=1000)] == [0, 48, 49]
