"""The stand-in Slurm, as the exporter sees it."""

from concurrent.futures import ThreadPoolExecutor

from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.support.stand_in import Step


def test_every_source_reads_the_stand_in(slurm):
    slurm.add_job(cpus=4, gpus=2, nodes="g1", partition="gpu", steps=[Step(memory=1 << 30)])
    slurm.add_job("PENDING", user="user2", array=(2, "1-50"), reason="Priority")
    got = exporter.once(env=slurm.env)
    assert {value for _, value in got.select("hpc_exporter_source_up")} == {1}
    assert got.total("hpc_exporter_source_skipped_records") == 0
    assert got.total("slurm_queue_jobs", state="pending") == 50
    assert got.labels("slurm_job_info", "user", job_id=1) == ["user1"]
    assert got.total("slurm_node_capacity_gpus") == 8


def test_the_exporter_follows_the_clock(slurm):
    job = slurm.add_job(cpus=4, steps=[Step(cpu_seconds=30)])
    with Exporter("--slurm.new-counter-hold=0s", env=slurm.env) as served:
        served.scrape()
        served.scrape()
        assert len(slurm.calls("squeue")) == 1
        slurm.clock.advance(100)
        slurm.end_job(job, "FAILED", end=job.start + 50)
        slurm.purge()
        served.scrape_until(lambda got: got.total("slurm_jobs_ended_total", state="failed") == 1)
        assert len(slurm.calls("squeue")) == 2


def test_a_move_of_the_clock_ends_the_wait_for_a_command_that_hangs(slurm):
    slurm.hang("sdiag")
    with Exporter(env=slurm.env) as served, ThreadPoolExecutor() as pool:
        scrape = pool.submit(served.scrape, "/metrics?collect[]=scheduler", scrape_timeout=100)
        (call,) = wait_for(lambda: slurm.calls("sdiag"), interval=0.01)
        slurm.clock.advance(1000)
        assert scrape.result().value("hpc_exporter_source_up", source="sdiag") == 0
        wait_for(lambda: not call.running, interval=0.01)


def test_a_command_fails_as_it_is_told(slurm):
    slurm.fail("scontrol node", "Unable to contact slurm controller")
    done = exporter.run("once", "--collect=node", env=slurm.env)
    assert done.returncode == 1
    assert "is slurmctld up" in done.stderr
