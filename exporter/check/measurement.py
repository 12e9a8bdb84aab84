"""Scrapes one target, and works out what each source cost and gave."""

import time
from collections import Counter
from dataclasses import dataclass, field

from exporter.core.source import Status
from exporter.core.target import Target
from exporter.registry import NAMES


@dataclass
class Measurement:
    seconds: float = 0
    series: Counter[str] = field(default_factory=Counter)  # by collector
    failed_collectors: set[str] = field(default_factory=set)
    withheld: dict[str, list[str]] = field(default_factory=dict)  # the collectors, by the reason
    statuses: dict[str, Status] = field(default_factory=dict)  # by source
    readers: dict[str, list[str]] = field(default_factory=dict)  # the collectors, by source


async def measure(target: Target, patience: float) -> Measurement:
    """The target's sources must keep their readings: it is scraped again for each collector."""
    found, started = Measurement(), time.monotonic()
    whole = await target.collect(deadline(patience), NAMES)
    found.seconds = time.monotonic() - started
    found.statuses = {each.name: each for each in whole.statuses}
    for each in whole.outcomes:
        if each.samples and each.samples.count:
            found.series[each.collector] += each.samples.count
        if not each.succeeded:
            found.failed_collectors.add(each.collector)
        if each.withheld:
            found.withheld.setdefault(each.withheld, []).append(each.collector)
    for name in found.series:
        for source in (await target.collect(deadline(patience), [name])).statuses:
            found.readers.setdefault(source.name, []).append(name)
    return found


def deadline(patience: float) -> float:
    """One that outwaits every reading."""
    return time.monotonic() + patience + 1
