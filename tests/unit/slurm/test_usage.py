import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.slurm.collectors import usage
from exporter.slurm.model import Job, Resources, Usage
from exporter.slurm.parse import sstat
from exporter.slurm.usage import UsageHistory
from tests.lab import sandbox


def history_of(*samples, took=0):
    """Each sample is a time and the CPU seconds of each step."""
    history = UsageHistory()
    for time, steps in samples:
        rows = [
            sstat.StepUsage(1, name, 1, Usage(cpu_seconds=used)) for name, used in steps.items()
        ]
        history.add(rows, time, took)
    return history.usage


def test_steps_and_tasks_are_summed():
    heading, *rows = (sandbox.REPOSITORY / "tests/data/slurm-26.05/sstat.txt").read_text().split()
    history = UsageHistory()
    history.add(
        [s for s in sstat.parse("\n".join(rows), heading.replace("|", ",")) if s.job_id == 2],
        100,
        0,
    )
    assert history.usage.memory_bytes == 11788288 + 3383296
    assert history.usage.task_memory_peak_bytes == 11788288
    assert history.usage.disk_read_bytes == 28537 + 13954
    assert history.usage.disk_written_bytes == 14563 + 2


def test_another_sites_gpu_job_and_its_overflowed_step(shared):
    path = shared / "samples/slurm-public/sstat-gpu-and-bogus-cpu.txt"
    expected = json.loads(path.with_suffix(".expect.json").read_text())["records"][1]
    columns = "JobID,NTasks,AveCPU,AveRSS,MaxRSS,TRESUsageInTot,TRESUsageInMax"  # one task
    history = UsageHistory()
    history.add(sstat.parse(path.read_text(), columns), 100, 0)
    assert history.usage.cpu_seconds == expected["cpu_ave_seconds"]
    assert history.usage.memory_bytes == expected["rss_ave_bytes"]
    job = Job(1, "running", resources=Resources(gpus=(("", 2),)))
    samples = usage.build([job], {1: history.usage}, [job])
    assert samples[usage.GPU_UTILIZATION] == {("1",): 0.49}
    assert samples[usage.GPU_MEMORY] == {("1",): expected["gpu_memory_ave_bytes"]}
    assert "refused" in sstat.failure(path.with_name("sstat-not-owner-stderr.txt").read_text())


def test_an_overflowed_total_is_dropped():
    row = "1.extern|1|0|||cpu=213503982334-14:25:51,mem=18446744073709551614|"
    assert sstat.parse(row)[0].usage == Usage()


@pytest.mark.parametrize(
    ("later", "cores"),
    [
        ((1600, {"batch": 5, "0": 3010}), 2),
        ((1600, {"batch": 5, "7": 3}), None),
        ((1600, {"batch": 5}), None),
        ((1600, {"batch": 5, "0": 4}), None),
        ((103, {"batch": 5, "0": 16}), None),
    ],
    ids=["sampled rarely", "other steps", "step ended", "time fell", "too soon"],
)
def test_cores_come_only_from_the_same_steps(later, cores):
    assert history_of((100, {"batch": 5, "0": 10}), later).cpu_cores == cores


def test_a_slow_call_gives_no_cores():
    assert history_of((100, {"0": 0}), (120, {"0": 20}), took=8).cpu_cores is None


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(0, 99), min_size=1), min_size=2)
)
def test_the_counter_never_falls(samples):
    timed = list(enumerate(samples, 1))
    assert history_of(*timed).cpu_seconds >= history_of(*timed[:-1]).cpu_seconds


@given(st.lists(st.text("0123456789.:=,-Kcpumem"), min_size=6, max_size=8))
def test_any_row_gives_a_step_or_a_refusal(cells):
    with contextlib.suppress(ValueError):
        assert len(sstat.parse("|".join(cells))) == 1
        assert len(cells) == 7
