"""Puts together one cluster's ledger, its reader of accounting and its state file."""

import asyncio
from collections.abc import Callable, Iterable

from exporter.core.inputs import Kept, constant
from exporter.core.scrape import Provider, Providers, Scrape
from exporter.core.source import Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.history.clock import SteadyClock
from exporter.slurm.history.inputs import ACCOUNTING_READER, ARCHIVE, LEDGER, AccountingView
from exporter.slurm.history.keeper import StateStore
from exporter.slurm.history.ledger import Ledger
from exporter.slurm.history.position import Position
from exporter.slurm.history.reader import AccountingReader
from exporter.slurm.history.state_file import StateFolder
from exporter.slurm.history.tally import Limits, Tally
from exporter.slurm.inputs import CONFIG
from exporter.slurm.privacy import ACCOUNTING_ACCESS
from exporter.slurm.rate_share import RateShare
from exporter.slurm.settings import SlurmSettings

MakeTally = Callable[[Limits], Tally]


class HistoryWiring:
    """Gives the inputs of `history.inputs` their providers. Without a `folder`, nothing is stored.

    `target` is the cluster's name in the settings.
    """

    def __init__(
        self,
        settings: SlurmSettings,
        tallies: Iterable[MakeTally],
        folder: StateFolder | None,
        target: str,
    ) -> None:
        limits = Limits(settings.new_counter_hold, settings.max_counter_groups)
        clock = SteadyClock()
        fresh = Position.at(clock.now())

        def make_ledger(stored: Position | None = None) -> Ledger:
            return Ledger(stored or fresh, [make(limits) for make in tallies], clock)

        self._user = settings.user
        self._store = StateStore(folder, target, self._user, make_ledger) if folder else None
        self._ledger: Provider = self._store.provide if self._store else Kept(make_ledger)

    def providers(self, backend: Backend, sources: Sources, rate: RateShare) -> Providers:
        reader = sources.adopt(AccountingReader(backend, sources, rate, self._user))

        async def read_accounting(scrape: Scrape) -> AccountingView | None:
            hiding = asyncio.create_task(_hides_jobs(scrape))
            ledger = await scrape.get(LEDGER)
            reading = await reader.provide(scrape, ledger, hiding) if ledger else None
            return AccountingView(reading, await hiding) if reader.is_offered else None

        return {
            LEDGER: self._ledger,
            ACCOUNTING_READER: read_accounting,
            ARCHIVE: constant(reader.archive),
        }

    async def close(self) -> None:
        if self._store:
            await self._store.close()


async def _hides_jobs(scrape: Scrape) -> bool | None:
    access, config = await scrape.get(ACCOUNTING_ACCESS), await scrape.get(CONFIG)
    hides_jobs = access.hides_jobs if access else None
    return False if hides_jobs is None and config and config.is_operator else hides_jobs
