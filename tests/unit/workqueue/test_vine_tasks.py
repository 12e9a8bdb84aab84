"""TaskVine's counts, as each release keeps them, give the user's own tasks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.workqueue.roster import Merger
from tests.support.workqueue import listing, listings, record, sample, series

RELEASES = ("7.16.4", "7.17.1", "development")


def counted(
    release, *, good=0, failed=0, cancelled=0, waiting=0, running=0, retried=0, **libraries
):
    """A record, counted as vine_manager.c does. Libraries are `alive`, `crashed` or `evicted`."""
    alive, crashed, evicted = (libraries.get(name, 0) for name in ("alive", "crashed", "evicted"))
    attempts = failed + retried + crashed
    returned = failed + cancelled + crashed + evicted
    is_old = release == "7.16.4"
    category = {"category": "default", "tasks_done": good if is_old else good + attempts}
    successful = {} if is_old else {"tasks_successful": good}
    return record(
        type="vine_manager",
        tasks_submitted=good + failed + cancelled + waiting + running,
        tasks_waiting=waiting,
        tasks_on_workers=running + alive,
        tasks_running=running + alive,
        tasks_done=good + attempts,
        tasks_cancelled=cancelled,
        tasks_exhausted_attempts=retried,
        tasks_failed=dict(zip(RELEASES, (returned, attempts, returned + attempts), strict=True))[
            release
        ],
        categories=[category | successful],
        **successful,
    )


def numbers(*args, **counts):
    return listings(listing(counted(*args, **counts)))[0].managers[0].numbers


def test_an_idle_library_is_no_unfinished_task():
    assert series(sample("7.16.4-vine-idle-library.json")).value("workqueue_tasks_unfinished") == 0


def test_an_idle_library_is_no_running_task():
    assert series(sample("7.16.4-vine-idle-library.json")).value("workqueue_tasks_running") == 0


@pytest.mark.parametrize("release", RELEASES)
def test_failures_mean_the_same_on_each_release(release):
    got = series(listing(counted(release, good=20, failed=20, cancelled=20, retried=3, running=2)))
    assert got.value("workqueue_tasks_failed_total") == 20
    assert got.value("workqueue_tasks_unfinished") == 2
    assert got.value("workqueue_category_tasks_done_total") == 20


@pytest.mark.parametrize("release", RELEASES)
def test_a_library_that_crashes_fails_no_task(release):
    got = series(listing(counted(release, waiting=10, crashed=26)))
    assert got.value("workqueue_tasks_failed_total") == 0
    assert got.value("workqueue_tasks_unfinished") == 10


@pytest.mark.parametrize("release", RELEASES)
def test_libraries_that_left_with_their_workers_do_not_blur_the_count(release):
    got = numbers(release, good=50, waiting=7, running=4, alive=2, evicted=9)
    assert (got["tasks_unfinished"], got["tasks_failed"]) == (11, 0)


KINDS = [
    "good",
    "failed",
    "cancelled",
    "waiting",
    "running",
    "retried",
    "alive",
    "crashed",
    "evicted",
]


@given(st.sampled_from(RELEASES), st.dictionaries(st.sampled_from(KINDS), st.integers(0, 9)))
def test_unfinished_tasks_are_right_or_absent_and_no_failure_is_invented(release, counts):
    got, count = numbers(release, **counts), lambda kind: counts.get(kind, 0)
    unfinished = count("waiting") + count("running")
    assert got.get("tasks_unfinished", unfinished) == unfinished
    assert got.get("tasks_running", count("running")) == count("running")
    assert got["tasks_failed"] == max(count("failed") - count("alive"), 0)
    if not any(map(count, ("alive", "crashed", "evicted"))):
        assert "tasks_unfinished" in got


@pytest.mark.parametrize("release", RELEASES)
def test_recovery_tasks_are_not_the_applications(release):
    got = series(listing(counted(release, good=36) | {"tasks_recovery": 12}))
    assert got.value("workqueue_tasks_submitted_total") == 24
    assert got.value("workqueue_tasks_recovery_total") == 12
    assert got.value("workqueue_tasks_failed_total") == got.value("workqueue_tasks_unfinished") == 0


def test_a_new_library_does_not_take_a_failure_back():
    merger = Merger()
    for counts in ({"waiting": 5}, {"waiting": 4, "running": 1, "alive": 1}):
        text = listing(
            counted("7.16.4", failed=3, **counts) | {"time_polling": 9 - counts["waiting"]}
        )
        (manager,) = merger.merge([listings(text)], []).managers
        assert manager.numbers["tasks_failed"] == 3
        assert manager.numbers["tasks_waiting"] == counts["waiting"]
