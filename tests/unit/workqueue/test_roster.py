"""Each manager appears once, and its counters never step back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from exporter.core.settings import Address
from exporter.workqueue.model import Contact
from exporter.workqueue.parse.replies import parse_catalog, parse_foremen
from exporter.workqueue.roster import Merger
from exporter.workqueue.sources.catalog import CatalogClock
from tests.support.workqueue import HEADERS, listing, listings, record, series

LEAN = {"time_when_started": None, "categories": None, "tasks_done": None, "time_polling": None}


def listed(*records):
    return listings(listing(*records))


def asked(is_served=True, **changes):
    manager = listed(record(name="mine", address="10.0.0.1", **changes))[0].managers[0]
    return Contact("mine:9123", Address("mine", 9123), "answering", manager, is_served)


def shown(roster):
    return sorted((each.name, each.numbers["tasks_done"]) for each in roster.managers)


def test_a_silent_manager_keeps_its_counters_and_its_unfinished_tasks():
    got = series(listing(record(lastheardfrom=1000), record(port=1, lastheardfrom=1301)))
    names = {name for name in got.series if got.select(name, manager="host1:9123")}
    assert {name for name in names if not name.endswith("_total")} == {
        "workqueue_manager_info",
        "workqueue_manager_reporting",
        "workqueue_last_report_time_seconds",
        "workqueue_start_time_seconds",
        "workqueue_tasks_unfinished",
    }
    assert got.value("workqueue_manager_reporting", manager="host1:9123") == 0
    assert got.value("workqueue_tasks_unfinished", manager="host1:9123") == 5
    assert got.value("workqueue_tasks_done_total", manager="host1:9123") == 11
    assert got.value("workqueue_manager_reporting", manager="host1:1") == 1


def test_two_catalogs_that_name_one_manager_differently_give_it_once():
    roster = Merger().merge([listed(record()), listed(record(name="nat", tasks_done=12))], [])
    assert shown(roster) == [("host1:9123", 12)]


def test_managers_started_in_one_second_on_several_hosts_stay_apart():
    twins = [record(name=f"h{n}", address=f"10.0.0.{n}", tasks_complete=n, **LEAN) for n in (2, 1)]
    roster = Merger().merge([listed(*twins), listed(*twins)], [asked(tasks_done=5)])
    assert shown(roster) == [("h2:9123", 2), ("mine:9123", 5)]
    other = record(time_when_started=record()["time_when_started"] + 1)
    assert len(Merger().merge([listed(other)], [asked()]).managers) == 2


def test_a_new_run_on_a_port_replaces_the_old_and_may_start_from_zero():
    merger, old = Merger(), listed(record(lastheardfrom=100))
    merger.merge([old], [])
    new = listed(record(lastheardfrom=200, starttime=150, time_when_started=1, tasks_done=0))
    assert shown(merger.merge([new, old], [])) == [("host1:9123", 0)]


def test_the_name_and_the_counters_outlast_the_direct_query():
    merger, catalog = Merger(), listed(record())
    assert shown(merger.merge([catalog], [asked(tasks_done=20)])) == [("mine:9123", 20)]
    assert shown(merger.merge([catalog], [asked(False, tasks_done=20)])) == [("mine:9123", 20)]
    assert shown(merger.merge([None], [asked(False, tasks_done=20)])) == []
    assert shown(merger.merge([catalog], [asked(False, tasks_done=20)])) == [("mine:9123", 20)]


def test_a_false_record_does_not_override_the_managers_own_answer():
    roster = Merger().merge([listed(record(tasks_done=10**9))], [asked()])
    assert shown(roster) == [("mine:9123", 11)]


def test_a_foreman_stays_one_in_records_that_do_not_say_so():
    merger = Merger()
    both = merger.merge([listed(record(my_manager="192.0.2.7:9000"))], [asked()])
    last = merger.merge([listed(record(tasks_done=12))], [asked(False)])
    assert [each.parent for each in both.managers + last.managers] == ["192.0.2.7:9000"] * 2


STEP = st.none() | st.tuples(st.integers(0, 30), st.booleans(), st.integers(-100, 100))


@given(st.lists(st.tuples(STEP, STEP, STEP), max_size=8))
def test_counters_never_step_back_whatever_the_sources_show_and_their_clocks_say(steps):
    def changes(progress, is_lean, skew):
        counters = {"tasks_done": progress, "tasks_complete": progress, "time_polling": progress}
        return counters | {"lastheardfrom": 1000 + progress + skew} | (LEAN if is_lean else {})

    merger, highest = Merger(), {}
    contact = asked(False, **changes(0, False, 0))
    for *catalogs, direct in steps:
        saved = [step and listed(record(**changes(*step))) for step in catalogs]
        contact = (
            asked(**changes(direct[0], False, 0)) if direct else replace(contact, is_served=False)
        )
        managers = merger.merge(saved, [contact]).managers
        assert [each.name for each in managers] == ["mine:9123"] * (any(catalogs) or bool(direct))
        for manager in managers:
            for name in {"tasks_done", "time_polling"} & set(manager.numbers):
                assert manager.numbers[name] >= highest.get(name, 0)
                highest[name] = manager.numbers[name]


@pytest.mark.parametrize(
    ("address", "more_cores", "parent"),
    [("10.0.0.1", 0, "top:1"), ("10.0.0.2", 0, None), ("10.0.0.1", 1, None)],
)
def test_a_foreman_in_no_catalog_is_known_by_its_parents_list(address, more_cores, parent):
    row = {"os": "foreman", "address_port": f"{address}:50000", "cores_total": 8 + more_cores}
    top = asked(port=1, cores_total=8)
    last = replace(top.last, name="top:1", foremen=parse_foremen(listing(row)))
    contacts = [
        replace(top, name="top:1", address=Address("top", 1), last=last),
        asked(cores_total=8),
    ]
    parents = {each.name: each.parent for each in Merger().merge([], contacts).managers}
    assert parents == {"top:1": None, "mine:9123": parent}


@pytest.mark.parametrize("skew", [-7200, -400, 0, 400, 7200])
def test_a_catalogs_wrong_clock_neither_silences_a_manager_nor_keeps_it_alive(skew):
    def reporting(now, *heard):
        records = (record(port=n, lastheardfrom=t + skew) for n, t in enumerate(heard, 1))
        parsed = parse_catalog(HEADERS + listing(*records), now).value
        return [each.reporting for each in clock.corrected(parsed, now, now).managers]

    clock, start = CatalogClock(), 1_800_000_000
    reporting(start, start - 50, start - 600)
    assert reporting(start + 30, start + 10, start - 600) == [True, False]
    assert reporting(start + 200, start + 10, start - 600) == [True, False]
    assert reporting(start + 400, start + 10, start - 600) == [False, False]


def test_calls_that_go_to_workers_again_hide_no_failure_of_their_library():
    counts = {"type": "vine_manager", "tasks_submitted": 15, "tasks_done": 16, "tasks_failed": 8}
    counts |= {"tasks_cancelled": 0, "tasks_exhausted_attempts": 0, "categories": []}
    merger = Merger()
    for waiting, on_workers in ((15, 0), (7, 10)):
        contact = asked(tasks_waiting=waiting, tasks_on_workers=on_workers, **counts)
        (run,) = merger.merge([], [contact]).managers
        assert (run.figures.tasks_waiting, run.figures.attempts_of_no_task) == (waiting, 16)
