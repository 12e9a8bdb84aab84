"""The time to finish is near the true one, or absent."""

import random

import pytest

from exporter.workqueue.causes.diagnosis import Explainer
from tests.support.workqueue import record
from tests.support.workqueue_runs import START, Play, explained, listed


def estimates(play, end):
    """Each estimate that is given at a tenth of the way, with the true time left."""
    moments = (end * tenth / 10 for tenth in range(1, 10))
    found = ((play.report(at).seconds_to_finish, end - at) for at in moments)
    return [each for each in found if each[0] is not None]


@pytest.mark.parametrize("spread", [0, 0.5, 0.9])
def test_a_steady_run(spread):
    play, chance = Play(), random.Random(1)
    workers = [play.connect() for _ in range(8)]
    end = play.work(play.submit(240), workers, lambda: 30 * chance.uniform(1 - spread, 1 + spread))
    found = estimates(play, end)
    assert len(found) >= 6
    assert all(estimate == pytest.approx(true, rel=0.3, abs=30) for estimate, true in found)


def test_short_tasks_first_say_nothing_about_the_long_ones_behind_them():
    play = Play()
    short, long = play.submit(200, "prepare"), play.submit(80, "fit")
    workers = [play.connect() for _ in range(4)]
    end = play.work(long, workers, 60, at=play.work(short, workers, 3))
    assert play.report(140).seconds_to_finish is None
    found = estimates(play, end)
    assert found
    assert all(estimate == pytest.approx(true, rel=0.3, abs=60) for estimate, true in found)


def test_a_run_that_still_submits_has_no_known_total():
    play = Play()
    worker = play.connect()
    for at in range(0, 360, 4):
        play.run(*play.submit(1, at=max(at - 28, 0)), worker, at, 4)
    assert play.report(200).seconds_to_finish is None


@pytest.mark.parametrize("trouble", ["workers leave", "a task hangs", "nothing is dispatched"])
def test_a_run_that_will_never_finish(trouble):
    play = Play()
    first, *tasks = play.submit(200)
    worker = play.connect()
    if trouble == "a task hangs":
        play.run(first, play.connect(), 0)
    play.work(tasks[: None if trouble == "a task hangs" else 100], [worker], 2)
    if trouble == "workers leave":
        play.leave(worker, 201)
    assert play.report(205).seconds_to_finish is None


def by_totals(done_at_each_minute, waiting_categories=1, growing=False):
    explainer = Explainer()
    for minute, done in enumerate(done_at_each_minute):
        total = done + 20 if growing else 1000
        counts = {"tasks_submitted": total, "tasks_waiting": total - done - 2, "tasks_done": done}
        names = [{"category": n, "tasks_waiting": 1} for n in range(waiting_categories)]
        now = START + 60 * minute
        roster = listed(record(lastheardfrom=now, categories=names, **counts))
        (report,) = explained(roster, now, explainer).managers
    return report.seconds_to_finish


def test_totals_alone_are_enough_for_one_category_at_a_steady_pace():
    steady = range(0, 401, 50)
    assert by_totals(steady) == pytest.approx(12 * 60)
    assert by_totals(steady, waiting_categories=2) is None
    assert by_totals(steady, growing=True) is None
    assert by_totals(steady[:2]) is None
    assert by_totals([*steady, 400, 400, 400]) is None
    assert by_totals([*steady, 405, 410]) is None
