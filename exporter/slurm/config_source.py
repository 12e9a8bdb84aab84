"""slurm.conf as the controller has it, read as often as the jobs are."""

import math
import time

from msgspec.structs import replace

from exporter.core.source import Policy, Reading, Source, Sources
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.config import SlurmConfig
from exporter.slurm.privacy import SETTING_GRACE, SETTING_INTERVAL
from exporter.slurm.rate_share import RateShare

PATIENCE = 1.0
ROLE_INTERVAL = 60


class ConfigSource(Source[SlurmConfig]):
    """PrivateData can be turned on at any time, so each scrape waits a moment for a new reading.

    If that is slow, the scrape goes on with the one before, unless that is too old to be trusted.
    """

    def __init__(self, backend: Backend, sources: Sources, rate: RateShare) -> None:
        policy = Policy(
            at_least=rate.shortest_interval,
            wait_until=self._wait_until,
            at_most=SETTING_INTERVAL,
            grace=SETTING_GRACE,
        )
        super().__init__(backend.config_source_name, self._ask, sources, policy)
        self._backend, self._rate = backend, rate
        self._roles: dict[str, tuple[float, bool | None]] = {}  # until when, by account

    def _wait_until(self) -> float:
        return self.started + PATIENCE if self.reading else math.inf

    async def _ask(self) -> Reading[SlurmConfig]:
        self._rate.spend(2)
        config = await self._backend.config()
        if Ability.USAGE_BY_HELPER in self._backend.abilities:
            config = replace(config, has_sstat_helper=True)
        self._rate.limit = config.rate_limit
        if config.private_data and config.has_accounting and not config.is_operator:
            config = replace(config, is_operator=await self._is_operator(config.account))
        return Reading(config)

    async def _is_operator(self, account: str) -> bool | None:
        until, known = self._roles.get(account, (0, None))
        if until <= time.monotonic():
            self._rate.spend(1)
            answer = await self._backend.is_operator(account)
            role = known if answer is None else answer  # an outage of slurmdbd changes no role
            kept = ROLE_INTERVAL if self._settings.min_interval is None else 0
            self._roles = {account: (time.monotonic() + kept, role)}
        return self._roles[account][1]
