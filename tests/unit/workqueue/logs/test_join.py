import os
import shutil

import pytest

from exporter.workqueue.logs.files import user_name
from exporter.workqueue.logs.join import Joiner
from tests.support.workflow_logs import LOGS, NOW, Log, roster_of, series_of, task
from tests.support.workqueue import listing, listings, record
from tests.support.workqueue_runs import codes, explained

pytestmark = pytest.mark.usefixtures("stopped_clock")

START = NOW - 30.5
ME = user_name(os.getuid())
COLUMNS = "# timestamp workers_connected workers_joined tasks_waiting tasks_submitted manager_load"


def listed(*changes):
    own = {"owner": ME, "starttime": int(START), "time_when_started": int(START * 1e6)}
    own |= {"project": "named", "port": 9123, "tasks_dispatched": 0, "working_dir": "/elsewhere"}
    return listings(listing(*(record(**own | each) for each in changes)))


def with_logs(roster):
    return sorted((each.project, each.log is not None) for each in roster.managers)


def test_a_run_that_only_its_logs_show_has_the_ordinary_series():
    paths = LOGS.glob("wq-workers-timed-out.*")
    for got in (series_of(*paths), series_of(LOGS / "wq-workers-timed-out.*")):
        assert got.labels("workqueue_manager_info", "manager") == ["run-20270102-143437-999851"]
        assert got.value("workqueue_tasks_waiting") == 96
        assert got.value("workqueue_workers_connected") == 0
        assert got.value("workqueue_category_tasks_waiting", category="fit") == 90
        assert got.value("workqueue_execute_seconds_total") == 10.553982


def test_logs_of_runs_that_began_in_the_same_second_pair_rightly(tmp_path):
    shutil.copytree(LOGS, tmp_path / "copy")
    managers = roster_of(LOGS, tmp_path).managers
    pairs = {(m.figures.tasks_submitted, m.figures.time_workers_execute) for m in managers}
    paired = {(8, 77.540059), (100, 10.553982), (10, 0), (50, 50.887866)}
    assert (len(managers), pairs) == (7, paired | {(12, None)})  # three have no performance log


@pytest.mark.parametrize(
    ("delay", "changes", "is_one"),
    [
        (0.001, [{}], True),
        (0.05, [{"working_dir": "HERE"}], True),
        (0.05, [{}], False),
        (0.5, [{"working_dir": "HERE"}], False),
        (-0.001, [{}], False),
        (0.001, [{"owner": "someone"}], False),
        (0.001, [{"type": "vine_manager"}], False),
        (0.001, [{"time_when_started": None}], False),
        (0.001, [{}, {"port": 9124}], False),
    ],
)
def test_a_log_joins_a_manager_only_on_evidence(tmp_path, delay, changes, is_one):
    log = Log(tmp_path / "log", start=START + delay).begin()
    changes = [{k: str(tmp_path) if v == "HERE" else v for k, v in c.items()} for c in changes]
    apart = [("", True), *[("named", False)] * len(changes)]
    roster = roster_of(log.path, listings=listed(*changes))
    assert with_logs(roster) == ([("named", True)] if is_one else apart)


@pytest.mark.parametrize(("port", "is_one"), [(9123, True), (9124, False)])
def test_taskvines_debug_log_tells_the_port(tmp_path, port, is_one):
    log = Log(tmp_path / "transactions", start=START + 0.001)
    log.write(f"MANAGER {log.pid} START 0")
    (tmp_path / "debug").write_text(f"x[{log.pid}]vine: Manager is listening on port {port}.\n")
    roster = roster_of(log.path, listings=listed({"type": "vine_manager"}))
    assert (len(roster.managers) == 1) == is_one


def test_a_joined_run_has_the_logs_figures_and_keeps_its_name_without_the_catalog(tmp_path):
    log, joiner = Log(tmp_path / "log", start=START + 0.001).begin().write(task(1)[0]), Joiner()
    (before,) = roster_of(log.path, listings=listed({"tasks_waiting": 77}), joiner=joiner).managers
    assert (before.name, before.numbers["tasks_waiting"]) == ("host1:9123", 1)
    log.write(*task(1)[1:], "MANAGER END")
    (after,) = roster_of(log.path, joiner=joiner).managers
    assert (after.name, after.project, after.reporting) == ("host1:9123", "named", False)
    assert after.numbers["tasks_unfinished"] == 0

    successor = listed({"starttime": int(START) + 20, "time_when_started": None})
    names = [each.name for each in roster_of(log.path, listings=successor, joiner=joiner).managers]
    assert len(set(names)) == 2


def test_a_log_that_stopped_growing_does_not_hide_the_managers_figures(tmp_path):
    log = Log(tmp_path / "log", start=START + 0.001).begin().write(task(1)[0])
    later = listed({"tasks_dispatched": 5, "tasks_waiting": 9, "lastheardfrom": int(START) + 200})
    (manager,) = roster_of(log.path, listings=later).managers
    assert manager.numbers["tasks_waiting"] == 9


def test_tasks_submitted_before_the_log_began_are_counted_or_the_queue_is_absent(tmp_path):
    log = Log(tmp_path / "Makeflow.wqlog.tr", start=START).begin().write(*task(1)[1:], task(4)[0])
    (tmp_path / "Makeflow.wqlog").write_text(f"{COLUMNS}\n{int(START * 1e6)} 0 0 3 3 0.0\n")
    got = series_of(tmp_path)
    assert (
        got.value("workqueue_tasks_waiting") == got.total("workqueue_category_tasks_waiting") == 3
    )
    assert got.value("workqueue_tasks_submitted_total") == 4
    assert not series_of(log.path).select("workqueue_tasks_waiting")


def test_a_performance_log_with_two_runs(tmp_path):
    stamp = int(START * 1e6)
    rows = [COLUMNS, f"{stamp} 0 0 0 0 0", f"{stamp + 1} 1 1 5 5 0", COLUMNS]
    (tmp_path / "log").write_text("\n".join([*rows, f"{stamp + 9} 0 0 2 2 0", "17 3", ""]))
    managers = roster_of(tmp_path).managers
    assert {(m.numbers["tasks_waiting"], m.reporting) for m in managers} == {(5, False), (2, True)}


def test_caps_hold_and_keep_the_failing_host(tmp_path):
    log = Log(tmp_path / "log", start=START).write("MANAGER START")
    for number in range(5):
        worker, result = f"10.0.1.{number}:1", f"SUCCESS  {127 if number == 4 else 0} "
        log.write(f"WORKER w{number} {worker}  CONNECTION", *task(number, "a", result, worker))
    got = series_of(log.path, max_worker_hosts=1)
    assert got.labels("workqueue_worker_task_results_total", "host") == ["10.0.1.4"] * 2
    assert got.value("hpc_exporter_omitted") == 4
    assert sum(map(len, series_of(log.path, max_series=50).series.values())) <= 51


@pytest.mark.parametrize(("quiet", "reporting"), [(30, 1), (400, None)])
def test_a_quiet_log_does_not_prove_that_its_manager_lives(tmp_path, quiet, reporting):
    log = Log(tmp_path / "log", start=NOW - quiet).begin().write(task(1)[0])
    assert series_of(log.path).value("workqueue_manager_reporting") == reporting


@pytest.mark.parametrize("delay", [0.2, 3, 25])
def test_no_total_counts_a_log_beside_the_manager_that_it_may_belong_to(tmp_path, delay):
    log = Log(tmp_path / "log", start=START + delay).begin().write(*task(1), task(2)[0])
    got = series_of(log.path, listings=listed({"tasks_waiting": 1, "workers_joined": 1}))
    assert got.labels("workqueue_manager_info", "manager") == ["host1:9123"]
    assert got.total("workqueue_tasks_waiting") == got.total("workqueue_workers_joined_total") == 1
    assert got.total("workqueue_task_results_total") == 1  # which only the log has


@pytest.mark.parametrize(
    "other", [{"owner": "someone"}, {"type": "vine_manager"}, {"time_when_started": 10**15}]
)
def test_a_log_that_cannot_be_the_managers_counts(tmp_path, other):
    log = Log(tmp_path / "log", start=START + 3).begin().write(task(1)[0])
    got = series_of(log.path, listings=listed({"tasks_waiting": 5} | other))
    assert got.total("workqueue_tasks_waiting") == 6


def test_a_second_log_is_another_run_once_the_manager_has_its_own(tmp_path):
    for name, delay in (("own", 0.001), ("other", 3)):
        Log(tmp_path / name, start=START + delay).begin().write(task(1)[0])
    assert series_of(tmp_path, listings=listed({})).total("workqueue_tasks_waiting") == 2


def test_a_missed_join_is_made_when_a_report_has_the_logs_counts(tmp_path):
    log, joiner = Log(tmp_path / "log", start=START + 3).begin().write(*task(1)), Joiner()
    here = {"working_dir": str(tmp_path)}
    first = roster_of(log.path, listings=listed(here), joiner=joiner)
    assert [each.may_repeat for each in first.managers] == ["", "host1:9123"]
    names = ("tasks_submitted", "tasks_dispatched", "tasks_done", "workers_joined")
    later = roster_of(log.path, listings=listed(here | dict.fromkeys(names, 1)), joiner=joiner)
    assert with_logs(later) == [("named", True)]


def test_a_performance_log_that_was_not_paired_does_not_count_again(tmp_path):
    Log(tmp_path / "a" / "log", start=START).begin().write(task(1)[0])
    (tmp_path / "figures").write_text(f"{COLUMNS}\n{int((START + 1) * 1e6)} 1 1 1 1 0.0\n")
    got = series_of(tmp_path / "a" / "log", tmp_path / "figures")
    assert got.total("workqueue_tasks_waiting") == 1


@pytest.mark.parametrize(("workers", "expected"), [(0, []), (1, ["no_worker_fits"])])
def test_a_report_from_before_the_workers_came_says_nothing_of_their_size(
    tmp_path, workers, expected
):
    log = Log(tmp_path / "log", start=START + 0.001).begin().write(task(1)[0])
    report = {"categories": [{"category": "fit", "tasks_waiting": 1, "workers_able": 0}]}
    report |= {"workers_connected": workers, "workers_joined": workers}
    (found,) = explained(roster_of(log.path, listings=listed(report)), START + 30).managers
    assert codes(found) == expected
    assert found.run.reported.figures.workers_connected == workers
    assert found.run.figures.workers_connected == 1


def test_recovery_tasks_leave_a_logs_count_without_taking_it_back(tmp_path):
    def submitted(recovery):
        report = listed({"type": "vine_manager", "tasks_recovery": recovery})
        (run,) = roster_of(log.path, listings=report, joiner=joiner).managers
        return run.figures.tasks_submitted

    log, joiner = Log(tmp_path / "transactions", start=START + 0.001), Joiner()
    ready = [f"TASK {n} READY fit FIRST_RESOURCES 1 {{}}" for n in range(1, 7)]
    log.write(f"MANAGER {log.pid} START 0", *ready[:4])
    assert (submitted(1), submitted(2)) == (3, 3)
    log.write(*ready[4:])
    assert submitted(2) == 4
