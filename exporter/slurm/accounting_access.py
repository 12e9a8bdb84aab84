"""Finds out what slurmdbd's own PrivateData hides, from users and from the exporter's account."""

import contextlib
import heapq
import math
import time

from exporter.core.errors import SourceError
from exporter.core.scrape import Scrape
from exporter.core.source import Policy, Reading, Source, Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.config import SlurmConfig
from exporter.slurm.history.archive import selector
from exporter.slurm.history.inputs import ARCHIVE
from exporter.slurm.inputs import HAS_ACCOUNTING, STATISTIC_RECORDS
from exporter.slurm.model import Job
from exporter.slurm.privacy import SETTING_GRACE, SETTING_INTERVAL, AccountingAccess
from exporter.slurm.queue import Queue
from exporter.slurm.rate_share import RateShare

SHORTEST_INTERVAL = 10
PATIENCE = 2.0  # a slurmdbd that hangs must not hold up what only needs slurmctld
OUTAGE_SECONDS = 300  # while slurmdbd is down, series keep their names this long
WITNESSES = 5
FIRST_WINDOWS: tuple[int, ...] = (3600, 86400, 30 * 86400)  # where no known job can be tried
SURELY_ACCOUNTED_SECONDS = 30  # slurmdbd can confirm a record before it stores it (CommitDelay)
REFUSALS = 3  # after so many, `nobody` is taken to be kept from Slurm altogether


class AccessSource(Source[AccountingAccess]):
    """Up to Slurm 25.11 slurmdbd tells its setting. From 26.05 it can only be tried.

    The trial is whether sacct shows some jobs of other users, the witnesses, to an unprivileged
    account. An ordinary account is one itself, and root can act as one. Other accounts cannot tell.

    One witness that is shown proves that jobs are public. A witness that is not shown proves the
    opposite only if accounting is known to have it.
    """

    def __init__(
        self,
        backend: Backend,
        sources: Sources,
        config: Source[SlurmConfig],
        listing: Source[Queue],
        rate: RateShare,
        user: str | None,
    ) -> None:
        policy = Policy(
            pace=self._pace,
            at_least=lambda: SHORTEST_INTERVAL,
            wait_until=lambda: self.started + PATIENCE,
            at_most=SETTING_INTERVAL,
            grace=SETTING_GRACE,
        )
        super().__init__("sacctmgr-config", self._ask, sources, policy)
        self._backend, self._config, self._listing = backend, config, listing
        self._rate, self._user = rate, user
        self._last: AccountingAccess | None = None
        self._last_time = -math.inf
        self._was_proven = False
        self._refusals = 0
        self._windows = FIRST_WINDOWS
        self._accounted: list[str] = []  # witnesses that accounting has shown before
        self._missed_since: dict[str, float] = {}

    async def provide(self, scrape: Scrape) -> AccountingAccess | None:
        """Without a new answer the last one stands, but an old "public" allows no names.

        A short outage costs no series. A request that would ask accounting itself gets no such
        allowance, because slurmdbd may have come back with another setting.
        """
        if not await scrape.get(HAS_ACCOUNTING):
            return None
        if current := await scrape.read(self):
            return current
        is_short_outage = self.error and time.monotonic() < self._last_time + OUTAGE_SECONDS
        is_trusted = is_short_outage and ARCHIVE not in scrape.inputs
        if self._last and self._last.is_public and not is_trusted:
            return self._last._replace(is_public=None, may_learn=True)
        return self._last

    def _pace(self, _: float) -> float:
        return SHORTEST_INTERVAL if self._last and self._last.may_learn else SETTING_INTERVAL

    async def _ask(self) -> Reading[AccountingAccess]:
        # Without it, SlurmUser would take itself for an ordinary account that sees every job.
        if not (config := await self._config.settled()):
            raise SourceError("the controller's configuration cannot be read")
        self._last, self._last_time = await self._find_out(config.value), self.started
        self._was_proven = self._was_proven or self._last.is_public is not None
        return Reading(self._last)

    async def _find_out(self, config: SlurmConfig) -> AccountingAccess:
        is_public, may_learn = await self._backend.accounting_is_public(), False
        if is_public:
            return AccountingAccess(True, False)
        role = "operator" if config.is_slurm_user else await self._backend.accounting_role()
        if is_public is None and (role == "ordinary" or self._backend.can_act_as_nobody):
            if role == "ordinary":
                is_public = await self._try_as_self(config.account)
            else:
                is_public = await self._try_as_nobody()
            if is_public is None and self._last and self._last.is_public is False:
                is_public = False
            may_learn = is_public is None and (self._was_proven or self._refusals < REFUSALS)
        if role == "operator" or self._user == config.account or is_public:
            return AccountingAccess(is_public, False, may_learn)
        return AccountingAccess(is_public, None if is_public is None else True, may_learn)

    async def _try_as_nobody(self) -> bool | None:
        """root sees what accounting has. It asks again in case slurmdbd has stopped meanwhile."""
        ask = self._backend.accounted_jobs_of_others
        if not (witnesses := await self._search(await self._listed(other_than="nobody"))):
            return None
        try:
            is_shown: bool | None = bool(await ask(witnesses, as_nobody=True))
        except (SourceError, PermissionError):
            is_shown = None
        if not (is_shown or await ask(witnesses)):
            return None
        self._refusals = self._refusals + 1 if is_shown is None else 0
        return is_shown

    async def _try_as_self(self, account: str) -> bool | None:
        """Accounting has a job once the controller has nothing left to send to slurmdbd."""
        listed = await self._listed(other_than=account)
        missed_since, self._missed_since = self._missed_since, {}
        if await self._search(listed):
            return True
        if not listed or await self._backlog() != 0:
            return None
        now = time.monotonic()
        if self._once:  # it has no earlier trial to count from
            missed_since = {selector(job): now - (time.time() - _start(job)) for job in listed}
        self._missed_since = {each: missed_since.get(each, now) for each in map(selector, listed)}
        if min(self._missed_since.values()) > now - SURELY_ACCOUNTED_SECONDS:
            return None
        return bool(await self._search(listed))  # the backlog may have gone since the first search

    async def _listed(self, *, other_than: str) -> list[Job]:
        """The jobs that started first, since those are the likeliest to be in accounting."""
        listing = self._listing.reading or await self._listing.settled()
        jobs = listing.value.jobs if listing else ()
        others = (job for job in jobs if job.start_time and job.user != other_than)
        return heapq.nsmallest(WITNESSES, others, key=_start)

    async def _search(self, listed: list[Job]) -> list[str]:
        """Some jobs of other users that accounting shows to the exporter's own account."""
        ask = self._backend.accounted_jobs_of_others
        known = list(dict.fromkeys([*map(selector, listed), *self._accounted]))
        found = await ask(known) if known else []
        found = found or await ask(seconds=self._windows[0])
        wider, self._windows = self._windows[1:], FIRST_WINDOWS[:1]
        for seconds in wider:
            with contextlib.suppress(SourceError):  # a site can limit it with MaxQueryTimeRange
                found = found or await ask(seconds=seconds)
        self._accounted = found[-WITNESSES:] or self._accounted
        return found[-WITNESSES:]

    async def _backlog(self) -> int | None:
        """Read anew: the scrapes' own reading can be from before an outage."""
        if reader := self._backend.reader(STATISTIC_RECORDS):
            self._rate.spend(STATISTIC_RECORDS.requests)
            with contextlib.suppress(SourceError):
                return (await reader.read()).value.numbers.get("dbd_agent_queue_size")
        return None


def _start(job: Job) -> int:
    return job.start_time or 0
