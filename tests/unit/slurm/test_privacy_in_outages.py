"""A failure proves nothing about PrivateData, and an old setting is not trusted."""

import json
import os
import re
from urllib.parse import quote

import pytest

from tests.lab.exporter import Exporter, run
from tests.support.stand_in import Reply, Step
from tests.support.workqueue import record

PATH = "/metrics?collect[]=queue"
HELD = "slurm_allocated_cpu_seconds_total"
NO_HOLD = "--slurm.new-counter-hold=0s"
OLD, NEW = "24.11.5", "26.05.3"
ROOT = pytest.param(
    NEW, "root", marks=pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as nobody")
)
each_way = pytest.mark.parametrize(("release", "account"), [(OLD, "slurm"), (NEW, "user9"), ROOT])


@pytest.fixture
def cluster(slurm, release, account):
    slurm.config["SLURM_VERSION"], slurm.account = release, account
    return slurm


def users_later(slurm, exporter, seconds=61):
    slurm.clock.advance(seconds)
    return exporter.scrape(PATH).labels(HELD, "user")


def stop_slurmdbd(slurm):
    slurm.fail("sacct", "Problem talking to the database: Connection refused")
    slurm.fail("sacctmgr", "Connection refused")
    slurm.answer("sacctmgr config", lambda call: slurm.usual(call).partition("SlurmDBD")[0])


def set_backlog(slurm, size):
    line = f"DBD Agent queue size: {size}"
    slurm.texts["sdiag"] = re.sub("DBD Agent queue size:.*", line, slurm.texts["sdiag"])


def keep_from_accounting(slurm, job):
    def without_it(call):
        rows = slurm.usual(call).splitlines(keepends=True)
        return "".join(row for row in rows if not row.startswith(f"{job.id}|"))

    slurm.answer("sacct --format=JobID,UID", without_it)


@each_way
def test_names_last_through_an_outage_and_its_backlog(cluster):
    first = cluster.add_job()
    with Exporter(NO_HOLD, env=cluster.env) as exporter:
        assert users_later(cluster, exporter, 0) == ["user1"]
        cluster.end_job(first)
        cluster.purge()
        stop_slurmdbd(cluster)
        unsent = cluster.add_job(user="user2")
        set_backlog(cluster, 5)
        for _ in range(3):
            assert users_later(cluster, exporter) == ["user1", "user2"]
        cluster.restore()
        keep_from_accounting(cluster, unsent)
        for _ in range(3):
            assert users_later(cluster, exporter, 3600) == ["user1", "user2"]


@each_way
def test_a_start_in_an_outage_leaves_counters_out_and_loses_nothing(cluster):
    job = cluster.add_job(start=cluster.clock.now() - 7200, cpus=1)
    stop_slurmdbd(cluster)
    set_backlog(cluster, 5)
    with Exporter(env=cluster.env) as exporter:
        for _ in range(3):
            assert users_later(cluster, exporter) == []
        cluster.restore()
        if cluster.config["SLURM_VERSION"] == NEW:
            keep_from_accounting(cluster, job)
            for _ in range(3):
                assert users_later(cluster, exporter) == []
            cluster.restore()
        cluster.clock.advance(61)
        assert exporter.scrape(PATH).value(HELD, user="user1") == 0  # so increase() sees it all
        cluster.clock.advance(200)
        assert exporter.scrape(PATH).value(HELD, user="user1") > 2 * 61 + 61 + 199


@each_way
def test_a_long_outage_ends_the_trust_and_moves_no_counter(cluster):
    cluster.add_job()
    with Exporter(env=cluster.env) as exporter:
        assert users_later(cluster, exporter, 0) == ["user1"]
        stop_slurmdbd(cluster)
        assert users_later(cluster, exporter, 301) == []
        cluster.restore()
        assert users_later(cluster, exporter) == ["user1"]


@each_way
def test_what_was_private_stays_under_no_name_in_an_outage(cluster):
    cluster.database_config["PrivateData"] = "jobs"
    cluster.add_job()
    with Exporter(env=cluster.env) as exporter:
        users_later(cluster, exporter, 0)
        assert users_later(cluster, exporter) == [""]
        stop_slurmdbd(cluster)
        assert users_later(cluster, exporter, 3600) == [""]


def test_a_job_that_only_seems_old_by_our_clock_proves_nothing(slurm):
    slurm.account = "user9"
    keep_from_accounting(slurm, slurm.add_job(start=slurm.clock.now() - 3600))
    with Exporter(env=slurm.env) as exporter:
        assert users_later(slurm, exporter, 0) == []
        slurm.restore()
        assert users_later(slurm, exporter, 11) == ["user1"]


@pytest.mark.parametrize(("release", "account"), [ROOT])
def test_root_does_not_take_a_refusal_of_nobody_for_an_answer(cluster):
    cluster.add_job()
    with Exporter(env=cluster.env) as exporter:
        assert users_later(cluster, exporter, 0) == ["user1"]
        cluster.answer("sacct", lambda call: Reply("", "refused\n", 1) if call.uid else None)
        assert [users_later(cluster, exporter) for _ in range(4)] == [[]] * 4
    with Exporter(env=cluster.env) as exporter:  # it has never been able to tell
        assert [users_later(cluster, exporter) for _ in range(3)] == [[], [], [""]]


@each_way
@pytest.mark.parametrize("fault", [None, "hang", "fail"])
@pytest.mark.parametrize("path", ["/job/1", "/probe?job=1"])
def test_an_old_setting_of_slurmdbd_shows_no_job(cluster, fault, path):
    cluster.end_job(cluster.add_job(name="secretjob", user="user9", steps=[Step()]), "FAILED")
    cluster.end_job(cluster.add_job())
    cluster.purge()
    with Exporter("--refresh.min-interval=10m", env=cluster.env) as exporter:
        assert b"secretjob" in exporter.get(path)[2]
        cluster.database_config["PrivateData"] = "jobs"
        if fault:
            getattr(cluster, fault)("sacctmgr")
        cluster.clock.advance(100)
        status, _, body = exporter.get(path)
    assert b"secretjob" not in body
    if fault and path == "/job/1":
        assert status == 503  # and not that there is no such job


@pytest.mark.parametrize("path", ["/metrics", "/probe?job=1", "/job/1", "/"])
@pytest.mark.parametrize(("flags", "age"), [((), 45), (("--refresh.min-interval=10m",), 100)])
def test_an_old_setting_of_the_controller_shows_no_job(slurm, path, flags, age):
    slurm.add_job(name="secretjob")
    soon = {"X-Prometheus-Scrape-Timeout-Seconds": "3"}

    def slowly(call):
        call.caller_left(timeout=1.3)

    with Exporter(*flags, env=slurm.env) as exporter:
        assert b"secretjob" in exporter.get(path)[2]
        slurm.config["PrivateData"] = "jobs"
        slurm.answer("scontrol config", slowly)
        slurm.clock.advance(age)
        assert b"secretjob" not in exporter.get(path, soon)[2]


@pytest.mark.parametrize(("shown", "uid"), [("User9", 30009), ("USER9", 1)])
def test_ones_own_job_under_another_spelling_is_no_witness(slurm, shown, uid):
    slurm.account, slurm.database_config["PrivateData"] = "user9", "jobs"
    slurm.add_job(user="user9", fields={"User": shown, "UID": uid})
    with Exporter(env=slurm.env) as exporter:
        assert exporter.scrape(PATH).value("hpc_exporter_withheld", collector="queue") == 1


def test_the_status_command_gives_accounting_only_the_time_that_is_set(slurm):
    slurm.end_job(slurm.add_job(), "FAILED")
    slurm.hang("sacct")
    done = run("status", "--refresh.timeout=1s", "--json", env=slurm.env, timeout=30)
    assert "no answer within 1s" in done.stdout


def test_hours_count_once_when_private_data_is_set_and_taken_back(slurm):
    slurm.account, slurm.config["SLURM_VERSION"] = "slurm", OLD
    with Exporter(env=slurm.env) as exporter:
        exporter.scrape(PATH)
        slurm.clock.advance(2)
        job, first, last = slurm.add_job(cpus=10), {}, {}
        for step, words in enumerate(["none"] * 4 + ["jobs"] * 4 + ["none"] * 5):
            slurm.config["PrivateData"] = words
            if step == 9:
                slurm.end_job(job, end=job.start + 900)
            slurm.clock.advance(100)
            for labels, value in exporter.scrape(PATH).select(HELD):
                first.setdefault(labels["user"], value)
                last[labels["user"]] = value
    assert first == {"user1": 0, "": 0}
    assert sum(last.values()) == 9000


@pytest.mark.parametrize("is_one_persons", [False, True])
def test_no_counter_names_a_job_that_only_private_accounting_told_of(
    slurm, tmp_path, is_one_persons
):
    slurm.account, slurm.config["SLURM_VERSION"] = "slurm", OLD
    slurm.database_config["PrivateData"] = "jobs"
    (catalog := tmp_path / "catalog.json").write_text("[]")
    flags = [NO_HOLD, f"--workqueue.file={catalog}", *["--slurm.user=user7"] * is_one_persons]
    with Exporter(*flags, env=slurm.env) as exporter:
        exporter.scrape()
        slurm.clock.advance(2)
        job = slurm.add_job(user="user7", account="secret", qos="secret", name="wqWorker-secret")
        slurm.end_job(job, "FAILED", end=job.start + 5)
        slurm.purge()
        for _ in range(3):
            slurm.clock.advance(61)
            got = exporter.scrape()
        assert b"secret" not in exporter.get("/metrics")[2]
    for name, labels in {
        "slurm_jobs_ended_total": {"state": "failed", "account": ""},
        "slurm_queue_wait_seconds_count": {"qos": ""},
        "slurm_ended_job_runtime_seconds_count": {},
        "slurm_node_jobs_ended_total": {"outcome": "failed"},
        "workqueue_pilot_jobs_ended_total": {"state": "failed", "user": "", "project": ""},
    }.items():
        found = [value for _, value in got.select(name, **labels)]
        assert found == ([] if is_one_persons else [1]), name


def test_a_users_requests_count_once_when_private_data_is_set_and_taken_back(slurm):
    slurm.account, sdiag = "slurm", slurm.texts["sdiag"]
    by_user = "Remote Procedure Call statistics by user\n"
    seen = {"slurm_controller_user_requests_total": {}}
    seen["slurm_controller_user_request_seconds_total"] = {}
    with Exporter(env=slurm.env) as exporter:
        for step, words in enumerate(["none"] * 2 + ["users"] * 3 + ["none"] * 2, 1):
            row = f"\tann ( 31000) count:{step} ave_time:1000000 total_time:{step}000000\n"
            slurm.texts["sdiag"] = sdiag.replace(by_user, by_user + row)
            slurm.config["PrivateData"] = words
            slurm.clock.advance(100)
            got = exporter.scrape("/metrics?collect[]=scheduler")
            assert got.total("slurm_controller_requests_total") > 0
            for name, series in seen.items():
                for labels, value in got.select(name):
                    series.setdefault(labels["user"], []).append(value)
    for series in seen.values():
        assert series["ann"] == [1, 2, 6, 7]
        assert sum(values[-1] - values[0] for values in series.values()) == 6


@pytest.mark.parametrize(
    ("words", "cause", "owner"),
    [("none", "workers_timed_out", "user7"), ("jobs", "workers_lost", "")],
)
def test_a_worker_job_that_only_private_accounting_told_of_explains_no_run(
    slurm, tmp_path, words, cause, owner
):
    slurm.account, slurm.config["SLURM_VERSION"] = "slurm", OLD
    slurm.database_config["PrivateData"] = words
    alone = {"workers_connected": 0, "tasks_on_workers": 0, "tasks_failed": 0}
    alone |= {"workers_joined": 4, "workers_lost": 4, "tasks_dispatched": 11}
    manager = record(owner="user7", project="fit", starttime=slurm.clock.now() - 60, **alone)
    (catalog := tmp_path / "catalog.json").write_text(json.dumps([manager]))
    with Exporter(NO_HOLD, f"--workqueue.file={catalog}", env=slurm.env) as exporter:
        exporter.scrape()
        slurm.clock.advance(2)
        job = slurm.add_job(id=987654, user="user7", name="wqWorker-fit")
        slurm.end_job(job, "TIMEOUT", end=job.start + 5)
        slurm.purge()
        for _ in range(3):
            slurm.clock.advance(61)
            got = exporter.scrape()
        name = got.labels("workqueue_manager_info", "manager")[0]
        pages = b"".join(exporter.get(path)[2] for path in ("/", f"/manager/{quote(name)}"))
    assert got.labels("workqueue_manager_cause_info", "cause") == [cause]
    assert got.value("workqueue_pilot_jobs_ended_total", user=owner, state="timeout") == 1
    assert set(got.labels("workqueue_pilot_jobs_ended_total", "user")) == {owner}
    assert (b"987654" in pages) == bool(owner)
