"""Usage from a real sstat, slurmd and jobs."""

import signal
import time

import pytest

from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.lab.jobs import BUSY
from tests.lab.processes import cpu_seconds, wait_for
from tests.lab.slurm import Cluster

FRESH = "--refresh.min-interval=0s"
CORES, SECONDS = "slurm_job_cpu_used_cores", "slurm_job_cpu_seconds_total"
MEMORY, SAMPLED = "slurm_job_memory_used_bytes", "slurm_job_usage_time_seconds"
SPIN = "sh -c 'while :; do :; done'"


@pytest.fixture
def cluster():
    with Cluster(conf="JobAcctGatherFrequency=1") as cluster:
        yield cluster


def start(cluster, script, *options, user=1):
    job = cluster.submit(*options, "--wrap", script, user=user)
    wait_for(lambda: f"{job}.batch" in cluster.run("sstat", "-an", "-j", job, check=False))
    return job


def test_a_busy_job_reads_true_and_an_idle_one_idle(cluster):
    busy, idle = start(cluster, BUSY), start(cluster, "sleep 3000")
    [spinning] = wait_for(lambda: cluster.processes("^/usr/bin/python3 -c .memory"))
    cluster.run("chrt", "--fifo", "--pid", "1", spinning)  # a core of its own, if the host lets it
    by_kernel = {}

    def has_cores(got):
        by_kernel.setdefault(got.value(SAMPLED, job_id=busy), (time.time(), cpu_seconds(spinning)))
        return len(got.select(CORES)) == 2

    with Exporter(FRESH, env=cluster.env) as serving:
        got = serving.scrape_until(has_cores, timeout=120)
    (start_time, before), (end_time, after) = list(by_kernel.values())[-2:]
    cores = (after - before) / (end_time - start_time)
    assert cores > 0.5
    assert got.value(CORES, job_id=busy) == pytest.approx(cores, abs=0.1)
    assert got.value(MEMORY, job_id=busy) == pytest.approx(200 << 20, rel=0.1)
    assert got.value(CORES, job_id=idle) == 0
    assert got.value("hpc_exporter_usage_coverage_ratio") == 1


def test_an_ended_step_keeps_its_seconds_and_a_requeue_starts_again(cluster):
    job = start(cluster, f'test -n "$SLURM_RESTART_COUNT" || srun {SPIN}; sleep 3000')
    with Exporter(FRESH, env=cluster.env) as serving:
        before = serving.scrape_until(lambda got: got.total(SECONDS) >= 3, timeout=120)
        cluster.run("scancel", "--signal=KILL", f"{job}.0")
        wait_for(lambda: f"{job}.0" not in cluster.run("sstat", "-an", "-j", job))
        ended = time.time()
        after = serving.scrape_until(lambda got: got.total(SAMPLED) > ended)
        assert after.value(SECONDS) >= before.value(SECONDS)
        assert after.value(CORES) is None

        cluster.run("scontrol", "requeue", job)
        cluster.wait_state(job, "PENDING")
        time.sleep(2)  # slurmd refuses a credential from the second in which it revoked one
        cluster.run("scontrol", "update", f"jobid={job}", "starttime=now")
        cluster.wait_state(job, "RUNNING")
        again = serving.scrape_until(
            lambda got: got.value("slurm_job_restarts") == 1 and got.select(SECONDS)
        )
        assert again.value(SECONDS) < 3


def test_a_job_of_short_steps_never_reads_as_idle(cluster):
    start(cluster, f"while :; do srun timeout 3 {SPIN}; done")
    with Exporter(FRESH, env=cluster.env) as serving:
        samples = {}

        def three_samples(got):
            samples[got.value(SAMPLED)] = got.value(CORES)
            return len(samples.keys() - {None}) == 3

        serving.scrape_until(three_samples, timeout=120)
    assert all(cores is None or cores > 0.5 for cores in samples.values())


def test_an_ordinary_account_reads_only_its_own_jobs(cluster):
    own, _ = start(cluster, "sleep 3000", user=1), start(cluster, "sleep 3000", user=2)
    got = exporter.once(env=cluster.env, user=1)
    assert got.labels(MEMORY, "job_id") == [own]
    assert got.value("hpc_exporter_usage_coverage_ratio") == 0.5


def test_a_refusal_is_not_zero_usage(cluster):
    start(cluster, "sleep 3000", user=1)
    sstat = cluster.folder / "bin" / "sstat"
    as_another = "exec setpriv --reuid 30002 --regid 30000 --clear-groups "
    sstat.write_text(sstat.read_text().replace("exec ", as_another))
    done = exporter.run("once", env=cluster.env)
    assert exporter.Exposition(done.stdout).select(MEMORY) == []
    assert "sstat was refused" in done.stderr


def test_a_dead_node_costs_only_its_own_jobs(cluster):
    for _ in range(6):
        start(cluster, "sleep 3000", "-w", "c1")
    alive = [start(cluster, "sleep 3000", "-w", "c2") for _ in range(2)]
    cluster.signal_node("c1", signal.SIGSTOP)
    before = cluster.requests()["REQUEST_JOB_STEP_INFO"]
    with Exporter(FRESH, env=cluster.env) as serving:
        got = serving.scrape_until(lambda got: len(got.select(MEMORY)) == 2)
        assert cluster.requests()["REQUEST_JOB_STEP_INFO"] == before + 3
    assert got.labels(MEMORY, "job_id") == alive
    assert got.value("hpc_exporter_source_up", source="sstat") == 1


def test_the_budget_goes_to_gpu_jobs_first(cluster):
    for _ in range(3):
        start(cluster, "sleep 3000")
    gpu_job = start(cluster, "sleep 3000", "-p", "gpu", "--gres=gpu:1")
    before = cluster.requests()["REQUEST_JOB_STEP_INFO"]
    got = exporter.once("--slurm.usage-jobs-per-minute=1", env=cluster.env)
    assert got.labels(MEMORY, "job_id") == [gpu_job]
    assert cluster.requests()["REQUEST_JOB_STEP_INFO"] == before + 1
