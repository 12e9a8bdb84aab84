"""Finds out what slurmdbd's own PrivateData hides, from users and from the exporter's account."""

import heapq
import math
import time

from exporter.core.source import Policy, Reading, Source, Sources
from exporter.slurm.backends.base import Backend
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import Job
from exporter.slurm.privacy import AccountingAccess
from exporter.slurm.queue import Queue

INTERVAL, SHORTEST_INTERVAL = 60, 10
WITNESSES = 5
FIRST_WINDOWS: tuple[int, ...] = (3600, 86400, 30 * 86400)  # where no listed job can be tried
SURELY_ACCOUNTED_SECONDS = 30  # a younger job may just not have reached slurmdbd yet


class AccessSource(Source[AccountingAccess]):
    """Up to Slurm 25.11 slurmdbd tells its setting. From 26.05 it can only be tried.

    The trial is whether sacct shows some listed jobs of other users to an unprivileged account.
    An ordinary account is one itself, and root can act as one. For other accounts the answer stays
    unknown.
    """

    def __init__(
        self,
        backend: Backend,
        sources: Sources,
        config: Source[SlurmConfig],
        listing: Source[Queue],
        user: str | None,
    ) -> None:
        policy = Policy(self._pace, lambda: SHORTEST_INTERVAL, self._wait_until)
        super().__init__("sacctmgr-config", self._ask, sources, policy)
        self._backend, self._config, self._listing, self._user = backend, config, listing, user
        self._may_learn_more = False
        self._proven: bool | None = None
        self._windows = FIRST_WINDOWS

    def _pace(self, _: float) -> float:
        return SHORTEST_INTERVAL if self._may_learn_more else INTERVAL

    def _wait_until(self) -> float:
        """The setting changes rarely, so a scrape does not wait while it is checked again."""
        return 0 if self.reading and not self._may_learn_more else math.inf

    async def _ask(self) -> Reading[AccountingAccess]:
        config = (await self._config.settled() or Reading(SlurmConfig())).value
        is_public = await self._backend.accounting_is_public()
        self._may_learn_more = False
        if is_public:
            return Reading(AccountingAccess(True, False))
        role = "operator" if config.is_slurm_user else await self._backend.accounting_role()
        if is_public is None and (role == "ordinary" or self._backend.can_act_as_nobody):
            tried = await self._try(config.account, as_nobody=role != "ordinary")
            # A quiet hour proves nothing, and must not change the labels of counters.
            is_public = self._proven = self._proven if tried is None else tried
            self._may_learn_more = is_public is None
        if role == "operator" or self._user == config.account or is_public:
            return Reading(AccountingAccess(is_public, False))
        return Reading(AccountingAccess(is_public, None if is_public is None else True))

    async def _try(self, account: str, *, as_nobody: bool) -> bool | None:
        listed = self._listing.reading or await self._listing.settled()
        others = (
            job
            for job in (listed.value.placed if listed else ())
            if job.start_time and (as_nobody or job.user != account)
        )
        witnesses = heapq.nsmallest(WITNESSES, others, key=_start)
        ids = [job.id for job in witnesses]
        windows, self._windows = self._windows, FIRST_WINDOWS[:1]
        for seconds in windows[:1] if ids else windows:
            if await self._backend.accounting_shows_others(ids, seconds, as_nobody=as_nobody):
                return True
        is_proof = witnesses and _start(witnesses[0]) < time.time() - SURELY_ACCOUNTED_SECONDS
        return False if is_proof else None


def _start(job: Job) -> int:
    return job.start_time or 0
