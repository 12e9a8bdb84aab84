"""`usage` against sreport and sacct, on five weeks of real accounting."""

import csv
import io
import json
from collections import Counter

import pytest

from tests.lab import history
from tests.lab.exporter import run
from tests.lab.history import DAY, HOUR, sreport
from tests.lab.rest import Rest


def usage(past, *arguments, **options):
    done = run("usage", *arguments, env=past.env, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def seconds_by(past, span, *labels):
    """The CPU and GPU seconds of each row of the CSV, in the form that `sreport` gives."""
    text = usage(past, *span, "--csv", "--efficiency=none", "--by", ",".join(labels))
    return {
        (row.get("account", ""), row.get("user", ""), tres): round(float(row[column]) * HOUR)
        for row in csv.DictReader(io.StringIO(text))
        for tres, column in (("cpu", "cpu_hours"), ("gres/gpu", "gpu_hours"))
        if float(row[column])
    }


def whole_time(past):
    return f"--since={past.history.since}", f"--until={past.history.until}"


def local(past, moment, form):
    return past.run("date", f"--date=@{moment}", f"+{form}")


@pytest.mark.parametrize(
    ("first_day", "last_day", "form"), [(32, 2, "%F"), (13, 11, "%F"), (3, 0.25, "%FT%H:00")]
)
def test_hours_equal_sreports_for_each_account_and_user(past, first_day, last_day, form):
    """The first two ranges have the change to summer time, and the last has the rare jobs."""
    ends = (int(past.history.until - days * DAY) for days in (first_day, last_day))
    start, end = (local(past, moment, form) for moment in ends)
    span, truth = (f"--since={start}", f"--until={end}"), sreport(past, start, end)
    del truth["root", "", "cpu"], truth["root", "", "gres/gpu"]
    assert seconds_by(past, span, "account") | seconds_by(past, span, "account", "user") == truth
    of_users = Counter()
    for (_, user, tres), seconds in truth.items():
        of_users["", user, tres] += seconds if user else 0
    assert seconds_by(past, span, "user") == +of_users


def test_an_account_stands_for_those_below_it(past):
    everything = usage(past, *whole_time(past), "--json", "--efficiency=none")
    science = usage(past, *whole_time(past), "--json", "--efficiency=none", "--account=Science")
    rows = {row["account"]: row for row in everything["rows"]}
    assert science["totals"]["cpu_hours"] == rows["science"]["cpu_hours"]
    assert {name: rows[name]["parent"] for name in history.PARENTS} == history.PARENTS
    own = sum(row["own_cpu_hours"] for row in rows.values())
    assert own == pytest.approx(everything["totals"]["cpu_hours"])


def test_unused_hours_failures_and_waits_are_those_of_sacct(past):
    fields = "CPUTimeRaw,TotalCPU,State,Eligible,Start,JobID"
    asked = ("sacct", "-nP", "-D", "--user=user7", "--starttime=now-40days", f"--format={fields}")
    printed = past.run(*asked, env={"SLURM_TIME_FORMAT": "%s"}).splitlines()
    jobs = [row for row in (line.split("|") for line in printed) if row[-1].isdecimal()]
    jobs = [row for row in jobs if int(row[-1]) < 9_000_000]

    def seconds(text):
        days, _, clock = text.rpartition("-")
        parts = enumerate(reversed(clock.split(":")))
        return int(days or 0) * DAY + sum(float(part) * 60**power for power, part in parts)

    report = usage(past, *whole_time(past), "--json", "--by=user")
    row = next(row for row in report["rows"] if row["user"] == "user7")
    unused = sum(int(held) - seconds(used) for held, used, *_ in jobs)
    assert row["unused_cpu_hours"] == pytest.approx(unused / HOUR, abs=0.001)
    assert (row["jobs"], row["cpu_measured_share"]) == (len(jobs), 1)
    assert row["failed_jobs"] == sum(job[2] in ("FAILED", "OUT_OF_MEMORY") for job in jobs)
    waited = sum(int(job[4]) - int(job[3]) for job in jobs)
    assert row["mean_wait_seconds"] == round(waited / len(jobs))

    (idle,) = (each for each in report["findings"] if each["cause"] == "idle_cpus")
    assert idle["title"].startswith("user7 left")
    assert set(idle["jobs"]) <= {job[-1] for job in jobs}
    assert any("of user11 failed" in each["title"] for each in report["findings"])
    assert usage(past, *whole_time(past), "--json", "--by=user", "--efficiency=all") == report


def test_slurmrestd_and_an_ordinary_account_get_the_same(past):
    expected = usage(past, *whole_time(past), "--json")
    assert usage(past, *whole_time(past), "--json", user=5) == expected
    if past.release >= "23.11":
        assert usage(past, *whole_time(past), "--json", *Rest(past).flags) == expected
