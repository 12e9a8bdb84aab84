import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import to_builtins

from exporter.workqueue.logs import follower, tally
from exporter.workqueue.logs.transactions import TransactionsLog
from tests.support.workflow_logs import LOGS, SIZES, WORKER, Log, read, series_of, task

MIB = 1 << 20
SAMPLES = sorted(LOGS.glob("*.transactions.log"))


def parsed(*blocks):
    log = TransactionsLog()
    for block in blocks:
        log.feed(block)
    return to_builtins(log.records()), log.skipped


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log")


@pytest.mark.parametrize("name", ["wq-factory-evictions", "wq-workers-timed-out"])
def test_figures_equal_the_managers_own(name):
    (ours,) = read(LOGS / f"{name}.transactions.log").runs
    (own,) = read(LOGS / f"{name}.performance.log").runs
    shared = ours.numbers.keys() & own.numbers.keys()
    assert len(shared) > 20
    assert {name: ours.numbers[name] for name in shared} == {n: own.numbers[n] for n in shared}


def test_work_lost_with_workers():
    got = series_of(LOGS / "wq-factory-evictions.transactions.log")
    assert got.value("workqueue_worker_departures_total") == 10  # no query counts as a worker
    assert got.value("workqueue_task_lost_attempts_total", category="long") == 19
    lost = got.value("workqueue_task_lost_seconds_total", category="long")
    assert lost == pytest.approx(919.407, abs=0.001)
    assert got.value("workqueue_task_run_seconds_bucket", category="prep", le="1.0") == 0
    assert got.value("workqueue_task_run_seconds_bucket", category="prep", le="10.0") == 4
    assert got.value("workqueue_task_run_seconds_sum", category="prep") == 20.247513


def test_tasks_signalled_with_their_worker_are_told_apart():
    (found,) = read(LOGS / "wq-workers-timed-out.transactions.log").runs
    assert [(each.failed, each.killed) for each in found.tasks.departures] == [(2, 2), (2, 2)]
    assert {(each.exit_code, each.count) for each in found.tasks.attempts} == {(15, 2), (143, 2)}


def test_libraries_are_no_tasks():
    got = series_of(LOGS / "vine-broken-library.transactions.log")
    assert got.value("workqueue_libraries_failed_total") == 16
    assert got.value("workqueue_tasks_submitted_total") == 10
    assert got.total("workqueue_task_results_total") == 10
    assert got.value("workqueue_task_results_total", result="missing_library") == 10
    assert not got.select("workqueue_task_limits_exceeded_total")


@pytest.mark.parametrize(("result", "failed"), [("FORSAKEN", 0), ("LIBRARY_EXIT", 1)])
def test_a_library_whose_files_did_not_arrive_has_not_exited(log, result, failed):
    log.write(f"MANAGER {log.pid} START 0", "WORKER w1 CONNECTION 10.0.0.7:1")
    log.write(*task(1, result=f"{result}  -1  {{}} {{}}", worker="w1")[1:])
    assert series_of(log.path).value("workqueue_libraries_failed_total") == failed


def test_a_retried_task_has_one_result_and_tells_its_limit(log):
    exhausted = 'RESOURCE_EXHAUSTION  147 {"memory":[500,"MB"]} {"memory":[612,"MB"]}'
    log.begin().write(*task(1, result=exhausted)[:4], "TASK 1 WAITING fit MAX_RESOURCES {}")
    got = series_of(log.write(*task(1)[1:]).path)
    assert got.total("workqueue_task_results_total") == 1
    assert got.value("workqueue_task_results_total", result="success") == 1
    assert got.value("workqueue_task_limits_exceeded_total", resource="memory") == 1
    assert got.value("workqueue_task_exceeded_limit_bytes") == 500 * MIB
    assert got.value("workqueue_task_exceeded_use_bytes") == 612 * MIB
    assert got.value("workqueue_worker_task_results_total", host="10.0.0.7", outcome="failure") == 1


@pytest.mark.parametrize(
    ("again", "result", "resources"),
    [
        ("FIRST_RESOURCES 1", "forsaken", []),
        ("FIRST_RESOURCES 2", "sandbox_exhaustion", ["disk"]),
        ("MAX_RESOURCES 2", "resource_exhaustion", ["unknown"]),
    ],
)
def test_taskvine_retries_without_telling_the_result(log, again, result, resources):
    log.write(
        f"MANAGER {log.pid} START 0",
        "WORKER worker-1 CONNECTION ::ffff:10.0.0.7:4000",
        "TASK 1 READY fit FIRST_RESOURCES 1 {}",
        *task(1, worker="worker-1")[1:3],
        f"TASK 1 READY fit {again} {{}}",
    )
    (found,) = read(log.path).runs
    assert [(each.host, each.result) for each in found.tasks.attempts] == [("10.0.0.7", result)]
    assert [each.resource for each in found.tasks.categories[0].limits] == resources


def test_a_cancelled_task_counts_once_and_blames_no_host(log):
    log.begin().write(*task(1)[:2], "TASK 1 CANCELED", "TASK 1 CANCELED")
    got = series_of(log.path)
    assert got.total("workqueue_task_results_total") == 1
    assert got.value("workqueue_tasks_cancelled_total") == 1
    assert got.value("workqueue_tasks_failed_total") == 0
    assert got.total("workqueue_worker_task_results_total") == 0


def test_the_oldest_task_ages_and_one_with_a_result_does_not_run(log):
    log.begin().write(*task(1)[:3])
    log.time += 20
    log.write(*task(2)[:2])
    log.time += 20
    got = series_of(log.write(*task(3)[:2]).path)
    assert 39 < got.value("workqueue_oldest_task_seconds") < 59
    assert got.value("workqueue_tasks_running") == 2
    assert got.value("workqueue_allocated_memory_bytes") == 1500 * MIB


def test_two_managers_that_write_to_one_file_stay_apart(log):
    other = Log(log.path, pid=999_999_998, start=log.time + 0.0005)
    log.begin()
    other.begin()
    text = [each.text(line) for line in task(1) + task(2)[:1] for each in (log, other)]
    records, skipped = parsed(log.path.read_text(), "".join(text[:-1]))
    assert [each["numbers"]["tasks_submitted"] for each in records] == [2, 1]
    assert [each["end_time"] for each in records] == [None, None]
    assert skipped == 0


def test_unknown_lines_are_counted_and_change_nothing(log):
    head, rest = log.begin().path.read_text(), log.text(*task(1))
    odd = log.text("NEWS 1 2", "TASK x DONE", "TASK 1 PAUSED a b", "WORKER w a:1 NAPS", "TASK")
    assert parsed(head, f"{odd}what\n12 3 TASK 1\n\n# note\n", rest) == (parsed(head, rest)[0], 7)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_the_fast_way_gives_the_same_as_the_plain_one(path):
    lines = path.read_text().splitlines(keepends=True)
    whole = parsed("".join(lines))  # the first block has no run yet, so it is read the plain way
    assert parsed(*lines) == parsed("".join(lines[:20]), "".join(lines[20:])) == whole


LINES = [
    *(line for number in (1, 2) for line in task(number)),
    "\n".join(task(1)[2:]),
    "\n".join(task(1)[3:]),
    *task(1, "two words", "SIGNAL  9  {} {}")[::3],
    "TASK 2 READY fit FIRST_RESOURCES 1 {}",
    "TASK 2 READY fit MAX_RESOURCES 2 {}",
    "TASK 1 CANCELED",
    "LIBRARY 2 SENT worker-1",
    f"WORKER worker-1 {WORKER}  CONNECTION",
    f"WORKER worker-1 {WORKER}  DISCONNECTION FAILURE",
    f"WORKER worker-1 RESOURCES {SIZES}",
    "WORKER worker-1 RESOURCES",
    "MANAGER END",
]


@settings(max_examples=100)
@given(st.sampled_from(["START", "7 START 0"]), st.lists(st.sampled_from(LINES), max_size=25))
def test_any_order_of_lines_gives_the_same_both_ways(start, lines):
    events = [f"MANAGER {start}", *"\n".join(lines).splitlines()]
    text = [f"{1_800_000_000_000_000 + n} 7 {line}\n" for n, line in enumerate(events)]
    records, skipped = parsed("".join(text))
    assert parsed(text[0], "".join(text[1:])) == (records, skipped)
    assert all(each["waiting"] >= 0 for found in records for each in found["tasks"]["categories"])


def test_totals_hold_past_the_limits_on_categories_and_hosts(log, monkeypatch):
    monkeypatch.setattr(follower, "MAX_CATEGORIES", 2)
    monkeypatch.setattr(tally, "MAX_COUNTS", 3)
    log.begin()
    for number in range(9):
        worker = f"10.0.1.{number}:1"
        log.write(
            f"WORKER w{number} {worker}  CONNECTION", *task(number, f"c{number}", worker=worker)
        )
    got = series_of(log.path)
    assert got.labels("workqueue_task_results_total", "category", result="success") == [
        *("c0", "c1", "other")
    ]
    assert got.total("workqueue_task_results_total") == 9
    assert got.value("workqueue_worker_task_results_total", host="other", outcome="success") == 6


def test_too_many_unfinished_tasks_are_refused(log, monkeypatch):
    monkeypatch.setattr(follower, "MAX_SIZE", 1000)
    log.begin().write(*(task(number)[0] for number in range(1001)))
    reading = follower.Follower(str(log.path)).read()
    assert (reading.value.runs, reading.partial) == ([], True)
    assert "pass their share of the limits" in reading.faults[0]
