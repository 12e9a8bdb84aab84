"""Scrapes one target, and works out what each source cost and gave."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from exporter.core import health
from exporter.core.scrape import COLLECTORS, Scrape, Target
from exporter.core.source import Source

# Their sources work in the background, so only a scrape of their own shows the time they take.
_BACKGROUND = ("placement", "usage")


@dataclass
class Measurement:
    seconds: float = 0
    series: Counter[str] = field(default_factory=Counter)  # by collector
    failed_collectors: set[str] = field(default_factory=set)
    readers: dict[Source[Any], list[str]] = field(default_factory=dict)
    background_seconds: dict[Source[Any], float] = field(default_factory=dict)


async def survey(target: Target, patience: float) -> Measurement:
    """The target's sources must keep their readings: it is scraped again for each collector."""
    found, started = Measurement(), time.monotonic()
    foreground = plan(patience, frozenset(COLLECTORS).difference(_BACKGROUND))
    await target.collect(foreground)
    found.readers = {source: [] for source in foreground.readings}
    for name in COLLECTORS:
        scrape, began = plan(patience, frozenset({name})), time.monotonic()
        own, *parts = await target.collect(scrape)
        if count := sum(part.count for part in parts):
            found.series[name] = count
        if not all(own[health.COLLECTOR_SUCCESS].values()):
            found.failed_collectors.add(name)
        for source in scrape.readings:
            if source not in found.readers and name in _BACKGROUND:
                found.background_seconds[source] = time.monotonic() - began
            found.readers.setdefault(source, []).append(name)
    found.seconds = time.monotonic() - started
    return found


def plan(patience: float, collectors: frozenset[str] = frozenset(COLLECTORS)) -> Scrape:
    """A scrape that outwaits every reading."""
    return Scrape(time.monotonic() + patience + 1, collectors, once=True)
