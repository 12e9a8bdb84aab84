"""The collectors that describe the cluster rather than its jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from exporter.core.files import add_saved
from exporter.core.metrics import Samples
from exporter.core.scrape import Collector, Derived, Memo, Named, Scrape
from exporter.core.source import Reading, Source, Sources
from exporter.slurm.backends.readers import Reader, Readers
from exporter.slurm.cluster_model import Node
from exporter.slurm.collectors import license, limit, node, partition, reservation, scheduler, share
from exporter.slurm.config import SlurmConfig
from exporter.slurm.gpus import NodeTypes
from exporter.slurm.parse import nodes as node_text
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.turns import Turns

T = TypeVar("T")

# The word of PrivateData that makes Slurm silently leave out some of a collector's records.
_HIDDEN_BY = {"share": "usage", "limit": "usage", "reservation": "reservations"}


class Cluster:
    """`users_allowed` is False where series that name a user must be withheld."""

    def __init__(
        self,
        settings: SlurmSettings,
        sources: Sources,
        readers: Readers,
        read_site: Callable[[Scrape], Awaitable[SlurmConfig | None]],
        users_allowed: Callable[[Scrape], Awaitable[bool]],
    ) -> None:
        self.collectors: list[Collector] = []
        self._settings, self._sources = settings, sources
        self._is_live = not (settings.jobs_file or settings.nodes_file)
        self._read_site, self._users_allowed = read_site, users_allowed
        self._turns, self._slow_at_once = Turns(), readers.slow_at_once
        self._site: SlurmConfig | None = None  # the last that was read
        self._slow: dict[str, Source[Any]] = {}
        self._merged: Memo[list[Node]] = Memo()
        self._types: Memo[NodeTypes] = Memo()
        self._nodes = [
            add_saved(sources, path, node_text.parse) for path in dict.fromkeys(settings.nodes_file)
        ]
        if readers.nodes:
            self._nodes.append(sources.add(*readers.nodes))
        if self._nodes:
            self._add_of_nodes(node.build)
            self._add_of_nodes(partition.build_totals)
        if settings.user:
            return
        if readers.partitions:
            source = sources.add(*readers.partitions)
            self.collectors.append(Derived("node", source, partition.build_states))
        self._add("scheduler", readers.statistics, scheduler.build, is_slow=False)
        self._add("license", readers.licenses, lambda records, *_: license.build(records))
        self._add("reservation", readers.reservations, lambda each, *_: reservation.build(each))
        self._add("limit", readers.limits, limit.build)
        self._add("share", readers.shares, share.build)

    async def gpu_types(self, scrape: Scrape) -> NodeTypes | None:
        """The same object for as long as the reading of the nodes is."""
        if _hides(await self._read_site(scrape), "nodes", "partitions"):
            return None
        nodes = await self._read_nodes(scrape)
        return None if nodes is None else await self._types.get(node.gpu_types, nodes)

    async def _read_nodes(self, scrape: Scrape) -> list[Node] | None:
        listings = await asyncio.gather(*map(scrape.read, self._nodes))
        readable = [nodes for nodes in listings if nodes is not None]
        return await self._merged.get(_latest, *readable) if readable else None

    def _add_of_nodes(self, build: Callable[[list[Node]], Samples]) -> None:
        memo: Memo[Samples] = Memo()

        async def collect(scrape: Scrape) -> Samples | None:
            nodes = await self._read_nodes(scrape)
            return None if nodes is None else await memo.get(build, nodes)

        self.collectors.append(Named("node", collect))

    def _add(
        self,
        name: str,
        reader: Reader[T] | None,
        build: Callable[[T, bool, int], Samples],
        is_slow: bool = True,
    ) -> None:
        """`build` also gets whether users may be named, and how many."""
        if reader is None:
            return
        memo: Memo[Samples] = Memo()

        async def read() -> Reading[T]:
            return replace(await reader.read(), partial=_hides(self._site, _HIDDEN_BY.get(name)))

        interval = self._settings.slow_interval if is_slow else 0
        source = self._sources.add(reader.source_name, read, at_least=interval)
        if is_slow:
            self._slow[name] = source

        async def collect(scrape: Scrape) -> Samples | None:
            if is_slow:
                await scrape.share(self._start_slow)
                if source not in scrape.readings:
                    return None
            records, named = await asyncio.gather(scrape.read(source), self._users_allowed(scrape))
            if records is None:
                return None
            return await memo.get(build, records, named, self._settings.max_users)

        self.collectors.append(Named(name, collect))

    async def _start_slow(self, scrape: Scrape) -> None:
        site = self._site = await self._read_site(scrape) or self._site
        if site is None and self._is_live:  # what the site has and hides is not known yet
            return
        wanted = [
            source
            for name, source in self._slow.items()
            if name in scrape.collectors and not (site and _lacks(site, name))
        ]
        # Whether such an account is an operator takes one more request.
        asks_more = bool(site and site.private_data and not site.is_slurm_user)
        self._turns.start(scrape, wanted, self._slow_at_once - asks_more)


def _hides(site: SlurmConfig | None, *words: str | None) -> bool:
    return bool(site and not site.is_operator and site.private_data.intersection(words))


def _lacks(site: SlurmConfig, collector: str) -> bool:
    """Slurm would answer, with a use of 0 that it never counted."""
    counts = {"share": site.has_fair_share, "limit": site.enforces_limits}
    return collector in counts and not (site.has_accounting and counts[collector])


def _latest(*listings: list[Node]) -> list[Node]:
    return list({node.name: node for nodes in listings for node in nodes}.values())
