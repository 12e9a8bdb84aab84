"""Looks jobs up in the controller, on the nodes and in accounting, for probes and reports."""

import asyncio
import functools
import heapq
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from exporter.core.inputs import (
    SERVING,
    Input,
    Scrape,
    optional,
    step,
)
from exporter.core.shares import Budget, current_client
from exporter.core.source import Policy, Read, Reading, Source, Sources, Status
from exporter.core.target import Target
from exporter.core.thresholds import THRESHOLDS, Thresholds
from exporter.slurm import arrays, gpus, inputs, privacy
from exporter.slurm.accounting import (
    EVER,
    FINAL_STATES,
    Accounted,
    Archive,
    NotOfferedError,
    RunQuery,
    join_resized,
    selector,
)
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.causes import advice
from exporter.slurm.causes.jobs import positions
from exporter.slurm.causes.limits import needs_qos
from exporter.slurm.causes.waits import Obstacles, waits_for_others
from exporter.slurm.collectors import license, limit, reservation
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG, Command, Query
from exporter.slurm.job_texts import JobTexts
from exporter.slurm.jobs import DETAILED_QUEUE, USAGE_POLLER
from exporter.slurm.ledger import history
from exporter.slurm.model import (
    ENDED_STATES,
    WAITING_STATES,
    Job,
    JobId,
    Queue,
    TimedJob,
    Usage,
    run_key,
    timed,
)
from exporter.slurm.parse import cluster, sprio
from exporter.slurm.privacy import ACCOUNTING, if_public
from exporter.slurm.rate_limit import RateShare
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.story import JobStory, Surroundings
from exporter.slurm.usage import readable

T = TypeVar("T")


SOURCES: Input[Sources] = Input()  # of a live cluster, for a question that gets a source of its own


def unless_hidden(word: str, records: Input[T]) -> Input[T]:
    """Slurm would refuse to tell this account. To a person who asks, that is no fault."""

    async def read(scrape: Scrape, config: SlurmConfig | None) -> T | None:
        return None if config and config.hides(word) else await scrape.get(records)

    return step(read, optional(CONFIG), also=[records])


async def _ledgers_last_runs(_: Scrape, found: history.History) -> Mapping[int, Accounted]:
    return found.last_runs


async def _archive(scrape: Scrape, config: SlurmConfig | None) -> Archive | None:
    may_exist = config is None or history.may_have_accounting(config)
    return await scrape.get(history.ARCHIVE) if may_exist else None


# The evidence for a job's cause. Each is None where its own privacy class withholds it.
NODES = if_public(privacy.NODES, unless_hidden("nodes", inputs.NODE_RECORDS))
RESERVATIONS = if_public(privacy.RESERVATIONS, reservation.RESERVATIONS.as_evidence)
LIMITS = if_public(privacy.ASSOCIATIONS, limit.LIMITS.as_evidence)
LEDGERS_LAST_RUNS = step(_ledgers_last_runs, history.HISTORY)
LAST_RUNS = if_public(privacy.ACCOUNTING, LEDGERS_LAST_RUNS)
ARCHIVE = if_public(privacy.ACCOUNTING, step(_archive, optional(CONFIG), also=[history.ARCHIVE]))

PARTITIONS = if_public(
    privacy.PARTITIONS, unless_hidden("partitions", inputs.PARTITIONS.as_evidence)
)
LICENSES = license.LICENSES.as_evidence

_SHOW_QOS = ("sacctmgr", "-nP", "show", "qos", f"format={cluster.QOS_FORMAT}")
_QOS = Query(
    Command("sacctmgr-qos", _SHOW_QOS, cluster.qos),
    is_slow=True,
    exists=lambda config: config.has_accounting,
    requests=0,
).as_evidence
QOS_WAIT = 2.0  # a slurmdbd that hangs must not hold up what only needs slurmctld

# A step that calls `surroundings` declares one of these lists. Series take the first, and so use
# partitions, limits and licenses only where their own collectors read them anyway.
LEAST_SURROUNDINGS = [optional(NODES), optional(RESERVATIONS), optional(CONFIG), optional(_QOS)]
SURROUNDINGS = [*LEAST_SURROUNDINGS, optional(PARTITIONS), optional(LIMITS), optional(LICENSES)]


def _needs_cluster(jobs: Sequence[Job]) -> bool:
    return any(job.state in WAITING_STATES or job.was_stopped_early for job in reversed(jobs))


async def surroundings(scrape: Scrape, now: float, jobs: Sequence[Job]) -> Surroundings:
    """The cluster around these jobs. It is read only if one waits, or was stopped early."""
    config = await scrape.get(CONFIG)
    around = Surroundings(
        now,
        config=config,
        peak_shows_need=bool(config and config.memory_kinds.peak.shows_need),
        used_shows_need=bool(config and config.memory_kinds.used.shows_need),
        thresholds=await scrape.get(THRESHOLDS) or Thresholds(),
    )
    if not await scrape.build(_needs_cluster, jobs):
        return around
    if DETAILED_QUEUE in scrape.inputs:
        around = replace(around, queue=await scrape.get(DETAILED_QUEUE))
    if not (scrape.has(inputs.WHOLE_CLUSTER) or PARTITIONS in scrape.inputs):
        return around  # for one user's series, the cluster is not read

    async def if_declared(wanted: Input[T], query: Input[Any]) -> T | None:
        return await scrape.get(wanted) if query in scrape.inputs else None

    nodes, reservations, partitions, limits, licenses = await asyncio.gather(
        scrape.get(NODES),
        scrape.get(RESERVATIONS),
        if_declared(PARTITIONS, inputs.PARTITIONS),
        if_declared(LIMITS, limit.LIMITS),
        if_declared(LICENSES, license.LICENSES),
    )
    around = replace(
        around,
        nodes=nodes or (),
        reservations=reservations,
        partitions=partitions or (),
        limits=limits,
        licenses=licenses or (),
    )
    if await scrape.build(needs_qos, jobs, around):
        done, _ = await asyncio.wait([scrape.get(_QOS)], timeout=QOS_WAIT)
        around = replace(around, qos=(done and done.pop().result()) or ())
    return around


async def _obstacles(scrape: Scrape, queue: Queue) -> Obstacles:
    return await scrape.build(Obstacles, await surroundings(scrape, queue.time, queue.jobs))


# All series about waiting jobs share it, so each request is judged once.
OBSTACLES = step(_obstacles, DETAILED_QUEUE, also=LEAST_SURROUNDINGS)


def sees_whole_queue(scrape: Scrape) -> bool:
    """A place in the queue needs every user's jobs."""
    return scrape.has(inputs.IS_LIVE) and scrape.has(inputs.WHOLE_CLUSTER)


KEPT_SECONDS = 60
MAX_RECORDS, MAX_RECORDS_IN_COMMAND = 10_000, 200_000  # of one id; a server keeps each answer
RANGES_AT_ONCE = 2
MAX_AWAITED = 20  # jobs whose details a command reads for one that waits for them
# A run that was submitted this long after the one before belongs to a job that reuses the id.
LONGEST_REQUEUE_SECONDS = 86400

_SPRIO = ("sprio", "--local", "--noheader", f"--format={sprio.FORMAT}")
_PRIORITIES = Query(Command("sprio", _SPRIO, sprio.parse))


class StoryRefusedError(Exception):
    """The message is a sentence for the user, and `status` is HTTP's.

    `outage` has the sources' health if the only reason is that Slurm did not answer.
    """

    def __init__(
        self, status: int, message: str, outage: Sequence[Status] = (), retry_seconds: float = 0
    ) -> None:
        super().__init__(message)
        self.status, self.outage, self.retry_seconds = status, outage, retry_seconds


class Lookup(NamedTuple):
    """`story` is None if the job was not found. `is_certain` is false if a source was down then.

    `withheld` is empty, or the sentence that says why accounting must not be asked.
    """

    story: JobStory | None
    is_certain: bool
    statuses: list[Status]
    withheld: str = ""


class _Answers:
    """Answers about single jobs. Each is shared for a minute, and new ones are budgeted."""

    def __init__(self, per_minute: int) -> None:
        self._budget = Budget(per_minute)
        self._kept: dict[Hashable, tuple[float, Source[Any]]] = {}

    def source(
        self,
        key: Hashable,
        name: str,
        read: Read[T],
        sources: Sources,
        may_ask: Callable[[], bool] = lambda: True,
    ) -> Source[T] | None:
        now = time.monotonic()
        self._kept = {k: v for k, v in self._kept.items() if v[0] > now or v[1].busy}
        if key not in self._kept:
            if not sources.once and (wait := self._budget.wait(current_client.get())):
                limit = f"{self._budget.per_minute} jobs a minute (--slurm.probes-per-minute)"
                reason = f"probes may ask Slurm about {limit}, and this client has had its share"
                raise StoryRefusedError(429, reason, retry_seconds=wait)
            if not may_ask():
                return None
            self._budget.spend(current_client.get())
            # A source that failed is tried again after half of this, and so not while it is kept.
            policy = Policy(at_least=lambda: 2 * KEPT_SECONDS)
            self._kept[key] = (now + KEPT_SECONDS, Source(name, read, sources, policy))
        return self._kept[key][1]

    def spend_more(self) -> None:
        """For an answer that costs more than one job. A client never takes more than its share."""
        if not self._budget.wait(current_client.get()):
            self._budget.spend(current_client.get())

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for _, source in self._kept.values()))


class StoryReader:
    """The one way to a job's story, for the probe, the `job` command and the job's page.

    It obeys the privacy rules, and shares the scrapes' readings. What it asks beyond them is kept
    for a minute, or until the job changes, and is limited by --slurm.probes-per-minute.
    """

    def __init__(self, backend: Backend, settings: SlurmSettings, rate: RateShare) -> None:
        self._backend, self._user, self._rate = backend, settings.user, rate
        self._controller = _Answers(settings.probes_per_minute)
        self.accounting = _Answers(settings.probes_per_minute)  # also for pages about a range
        self.range_turns = asyncio.Semaphore(RANGES_AT_ONCE)
        self._known_places: WeakKeyDictionary[Queue, dict[int, int]] = WeakKeyDictionary()
        self._priorities = _Answers(2)  # it has one key, so this is never reached

    async def read(
        self, target: Target, job_id: str, deadline: float, *, with_usage: bool = True
    ) -> Lookup:
        """StoryRefusedError for a bad id, where jobs are private, and past the budget."""
        try:
            wanted = JobId.parse(job_id)
        except ValueError as error:
            raise StoryRefusedError(400, str(error)) from None
        scrape, sources = (
            target.begin(deadline, DETAILED_QUEUE, ARCHIVE),
            target.sources,
        )
        queue, allowed = await asyncio.gather(
            self._queue(wanted, scrape, sources), privacy.allows(scrape, privacy.JOBS)
        )
        if not allowed:
            reason = "PrivateData hides jobs, or could not be read: see --slurm.publish-private"
            is_down = await scrape.get(CONFIG) is None
            raise StoryRefusedError(403, reason, list(scrape.statuses()) if is_down else ())
        listed = await asyncio.to_thread(_listed, wanted, queue) if queue else []
        job = wanted.own(listed)
        detailed = self._detailed(job, scrape, sources)
        accounted = asyncio.create_task(self._accounted(wanted, job, scrape, sources))
        statuses: list[Status] = []
        around = await surroundings(scrape, time.time(), ())
        factors, usage = sprio.Factors(), None
        if job and queue and job.state in WAITING_STATES:
            around, factors, statuses = await self._waiting(job, queue, target, deadline)
        elif job and with_usage:
            usage = await _sample(job, scrape)
        job, records = await asyncio.gather(detailed, accounted)
        if job and usage:
            job = replace(job, usage=usage)
        story = await asyncio.to_thread(_story, wanted, job, listed, records or [], around)
        if story and story.job.state not in WAITING_STATES and advice.needs_cluster(story):
            around, statuses = await _with_cluster(around, target, deadline)
            story = replace(story, around=around)
        by_name = {each.name: each for each in (*statuses, *scrape.statuses())}
        is_certain = bool(story) or (queue is not None and records is not None)
        story = story and replace(story, factors=factors)
        withheld = await scrape.get(ACCOUNTING) if _needs_accounting(wanted, job) else None
        return Lookup(story, is_certain, [*by_name.values()], withheld.reason if withheld else "")

    async def texts(self, story: JobStory, jobs: Sequence[Job]) -> dict[int, JobTexts]:
        """Of the story's job or some of its tasks, by id. For commands only. SourceError."""
        found: dict[int, JobTexts] = {}
        if not jobs or Ability.LIVE not in self._backend.abilities:
            return found
        if jobs[0].end_time and (story.runs or story.part_runs):
            for some in arrays.in_calls(jobs):
                found |= await self._backend.accounted_texts(some)
        lacking = (job.id not in found or found[job.id].is_guess for job in jobs)
        if story.is_listed and any(lacking):
            found |= await self._backend.listed_texts(jobs[0].array_job_id or jobs[0].id)
        return found

    async def close(self) -> None:
        kinds = (self._controller, self.accounting, self._priorities)
        await asyncio.gather(*(each.close() for each in kinds))

    async def _queue(self, wanted: JobId, scrape: Scrape, sources: Sources) -> Queue | None:
        """A command shares no listing, so it reads all jobs only for a waiting job's place."""
        if not (sources.once and Ability.LIVE in self._backend.abilities):
            return await scrape.get(DETAILED_QUEUE)
        await scrape.get(CONFIG)  # which tells slurmrestd's version
        name = self._backend.jobs_source_name
        source = Source(name, lambda: self._backend.jobs_by_id(wanted.number), sources, Policy())
        queue = await scrape.read(source)
        job = wanted.own(wanted.select(queue.jobs)) if queue else None
        if job and (job.state in WAITING_STATES or self._user not in (None, job.user)):
            return await scrape.get(DETAILED_QUEUE)
        return queue

    def _detailed(self, job: Job | None, scrape: Scrape, sources: Sources) -> Awaitable[Job | None]:
        source = None
        if job and Ability.JOB_DETAILS in self._backend.abilities:
            source = self._controller.source(
                (run_key(job), job.state),
                "scontrol-probe",
                lambda: self._backend.details(job),
                sources,
                may_ask=lambda: self._rate.try_spend(2),
            )
        return asyncio.create_task(_with_details(job, source, scrape))

    async def _accounted(
        self, wanted: JobId, job: Job | None, scrape: Scrape, sources: Sources
    ) -> list[Accounted] | None:
        """None if accounting gave no answer, about the job or about its own PrivateData."""
        # A command has only one sample of a running job, and that lacks the steps that ended.
        is_running = sources.once and job is not None and job.state == "running"
        if not (is_running or _needs_accounting(wanted, job)):
            return []
        if not (archive := await scrape.get(ARCHIVE)):
            withheld = await scrape.get(ACCOUNTING)
            is_down = any(each.reading is None for each in scrape.statuses())
            return None if withheld and withheld.is_temporary and is_down else []

        most = MAX_RECORDS_IN_COMMAND if sources.once else MAX_RECORDS
        query = RunQuery.of_job(str(wanted), time.time(), most)
        ask = functools.partial(_runs, archive)
        # A server asks only once about a job that has left the queue, which is seldom an array.
        may_be_array = not wanted.kind and (job.id == job.array_job_id if job else sources.once)
        read = functools.partial(arrays.runs, ask, query) if may_be_array else lambda: ask(query)
        key = (wanted, job and (job.state, job.submit_time))
        name = f"{self._backend.accounting_source_name}-probe"
        source = self.accounting.source(key, name, read, sources)
        return await scrape.read(source) if source else None

    async def _waiting(
        self, job: Job, queue: Queue, target: Target, deadline: float
    ) -> tuple[Surroundings, sprio.Factors, list[Status]]:
        """In a scrape of its own, so that only the slow queries that it needs take a turn."""
        needed: list[Input[Any]] = [*LEAST_SURROUNDINGS, PARTITIONS, LIMITS]
        if job.needs.licenses or (job.wait and job.wait.dependency):
            needed.append(LICENSES)
        scrape = target.begin(deadline, *needed)
        factors = asyncio.create_task(self._factors(job, scrape, target.sources))
        around = replace(await surroundings(scrape, queue.time, [job]), queue=queue)
        if waits_for_others(job):
            around = await self._with_awaited(job, queue, around, scrape, target.sources)
        if sees_whole_queue(scrape):
            around = replace(around, position=(await self._places(queue)).get(job.id))
        return around, await factors, list(scrape.statuses())

    async def _with_awaited(
        self, job: Job, queue: Queue, around: Surroundings, scrape: Scrape, sources: Sources
    ) -> Surroundings:
        """Only scontrol tells --exclusive and --deadline, and before Slurm 24.05 --exclude."""
        is_old = around.config and "" < around.config.version < "24.05"
        if not ((is_old or sources.once) and Ability.JOB_DETAILS in self._backend.abilities):
            return around
        awaited = await asyncio.to_thread(Obstacles(around).awaited, job)
        asked = awaited[:MAX_AWAITED] if sources.once else []  # a server's calls are scarce
        shown = await asyncio.gather(*(self._detailed(each, scrape, sources) for each in asked))
        read = {each.id: each for each in shown if each and each.details}
        return replace(
            around,
            queue=replace(queue, jobs=[read.get(each.id, each) for each in queue.jobs]),
            unread_jobs=frozenset(each.id for each in awaited if is_old and each.id not in read),
        )

    async def _places(self, queue: Queue) -> dict[int, int]:
        """One job's place costs as much as all places, so each reading is sorted once."""
        if queue not in self._known_places:
            self._known_places[queue] = await asyncio.to_thread(positions, queue, queue.jobs)
        return self._known_places[queue]

    async def _factors(self, job: Job, scrape: Scrape, sources: Sources) -> sprio.Factors:
        """slurmctld sends every job's factors whatever is asked, so all probes share one call."""
        config, reader = await scrape.get(CONFIG), self._backend.reader(_PRIORITIES)
        if not (config and config.has_fair_share and reader and job.priority):
            return ()
        source = self._priorities.source("", *reader, sources, lambda: self._rate.try_spend(1))
        text = await scrape.read(source) if source else None
        return sprio.factors(text or "", job.id, job.partition.partition(",")[0])


async def _with_cluster(
    around: Surroundings, target: Target, deadline: float
) -> tuple[Surroundings, list[Status]]:
    scrape = target.begin(deadline, NODES, RESERVATIONS, PARTITIONS, LIMITS)
    nodes, reservations, partitions, limits = await asyncio.gather(
        scrape.get(NODES), scrape.get(RESERVATIONS), scrape.get(PARTITIONS), scrape.get(LIMITS)
    )
    around = replace(around, nodes=nodes or (), partitions=partitions or ())
    return replace(around, reservations=reservations, limits=limits), list(scrape.statuses())


async def _runs(archive: Archive, query: RunQuery) -> Reading[list[Accounted]]:
    try:
        reading = await archive.records(query)
    except NotOfferedError:
        return Reading([])
    return Reading(join_resized(reading.value), reading.skipped)


def _needs_accounting(wanted: JobId, job: Job | None) -> bool:
    """Not for a job in its first run, unless its id is that of a whole array."""
    if job is None or job.state in ENDED_STATES or job.restarts:
        return True
    return not wanted.kind and job.id == job.array_job_id


def _listed(wanted: JobId, queue: Queue) -> list[TimedJob]:
    return queue.current(wanted.select(queue.jobs))


async def _with_details(job: Job | None, source: Source[Job] | None, scrape: Scrape) -> Job | None:
    if not (job and source and (shown := await scrape.read(source))):
        return job
    if job.wait and (excluded := shown.needs.excluded_nodes):  # an older squeue cannot list them
        job = replace(
            job, wait=replace(job.wait, needs=replace(job.needs, excluded_nodes=excluded))
        )
    job = replace(job, details=shown.details, failed_node=shown.failed_node)
    return gpus.with_allocations(job, shown.allocations)


async def _sample(job: Job, scrape: Scrape) -> Usage | None:
    poller, config = await asyncio.gather(scrape.get(USAGE_POLLER), scrape.get(CONFIG))
    if not (poller and config):
        return None
    if readable([job], config) and (call := poller.ask(job, current_client.get())):
        await asyncio.wait([call], timeout=scrape.deadline - time.monotonic())
    return poller.snapshot().get(run_key(job))


def _story(
    wanted: JobId,
    job: Job | None,
    listed: Sequence[Job],
    records: list[Accounted],
    around: Surroundings,
) -> JobStory | None:
    records = sorted(records, key=lambda run: run.job.submit_time or 0)
    named = wanted.select(run.job for run in reversed(records))
    newest = job or wanted.own(named) or next(iter([*listed, *named]), None)
    if newest is None:
        return None
    # Accounting has a record of a waiting task that was changed, which squeue lists with the rest.
    ranges = [each for each in listed if each.array_job_id and each.tasks != 1]
    apart = (
        each
        for each in reversed(named)
        if not (each.state in WAITING_STATES and JobId.of(each).select(ranges))
    )
    parts = {each.id: each for each in (*apart, *listed) if _are_kin(each, newest)}
    return JobStory(
        timed(newest),
        around,
        is_listed=bool(job or (listed and newest is listed[0])),
        runs=_runs_of(newest, records),
        unfinished=next(
            (
                run
                for run in records
                if run_key(run.job) == run_key(newest) and not run.job.end_time
            ),
            None,
        )
        if newest.state == "running"
        else None,
        parts=tuple(map(timed, parts.values())) if len(parts) > 1 or newest.tasks != 1 else (),
        part_runs={
            run.job.id: run
            for run in records
            if run.job.id in parts and run.job.state in FINAL_STATES and _are_kin(run.job, newest)
        },
    )


def _are_kin(job: Job, other: Job) -> bool:
    def family(each: Job) -> tuple[str, int | None, int | None]:
        return each.user, each.array_job_id, each.het_job_id

    return family(job) == family(other)


def _runs_of(job: Job, oldest_first: Sequence[Accounted]) -> tuple[Accounted, ...]:
    """Its finished runs, without those of older jobs that had the same id."""
    runs: list[Accounted] = []
    submitted = job.submit_time or 0
    for run in reversed(oldest_first):
        past = run.job
        if past.id == job.id and past.state in FINAL_STATES:
            if past.user != job.user or submitted - (past.end_time or 0) > LONGEST_REQUEUE_SECONDS:
                break
            runs.append(run)
            submitted = past.submit_time or 0
    return tuple(reversed(runs))


MAX_JOBS = 200
MAX_ROWS = 20_000


async def _newest_last_runs(scrape: Scrape, queue: Queue) -> Mapping[int, Accounted] | None:
    """A server has them in its ledger. A command has no ledger, and asks once for the newest.

    Only accounting tells who cancelled a job, why Slurm stopped one early, or that a killed job
    was over its memory.
    """
    if scrape.has(SERVING):
        return await scrape.get(LAST_RUNS)
    unclear = [
        job for job in queue.jobs if job.state in ("failed", "cancelled") or job.was_stopped_early
    ]
    sources = await scrape.get(SOURCES)
    if not (unclear and sources and (archive := await scrape.get(ARCHIVE))):
        return None
    newest = heapq.nlargest(MAX_JOBS, unclear, key=lambda job: job.end_time or 0)
    ids = tuple(map(selector, newest))
    query = RunQuery(EVER, int(time.time()) + 1, jobs=ids, with_steps=True, max_rows=MAX_ROWS)
    source = Source("accounting", functools.partial(_runs, archive, query), sources, Policy())
    runs = sorted(await scrape.read(source) or (), key=lambda run: run.job.submit_time or 0)
    return {run.job.id: run for run in runs}


# For a report on the queue, in a server or in a command.
NEWEST_LAST_RUNS = step(
    _newest_last_runs, DETAILED_QUEUE, also=[optional(LAST_RUNS), optional(ARCHIVE)]
)
