"""Which jobs the sampling budget is spent on."""

import pytest

from exporter.slurm import usage
from exporter.slurm.jobs import LONG_QUEUE
from exporter.slurm.model import Job, Queue, Resources
from exporter.slurm.settings import SlurmSettings
from tests.lab.exporter import Exporter, once
from tests.lab.processes import wait_for
from tests.support.simulated_day import Site, simulate
from tests.support.stand_in import Step

GPU = Resources(cpus=1, gpus=(("", 1),))


@pytest.mark.parametrize(("jobs", "calls"), [(0, 300), (4000, 300), (50_000, 38), (500_000, 3)])
def test_the_budget_shrinks_as_the_queue_grows(jobs, calls):
    queue = Queue([Job(1, "pending")] * jobs, 0)
    assert usage.calls_per_minute(queue, SlurmSettings()) == calls


def test_young_jobs_wait_only_where_calls_are_scarce():
    young = [Job(n, "running", start_time=990) for n in range(3)]
    old = [Job(n, "running", start_time=1) for n in range(3, 8)]
    assert usage.followed(young + old, 8, 1000) == young + old
    assert usage.followed(young + old, 6, 1000) == young[-1:] + old
    assert usage.followed(young + old, 5, 1000) == old


def test_gpu_jobs_come_first_but_leave_some_places_to_the_others():
    small = [Job(n, "running", user=f"user{n}") for n in range(100)]
    gpus = [Job(n, "running", user="one", resources=GPU) for n in range(100, 200)]
    assert usage.followed(small + gpus, 1, 1000) == small[-2:] + gpus[-18:]


def test_steady_jobs_leave_calls_unspent_unless_the_cluster_is_small():
    def calls_a_minute(budget):
        site = Site(jobs_a_day=100, running=30, pending=1, users=3)
        day = simulate(site, SlurmSettings(usage_jobs_per_minute=budget), step=60, seconds=1800)
        return day.calls / 30

    assert calls_a_minute(300) > 20
    assert 3 < calls_a_minute(15) < 8


def test_coverage_is_also_given_by_what_jobs_hold(slurm):
    old = slurm.clock.now() - 3600
    slurm.add_job(cpus=6, gpus=3, nodes="g1", start=old, steps=[Step()])
    slurm.add_job(cpus=1, gpus=1, nodes="g2", steps=[Step()])
    for _ in range(3):
        slurm.add_job(start=old, steps=[Step()])
    got = once("--collect=usage", "--slurm.usage-controller-time=0.00015", env=slurm.env)
    assert len(slurm.calls("sstat")) == 1
    kinds = ("", "cpu_", "gpu_")
    assert [got.value(f"hpc_exporter_usage_{k}coverage_ratio") for k in kinds] == [0.2, 0.6, 0.75]


def test_on_a_long_queue_a_single_run_makes_fewer_calls_than_a_server(slurm):
    for node in ("g1", "g2") * 3:
        slurm.add_job(gpus=1, nodes=node, steps=[Step()])
    for _ in range(2 * LONG_QUEUE - 6):
        slurm.add_job("PENDING")
    flags = ("--slurm.usage-jobs-per-minute=6", "--slurm.placement-calls-per-minute=4")

    def calls():
        return len(slurm.calls("sstat")), len(slurm.calls("scontrol job"))

    once("--collect=usage", "--collect=placement", *flags, env=slurm.env)
    assert calls() == (3, 2)
    with Exporter(*flags, env=slurm.env) as serving:
        serving.get("/metrics?collect[]=usage&collect[]=placement")
        wait_for(lambda: calls() == (3 + 6, 2 + 4))
