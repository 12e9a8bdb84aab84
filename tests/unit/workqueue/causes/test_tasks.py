"""Tasks that fail, outlast their workers or hang, and the runs that only look like that."""

import pytest
from msgspec.structs import replace

from exporter.workqueue.causes.diagnosis import Explainer
from exporter.workqueue.parse.replies import parse_oldest_tasks
from tests.support.workqueue import record, sample
from tests.support.workqueue_runs import OK, START, Play, codes, explained, listed

NOT_FOUND = "SUCCESS  127  {} {}"


def failing(good, bad, *, bad_host="10.0.0.2", category="fit", result=NOT_FOUND):
    play = Play()
    play.work(play.submit(good), [play.connect()], 1)
    play.work(play.submit(bad, category), [play.connect(bad_host)], 0.1, result=result)
    return play


def test_362_of_400_tasks_exit_127_on_one_host():
    (cause,) = failing(38, 362).report(60).causes
    assert (cause.code, cause.subject) == ("bad_host", "10.0.0.2")
    assert cause.evidence == (
        "362 of 362 attempts on 10.0.0.2 failed, all with exit code 127 (command not found). "
        "On other hosts, 38 succeeded."
    )


@pytest.mark.parametrize(
    ("play", "expected"),
    [
        (failing(38, 1), ["nonzero_exits"]),
        (failing(38, 50, bad_host="10.0.0.1"), ["bad_host"]),
        (failing(38, 50, category="other"), ["nonzero_exits"]),
        (failing(0, 50), ["nonzero_exits"]),
        (failing(0, 50, result="OUTPUT_MISSING  0  {} {}"), ["tasks_failing"]),
        (failing(38, 50, result=OK), []),
    ],
    ids=["few", "one worker", "a category", "no other host", "no output", "healthy"],
)
def test_what_is_to_blame(play, expected):
    assert codes(play.report(60)) == expected


def test_a_limit_is_named_with_the_measured_use_and_is_no_fault_of_the_host():
    result = 'RESOURCE_EXHAUSTION  0  {"memory":[100,"MB"]} {"memory":[1536,"MB"]}'
    (cause,) = failing(20, 30, result=result).report(60).causes
    assert cause.code == "limit_exceeded"
    assert cause.evidence.endswith("the memory limit of 100 MiB. The last one used 1.5 GiB.")


def test_old_failures_blame_a_host_only_once_the_run_has_ended():
    play = failing(38, 362)
    play.note(3000, "MANAGER END")
    assert codes(play.report(2000)) == ["nonzero_exits"]
    assert (play.report(9000).state, codes(play.report(9000))) == ("failed", ["bad_host"])


def test_a_host_that_goes_bad_after_many_successes():
    play, explainer = Play(), Explainer()
    good, bad = play.connect(), play.connect("10.0.0.2")
    play.work(play.submit(400), [good, bad], 1)
    play.work(play.submit(10), [good], 1, at=300)
    play.work(play.submit(20), [bad], 1, at=300, result=NOT_FOUND)
    assert codes(play.report(250, explainer)) == []
    assert codes(play.report(400, explainer)) == ["bad_host"]


def cut_off(rounds, *, usual=None):
    play = Play()
    if usual:
        play.work(play.submit(3), [play.connect()], usual)
    task, _ = play.submit(2)
    for start in range(1000, 1000 + 100 * rounds, 100):
        worker = play.connect(at=start)
        play.run(task, worker, start)
        play.leave(worker, start + 60)
        play.requeue(task, start + 60)
    play.run(task, play.connect(at=1400), 1400)
    return play


def test_a_new_worker_does_not_end_the_cause_of_tasks_that_outlast_workers():
    (cause,) = cut_off(3).report(1410).causes
    assert cause.evidence == (
        '3 workers left after about 1 min, before a task of category "fit" could end. '
        "This has cost 3 attempts and 3 min of work."
    )


@pytest.mark.parametrize(
    ("play", "at"),
    [(cut_off(1), 1410), (cut_off(3, usual=200), 1410), (cut_off(3), 1600)],
    ids=["once", "other workers lasted", "this worker lasts"],
)
def test_workers_that_are_merely_preempted(play, at):
    assert codes(play.report(at)) == []


@pytest.mark.parametrize(("done_each_round", "expected"), [(0, True), (8, False)])
def test_work_that_is_redone_shows_in_totals_alone(done_each_round, expected):
    explainer = Explainer()
    for step in range(4):
        done = 500 + step * done_each_round
        counts = {"tasks_done": done, "tasks_waiting": 1000 - done - 4, "tasks_on_workers": 4}
        counts |= {"tasks_submitted": 1000, "tasks_dispatched": done + 4 + 4 * step}
        counts |= {"tasks_cancelled": 0, "workers_removed": 2 * step, "categories": []}
        counts |= {"tasks_failed": 0}
        roster = listed(record(lastheardfrom=START + 3000 * step, **counts))
        (report,) = explained(roster, START + 3000 * step, explainer).managers
    assert (codes(report) == ["tasks_outlast_workers"]) == expected


def one_task_goes_on(category, usual=5, peers=30):
    play = Play()
    play.run(*play.submit(1, category), play.connect(), 0)
    play.work(play.submit(peers), [play.connect() for _ in range(10)], usual)
    return play


def test_a_straggler_is_named_with_its_host():
    (cause,) = one_task_goes_on("fit").report(1000).causes
    assert cause.evidence == (
        'Task 1 of category "fit" has run for 16 min 40 s on 10.0.0.1. The other tasks of that '
        "category usually take no more than 5 s."
    )


@pytest.mark.parametrize(
    ("play", "at", "expected"),
    [
        (one_task_goes_on("fit"), 800, []),
        (one_task_goes_on("fit", usual=300), 2500, []),
        (one_task_goes_on("fit", peers=3), 90000, []),
        (one_task_goes_on("merge"), 3000, []),
        (one_task_goes_on("merge", usual=300), 20000, []),
        (one_task_goes_on("merge"), 4000, ["straggler"]),
    ],
)
def test_a_long_task_is_not_yet_a_straggler(play, at, expected):
    assert codes(play.report(at)) == expected


@pytest.mark.parametrize("engine", ["wq", "vine"])
def test_a_list_of_tasks_gives_the_oldest_and_no_command(engine):
    reading = parse_oldest_tasks(sample(f"7.16.4-{engine}-task_status.json"), START)
    assert (list(reading.value), reading.skipped) == (["long"], 0)
    assert START - 600 < reading.value["long"].start_time < START
    assert "sleep" not in repr(reading)


@pytest.mark.parametrize(("seconds", "expected"), [(100, ["straggler"]), (50_000, [])])
def test_a_listed_task_is_compared_with_the_time_of_all_tasks(seconds, expected):
    oldest = parse_oldest_tasks(sample("7.16.4-wq-task_status.json"), START - 2000).value
    figures = {"time_workers_execute_good": seconds * 10**6, "lastheardfrom": START}
    figures |= {"tasks_failed": 0}
    roster = listed(record(categories=[{"category": "long", "tasks_done": 50}], **figures))
    roster = replace(roster, managers=[replace(roster.managers[0], oldest_tasks=oldest)])
    assert codes(explained(roster, START).managers[0]) == expected


def test_a_failing_library_shows_in_totals_alone():
    counts = {"tasks_submitted": 10, "tasks_waiting": 10, "tasks_done": 26, "tasks_failed": 13}
    counts |= {"tasks_on_workers": 0, "tasks_cancelled": 0, "tasks_exhausted_attempts": 0}
    roster = listed(record(type="vine_manager", categories=[], tasks_total_cores=0, **counts))
    assert codes(explained(roster, START).managers[0]) == ["library_failing"]
