"""A real TaskVine manager's libraries and cancelled tasks are not the user's failures."""

from tests.lab.cctools import Manager, Worker
from tests.lab.exporter import once
from tests.lab.processes import wait_for


def test_an_idle_library_is_no_unfinished_task():
    with Manager("taskvine") as manager, Worker(manager):
        manager.call(3)
        manager.wait_stats(tasks_done=3, tasks_on_workers=1)
        assert once("--workqueue.manager", manager.address).value("workqueue_tasks_unfinished") == 0


def test_a_library_that_crashes_fails_no_task():
    with Manager("taskvine") as manager:
        with Worker(manager):
            manager.call(2, is_broken=True)
            wait_for(lambda: manager.stats()["tasks_failed"] > 2)
        manager.wait_stats(workers_connected=0)
        got = once("--workqueue.manager", manager.address)
    assert got.value("workqueue_tasks_failed_total") == 0
    assert got.value("workqueue_tasks_unfinished") == 2


def test_a_task_that_makes_a_lost_file_again_was_not_submitted():
    with Manager("taskvine") as manager:
        with Worker(manager):
            manager.pass_on(is_reader=False)
            manager.wait_stats(tasks_done=1)
        manager.wait_stats(workers_connected=0)
        manager.pass_on(is_reader=True)
        with Worker(manager):
            manager.wait_stats(tasks_done=3)
            query = ("--workqueue.manager", manager.address)
            for got in (once(*query), once(*query, "--workqueue.log", manager.folder)):
                assert got.value("workqueue_tasks_submitted_total") == 2
                assert got.value("workqueue_tasks_recovery_total") == 1
                assert got.value("workqueue_tasks_unfinished") == 0
                assert got.value("workqueue_tasks_failed_total") == 0


def test_cancelled_tasks_are_no_failures():
    with Manager("taskvine") as manager, Worker(manager, cores=4):
        manager.submit("sleep 600", 2, category="unwanted")
        manager.wait_stats(tasks_running=2)
        manager.cancel("unwanted")
        manager.submit("true", 4)
        manager.submit("true", 3, output="never-made")
        manager.wait_stats(tasks_done=7, tasks_failed=5, tasks_cancelled=2)
        got = once("--workqueue.manager", manager.address)
    assert got.value("workqueue_tasks_failed_total") == 3
