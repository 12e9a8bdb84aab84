import random

import pytest

from exporter.core import counters as sums
from exporter.slurm.collectors.hours import CPU_SECONDS, Allocated

OWNER = frozenset({"account", "user"})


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
    named, summed = (sums.Sums(0, 100, Allocated.fold) for _ in range(2))
    summed.withhold(OWNER)
    for clock[0], user, total in ((0, "gone", 5), (90000, "u", 10), (180000, "gone", 15)):
        assert values(summed) == ({("", ""): total - 5} if clock[0] else {})
        for counters in (named, summed):
            add(counters, "a", user, 5)
        assert (values(named), values(summed)) == ({("a", user): 5}, {("", ""): total})


@pytest.mark.parametrize("seed", range(20))
def test_each_amount_is_served_once_however_often_names_are_withheld(clock, seed):
    chance, counters = random.Random(seed), sums.Sums(120, 100, Allocated.fold)
    added, gained, before, hidden = 0, 0, {}, frozenset()
    for step in range(210):
        clock[0] += 30
        if step < 200:
            add(counters, "a", chance.choice("uvw"), amount := chance.randrange(100))
            added += amount
            if chance.random() < 0.1:
                hidden = frozenset() if hidden else OWNER
        elif step == 200:
            hidden = frozenset()
        counters.withhold(hidden)
        now = values(counters)
        assert not hidden or set(now) == {("", "")}
        # Only between two scrapes in a row, as the shortest window of increase() sees it.
        gained += sum(value - before.get(labels, value) for labels, value in now.items())
        before = now
    assert gained == sum(before.values()) == added
