"""Orders of events that a real cluster cannot be made to show on request."""

import msgspec
import pytest
from msgspec.structs import replace

from exporter.slurm.collectors.endings import Waits
from exporter.slurm.ledger.state_file import Position
from exporter.slurm.model import Job, Queue
from exporter.slurm.parse.ranges import count_tasks
from tests.support.ledger import FAILED, RUNNING, Books, record

WAITING = Job(7, "pending", user="u", partition="p", submit_time=1001, array_job_id=7)


def tasks(indices, **changes):
    return replace(WAITING, array_task_id=indices, tasks=count_tasks(indices), **changes)


def task(index, job=RUNNING):
    return replace(job, id=100 + index, array_job_id=7, array_task_id=str(index))


CANCELLED_ARRAY = replace(WAITING, state="cancelled", array_job_id=None, end_time=1010)


def test_what_ended_before_the_start_is_not_counted():
    books = Books(accounting=True, position=Position.at(1020))
    books.told(1021, FAILED)
    assert books.listed(1021, FAILED) == {}
    assert books.held() == 0


def test_a_reused_id_is_another_run():
    books = Books()
    books.listed(1020, FAILED)
    assert books.listed(1900, replace(FAILED, submit_time=1800, end_time=1890)) == {"failed": 2}


def test_an_older_listing_changes_nothing():
    books = Books()
    older, newer = Queue([], 1001), Queue([RUNNING], 1005)
    for queue in (newer, older):
        books.ledger.update(queue, books.visibility)
    assert books.ended == {}


def test_a_controller_that_forgot_an_ending_does_not_count_it_twice():
    books = Books()
    books.listed(1020, FAILED)
    books.listed(1030, RUNNING)
    assert books.listed(1040, replace(FAILED, end_time=1035)) == {"failed": 1}


def test_several_requeues_between_readings():
    books = Books()
    books.listed(1005, RUNNING)
    again = replace(RUNNING, submit_time=1400, start_time=1450, restarts=3)
    assert books.listed(1500, again) == {"requeued": 3}


def test_a_task_that_is_folded_into_its_array_was_requeued():
    books = Books()
    books.listed(1005, task(1), tasks("2-200"))
    assert books.listed(1015, tasks("1-200")) == {"requeued": 1}
    assert books.listed(2000) == {"requeued": 1, "unknown": 200}


def test_a_job_that_ends_in_the_first_second_is_counted():
    books = Books(position=Position.at(1010))
    books.listed(1010.2)
    assert books.listed(1011, FAILED) == {"failed": 1}


def test_a_vanished_job_waits_for_accounting_but_not_for_ever():
    books = Books(accounting=True)
    books.listed(1005, RUNNING, replace(RUNNING, id=2))
    assert books.listed(1400) == {}
    books.told(1410, FAILED)
    assert books.listed(1410) == {"failed": 1}
    books.told(1800)
    assert books.listed(1800) == {"failed": 1, "unknown": 1}


@pytest.mark.parametrize(("hours", "counts"), [(3, {"failed": 2}), (26, {"unknown": 1})])
def test_accounting_that_is_down_is_waited_for_for_a_day(hours, counts):
    books = Books(accounting=True)
    books.listed(1005, RUNNING)
    for time in range(1400, hours * 3600, 300):
        books.listed(time)
    books.told(time, FAILED, replace(FAILED, id=2))
    assert books.listed(time) == counts


@pytest.mark.parametrize("backlog", [120, None])
def test_what_slurmdbd_has_not_been_sent_yet_is_read_again(backlog):
    books = Books(accounting=True)
    books.listed(1005, RUNNING)
    for time in (1400, 1800, 2200):
        books.told(time, backlog=backlog)
        assert books.listed(time) == {}
    books.told(2210, FAILED, replace(FAILED, id=2))
    assert books.listed(2210) == {"failed": 2}


def test_a_gap_of_hours_is_filled():
    books = Books(accounting=True)
    books.listed(1005, RUNNING)
    for time in range(30000, 30700, 100):
        assert books.listed(time) == {}
    books.told(30700, FAILED, replace(FAILED, id=2))
    assert books.listed(30700) == {"failed": 2}


@pytest.mark.parametrize("accounting", [False, True])
@pytest.mark.parametrize("is_partial", [True, None])
def test_nothing_ends_because_it_is_hidden(accounting, is_partial):
    books = Books(accounting)
    jobs = (RUNNING, tasks("1-9"), replace(WAITING, id=8, array_job_id=None, restarts=2))
    books.listed(1005, *jobs)
    for time in range(1010, 9000, 300):
        books.told(time)
        assert books.listed(time, is_partial=is_partial) == {}
    ended = replace(FAILED, end_time=9002, run_time=8000)
    assert books.listed(9010, ended, *jobs[1:]) == {"failed": 1}
    assert books.held() == 2 * 8000
    assert books.exposed(Waits).total("slurm_queue_wait_seconds_count") == 1


def test_an_own_job_is_never_hidden():
    books = Books()
    books.listed(1005, replace(RUNNING, user="me"), is_partial=True)
    assert books.listed(1400, is_partial=True) == {"unknown": 1}


def test_where_accounting_hides_a_job_the_listing_decides():
    books = Books(accounting=True, accounting_hides_jobs=True)
    books.listed(1005, RUNNING)
    again = replace(RUNNING, submit_time=1010, start_time=1012, restarts=2)
    assert books.listed(1015, again) == {"requeued": 2}


@pytest.mark.parametrize("order", ["listing first", "accounting first", "accounting alone"])
def test_an_array_that_is_cancelled_before_it_is_listed(order):
    books = Books(accounting=True)
    books.listed(1000)
    if order == "listing first":
        books.listed(1015, CANCELLED_ARRAY)
    books.told(1020, tasks("1-50", state="cancelled", end_time=1010))
    listed = [] if order == "accounting alone" else [CANCELLED_ARRAY]
    for time in (1020, 1030):
        assert books.listed(time, *listed) == {"cancelled": 50}


@pytest.mark.parametrize("step", [1, -1])
def test_a_cancelled_array_that_is_listed_in_both_forms(step):
    books = Books()
    forms = [tasks("1-10", state="cancelled", end_time=1010), CANCELLED_ARRAY][::step]
    books.listed(1015, forms[0])
    assert books.listed(1020, forms[1]) == {"cancelled": 10}


def test_a_record_that_has_only_its_end_so_far_is_waited_for():
    books, ended = Books(accounting=True), task(1, FAILED)
    books.told(1011, Job(ended.id, "failed", submit_time=1001, start_time=1002, end_time=1010))
    assert books.listed(1011, ended) == {"failed": 1}
    books.told(1070, ended)
    assert (books.listed(1070, ended), books.held()) == ({"failed": 1}, 16)


def test_a_record_whose_start_never_came_is_matched_to_its_task():
    books = Books(accounting=True)
    books.listed(1005, task(1))
    books.listed(1400)
    books.told(1800, Job(101, "failed", submit_time=1001, start_time=1002, end_time=1010))
    assert books.listed(1800) == {"failed": 1}


def test_an_old_range_in_accounting_does_not_cancel_the_tasks_that_run():
    books = Books(accounting=True)
    books.told(1020, tasks("1-50%2", state="cancelled", end_time=1010))
    assert books.listed(1020, CANCELLED_ARRAY, task(1), task(2)) == {"cancelled": 48}
    ended = [task(n, replace(FAILED, end_time=1025)) for n in (1, 2)]
    assert books.listed(1030, CANCELLED_ARRAY, *ended) == {"cancelled": 48, "failed": 2}


def test_a_job_whose_end_is_set_back_is_asked_for_by_its_id():
    books = Books(accounting=True)
    for time in range(1010, 5000, 300):
        books.told(time)
        books.listed(time, replace(RUNNING, state="suspended", run_time=8))
    books.listed(5400)
    books.told(5500)
    assert [job.id for job in books.ledger.take_overdue(10)] == [1]
    assert books.ledger.take_overdue(10) == []
    books.ledger.measure([record(replace(FAILED, state="cancelled"))])
    assert books.listed(5500) == {"cancelled": 1}


def test_the_last_run_is_kept_while_its_job_is_listed():
    books = Books(accounting=True, position=Position.at(1020))
    waiting = replace(WAITING, id=1, array_job_id=None, submit_time=1010, restarts=1)
    books.listed(1021, waiting)
    assert books.ledger.take_overdue(10) == [waiting]
    books.ledger.measure([record(replace(FAILED, state="node_fail"))])
    assert books.listed(1030, waiting) == {}
    kept = books.last_runs
    books.listed(1040)
    assert (kept[1].job.state, books.last_runs) == ("node_fail", {})


@pytest.mark.parametrize("accounting", [False, True])
def test_the_position_does_not_grow_with_uptime(accounting):
    books, sizes = Books(accounting), []
    for minute in range(1, 200):
        now = 100_000 + minute * 60
        job = replace(FAILED, id=now, submit_time=now - 9, start_time=now - 9, end_time=now - 1)
        if accounting:
            books.told(now, job)
        counts = books.listed(now, job)
        sizes.append(len(msgspec.json.encode(books.ledger.position())))
    assert counts == {"failed": 199}
    assert max(sizes[100:]) <= max(sizes[:50]) * 1.05
