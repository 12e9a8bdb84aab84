import pytest

from exporter.core import counters as sums
from exporter.core import withholding
from exporter.core.withholding import Withheld
from exporter.slurm.collectors.hours import CPU_SECONDS, Allocated


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    monkeypatch.setattr(sums, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    return now


def add(counters, account, user, amount):
    counters.add(("p", account, user), user, [((CPU_SECONDS, ()), amount)])


def values(counters):
    return {labels[1:]: n for labels, n in counters.build().get(CPU_SECONDS, {}).items()}


def test_a_new_series_is_held_from_when_it_is_first_built(clock):
    counters = sums.Sums(120, 100, Allocated.fold)
    add(counters, "a", "u", 5)
    for clock[0], shown in ((500, 0), (619, 0), (620, 5)):
        assert values(counters) == {("a", "u"): shown}
    assert counters.build() is counters.build()


def test_a_correction_is_made_up_for_without_going_down(clock):
    counters = sums.Sums(0, 100, Allocated.fold)
    for amount, shown in ((10, 10), (-4, 10), (3, 10), (3, 12)):
        add(counters, "a", "u", amount)
        assert values(counters) == {("a", "u"): shown}


def test_one_user_cannot_take_the_others_places(clock):
    counters = sums.Sums(0, 100, Allocated.fold)
    for number in range(1000):
        add(counters, f"x{number}", "noisy", 1)
    for number in range(200):
        add(counters, "real", f"u{number}", 1)
    found = values(counters)
    assert sum(user == "noisy" for _, user in found) == 5
    assert (len(found), sum(found.values()), counters.folded) == (100, 1200, 1200 - 99)


def test_an_idle_group_goes_but_a_total_over_it_does_not_fall(clock):
    counters = sums.Sums(0, 100, Allocated.fold)
    for clock[0], user in ((0, "gone"), (90000, "u"), (180000, "gone")):
        add(counters, "a", user, 5)
        assert values(counters) == {("a", user): 5}
    summed = withholding.apply(counters.build(), Withheld(frozenset({"user"})))
    assert summed[CPU_SECONDS] == {("p", "a", ""): 15}
