"""Puts together one cluster's ledger, its reader of accounting and its state file."""

import asyncio
import time
from collections.abc import Callable, Iterable

from exporter.core.inputs import constant
from exporter.core.scrape import Providers, Scrape
from exporter.core.source import Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.history.inputs import ACCOUNTING_READER, ARCHIVE, LEDGER, AccountingView
from exporter.slurm.history.keeper import Keeper
from exporter.slurm.history.ledger import Ledger
from exporter.slurm.history.position import Position
from exporter.slurm.history.reader import AccountingReader
from exporter.slurm.history.state_file import StateFile
from exporter.slurm.history.tally import Limits, Tally
from exporter.slurm.inputs import CONFIG
from exporter.slurm.privacy import ACCOUNTING_ACCESS
from exporter.slurm.rate_share import RateShare
from exporter.slurm.settings import SlurmSettings

MakeTally = Callable[[Limits], Tally]


class HistoryWiring:
    """Gives the inputs of `history.inputs` their providers. Without a `file`, nothing is stored."""

    def __init__(
        self, settings: SlurmSettings, tallies: Iterable[MakeTally], file: StateFile | None
    ) -> None:
        limits = Limits(settings.new_counter_hold, settings.max_counter_groups)
        position = file.open() if file else Position.at(time.time())
        self._ledger = Ledger(position, [make(limits) for make in tallies])
        self._keeper = Keeper(self._ledger, file) if file else None
        self._user = settings.user

    def providers(self, backend: Backend, sources: Sources, rate: RateShare) -> Providers:
        reader = sources.adopt(AccountingReader(backend, sources, rate, self._ledger, self._user))

        async def read_accounting(scrape: Scrape) -> AccountingView | None:
            hiding = asyncio.create_task(_hides_jobs(scrape))
            reading = await reader.provide(scrape, hiding)
            return AccountingView(reading, await hiding) if reader.is_offered else None

        return {
            LEDGER: self._provide_ledger,
            ACCOUNTING_READER: read_accounting,
            ARCHIVE: constant(reader.archive),
        }

    async def close(self) -> None:
        if self._keeper:
            await self._keeper.close()

    async def _provide_ledger(self, scrape: Scrape) -> Ledger:
        if self._keeper:
            self._keeper.follow(scrape)
        return self._ledger


async def _hides_jobs(scrape: Scrape) -> bool | None:
    access, config = await scrape.get(ACCOUNTING_ACCESS), await scrape.get(CONFIG)
    hides_jobs = access.hides_jobs if access else None
    return False if hides_jobs is None and config and config.is_operator else hides_jobs
