"""Causes say only what the evidence supports."""

import pytest
from msgspec.structs import replace

from exporter.reports.job import use_section
from exporter.slurm.accounting import Accounted, AccountedStep, Amounts, RunPart
from exporter.slurm.causes import advice, jobs
from exporter.slurm.model import Job, Resources, Usage
from exporter.slurm.story import JobStory, Surroundings, efficiency

NOW = 1_000_000
GIB = 1 << 30
SIZE = Resources(cpus=64, memory_bytes=64 * GIB, nodes=1, gpus=(("a100", 2),))
NO_GPUS = {"resources": replace(SIZE, gpus=())}
OWNER = {"user": "ann", "account": "lab", "partition": "cpu", "qos": "normal"}


def _job(state, **fields):
    return Job(7, state, **OWNER | {"resources": SIZE, "time_limit": 7200} | fields)


def _ended(state, job_fields=(), **figures):
    job = _job(state, run_time=3600, submit_time=1, **dict(job_fields))
    run = Accounted(job, (RunPart(0, 3600, 3600, Amounts(64)),), **figures)
    return JobStory(job, Surroundings(NOW, peak_shows_need=True), runs=(run,))


@pytest.mark.parametrize(
    ("story", "codes"),
    [
        (_ended("out_of_memory"), ["out_of_memory"]),
        (_ended("failed", {"exit_signal": 9}, memory_peak_bytes=63 * GIB), ["killed_by_signal"]),
        (_ended("failed", {"exit_signal": 9}, memory_peak_bytes=65 * GIB), ["out_of_memory"]),
        (_ended("failed", {"exit_code": 1}, memory_peak_bytes=65 * GIB), ["nonzero_exit"]),
        (_ended("completed", steps=(AccountedStep("0", "out_of_memory"),)), ["out_of_memory"]),
        (_ended("completed", steps=(AccountedStep("0", "failed", 2, 0),)), ["step_failed"]),
        (_ended("failed", {"exit_signal": 53}), ["output_not_writable"]),
        (_ended("failed", {"exit_code": 137}, memory_peak_bytes=65 * GIB), ["out_of_memory"]),
        (_ended("failed"), ["unknown"]),
        (_ended("cancelled"), []),
        (_ended("cancelled", cancelled_by="ann"), []),
        (_ended("cancelled", cancelled_by="root"), ["cancelled_by_admin"]),
        (_ended("cancelled", {"reason": "DependencyNeverSatisfied"}), ["dependency_failed"]),
        (_ended("completed", cpu_seconds=60 * 3600, memory_peak_bytes=40 * GIB, busy_gpus=1), []),
        (
            _ended("completed", cpu_seconds=3600, memory_peak_bytes=GIB, busy_gpus=0),
            ["idle_gpus", "unused_memory"],
        ),
    ],
)
def test_endings(story, codes):
    assert [cause.code for cause in jobs.causes(story)] == codes


def test_waste_says_what_to_request():
    story = _ended("completed", NO_GPUS, cpu_seconds=3590, memory_peak_bytes=3 * GIB)
    changes = advice.for_job(story, [])
    cpus, memory = (advice.applied(each, changes) for each in jobs.causes(story))
    assert "1.0 of its 64 CPUs" in cpus.evidence
    assert "--cpus-per-task=1 " in cpus.next_step
    assert "--mem=4G" in memory.next_step


@pytest.mark.parametrize(("cpu_seconds", "codes"), [(1000, ["idle_cpus"]), (60_000, [])])
def test_a_pause_in_a_busy_job_is_no_waste(cpu_seconds, codes):
    usage = Usage(NOW, cpu_seconds, cpu_cores=1)
    job = _job("running", start_time=NOW - 1000, run_time=1000, usage=usage, **NO_GPUS)
    assert [cause.code for cause in jobs.causes(JobStory(job, Surroundings(NOW)))] == codes


def test_a_memory_kill_shows_no_low_memory_use():
    assert efficiency(_ended("out_of_memory", memory_peak_bytes=4 * GIB).last_run).memory is None
    assert efficiency(_ended("failed", memory_peak_bytes=4 * GIB).last_run).memory == 1 / 16


def test_a_peak_that_may_be_file_cache_proves_nothing():
    story = _ended("failed", {"exit_signal": 9}, memory_peak_bytes=65 * GIB)
    assert jobs.causes(replace(story, around=Surroundings(NOW)))[0].code == "killed_by_signal"


def test_an_earlier_run_does_not_pass_for_the_last():
    story = _ended("node_fail")
    story = replace(story, job=_job("completed", submit_time=2))
    assert jobs.causes(story) == []


@pytest.mark.parametrize("shows_need", [True, False])
def test_memory_that_may_be_file_cache_gets_a_remark_and_no_warning(shows_need):
    around = Surroundings(NOW, peak_shows_need=shows_need, used_shows_need=shows_need)
    running = _job("running", start_time=1, run_time=60, usage=Usage(memory_bytes=63.5 * GIB))
    ended = _ended("completed", {"start_time": 1}, memory_peak_bytes=63 * GIB)
    for story in (JobStory(running, around), replace(ended, around=around)):
        assert ("file cache" in use_section(story).note) != shows_need
    codes = [cause.code for cause in jobs.causes(JobStory(running, around))]
    assert codes == ["near_memory_limit"] * shows_need
