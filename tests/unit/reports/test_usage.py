"""`usage` on the stand-in. tests/live/history compares its hours with sreport."""

import csv
import io
import json

import pytest

from exporter.core.span import Span
from exporter.reports import usage as report
from exporter.slurm.accounting import Accounted, RunPart, size_of
from exporter.slurm.model import Job, Resources
from exporter.slurm.story import Surroundings
from tests.lab.exporter import run
from tests.support.stand_in import Step

HOUR = 3600


def add_ended(slurm, hours_ago, hours, state="COMPLETED", **attributes):
    start = slurm.clock.now() - hours_ago * HOUR
    job = slurm.add_job(start=start, time_limit=99 * HOUR, **attributes)
    return slurm.end_job(job, state, end=start + hours * HOUR)


def usage(slurm, *arguments):
    now = slurm.clock.now()
    done = run("usage", f"--since={now - 20 * HOUR}", "--json", *arguments, env=slurm.env)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def by(found, label, figure):
    return {row[label]: row[figure] for row in found["rows"]}


def test_a_job_that_crosses_an_end_counts_with_its_share(slurm):
    ended = add_ended(slurm, 30, 20, cpus=8, steps=[Step(cpu_seconds=2 * 20 * HOUR)])
    slurm.add_job(start=ended.end, user="user2", cpus=3)
    span = (f"--since={ended.end - 5 * HOUR}", f"--until={ended.end + 5 * HOUR}")
    found = usage(slurm, "--by=user", *span)
    assert by(found, "user", "cpu_hours") == {"user1": 40, "user2": 15}
    assert by(found, "user", "unused_cpu_hours") == {"user1": 30, "user2": None}
    assert by(found, "user", "mean_wait_seconds") == {"user1": None, "user2": 0}
    assert found["totals"]["cpu_measured_share"] == round(40 / 55, 4)
    assert "known for 73% of the CPU hours" in found["evidence"]
    assert [(row["user"], row["job_id"]) for row in found["most_unused"]] == [("user1", "1")]


def test_gpus_get_their_type_from_the_nodes_and_a_mix_is_divided(slurm):
    add_ended(slurm, 9, 2, nodes="g1", gpus=3)
    mix = "cpu=8,node=2,gres/gpu=4,gres/gpu:h100=1,gres/gpu:v100=3"
    add_ended(slurm, 9, 1, nodes="old[1-2]", tres=mix)
    add_ended(slurm, 9, 1, nodes="old1", gpus=1)
    add_ended(slurm, 9, 1)
    found = usage(slurm, "--by=gpu-type")
    hours = {"a100": 6, "v100": 3, "h100": 1, "unknown": 1, "none": 0}
    assert by(found, "gpu_type", "gpu_hours") == hours
    assert sum(by(found, "gpu_type", "cpu_hours").values()) == found["totals"]["cpu_hours"] == 12


def test_gpu_hours_are_absent_where_accounting_does_not_track_them(slurm):
    slurm.config["AccountingStorageTRES"] = "cpu,mem"
    add_ended(slurm, 9, 1, nodes="g1")
    found = usage(slurm)
    assert found["totals"]["gpu_hours"] is None
    assert any("AccountingStorageTRES" in note for note in found["notes"])


def test_the_user_with_idle_gpus_is_named_with_examples_and_advice(slurm):
    idle = [Step(cpu_seconds=HOUR, more_usage="gres/gpuutil=0,gres/gpumem=0")]
    busy = [Step(cpu_seconds=HOUR, more_usage="gres/gpuutil=190,gres/gpumem=9")]
    ids = [add_ended(slurm, 9, n, nodes="g1", gpus=2, steps=idle).id for n in (1, 4, 2, 3)]
    add_ended(slurm, 9, 8, nodes="g2", gpus=2, steps=busy, user="user2")
    (finding,) = usage(slurm)["findings"]
    assert (finding["cause"], finding["title"]) == ("idle_gpus", "user1 left 20.0 GPU hours unused")
    assert finding["jobs"] == [str(ids[place]) for place in (1, 3, 2)]
    assert "submit it without one" in finding["next_step"]


def test_the_hours_in_the_advice_are_those_of_the_table(slurm):
    """A job of one CPU cannot ask for fewer, but its idle hours count too."""
    add_ended(slurm, 9, 2, cpus=16, steps=[Step(cpu_seconds=2 * HOUR)])
    add_ended(slurm, 9, 8, cpus=1, steps=[Step(cpu_seconds=6 * HOUR)])
    found = usage(slurm, "--by=user")
    (idle,) = (each for each in found["findings"] if each["cause"] == "idle_cpus")
    assert by(found, "user", "unused_cpu_hours") == {"user1": 32}
    assert idle["title"] == "user1 left 32.0 CPU hours unused"
    assert "Of those, 30.0 CPU hours are from 1 job with idle CPUs." in idle["evidence"]


def test_steps_are_read_only_where_they_are_wanted(slurm):
    add_ended(slurm, 9, 1, steps=[Step(cpu_seconds=9)])
    assert usage(slurm, "--efficiency=none")["totals"]["unused_cpu_hours"] is None
    assert all(call.has("--allocations") for call in slurm.calls("sacct --delimiter"))


def test_of_many_runs_the_largest_are_measured_and_some_of_each_user(monkeypatch):
    monkeypatch.setattr(report, "MOST_CPUS", 30)
    totals = report.UsageSummary(Span(0, 9000), Surroundings(9000), {})
    size = Resources(cpus=1)
    for seconds in range(1, 2001):
        user = "rare" if seconds <= 3 else "busy"
        job = Job(seconds, "completed", user=user, resources=size, end_time=1 + seconds)
        totals.count([Accounted(job, (RunPart(1, 1 + seconds, seconds, size_of(size)),))])
    assert [each.job.id for each in totals.largest()] == [1, 2, 3, *range(1971, 2001)]


def test_csv_has_every_row_and_no_formula(slurm):
    for number in range(report.MOST_ROWS + 5):
        add_ended(slurm, 9, 1, account=f"=a{number}")
    text = run("usage", "--since=1d", "--csv", env=slurm.env).stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert {row["account"] for row in rows} == {f"'=a{n}" for n in range(report.MOST_ROWS + 5)}
    assert "and 5 more" in run("usage", "--since=1d", env=slurm.env).stdout
    empty = run("usage", "--since=1h", "--csv", env=slurm.env).stdout
    assert empty == text.splitlines(keepends=True)[0]


def test_without_accounting_it_has_the_controllers_jobs_and_says_so(slurm):
    slurm.config["AccountingStorageType"] = "accounting_storage/none"
    add_ended(slurm, 2, 2, cpus=4)
    found = usage(slurm)
    assert found["totals"]["cpu_hours"] == 8
    assert any("only the jobs that the controller has" in note for note in found["notes"])


@pytest.mark.parametrize("wrong", ["--by=colour", "--since=soon", "--user=-1"])
def test_a_wrong_option_gets_one_line(slurm, wrong):
    done = run("usage", wrong, env=slurm.env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_no_figures_come_from_a_part_of_the_range(slurm):
    slurm.fail("sacct --state", "Connection refused")
    done = run("usage", "--csv", env=slurm.env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Connection refused" in done.stderr
