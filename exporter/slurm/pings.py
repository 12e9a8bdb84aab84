"""Whether each controller answers. No scrape waits for this, because a controller can hang."""

import time

from exporter.core.scrape import Input, Scrape
from exporter.core.source import Policy, Reading, Source, Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.inputs import CONFIG
from exporter.slurm.parse.pings import Pings
from exporter.slurm.rate_share import RateShare

ONCE_PATIENCE = 2.0

PINGS: Input[Pings] = Input()


class PingSource(Source[Pings]):
    """A scrape starts a reading, and gets the one before. `once` waits for a moment."""

    def __init__(self, backend: Backend, sources: Sources, rate: RateShare) -> None:
        policy = Policy(at_least=rate.shortest_interval)
        super().__init__(backend.ping_source_name, backend.pings, sources, policy)

    @property
    def reading(self) -> Reading[Pings] | None:
        """Of any age: where scrapes are far apart, each would otherwise find it too old."""
        return self._reading

    async def provide(self, scrape: Scrape) -> Pings | None:
        config = await scrape.get(CONFIG)
        if config and len(config.controllers) == 1:  # it has just answered
            self._reading = None
            return dict.fromkeys(config.controllers, True)
        reading = await self.get(time.monotonic() + (ONCE_PATIENCE if self._once else 0))
        if reading or self.error:
            scrape.report(self.status(reading))
        return reading.value if reading else None
