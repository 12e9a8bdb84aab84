"""Whole outputs, compared with the files in tests/data/kept, so that a review shows each change.

After a change that is meant, `make keep-outputs` writes the files again.
"""

import os
import re

import pytest

from tests.lab.exporter import Exporter, run
from tests.lab.sandbox import REPOSITORY
from tests.support.stand_in import Step

KEPT = REPOSITORY / "tests/data/kept"
NOON = 1_800_014_400
# What depends on the machine, the checkout or the release.
_VARIABLE = {
    r"(?m)^(process_\w+|hpc_exporter_\w+_duration_seconds\{.*\}) \S+$": r"\1 ...",
    r"(?m)^(slurm_job_(?:captured|usage)_time_seconds\{.*\}) \S+$": r"\1 ...",
    r"(?m)^(hpc_exporter_build_info)\{.*\}": r"\1{...}",
    r"file:/\S*/exporter/demo": "file:demo",
}
_GIBIBYTE = 1 << 30


def assert_kept(name, text):
    for pattern, replacement in _VARIABLE.items():
        text = re.sub(pattern, replacement, text)
    if name.endswith(".prom"):  # the order of metrics and of their series has no meaning
        metrics = sorted(re.split(r"(?m)^(?=# HELP)", text))
        text = "".join(line for each in metrics for line in sorted(each.splitlines(keepends=True)))
    if os.environ.get("KEEP_OUTPUTS"):
        (KEPT / name).write_text(text)
    assert text.splitlines() == (KEPT / name).read_text().splitlines()


def transcript(commands, *flags, env):
    outputs = ((each, run(*each.split(), *flags, env=env)) for each in commands)
    return "\n".join(f"$ {each}\n{done.stdout}{done.stderr}" for each, done in outputs)


@pytest.fixture
def slurm(slurm):
    slurm.clock.stop_at(NOON)
    return slurm


@pytest.fixture
def site(slurm):
    """Nodes out of service, and jobs that run or wait for different reasons."""
    slurm.nodes["c4"] |= {"State": "DOWN+DRAIN+NOT_RESPONDING", "Reason": "power supply"}
    slurm.nodes["c5"] |= {"State": "IDLE+DRAIN", "Reason": "NHC: disk full"}
    slurm.nodes["c6"] |= {"State": "IDLE+INVALID_REG"}
    busy, idle = [Step(cpu_seconds=6000, memory=2 * _GIBIBYTE)], [Step(cpu_seconds=10)]
    began = {"start": NOON - 1800, "submit": NOON - 2000}
    slurm.add_job(cpus=4, memory=4096, steps=busy, **began)
    slurm.add_job(user="user2", partition="gpu", nodes="g1", cpus=8, gpus=2, steps=idle, **began)
    for name in ("exits", "signal", "memory", "timeout", "completes", "requeued"):
        slurm.add_job(user="user3", name=name, nodes="c2", cpus=16, steps=idle, **began)
    for reason in ("Priority", "QOSMaxJobsPerUserLimit", "JobHeldAdmin", "PartitionTimeLimit"):
        slurm.add_job("PENDING", user="user4", reason=reason, submit=NOON - 600)
    slurm.add_job("PENDING", id=100, array=(100, "3-10"), reason="JobArrayTaskLimit")
    for index in (1, 2):
        slurm.add_job(id=100 + index, array=(100, str(index)), steps=idle, **began)
    return slurm


def end_jobs(site):
    site.clock.advance(60)
    for job_id, state, exit_code in (
        (3, "FAILED", "139:0"),
        (4, "FAILED", "0:9"),
        (5, "OUT_OF_MEMORY", "0:125"),
        (6, "TIMEOUT", "0:0"),
        (7, "COMPLETED", "0:0"),
        (101, "FAILED", "2:0"),
    ):
        site.end_job(site.jobs[job_id], state, exit_code=exit_code)
    site.requeue_job(site.jobs[8], "NODE_FAIL")
    site.clock.advance(61)


def test_the_series_of_the_demo(slurm):
    assert_kept("demo.prom", run("once", "--demo", env=slurm.clock.env).stdout)


def test_the_reports_of_the_demo(slurm):
    commands = ("status", "status --json", "job 133753", "status --manager ForceBalance")
    assert_kept("demo.txt", transcript(commands, "--demo", env=slurm.clock.env))


def test_the_series_of_one_reading(site):
    end_jobs(site)
    assert_kept("once.prom", run("once", "--slurm.publish-private", env=site.env).stdout)


@pytest.mark.parametrize("private_data", ["none", "jobs,nodes,usage"])
def test_the_series_of_a_server(site, private_data):
    site.config |= {"PrivateData": private_data, "SLURM_VERSION": "25.11.2"}
    # Samples of usage arrive in the background, so no scrape is sure to have them.
    flags = ("--slurm.new-counter-hold=0s", "--slurm.usage-jobs-per-minute=0")
    with Exporter(*flags, env=site.env) as exporter:
        exporter.scrape()
        end_jobs(site)
        exporter.scrape()
        site.clock.advance(61)
        name = "server.prom" if private_data == "none" else "server-private.prom"
        assert_kept(name, exporter.scrape().text)


def test_the_reports_of_a_cluster(site):
    end_jobs(site)
    jobs = (f"job {each}" for each in (*range(1, 13), 100, 999))
    commands = ("status", "status --json", "status --slurm.user=user3", *jobs, "job 3 --json")
    assert_kept("cluster.txt", transcript(commands, env=site.env))
