"""The logs of real runs give what the application itself received."""

import json
import shutil
import signal
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.lab import cctools, sandbox
from tests.lab.cctools import ENGINES, Catalog, Manager, Worker
from tests.lab.exporter import Exporter, once
from tests.lab.processes import Process, reserve_ports, wait_for

FRESH = "--refresh.min-interval=0s"
MAKEFLOW = "".join(
    f"{target}: {source}\n\t{command}\n"
    for target, source, command in (
        ("secret-a", "", "touch secret-a"),
        ("secret-b", "", "touch secret-b"),
        ("secret-c", "secret-a secret-b", "sh {folder}/hold && touch secret-c"),
        ("secret-d", "secret-c", "touch secret-d"),
    )
)


def start(folder, *command, catalog=None):
    as_user = sandbox.as_user(1, cctools.program(command[0]), *command[1:])
    return Process(as_user, env=cctools.environment(catalog), cwd=folder)


def result_name(result, exit_code):
    name = result.lower().replace(" ", "_")
    return "nonzero_exit" if name == "success" and exit_code else name


def by(got, metric, *labels):
    return {tuple(each[name] for name in labels): n for each, n in got.select(metric) if n}


def rules(got):
    return {state: n for (state,), n in by(got, "workqueue_workflow_rules", "state").items()}


@pytest.mark.parametrize("engine", ENGINES)
def test_results_by_category_equal_what_the_application_received(engine):
    folder = cctools.new_folder()
    script = shutil.copy(Path(cctools.__file__).with_name("cctools_logged.py"), folder)
    with (
        Exporter(f"--workqueue.log={folder}", FRESH) as exporter,
        start(folder, "python", script, engine) as application,
    ):
        port = wait_for((folder / "port").read_text)
        stalled = exporter.scrape_until(lambda got: got.value("workqueue_tasks_waiting"))
        with Worker(SimpleNamespace(engine=engine, port=port), cores=8, user=1):
            running = exporter.scrape_until(
                lambda got: got.value("workqueue_tasks_unfinished") == 1
            )
            (folder / "go").touch()
            assert application.wait(60) == 0, application.log
        got = exporter.scrape()
        pages = exporter.get("/")[2].decode() + exporter.log

    assert stalled.value("workqueue_workers_connected", user="user1") == 0
    assert running.labels("workqueue_oldest_task_seconds", "category") == ["held"]
    assert running.value("workqueue_oldest_task_seconds") > 0
    received = json.loads((folder / "received.json").read_text())
    wanted = Counter((category, result_name(*result)) for category, *result in received)
    assert len(wanted) >= 8
    assert by(got, "workqueue_task_results_total", "category", "result") == wanted
    successes = sum(count for (_, result), count in wanted.items() if result == "success")
    assert got.total("workqueue_task_run_seconds_count") == successes
    assert by(got, "workqueue_worker_task_results_total", "host", "outcome") == {
        ("127.0.0.1", "success"): successes,
        ("127.0.0.1", "failure"): len(received) - successes - 1,  # one expired in the queue
    }
    assert got.value("workqueue_task_exceeded_limit_seconds", category="slow") == 1
    assert got.value("workqueue_task_exceeded_use_seconds", category="slow") > 1
    assert got.value("workqueue_tasks_submitted_total") == len(received)
    assert got.value("workqueue_manager_reporting") == 0
    assert got.value("workqueue_end_time_seconds")
    assert got.total("hpc_exporter_records_skipped_total") == 0
    if engine == "taskvine":
        assert got.value("workqueue_libraries_sent_total") > 0
        assert got.value("workqueue_libraries_failed_total") == 0
    for text in (stalled.text, running.text, got.text, pages):
        assert "secret" not in text
        assert folder.name not in text
    got.assert_promtool_accepts()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_run_in_a_catalog_a_query_and_a_log_is_one_manager(engine):
    tasks = [{"command": "exit 3", "count": 2}, {"command": "true"}]
    with (
        Catalog() as catalog,
        Manager(engine, "named", catalog, tasks=tasks) as named,
        Manager(engine) as unnamed,
        Worker(named),
    ):
        own = named.wait_stats(tasks_done=3)
        catalog.wait_listed("named")
        logs = (f"--workqueue.log={each.folder}" for each in (named, unnamed))
        flags = [f"--workqueue.catalog={catalog.address}", *logs]
        for got in (once(*flags), once(*flags, f"--workqueue.manager={named.address}")):
            assert got.labels("workqueue_manager_info", "project") == ["", "named"]
            assert got.total("workqueue_task_results_total", project="named") == 3
            for name in ("tasks_submitted", "tasks_dispatched", "tasks_done", "workers_joined"):
                assert got.value(f"workqueue_{name}_total", project="named") == own[name]


def test_a_manager_that_is_killed_has_ended_with_its_tasks_unfinished():
    with (
        Manager(tasks=[{"count": 2}]) as manager,
        Exporter(f"--workqueue.log={manager.folder}", FRESH) as exporter,
    ):
        assert exporter.scrape().value("workqueue_manager_reporting") == 1
        manager.process.signal(signal.SIGKILL)
        got = exporter.scrape_until(lambda got: got.value("workqueue_end_time_seconds"))
    assert got.value("workqueue_manager_reporting") == 0
    assert got.value("workqueue_tasks_unfinished") == 2


@pytest.mark.parametrize(
    ("batch_system", "engine"), [("local", None), ("wq", "workqueue"), ("vine", "taskvine")]
)
def test_makeflows_rules_follow_its_progress(batch_system, engine):
    folder, port = cctools.new_folder(), reserve_ports(1)
    (folder / "secret.mf").write_text(MAKEFLOW.format(folder=folder))
    (folder / "hold").write_text(f"until test -e {folder}/go; do sleep 0.1; done")
    options = ["-T", batch_system, *(["-p", port] if engine else [])]
    with (
        Exporter(f"--workqueue.log={folder}", FRESH) as exporter,
        start(folder, "makeflow", *options, "secret.mf") as makeflow,
    ):
        workers = []
        if engine:  # Work Queue's log has no line for these first tasks
            got = exporter.scrape_until(lambda got: got.value("workqueue_tasks_waiting") == 2)
            assert rules(got) == {"running": 2, "waiting": 2}
            (manager,) = got.labels("workqueue_manager_info", "manager")
            assert got.labels("workqueue_workflow_info", "manager") == [manager]
            workers.append(Worker(SimpleNamespace(engine=engine, port=port), cores=2, user=1))
        try:
            held = {"completed": 2, "running": 1, "waiting": 1}
            got = exporter.scrape_until(lambda got: rules(got) == held)
            assert got.value("workqueue_workflow_reporting", user="user1") == 1
            (folder / "go").touch()
            assert makeflow.wait(60) == 0, makeflow.log
        finally:
            for worker in workers:
                worker.stop()
        got = exporter.scrape()
    assert rules(got) == {"completed": 4}
    assert got.labels("workqueue_workflow_info", "outcome") == ["completed"]
    assert got.total("workqueue_task_results_total", result="success") == (4 if engine else 0)
    assert got.total("hpc_exporter_records_skipped_total") == 0
    assert "secret" not in got.text


def has_one_task_left(got):
    received = got.total("workqueue_task_results_total")
    return received and received + 1 == got.value("workqueue_tasks_submitted_total")


@pytest.mark.parametrize("engine", ENGINES)
def test_logs_that_are_rotated_by_copytruncate_stay_one_run(engine):
    folder = cctools.new_folder()
    script = shutil.copy(Path(cctools.__file__).with_name("cctools_logged.py"), folder)
    with (
        Exporter(f"--workqueue.log={folder}", FRESH) as exporter,
        start(folder, "python", script, engine) as application,
    ):
        port = wait_for((folder / "port").read_text)
        with Worker(SimpleNamespace(engine=engine, port=port), cores=8, user=1):
            # A line that is written between the copy and the cut is lost, so all else must be over.
            exporter.scrape_until(has_one_task_left)
            for name in ("my.tr", "my.stats", "transactions", "performance"):
                for log in list(folder.rglob(name)):
                    shutil.copy(log, f"{log}.1")
                    log.write_bytes(b"")
            (folder / "go").touch()
            assert application.wait(60) == 0, application.log
        followed = exporter.scrape()
    received = json.loads((folder / "received.json").read_text())
    for got in (followed, once(f"--workqueue.log={folder}")):
        assert got.value("workqueue_manager_reporting", user="user1") == 0
        assert got.total("workqueue_task_results_total") == len(received)
        assert got.value("workqueue_tasks_submitted_total") == len(received)
        assert got.value("hpc_exporter_source_partial", source="log:1") == 0
