"""Slow-moving sources take turns, so that no scrape sends slurmctld all their requests at once."""

import asyncio
import itertools
from collections.abc import Iterable
from typing import Any, TypeVar

from exporter.core.scrape import Scrape
from exporter.core.source import Reading, Source

T = TypeVar("T")


class Turns:
    def __init__(self) -> None:
        self._clock = itertools.count(1)
        self._last: dict[Source[Any], int] = {}

    def start(self, scrape: Scrape, sources: Iterable[Source[Any]], allowance: int) -> None:
        """Reads the `allowance` that have waited longest; the others serve what they have.

        A source that has never been read, and must wait, is left out of `scrape.readings`.
        """
        for source in sorted(sources, key=lambda source: self._last.get(source, 0)):
            if not source.due:
                scrape.start(source)
            elif allowance or scrape.once:
                allowance -= 1
                self._last[source] = next(self._clock)
                scrape.start(source)
            elif source in self._last:
                scrape.readings[source] = asyncio.create_task(_previous(source))


async def _previous(source: Source[T]) -> Reading[T] | None:
    return source.reading
