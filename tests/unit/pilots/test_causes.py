"""The series of causes, from the command."""

import json

import pytest

from tests.lab.exporter import Exporter, once
from tests.support.workqueue import DATA, HEADERS, Server, listing, record

CAUSE = "workqueue_manager_cause_info"
LOGS = DATA.with_name("workflow-logs")
STALLED = {"owner": "user1", "workers_connected": 0, "workers_joined": 2, "workers_lost": 2}
STALLED |= {"tasks_failed": 0}


@pytest.fixture
def held_worker(slurm):
    slurm.add_job("PENDING", name="wqWorker", reason="JobHeldUser")
    return slurm


@pytest.fixture
def catalog():
    with Server(HEADERS + listing(record(**STALLED))) as server:
        yield f"--workqueue.catalog={server.address}"


@pytest.mark.parametrize(
    ("private", "cause"), [("none", "worker_jobs_pending"), ("jobs", "workers_lost")]
)
def test_private_jobs_are_no_evidence(held_worker, catalog, private, cause):
    held_worker.config["PrivateData"] = private
    assert once(catalog, env=held_worker.env).labels(CAUSE, "cause") == [cause]


def test_a_scrape_of_work_queue_alone_asks_slurm_nothing(held_worker, catalog):
    got = once(catalog, "--collect=workqueue", env=held_worker.env)
    assert (got.labels(CAUSE, "cause"), held_worker.calls("squeue")) == (["workers_lost"], [])


def test_a_slurm_that_is_down_leaves_the_managers_own_cause(held_worker, catalog):
    held_worker.fail("squeue")
    with Exporter(catalog, env=held_worker.env) as exporter:
        assert exporter.scrape().labels(CAUSE, "cause") == ["workers_lost"]


def test_metrics_adds_slurms_cause_to_a_manager_at_probe(held_worker):
    reply = json.dumps([record(**STALLED, tasks_on_workers=0, lastheardfrom=None)])
    with (
        Server(reply) as manager,
        Exporter("--workqueue.probe-manager", manager.address, env=held_worker.env) as exporter,
    ):
        probed = exporter.scrape(f"/probe?manager={manager.address}")
        assert probed.labels(CAUSE, "cause") == ["workers_lost"]
        assert exporter.scrape().labels(CAUSE, "cause") == ["worker_jobs_pending"]


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("wq-factory-evictions", ["tasks_failing", "tasks_outlast_workers"]),
        ("wq-workers-timed-out", ["tasks_failing", "workers_lost"]),
        ("vine-broken-library", ["library_failing"]),
    ],
)
def test_recorded_logs(name, causes):
    got = once("--workqueue.log", LOGS / f"{name}.transactions.log")
    assert got.labels(CAUSE, "cause") == causes
    assert not got.select("workqueue_time_to_finish_seconds")


@pytest.mark.parametrize(("waiting", "is_asked"), [(998, True), (999, False)])
def test_tasks_are_listed_only_where_they_are_few(waiting, is_asked):
    def reply(request):
        if request == "resources_status":
            return json.dumps([record(tasks_waiting=waiting, lastheardfrom=None)])
        return (DATA / f"7.16.4-wq-{request}.json").read_text()

    with Server(reply) as manager:
        got = once("--workqueue.manager", manager.address)
    assert ("task_status" in manager.requests) == is_asked
    assert got.labels("workqueue_oldest_task_seconds", "category") == ["long"][:is_asked]
    assert "sleep" not in got.text
