"""A run is a problem by its symptoms, and the figures of its report agree with each other."""

import json
import os
import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

from exporter.pilots.runs import RunReports
from exporter.reports import as_json, run
from exporter.workqueue.causes.diagnosis import BatchJobs, Explainer
from exporter.workqueue.model import BatchJob
from tests.support.workflow_logs import LOGS, Log, app, parsl_line, read, roster_of, task
from tests.support.workqueue import record
from tests.support.workqueue_runs import OK, START, Play, codes, explained, listed

SMALL = '{"memory":[500,"MB"],"disk":[500,"MB"],"cores":[2,"cores"]}'
LARGE = SMALL.replace("[2,", "[32,")


def shown(diagnosis):
    (view,) = run.runs_of(RunReports([diagnosis], [], {}))
    return json.loads(as_json.render(run.report(view)))


def of_logs(*paths):
    (diagnosis,) = explained(roster_of(*paths), time.time()).managers
    return diagnosis


def recorded(name):
    return of_logs(*sorted(LOGS.glob(f"{name}.*")))


def with_worker(play, size=SMALL, at=0):
    worker = play.connect(at=at)
    play.note(at, f"WORKER w{worker} RESOURCES {size}")
    return worker


def asking(play, number, cores, at=0):
    play.note(at, f'TASK {number} WAITING fit FIRST_RESOURCES {{"cores":[{cores},"cores"]}}')


def test_one_failed_task_is_in_the_headline_and_stays_after_the_end():
    play = Play()
    worker, (*good, bad) = play.connect(), play.submit(17)
    play.work(good, [worker], 1)
    play.run(bad, worker, 20, 1, "SUCCESS  3  {} {}")
    play.note(30, "MANAGER END")
    for at, state in ((25, "idle"), (9000, "failed")):
        got = shown(play.report(at))
        assert (got["state"], got["verdict"]) == (state, "1 of 17 tasks failed.")
        assert "failed (task 17), with exit code 3." in got["evidence"]
        assert got["progress"]["done"] == {"count": 16, "of": 17}


def test_a_run_that_ends_early_has_each_task_in_one_cell():
    play = Play()
    worker, tasks = play.connect(), play.submit(100)
    play.work(tasks[:4], [worker], 1)
    play.note(5, f"TASK {tasks[4]} CANCELED")
    play.run(tasks[5], worker, 5)
    play.run(tasks[6], worker, 5)
    play.note(6, f"TASK {tasks[6]} WAITING_RETRIEVAL {worker}")
    (row,) = shown(play.report(7))["categories"]
    cells = ("tasks_waiting", "tasks_running", "uncollected", "succeeded", "cancelled")
    assert [row[each] for each in cells] == [93, 1, 1, 4, 1]
    play.leave(worker, 8, "EXPLICIT")
    play.note(8, "MANAGER END")
    got = play.report(9000)
    assert (got.state, codes(got)) == ("aborted", ["work_undone"])
    assert shown(got)["verdict"] == "The run ended with 95 of 100 tasks unfinished."
    assert not shown(got)["evidence"]  # which would say the same


def test_tasks_that_fit_no_worker_until_a_large_one_comes():
    play = Play()
    asking(play, 1, 8)
    with_worker(play)
    play.run(1, with_worker(play, LARGE, at=200), 200)
    assert codes(play.report(30)) == codes(play.report(201)) == []
    got = play.report(100)
    assert (got.state, codes(got)) == ("stalled", ["no_worker_fits"])
    assert got.causes[0].evidence.endswith("needs 8 cores, and the largest worker has 2 cores.")


def test_a_standstill_without_a_known_cause_is_a_problem():
    play = Play()
    asking(play, 1, 1)
    with_worker(play, at=50)
    assert codes(play.report(100)) == []
    got = play.report(140)
    assert (got.state, codes(got)) == ("stalled", ["no_progress"])
    assert "The cause is not known." in got.causes[0].evidence


def test_a_standstill_stays_after_the_end():
    play = Play()
    asking(play, 1, 1)
    play.leave(with_worker(play), 150, "EXPLICIT")
    play.note(150, "MANAGER END")
    got = play.report(9000)
    assert codes(got) == ["no_progress", "work_undone"]
    assert got.causes[0].evidence.startswith("For 2 min 30 s, no task started or ended")


def test_lost_workers_may_be_replaced_within_the_stall_time():
    play = Play()
    worker, (first, _) = play.connect(), play.submit(2)
    play.run(first, worker, 1)
    play.leave(worker, 500)
    play.requeue(first, 500)
    found = [(got.state, got.causes[0].severity) for got in map(play.report, (520, 590))]
    assert found == [("waiting", "info"), ("stalled", "warning")]


@pytest.mark.parametrize(
    ("running", "first_seconds", "expected"), [(1, 2, ["no_progress"]), (2, 2, []), (1, 30, [])]
)
def test_an_application_that_stops_calling_wait_leaves_room_unused(
    running, first_seconds, expected
):
    play, half = Play(), SMALL.replace("[500,", "[250,").replace("[2,", "[1,")
    worker, (first, *others) = with_worker(play), play.submit(9)
    for each in (first, *others[:running]):
        play.note(0, f"TASK {each} RUNNING {worker}  FIRST_RESOURCES {half}")
    play.note(first_seconds, f"TASK {first} RETRIEVED {OK}")
    play.note(first_seconds, f"TASK {first} DONE {OK}")
    assert (codes(play.report(60)), codes(play.report(120))) == ([], expected)


@pytest.mark.parametrize(
    ("joined", "gpus", "ending"),
    [
        (1, 0, "needs 1 GPU, and the largest worker has 0 GPUs."),
        (1, 1, "whether a worker has any."),
        (0, 0, "whether a worker has any."),
    ],
)
def test_the_performance_log_tells_that_no_worker_has_a_gpu(tmp_path, joined, gpus, ending):
    log = Log(tmp_path / "my.tr", start=(start := time.time() - 100)).begin()
    log.write(f"WORKER worker-1 RESOURCES {SMALL}")
    log.write('TASK 1 WAITING fit FIRST_RESOURCES {"gpus":[1,"gpus"]}')
    header = "# timestamp workers_connected workers_joined total_cores total_gpus tasks_waiting"
    rows = [f"{start * 1e6:.0f} 0 0 0 0 0", f"{log.time * 1e6:.0f} {joined} {joined} 2 {gpus} 1"]
    (tmp_path / "my.stats").write_text("\n".join([header, *rows, ""]))
    assert of_logs(tmp_path).causes[0].evidence.endswith(ending)


def test_a_task_without_its_output_keeps_its_exit_code():
    play = Play()
    play.work(play.submit(1), [play.connect()], 1, result="OUTPUT_MISS  7  {} {}")
    evidence = play.report(5).causes[0].evidence
    assert evidence.endswith("with exit code 7 and the result output_miss.")


def test_the_tries_of_a_rule_are_not_told_as_tasks(tmp_path):
    log = Log(tmp_path / "flow.wqlog.tr").begin()
    at, failed = f"{log.time * 1e6:.0f}", "OUTPUT_MISS  7  {} {}"
    log.write(*task(1, result=failed)[1:], *task(2, result=failed), *task(3, result=failed))
    (tmp_path / "flow.makeflowlog").write_text(f"# STARTED {at}\n{at} 0 3 3 0 0 0 1 0 1\n")
    (tmp_path / "flow.wqlog").write_text(f"# timestamp workers_connected tasks_waiting\n{at} 0 1\n")
    (cause,) = of_logs(tmp_path).causes
    assert cause.evidence.startswith("3 tries of its rules failed, all with exit code 7")


def calls_left(**changes):
    """Four tasks have ended, and a function call waits for a library that fits no worker."""
    counts = dict.fromkeys(("tasks_on_workers", "tasks_running", "tasks_failed"), 0)
    counts |= dict.fromkeys(("tasks_cancelled", "tasks_total_cores", "tasks_total_memory"), 0)
    counts |= {"tasks_submitted": 5, "tasks_waiting": 1, "tasks_dispatched": 4, "tasks_done": 4}
    counts |= {"time_polling": 90 * 10**6, "time_workers_execute": 4 * 10**6}
    rows = [{"category": "fit", "tasks_done": 4}, {"category": "calls", "tasks_done": 0}]
    rows[1] |= {"tasks_waiting": 1}
    whole = record(type="vine_manager", categories=rows, lastheardfrom=START, **counts)
    return listed(whole | changes)


@pytest.mark.parametrize(
    ("is_queried", "changes", "expected"),
    [
        (True, {}, ["warning"]),
        (False, {}, ["info"]),
        (True, {"time_polling": 20 * 10**6}, []),
        (True, {"categories": [{"category": "fit", "tasks_done": 4, "tasks_waiting": 1}]}, []),
    ],
)
def test_one_report_of_tasks_that_are_left_behind(is_queried, changes, expected):
    roster = calls_left(**changes)
    roster = replace(roster, managers=[replace(roster.managers[0], is_queried=is_queried)])
    assert [each.severity for each in explained(roster, START).managers[0].causes] == expected


def test_a_watch_needs_no_more_records_than_a_new_command():
    explainer, nothing = Explainer(), {"tasks_dispatched": 0, "tasks_done": 0, "tasks_waiting": 5}
    nothing |= {"categories": [], "starttime": START - 60, "time_application": 0}
    alone = {"lastheardfrom": START - 60, "workers_connected": 0, "workers_joined": 0}
    first = calls_left(**nothing, **alone)
    assert codes(explained(first, START - 60, explainer).managers[0]) == []
    (got,) = explained(calls_left(**nothing), START, explainer).managers
    assert (got.state, codes(got)) == ("stalled", ["no_progress"])


@pytest.mark.parametrize(
    ("loads", "interchange", "expected"),
    [
        ({0: (3, "1/0")}, "Bound to port 54404", ["no_worker_yet"]),
        ({0: (3, "0/0"), 95: (3, "0/0")}, "Bound to port 54404", ["no_worker_yet"]),
        ({0: (3, "1/0")}, "Bound to port 54404\nRegistration info for manager b'57'", []),
        ({0: (3, "1/0")}, "", []),
        ({0: (3, "0/1")}, "Bound to port 54404", []),
        ({0: (3, "0/0"), 95: (3, "1/0")}, "Bound to port 54404", []),
        ({0: (3, "1/0"), 95: (0, "1/0")}, "Bound to port 54404", []),
    ],
)
def test_no_worker_connects_to_parsls_own_executor(tmp_path, loads, interchange, expected):
    write_loads(tmp_path, loads, interchange)
    assert codes(of_logs(tmp_path)) == expected


@pytest.mark.parametrize(("age", "expected"), [(10, []), (90, ["worker_jobs_not_connecting"])])
def test_slurm_knows_before_parsl_that_a_block_runs(tmp_path, age, expected):
    write_loads(tmp_path, {0: (3, "0/1")}, "Bound to port 54404")
    roster, now = roster_of(tmp_path), time.time()
    job = BatchJob(7, roster.managers[0].user, "running", "running", start_time=now - age)
    assert codes(explained(roster, now, slurm=BatchJobs([job])).managers[0]) == expected


def write_loads(tmp_path, loads, interchange):
    start, messages = time.time() - 100, ["Starting DataFlowKernel with config", *app(0, end="")]
    messages.append("[Scaling executor htex] Launched block 0 with job ID 7")
    lines = [parsl_line(start, each) for each in messages]
    for at, (tasks, blocks) in loads.items():
        load = f"Executor {tasks} active tasks, 2 active slots, and {blocks} running/pending blocks"
        lines.append(parsl_line(start + at, f"[Scaling executor htex] {load}", "jobs.strategy"))
    (tmp_path / "parsl.log").write_text("".join(lines))
    (tmp_path / "htex").mkdir()
    (tmp_path / "htex" / "interchange.log").write_text(interchange)


def test_a_standstill_shows_in_reports_alone():
    counts = {"tasks_on_workers": 0, "tasks_failed": 0, "categories": [], "tasks_total_cores": 0}
    counts |= {"tasks_total_memory": 0}
    explainer, found = Explainer(), []
    for at in (START, START + 60):
        roster = listed(record(lastheardfrom=at, **counts))
        found.append(codes(explained(roster, at, explainer).managers[0]))
    assert found == [[], ["no_progress"]]


def test_one_report_shows_that_the_last_tasks_are_too_large():
    counts = {"tasks_on_workers": 0, "tasks_failed": 0, "categories": [], "cores_largest": 2}
    roster = listed(record(lastheardfrom=START, tasks_waiting=2, tasks_total_cores=16, **counts))
    (cause,) = explained(roster, START).managers[0].causes
    assert cause.evidence.endswith("need 8 cores on average, and the largest worker has 2 cores.")


@pytest.mark.parametrize(("left", "expected"), [(0, ["library_failing"]), (4, [])])
def test_a_few_exits_of_a_library_are_enough_while_nothing_runs(left, expected):
    counts = {"tasks_submitted": 6, "tasks_waiting": 1, "tasks_done": 9, "tasks_failed": 4}
    counts |= dict.fromkeys(("tasks_on_workers", "tasks_running", "tasks_cancelled"), 0)
    counts |= {"tasks_exhausted_attempts": 0, "tasks_total_cores": 0, "tasks_total_memory": 0}
    rows = [{"category": "fit", "tasks_done": 5}]
    listing = record(type="vine_manager", categories=rows, workers_removed=left, **counts)
    assert (
        codes(explained(listed(listing | {"lastheardfrom": START}), START).managers[0]) == expected
    )


def test_a_library_stays_failing_while_its_call_is_on_a_worker():
    counts = {"tasks_submitted": 6, "tasks_waiting": 0, "tasks_done": 15, "tasks_failed": 5}
    counts |= {"tasks_on_workers": 2, "tasks_running": 2, "tasks_cancelled": 0}
    counts |= {"tasks_exhausted_attempts": 0, "workers_removed": 0, "lastheardfrom": START}
    listing = record(type="vine_manager", categories=[{"category": "a", "tasks_done": 5}], **counts)
    assert codes(explained(listed(listing), START).managers[0]) == ["library_failing"]


@pytest.mark.parametrize(
    ("name", "cause", "evidence"),
    [
        ("wq-tasks-too-large", "no_worker_fits", "8 cores, and the largest worker has 2"),
        ("vine-library-too-large", "no_worker_fits", "The library for 12 function calls"),
        ("vine-task-handed-back", "task_handed_back", "handed back 30 times"),
        ("vine-slow-transfers", "transfer_bound", "3 min 10 s of 3 min 19 s on transfers"),
    ],
)
def test_recorded_runs(name, cause, evidence):
    first = recorded(name).causes[0]
    assert first.code == cause
    assert evidence in first.evidence


def test_a_run_time_leaves_out_the_managers_delays():
    (row,) = shown(recorded("vine-slow-transfers"))["categories"]
    assert row["mean_run_seconds"] == pytest.approx(1.02, abs=0.01)


def test_tasks_killed_with_their_workers_do_not_count_against_the_host():
    got = shown(recorded("wq-workers-timed-out"))
    assert got["hosts"] == [{"host": "127.0.0.1", "succeeded": 0, "failed": None, "killed": 4}]
    assert got["verdict"] == "96 tasks wait with no workers. 4 of 100 tasks failed."
    workers = shown(recorded("wq-factory-evictions"))["workers"]
    assert (workers["workers_joined"], workers["workers_lost"]) == (10, 10)


@pytest.mark.parametrize(("given", "expected"), [(32, ["workers_underused"]), (1, [])])
def test_tasks_that_take_whole_workers(given, expected):
    play = Play()
    worker, tasks = with_worker(play, LARGE), play.submit(9)
    play.note(1, f'TASK {tasks[0]} RUNNING {worker}  FIRST_RESOURCES {{"cores":[{given},"cores"]}}')
    got = play.report(10)
    assert (got.state, codes(got)) == ("running", expected)
    assert all(each.severity == "info" for each in got.causes)


@pytest.mark.parametrize(("worked", "expected"), [(50, ["application_bound"]), (390, [])])
def test_an_application_is_slow_only_if_its_workers_lack_work(worked, expected):
    times = {"time_application": 95, "time_polling": 5, "time_workers_execute": worked}
    figures = {name: seconds * 10**6 for name, seconds in times.items()}
    figures |= {"tasks_failed": 0, "categories": [], "cores_total": 4}
    assert codes(explained(listed(record(**figures)), START).managers[0]) == expected


@pytest.mark.parametrize(
    ("waiting", "is_late", "state", "expected"),
    [(0, False, "finished", []), (3, True, "aborted", ["work_undone"])],
)
def test_the_last_record_of_a_manager_that_has_ended(waiting, is_late, state, expected):
    last = {"workers_connected": 0, "workers_released": 3, "tasks_on_workers": 0}
    roster = listed(record(**last, tasks_waiting=waiting, tasks_failed=0, categories=[]))
    roster = replace(roster, managers=[replace(roster.managers[0], is_late=is_late)])
    (got,) = explained(roster, START).managers
    assert (got.state, codes(got)) == (state, expected)


WRITER = """
import os, subprocess, sys, time
log = open(sys.argv[1], "w", buffering=1)
for line in ("MANAGER START", "TASK 1 WAITING fit FIRST_RESOURCES {}"):
    print(time.time_ns() // 1000, os.getpid(), line, file=log)
if sys.argv[2:]:
    subprocess.Popen(["cat"], pass_fds=[log.fileno()])
print(flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize("child", [[], ["keeps the log open"]])
def test_a_manager_that_was_killed_before_anybody_looked(tmp_path, child):
    path = tmp_path / "log"
    command = [sys.executable, "-c", WRITER, path, *child]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as manager:
        manager.stdout.readline()
        alive = of_logs(path)
        manager.kill()
        manager.wait()
        dead = of_logs(path)
    assert (alive.state, codes(alive)) == ("waiting", [])
    assert shown(dead)["verdict"] == "The run died with 1 of 1 task unfinished."
    assert codes(dead)[0] == "manager_died"


def test_a_copy_of_a_log_does_not_prove_that_its_manager_died(tmp_path):
    copy = Log(tmp_path / "copy", pid=os.getppid()).begin().write(task(1)[0])
    assert of_logs(copy.path).state == "running"


def test_recovery_tasks_are_done_again_and_are_no_tasks(tmp_path):
    log = Log(tmp_path / "transactions")
    log.write(
        f"MANAGER {log.pid} START 0", "WORKER w1 CONNECTION 10.0.0.7:1", *task(1, worker="w1")
    )
    log.write("WORKER w1 DISCONNECTION FAILURE", "WORKER w2 CONNECTION 10.0.0.7:2")
    log.write(*task(3, worker="w2"), *task(2, worker="w2"))
    (tmp_path / "debug").write_text("vine: Submitted recovery task 3 (make) to re-create lost\n")
    got = shown(of_logs(log.path))
    assert got["verdict"] == "2 of 2 tasks have ended. 1 task was done again, for lost files."
    assert [(row["succeeded"], row["redone"]) for row in got["categories"]] == [(2, 1)]


def test_failed_apps_are_told_by_app_and_by_exception(tmp_path):
    lines = ["Starting DataFlowKernel with config", *app(0), *app(1, raises=["KeyError"])]
    for number, exception in enumerate(["ValueError", "ValueError", "OSError"], 2):
        lines += app(number, raises=[exception], end="failed")
    lines += [*app(5, "plot", ["DependencyError"], "dep_fail"), "DFK cleanup complete"]
    (path := tmp_path / "parsl.log").write_text("".join(parsl_line(START, each) for each in lines))
    got = shown(of_logs(path))
    assert (got["verdict"], got["cause"]) == ("4 of 6 apps failed.", "apps_failed")
    assert got["evidence"] == (
        '3 of 5 calls of the app "fit" raised an exception: 2 ValueError, 1 OSError. '
        "1 app never ran, because of a failed input."
    )
    rows = [(row["exception"], row["failed"], row["retried"]) for row in got["exceptions"]]
    assert rows == [("ValueError", 2, None), ("OSError", 1, None), ("KeyError", 0, 1)]


@pytest.mark.parametrize(
    ("text", "engine"),
    [
        ("# timestamp workers_connected workers_fast_aborted\n{at} 0 0\n", "workqueue"),
        ("# timestamp workers_connected workers_slow manager_load\n{at} 0 0 0\n", "taskvine"),
        ("# time manager_pid WORKER worker_id CONNECTION h:p\n{at} 7 MANAGER START\n", "taskvine"),
    ],
)
def test_early_logs_name_their_own_engine(tmp_path, text, engine):
    (path := tmp_path / "log").write_text(text.format(at=START * 10**6))
    assert [each.engine for each in read(path).runs] == [engine]
