"""Makes a source of each query that the backend can answer."""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from exporter.core.scrape import Input, Providers, Scrape
from exporter.core.source import Policy, Read, Reading, Source, Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG
from exporter.slurm.query import Query
from exporter.slurm.rate_share import RateShare
from exporter.slurm.settings import SlurmSettings

_TURNS: Input[dict[Query[Any], bool]] = Input()  # which slow queries a scrape has; True reads anew


class QuerySources:
    """Slow queries take turns, so that no scrape sends slurmctld all their requests at once."""

    def __init__(
        self,
        backend: Backend,
        sources: Sources,
        settings: SlurmSettings,
        rate: RateShare,
        config: Source[SlurmConfig] | None,
    ) -> None:
        self._backend, self._sources, self._settings = backend, sources, settings
        self._rate, self._config = rate, config
        self._slow: dict[Query[Any], Source[Any]] = {}
        self._last_turn: dict[Query[Any], int] = {}
        self._turn = itertools.count(1)

    def providers(self, queries: Iterable[Query[Any]]) -> Providers:
        providers: Providers = {_TURNS: self._share_out_turns}
        for query in queries:
            reader = self._backend.reader(query)
            if reader is None or (self._settings.user and not query.needed_for_jobs):
                continue
            read = functools.partial(self._read, query, reader.read)
            policy = Policy(at_least=functools.partial(self._shortest_interval, query))
            providers[query] = source = self._sources.add(reader.source_name, read, policy)
            if query.is_slow:
                self._slow[query] = source
                providers[query] = functools.partial(self._provide_slow, query)
        return providers

    def _shortest_interval(self, query: Query[Any]) -> float:
        slow = self._settings.slow_interval if query.is_slow else 0
        return max(slow, self._rate.shortest_interval())

    async def _read(self, query: Query[Any], read: Read[Any]) -> Reading[Any]:
        self._rate.spend(query.requests)
        reading = await read()
        if not (query.hidden_by and self._config):
            return reading
        config = await self._config.settled()
        return replace(reading, partial=config.value.hides(query.hidden_by) if config else None)

    async def _provide_slow(self, query: Query[Any], scrape: Scrape) -> Any:
        turns = await scrape.get(_TURNS) or {}
        if query not in turns:
            return None
        return await scrape.read(self._slow[query], may_start=turns[query])

    async def _share_out_turns(self, scrape: Scrape) -> dict[Query[Any], bool]:
        """Those that have waited longest are read. The others serve what they have."""
        config = await scrape.get(CONFIG)
        if self._config and not config:  # what the site has and hides is not known
            return {}
        wanted = [q for q in self._slow if q in scrape.inputs and (not config or q.exists(config))]
        left = math.inf if self._sources.once else self._backend.slow_at_once
        if config and config.private_data and not config.is_slurm_user:
            left -= 1  # to ask whether the account is an operator
        turns = {}
        for query in sorted(wanted, key=lambda query: self._last_turn.get(query, 0)):
            source, was_read = self._slow[query], query in self._last_turn
            is_too_old = was_read and not source.reading and not source.error
            if source.due and (left > 0 or is_too_old):
                left -= 1
                turns[query], self._last_turn[query] = True, next(self._turn)
            elif was_read:
                turns[query] = False
        return turns
