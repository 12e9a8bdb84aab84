"""The table of causes agrees with itself, and with the manual."""

from exporter.workqueue.causes import table
from tools import run_causes


def test_the_manual_has_every_cause_as_the_table_has_it():
    page = run_causes.PAGE.read_text()
    assert page == run_causes.text()
    assert [code for code in table.BY_CODE if page.count(f"| `{code}` |") != 1] == []


def test_an_entry_gives_way_only_to_earlier_ones():
    earlier = set()
    for kind in (*table.OF_MANAGERS, *table.OF_WORKFLOWS):
        assert kind.code not in earlier
        assert set(kind.unless) <= earlier
        earlier.add(kind.code)
