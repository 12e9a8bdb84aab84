"""The catalog's managers that --workqueue.allow has us query."""

import json

from tests.lab.exporter import Exporter
from tests.support.workqueue import HEADERS, Server, listing, record

FLAGS = ("--no-slurm", "--refresh.min-interval=0s", "--workqueue.allow=127.0.0.1")


def listed(server, **changes):
    return record(address="127.0.0.1", port=server.port, **changes)


def test_a_manager_that_wants_a_password_is_asked_once_in_a_run():
    with (
        Server("auth password sha1\n") as manager,
        Server(HEADERS + listing(listed(manager))) as catalog,
        Exporter(*FLAGS, "--workqueue.catalog", catalog.address) as exporter,
    ):
        for _ in range(4):
            got = exporter.scrape()
        assert got.value("workqueue_manager_state", state="refusing") == 1
        assert got.value("workqueue_tasks_waiting") == 3
        assert len(manager.requests) == 1

        next_run = listed(manager, starttime=record()["starttime"] + 9, workers_connected=0)
        catalog.reply, manager.reply = HEADERS + listing(next_run), json.dumps([next_run])
        exporter.scrape_until(lambda got: got.value("workqueue_manager_state", state="answering"))


def test_a_manager_that_has_answered_and_then_hangs_up_is_asked_again():
    answer = json.dumps([record(workers_connected=0, tasks_on_workers=0)])
    replies = iter([answer, ""])
    with (
        Server(lambda _: next(replies, answer)) as manager,
        Exporter(*FLAGS[:2], "--workqueue.manager", manager.address) as exporter,
    ):
        while len(manager.requests) < 3:
            assert not exporter.scrape().value("workqueue_manager_state", state="refusing")


def test_the_cap_on_queries_is_shared_out_by_user():
    with Server("") as first, Server("") as second, Server("") as theirs:
        records = [listed(first), listed(second), listed(theirs, owner="other")]
        with (
            Server(HEADERS + listing(*records)) as catalog,
            Exporter(
                *FLAGS, "--workqueue.catalog", catalog.address, "--workqueue.max-queried=2"
            ) as exporter,
        ):
            assert exporter.scrape().labels("workqueue_manager_state", "user") == ["other", "root"]
