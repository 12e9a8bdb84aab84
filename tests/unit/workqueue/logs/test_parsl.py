import pytest

from exporter.workqueue.logs.follower import Follower
from exporter.workqueue.logs.model import App
from tests.support.workflow_logs import NOW, Log, app, parsl_line, read, series_of, task

pytestmark = pytest.mark.usefixtures("stopped_clock")

START = NOW - 100
BEGIN = "Starting DataFlowKernel with config"


def write(path, *messages, start=START, **origin):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(parsl_line(start + n / 1e3, m, **origin) for n, m in enumerate(messages))
    return path


def results(got, **labels):
    found = got.select("workqueue_task_results_total", **labels)
    return {(each["category"], each["result"]): count for each, count in found if count}


def test_each_future_counts_once_and_each_try_that_raised_is_a_failure(tmp_path):
    path = write(
        tmp_path / "parsl.log",
        BEGIN,
        *app(0),
        *app(1, end="memo_done"),
        *app(2, raises=["KeyError"]),
        *app(3, raises=["OSError", "ValueError"], end="failed"),
        *app(4, "plot", ["DependencyError"], "dep_fail"),
        *app(5, "gather", end="failed"),
        *app(6, end=""),
    )
    (run,) = read(path).runs
    retried = {"KeyError": 1, "OSError": 1}
    assert run.parsl.apps == (
        App(
            "fit",
            1,
            {"success": 3, "app_failed": 1},
            {"ValueError": 1},
            retried,
            1,
            {"ValueError": (3,)},
        ),
        App("plot", 0, {"success": 0, "dependency_failed": 1}),
        App(
            "gather",
            0,
            {"success": 0, "app_failed": 1},
            {"JoinError": 1},
            task_ids={"JoinError": (5,)},
        ),
    )
    got = series_of(path)
    assert results(got) == {
        ("fit", "success"): 3,
        ("fit", "app_failed"): 3,
        ("plot", "dependency_failed"): 1,
        ("gather", "app_failed"): 1,
    }
    assert got.value("workqueue_app_retries_total", category="fit") == 2
    assert got.value("workqueue_app_failures_total", category="fit", exception="ValueError") == 1
    assert got.value("workqueue_tasks_submitted_total") == 7
    assert got.value("workqueue_tasks_unfinished") == 1
    assert got.value("workqueue_start_time_seconds") == pytest.approx(START, abs=0.001)
    for unknown in ("tasks_waiting", "workers_connected", "task_run_seconds_count"):
        assert not got.select(f"workqueue_{unknown}")


def test_the_sentences_of_earlier_releases_give_the_same(tmp_path):
    path = write(
        tmp_path / "parsl.log",
        BEGIN,
        *(f"Task {n} submitted for App fit, waiting on task 9" for n in range(5)),
        "Task 0 try 0 failed with exception of type KeyError",
        "Task 0 marked for retry",
        "Task 0 completed (launched -> exec_done)",
        "Task 1 completed (pending -> memo_done)",
        "Task 2 try 0 failed with exception of type ValueError",
        "Task 2 failed after 0 retry attempts",
        "Task 3 try 0 failed with exception of type DependencyError",
        "Task 3 failed due to dependency failure so skipping retries",
        "Task 4 failed due to failure of an inner join future",
        "DFK cleanup complete",
        BEGIN,
        "Task 0 submitted for App second, not waiting on any dependency",
    )
    (run,) = read(path).runs
    ends = {"success": 2, "app_failed": 2, "dependency_failed": 1}
    raised = {"ValueError": 1, "JoinError": 1}
    ids = {"ValueError": (2,), "JoinError": (4,)}
    assert run.parsl.apps == (App("fit", 0, ends, raised, {"KeyError": 1}, 1, ids),)
    assert not run.reporting


def test_a_message_that_quotes_a_log_counts_nothing(tmp_path):
    path = write(tmp_path / "parsl.log", BEGIN, *app(0, end=""))
    quoted = app(0)[-1]
    write(path, quoted, pid=7)
    with path.open("a") as file:
        file.write(f"ValueError: {parsl_line(START, quoted)}")
    assert results(series_of(path)) == {}


def test_blocks_are_kept_with_their_jobs(tmp_path):
    path = write(tmp_path / "parsl.log", BEGIN)
    launches = (
        "[Scaling executor big nodes] Launched block 0 with job ID 4711",
        "Launched block 1 on executor htex with job ID 4712",
    )
    (run,) = read(write(path, *launches, logger="executors.status_handling")).runs
    assert [(each.name, each.job_id) for each in run.parsl.blocks] == [
        *(("parsl.big nodes.block-0", "4711"), ("parsl.htex.block-1", "4712"))
    ]


@pytest.mark.parametrize("given", ["", "*/*/transaction_log"])
def test_with_work_queue_it_is_one_run_in_which_a_failed_app_is_no_success(tmp_path, given):
    calls = [app(n) if n < 6 else app(n, raises=["ValueError"], end="failed") for n in range(20)]
    lost = app(20, raises=["WorkQueueTaskFailure"], end="failed")
    write(tmp_path / "000/parsl.log", BEGIN, *(line for call in calls for line in call), *lost)
    log = Log(tmp_path / "000/WorkQueueExecutor/transaction_log").begin()
    log.write(*(line for n in range(20) for line in task(n)), *task(20, result="SUCCESS  127 "))
    got = series_of(tmp_path / given)
    assert got.labels("workqueue_manager_info", "engine") == ["workqueue"]
    assert results(got) == {
        ("fit", "success"): 6,
        ("fit", "app_failed"): 14,
        ("fit", "nonzero_exit"): 1,
    }
    assert got.labels("workqueue_worker_task_results_total", "outcome") == ["failure", "returned"]
    assert not got.select("workqueue_task_run_seconds_count")


def test_two_executors_do_not_count_the_apps_twice(tmp_path):
    write(tmp_path / "000/parsl.log", BEGIN, *app(0), *app(1, raises=["OSError"], end="failed"))
    for number, label in enumerate(("small", "large"), 1):
        Log(tmp_path / f"000/{label}/transaction_log", start=START + number).begin().write(*task(1))
    got = series_of(tmp_path)
    assert got.total("workqueue_task_results_total", result="success") == 1
    assert got.total("workqueue_task_results_total") == 2


def test_each_run_of_taskvine_gets_the_apps_of_its_own_parsl_log(tmp_path):
    folder = "TaskVine manager log directory: /moved/runinfo/vine, factory log directory: x"
    for number in range(2):
        start, name = START + 10 * number, f"app{number}"
        path = write(tmp_path / f"00{number}/parsl.log", BEGIN, *app(0, name), start=start)
        write(path, folder, start=start + 1, logger="executors.taskvine.executor")
        log = Log(tmp_path / f"vine/T{number}/vine-logs/transactions", start=start + 3)
        log.write("MANAGER 999999999 START 0")
    runs = read(tmp_path).runs
    assert [(run.engine, run.parsl.apps[0].name) for run in runs] == [
        *(("taskvine", "app0"), ("taskvine", "app1"))
    ]
    apart = series_of(tmp_path / "vine", tmp_path / "00*")
    assert [each["engine"] for each, _ in apart.select("workqueue_manager_info")] == [
        "taskvine"
    ] * 2
    assert results(apart) == {("app0", "success"): 1, ("app1", "success"): 1}


def test_a_later_reading_goes_on_where_the_last_one_stopped(tmp_path):
    path = write(tmp_path / "parsl.log", BEGIN, *app(0), *app(1, end=""), *["Gathered"] * 9)
    follower = Follower(str(path))
    follower.read()
    path.write_text(path.read_text().replace("App fit", "App xyz"))  # seen only if read again
    write(path, app(1)[-1], start=START + 1)
    (run,) = follower.read().value.runs
    assert run.parsl.apps == (App("fit", 0, {"success": 2}),)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_log_as_an_editor_saves_it_gives_the_same(tmp_path, encoding):
    path = write(tmp_path / "parsl.log", BEGIN, *app(0, "größe"))
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert results(series_of(path)) == {("größe", "success"): 1}
