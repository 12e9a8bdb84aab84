import json

import pytest

from tests.support.workflow_logs import LOGS, read, series_of
from tests.support.workqueue import listing, listings

STUCK = LOGS / "makeflow-slurm-stuck.makeflowlog"
(RECORD,) = json.loads((LOGS / "makeflow-catalog-record.json").read_text())


def rules(got):
    return {labels["state"]: n for labels, n in got.select("workqueue_workflow_rules") if n}


def listed(*changes):
    return listings(listing(*(RECORD | each for each in changes)))


def test_a_stuck_workflow_tells_its_rules_and_the_job_that_it_waits_for():
    got = series_of(STUCK)
    assert rules(got) == {"completed": 39, "running": 1, "waiting": 8}
    assert got.value("workqueue_workflow_last_progress_time_seconds") == 1798900753.118516
    assert got.labels("workqueue_workflow_info", "workflow") == ["makeflow-20270102-143442-921532"]
    (rule,) = read(STUCK).workflows[0].running_rules
    assert (rule.number, rule.job_id, rule.time) == (36, "86", 1798900726.052744)


def test_a_quiet_log_does_not_prove_that_makeflow_lives():
    assert not series_of(STUCK).select("workqueue_workflow_reporting")
    assert series_of(STUCK, listings=listed({})).value("workqueue_workflow_reporting") == 1


def test_the_catalog_alone_tells_the_rules():
    got = series_of(listings=listed({}))
    assert rules(got) == {"completed": 8, "running": 4, "waiting": 36}
    assert got.value("workqueue_workflow_reporting", project="blast", user="user5") == 1
    assert not got.select("workqueue_workflow_last_progress_time_seconds")


def test_a_log_and_its_record_are_one_workflow():
    got = series_of(STUCK, listings=listed({}))
    assert got.value("workqueue_workflow_rules", project="blast", state="completed") == 39
    assert got.labels("workqueue_workflow_info", "batch_system") == ["slurm"]


@pytest.mark.parametrize("change", [{"waiting": 37}, {"time_started": "1798900487931603"}])
def test_another_workflows_record_is_not_joined(change):
    got = series_of(STUCK, listings=listed(change))
    assert got.labels("workqueue_workflow_info", "project") == ["", "blast"]


def test_a_second_run_continues_the_workflow(tmp_path):
    path, first = tmp_path / "log", STUCK.read_text() + "# ABORTED 1798900800000000\n"
    path.write_text(first)
    assert series_of(path).labels("workqueue_workflow_info", "outcome") == ["aborted"]
    path.write_text(first + "1798900900000000 36 0 86 9 0 39 0 0 48\n# STARTED 1798900900000100\n")
    got = series_of(path)
    assert rules(got) == {"completed": 39, "waiting": 9}
    assert read(path).workflows[0].reporting


def test_the_cap_on_workflows_is_shared_out_by_user():
    many = [{"time_started": str(1798900482931603 + n)} for n in range(1, 9)]
    got = series_of(listings=listed(*many, {"owner": "user6"}), max_managers=3)
    assert got.labels("workqueue_workflow_info", "user") == ["user5", "user5", "user6"]
    assert got.value("hpc_exporter_omitted") == 6


@pytest.mark.parametrize(("line_end", "file_end"), [("\n", ""), ("  \n", "\n"), (" \r\n", " ")])
def test_a_log_that_an_editor_has_saved(tmp_path, line_end, file_end):
    at = "1799102794361915"
    lines = [f"# STARTED {at}", f"# FILE {at} my output 1 0", f"{at} 0 1 7 0 1 0 0 0 1"]
    lines += [f"{at} 0 3 7 0 0 0 1 0 1", f"# FAILED {at}"]
    (tmp_path / "log").write_text(line_end.join(lines) + file_end)
    (workflow,) = read(tmp_path / "log").workflows
    assert (workflow.outcome, workflow.failed_rules[0].output) == ("failed", "my output")
