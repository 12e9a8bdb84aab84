"""Collectors and their inputs, without Slurm."""

import asyncio
import threading
import time

from exporter.core.inputs import Input, derived, optional, step
from exporter.core.metrics import SUM, Metric, Samples
from exporter.core.source import Reading, RefreshSettings, Sources
from exporter.core.target import COLLECTOR_DURATION, COLLECTOR_SUCCESS, PUBLIC, Collector, Target
from exporter.core.withholding import Withheld, apply

NUMBER, MISSING = Input(), Input()


def collector(name, build=lambda *_: Samples(), inputs=(NUMBER,)):
    return Collector(name, derived(lambda *values: build(*values), *inputs), privacy=PUBLIC)


def target(*collectors, numbers=(1,)):
    """Its source gives the next of `numbers` at each scrape."""
    sources, remaining = Sources(RefreshSettings(min_interval=0)), iter(numbers)
    source = sources.add("numbers", lambda: asyncio.sleep(0, Reading(next(remaining))))
    return Target(sources, {NUMBER: source}, collectors)


def collect(served, timeout=5):
    return served.collect(time.monotonic() + timeout, [each.name for each in served.collectors])


def test_a_fault_in_one_collector_costs_only_its_series():
    served = target(collector("broken", lambda _: 1 / 0), collector("sound"))
    own, *parts = asyncio.run(collect(served)).parts
    assert own[COLLECTOR_SUCCESS] == {("broken",): 0, ("sound",): 1}
    assert list(own[COLLECTOR_DURATION]) == [("sound",)]
    assert len(parts) == 1


def test_a_build_that_never_ends_holds_up_neither_the_scrape_nor_other_builds(monkeypatch):
    async def scenario():
        answer = await collect(served, timeout=0.2)
        release.set()
        return answer

    monkeypatch.setattr("exporter.core.inputs.BUILD_TURN_SECONDS", 0.01)
    release = threading.Event()
    served = target(collector("stuck", lambda _: release.wait(60)), collector("sound"))
    own, *_ = asyncio.run(scenario()).parts
    assert own[COLLECTOR_SUCCESS] == {("stuck",): 0, ("sound",): 1}


def test_a_function_runs_once_for_each_change_of_its_inputs():
    async def scenario():
        for _ in range(4):
            await collect(served)

    seen = []
    shared = derived(lambda number: seen.append(number) or number, NUMBER)
    served = target(*(collector(name, inputs=[shared]) for name in "ab"), numbers=[1, 1, 2, 1])
    asyncio.run(scenario())
    assert seen == [1, 2, 1]


def test_a_collector_runs_only_where_its_inputs_are_and_reads_only_what_it_needs():
    unread = step(lambda _: asyncio.sleep(0), also=[NUMBER])
    served = target(
        collector("lacking", inputs=[MISSING]),
        collector("doing without", inputs=[optional(MISSING), optional(unread)]),
    )
    answer = asyncio.run(collect(served))
    assert [(each.collector, each.samples) for each in answer.outcomes] == [("doing without", {})]
    assert answer.statuses == []


def test_private_labels_are_summed_where_they_add_up_and_left_out_elsewhere():
    def metric(kind, total):
        return Metric("test", kind, "name", "", ("state", "user"), total)

    counter, longest, ratio = metric("counter", SUM), metric("gauge", max), metric("gauge", None)
    series = {("a", "ann"): 1, ("a", "bob"): 2, ("b", ""): 4}
    samples = Samples({counter: series, longest: series, ratio: series})
    assert apply(samples, Withheld(frozenset({"user"}))) == {
        counter: {("a", ""): 3, ("b", ""): 4},
        longest: {("a", ""): 2, ("b", ""): 4},
        ratio: {("b", ""): 4},
    }
