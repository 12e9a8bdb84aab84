"""One owner's records cannot take a catalog down, or push out another owner's."""

import asyncio
import json

import pytest

from exporter.core.errors import SourceError
from exporter.core.settings import Address, Pattern
from exporter.core.shares import share_out
from exporter.workqueue.parse import replies
from exporter.workqueue.parse.replies import parse_catalog
from exporter.workqueue.settings import Selection, WorkQueueSettings
from exporter.workqueue.sources.catalog import CatalogClock, read_catalog
from tests.lab.exporter import once
from tests.support.workqueue import HEADERS, Server, listing, record, series


def theirs():
    return record(owner="other", name="theirs")


def crowd(count, **changes):
    return [record(owner="greedy", port=1000 + n, **changes) for n in range(count)]


def test_small_owners_keep_everything_and_the_others_share_the_rest():
    items = [*"aaaaaaaa", *"bbbbbb", "c"]
    assert share_out(items, 7, str) == [*"aaabbbc"]
    assert share_out(items, 0, str) == []


@pytest.mark.parametrize("user", [None, Pattern("other")])
def test_categories_are_filtered_and_capped_before_they_count(user):
    categories = [record()["categories"][0] | {"category": f"c{n}"} for n in range(300)]
    reply = HEADERS + listing(*crowd(3, categories=categories), theirs())
    *greedy, other = parse_catalog(reply, 0, Selection(None, user, 100)).value.managers
    kept = 0 if user else 100
    assert {(len(each.categories), each.omitted_categories) for each in greedy} == {
        (kept, 300 - kept)
    }
    assert len(other.categories) == 5


@pytest.mark.parametrize(("user", "cut"), [(None, {"greedy"}), (Pattern("other"), set())])
def test_a_reply_over_the_limit_costs_only_the_owner_who_made_it_so(monkeypatch, user, cut):
    monkeypatch.setattr(replies, "MAX_REPLY_BYTES", 50_000)
    with Server(HEADERS + listing(*crowd(100), theirs())) as server:
        reading = asyncio.run(
            read_catalog(Address("127.0.0.1", server.port), Selection(user=user), CatalogClock())
        )
    (got,) = reading.value
    assert (got.managers[-1].user, got.cut_users, reading.skipped) == ("other", cut, 0)
    assert len(got.managers) + got.omitted == (1 if user else 101)
    assert len(got.managers) <= 50_000 // len(json.dumps(theirs())) + 1


@pytest.mark.parametrize("size", [1, 7, 100_000])
def test_a_reply_is_the_same_however_it_arrives(size):
    reply, taken = (
        (HEADERS + listing(theirs(), "broken", record())).encode(),
        replies.Intake(Selection()),
    )
    for start in range(0, len(reply), size):
        taken.feed(reply[start : start + size])
    assert taken.text() == reply.decode()


def test_an_endless_reply_is_refused(monkeypatch):
    monkeypatch.setattr(replies, "MAX_RECEIVED_BYTES", 1000)
    with pytest.raises(SourceError, match="exceeds the limit"):
        replies.Intake(Selection()).feed(listing(theirs()).encode())


@pytest.mark.parametrize("cap", [{"max_series": 1000}, {"max_managers": 5}])
def test_series_are_bounded_and_shared_out_by_user(cap):
    got = series(listing(*crowd(30), theirs()), **cap)
    assert sum(len(found) for name, found in got.series.items() if "workqueue_" in name) <= 1000
    assert len(got.select("workqueue_category_tasks_waiting", user="other")) == 5
    managers = len(got.select("workqueue_manager_info"))
    categories = len(got.select("workqueue_category_tasks_waiting"))
    assert got.value("hpc_exporter_omitted") == 31 - managers + 5 * managers - categories


def test_the_bound_on_series_is_on_by_default():
    assert WorkQueueSettings().max_series == 100_000


def test_an_owners_many_categories_do_not_take_the_catalog_down_for_the_command():
    categories = [{"category": n} for n in range(3000)]
    with Server(HEADERS + listing(*crowd(70, categories=categories), theirs())) as server:
        got = once("--no-slurm", "--workqueue.catalog", server.address, "--workqueue.user=other")
    assert got.labels("workqueue_manager_info", "user") == ["other"]
