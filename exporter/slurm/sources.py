"""The sources of a live cluster: its settings, jobs, controllers, rights and other records."""

import asyncio
import contextlib
import dataclasses
import functools
import heapq
import itertools
import math
import time
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.inputs import Input, Providers, Scrape
from exporter.core.source import Policy, Read, Reading, Source, Sources
from exporter.slurm import gpus
from exporter.slurm.accounting import selector
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.cluster import Statistics
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import (
    CONFIG,
    LISTING,
    NODE_RECORDS,
    STATISTIC_RECORDS,
    Query,
)
from exporter.slurm.jobs import DETAILED_QUEUE, GPU_NODES
from exporter.slurm.ledger.history import ARCHIVE
from exporter.slurm.model import Job, Queue
from exporter.slurm.parse.controller import Pings
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.privacy import SETTING_GRACE, SETTING_INTERVAL, AccountingAccess
from exporter.slurm.rate_limit import RateShare
from exporter.slurm.settings import SlurmSettings

CONFIG_WAIT = 1.0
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
        return self.started + CONFIG_WAIT if self.reading else math.inf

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


PING_WAIT = 2.0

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
        reading = await self.get(time.monotonic() + (PING_WAIT if self._once else 0))
        if reading or self.error:
            scrape.report(self.status(reading))
        return reading.value if reading else None


DETAILS_KEPT_SECONDS = 600
DETAILS_PAUSE = 60


class ListingSource(Source[Queue]):
    """Reads each job's details for as long as a recent scrape has needed them, else only totals.

    A reading says which of the two it holds. Details can fail where totals do not, for example at
    slurmrestd's size limit. So after a failure with details, the next reading is one of totals.
    """

    def __init__(
        self,
        backend: Backend,
        sources: Sources,
        config: Source[SlurmConfig],
        rate: RateShare,
        user: str | None,
        with_comments: bool,
    ) -> None:
        policy = Policy(at_least=rate.shortest_interval)
        super().__init__(backend.jobs_source_name, self._ask, sources, policy)
        self._backend, self._config, self._rate, self._user = backend, config, rate, user
        self._details = Detail.COMMENTS if with_comments else Detail.JOBS
        self._details_needed_until = self._details_paused_until = 0.0
        self._details_failures = 0  # in a row, with totals that did not fail between them
        self._details_error: str | None = None
        self._asked_details = False
        self._saw_others = False
        self._statistics: Source[Statistics] | None = None

    async def provide(self, scrape: Scrape) -> Queue | None:
        self._statistics = scrape.source_of(STATISTIC_RECORDS)
        needs_details = DETAILED_QUEUE in scrape.inputs
        if needs_details:
            self._need_details()
        reading = await self.get(scrape.deadline)
        if reading and not needs_details and await self._may_lack_gpus(reading.value, scrape):
            needs_details = True
            self._need_details()
        if self._another_reading_helps(reading, needs_details):
            self.expire()
            reading = await self.get(scrape.deadline)
        status = self.status(reading)
        if needs_details and reading and not reading.value.has_details and self._details_error:
            status = status._replace(reading=None, error=self._details_error)
        scrape.report(status)
        return reading.value if reading else None

    async def provide_config(self, scrape: Scrape) -> SlurmConfig | None:
        """After an outage, the configuration is back in the same scrape as the jobs."""
        if self.error and self._config.error and LISTING in scrape.inputs:
            await scrape.get(LISTING)
        return await scrape.read(self._config)

    def _need_details(self) -> None:
        self._details_needed_until = time.monotonic() + DETAILS_KEPT_SECONDS

    async def _may_lack_gpus(self, queue: Queue, scrape: Scrape) -> bool:
        """slurmrestd has the GPUs that accounting does not track only among the details."""
        if queue.has_details or Ability.JOB_DETAILS in self._backend.abilities:
            return False
        config = await scrape.read(self._config) if GPU_NODES in scrape.inputs else None
        if not config or config.tracks_gpus or not queue.placed:
            return False
        nodes = await scrape.get(NODE_RECORDS) if gpus.needs_nodes(queue, config) else None
        if nodes is None:
            return True
        return bool(await asyncio.to_thread(gpus.uncertain, queue, gpus.gpu_nodes(nodes)))

    def _another_reading_helps(self, reading: Reading[Queue] | None, needs_details: bool) -> bool:
        if reading is None:
            return self._asked_details and self._failures_in_a_row == 1
        return needs_details and not reading.value.has_details and self._may_ask_details()

    def _may_ask_details(self) -> bool:
        return self._details_paused_until <= time.monotonic() < self._details_needed_until

    async def _refresh(self) -> None:
        details_just_failed = self._asked_details and self.error is not None
        self._asked_details = self._may_ask_details() and not details_just_failed
        await super()._refresh()
        if self._asked_details and self.error:
            self._details_error = self.error
            self._details_failures += 1
        elif self._asked_details or self.error:  # either all is well, or details are not the cause
            self._details_error, self._details_failures = None, 0
        elif details_just_failed and self._details_failures > 1:
            self._details_paused_until = time.monotonic() + DETAILS_PAUSE

    async def _ask(self) -> Reading[Queue]:
        self._rate.spend(2)
        detail = self._details if self._asked_details else Detail.TOTALS
        reading = await self._backend.jobs(detail, self._user)
        if self.error and self._config.error:  # the controller is back: end that back-off too
            self._config.expire()
            await self._config.get(time.monotonic() + CONFIG_WAIT)
        is_partial = await self._is_partial(reading.value)
        queue = replace(reading.value, has_details=self._asked_details, is_partial=is_partial)
        return Reading(queue, reading.skipped, is_partial)

    async def _is_partial(self, queue: Queue) -> bool | None:
        reading = await self._config.settled(time.monotonic() + CONFIG_WAIT)
        if reading is None:
            return None
        config = reading.value
        if config.is_operator or self._user == config.account:
            return False
        if config.hides("jobs") is None:
            return await self._controller_has_more(queue) or None
        saw_others = self._saw_others
        self._saw_others = any(job.user != config.account for job in queue.jobs)
        if saw_others and not self._saw_others and not config.hides("jobs"):
            # All other users' jobs have just gone: PrivateData may be newer than our reading of it.
            self._config.expire()
            reading = await self._config.get(time.monotonic() + CONFIG_WAIT)
            return reading.value.hides("jobs") if reading and not self._config.busy else None
        return config.hides("jobs")

    async def _controller_has_more(self, queue: Queue) -> bool:
        """slurmctld's statistics count hidden jobs too.

        They are up to a minute old, so the listed jobs that have ended are counted against them.
        """
        deadline = time.monotonic() + CONFIG_WAIT
        reading = await self._statistics.get(deadline) if self._statistics else None
        tasks = [job.tasks for job in queue.jobs]
        if reading is None or None in tasks:
            return False
        unended = (reading.value.numbers.get(name, 0) for name in ("jobs_running", "jobs_pending"))
        return sum(unended) > sum(filter(None, tasks))


SHORTEST_INTERVAL = 10
ACCESS_WAIT = 2.0  # a slurmdbd that hangs must not hold up what only needs slurmctld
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
            wait_until=lambda: self.started + ACCESS_WAIT,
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
        config = await scrape.get(CONFIG)
        if not (config and config.has_accounting):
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
            is_published = query.needed_for_jobs or not self._settings.user
            if reader is None or not (is_published or self._sources.once):
                continue
            read = functools.partial(self._read, query, reader.read)
            policy = Policy(at_least=functools.partial(self._shortest_interval, query))
            name = query if is_published else query.as_evidence
            providers[name] = source = self._sources.add(reader.source_name, read, policy)
            if query.is_slow:
                self._slow[query] = source
                providers[name] = functools.partial(self._provide_slow, query)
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
        return dataclasses.replace(
            reading, partial=config.value.hides(query.hidden_by) if config else None
        )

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
            if source.due and (left > 0 or is_too_old or not query.requests):
                left -= bool(query.requests)
                turns[query], self._last_turn[query] = True, next(self._turn)
            elif was_read:
                turns[query] = False
        return turns
