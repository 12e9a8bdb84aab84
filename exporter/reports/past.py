"""Opens a cluster's past for a report, under the rules of privacy. Commands and pages both do."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from msgspec import structs

from exporter.core import words
from exporter.core.errors import SourceError
from exporter.core.inputs import Input, Scrape
from exporter.core.source import Reading
from exporter.core.span import DAY, Span, parse_span
from exporter.reports import gather, sources
from exporter.reports.model import Finding, NoReportError
from exporter.service import Service, SlurmTarget
from exporter.slurm import lookup, privacy
from exporter.slurm.accounting import EVER, Accounted, Archive, RunQuery
from exporter.slurm.backends.base import Ability
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG
from exporter.slurm.jobs import DETAILED_QUEUE
from exporter.slurm.model import Queue
from exporter.slurm.past import EVERYTHING, Filter, Past
from exporter.slurm.story import Surroundings

T = TypeVar("T")

LONGEST_ON_A_PAGE = 7 * DAY
MOST_RECORDS_FOR_A_PAGE = 200_000
RECORDS_FOR_ONE_PROBE = 2000  # so many count as one job against --slurm.probes-per-minute
STILL_READING = 202  # the status of a page whose reading goes on
_ACCESS_WAIT = 2.0


def span_of(since: str | None, until: str | None, usual_seconds: int = DAY) -> Span:
    try:
        return parse_span(since, until, time.time(), usual_seconds)
    except ValueError as error:
        raise NoReportError(400, str(error)) from None


def span_of_page(since: str | None, until: str | None) -> Span:
    span = span_of(since, until)
    if span.seconds > LONGEST_ON_A_PAGE + 3601:  # a week can have an extra hour
        raise NoReportError(
            400,
            f"A page shows at most {LONGEST_ON_A_PAGE // DAY} days, and this range has "
            f"{words.duration(span.seconds)}. The command hpc-exporter takes any range.",
        )
    return span


@contextlib.contextmanager
def answering() -> Iterator[None]:
    """Turns a fault of accounting into a refusal. Figures of half a range would be wrong."""
    try:
        yield
    except SourceError as error:
        raise NoReportError(503, f"Accounting could not be read: {error}.") from None


@dataclass(frozen=True)
class OpenPast:
    """`queue` is None unless it was read. `lack` says why accounting is not, if it is not."""

    past: Past
    cluster: SlurmTarget
    scrape: Scrape
    config: SlurmConfig | None
    queue: Queue | None
    around: Surroundings
    lack: str
    fault: str = ""  # why accounting gave no answer

    async def or_listed(self, read: Callable[[Self], Awaitable[T]]) -> T:
        """What `read` gives. If accounting fails, it reads again with the controller's jobs."""
        try:
            return await read(self)
        except SourceError as error:
            if not self.queue:
                raise NoReportError(503, f"Accounting could not be read: {error}.") from None
            listed = self.past.without_accounting()
            lack = "accounting gave no answer"
            return await read(replace(self, past=listed, lack=lack, fault=str(error)))

    async def shared(self, key: Hashable, read: Callable[[Self], Awaitable[T]]) -> T:
        """As `or_listed`. Pages share its result for a minute, and pay for it from their budget."""
        target, stories = self.cluster.target, self.cluster.slurm.stories
        if target.sources.once:
            return await self.or_listed(read)

        async def read_in_turn() -> Reading[T | NoReportError]:
            async with stories.range_turns:
                try:
                    return Reading(await self.or_listed(read))
                except NoReportError as refusal:
                    return Reading(refusal.with_traceback(None))

        # What was read under other settings of PrivateData must not be served.
        key = key, self.lack, await self.scrape.get(privacy.RESTRICTION)
        try:
            source = stories.accounting.source(key, "a range", read_in_turn, target.sources)
        except lookup.StoryRefusedError as refusal:
            message = f"This cannot be shown now: {refusal}."
            raise NoReportError(refusal.status, message, refusal.retry_seconds) from None
        reading = await source.get(self.scrape.deadline) if source else None
        if reading is None and source and source.error:
            raise NoReportError(503, f"Accounting could not be read: {source.error}.")
        if reading is None:
            raise NoReportError(STILL_READING, "Accounting is being read. This page reloads.", 2)
        if isinstance(result := reading.value, NoReportError):
            raise NoReportError(result.status, str(result))
        return result

    def findings(self) -> list[Finding]:
        return (
            [sources.down([f"Accounting could not be read: {self.fault}."])] if self.fault else []
        )

    async def notes(self, only: Filter = EVERYTHING) -> list[str]:
        """What the reader must know of the runs that have been read."""
        notes = sources.notes(sources.failures(self.scrape.statuses()))
        if self.lack:
            kept = f" {words.duration(self.config.min_job_age)}" if self.config else " soon"
            notes.append(
                f"This has only the jobs that the controller has, because {self.lack}. The "
                f"controller forgets a job{kept} after it ends."
                if self.cluster.slurm.can(Ability.LIVE)
                else "This has only the jobs in the saved files."
            )
        if await self.may_hide_others(only):
            notes.append("Slurm may show this account only its own jobs (PrivateData).")
        if self.past.skipped:
            notes.append(f"{words.count(self.past.skipped, 'record')} could not be read.")
        return notes

    async def qualified(self, verdict: str, only: Filter = EVERYTHING) -> str:
        """Few read as far as the notes, so a figure that lacks jobs says so at once."""
        if self.lack and self.cluster.slurm.can(Ability.LIVE):
            verdict += " Jobs that the controller has forgotten are missing."
        if await self.may_hide_others(only):
            verdict += " The jobs of other users may be missing."
        return verdict

    async def may_hide_others(self, only: Filter = EVERYTHING) -> bool:
        own = {self.config.account} if self.config else set()
        if not self.config or {*only.users} == own or {self.cluster.slurm.settings.user} == own:
            return False
        if self.lack:
            return self.config.hides("jobs") is not False
        if self.past.users - own or self.config.is_slurm_user:
            return False
        # Finding out can cost queries, so it is done only where no other user's job was seen.
        scrape = self.cluster.target.begin(time.monotonic() + _ACCESS_WAIT)
        access = await scrape.get(privacy.ACCOUNTING_ACCESS)
        return access is None or access.hides_jobs is not False


async def open_past(
    service: Service,
    cluster: str,
    deadline: float,
    *wanted: Input[Any],
    with_queue: bool = False,
) -> OpenPast:
    """`with_queue` adds the controller's jobs. Without accounting, they are always there.

    `wanted` has the other inputs that the report will ask its scrape for. NoReportError where jobs
    are private, and if neither the controller nor accounting can be asked.
    """
    chosen = gather.cluster_named(service, cluster)
    scrape = chosen.target.begin(
        deadline, DETAILED_QUEUE, lookup.ARCHIVE, lookup.RESERVATIONS, *wanted
    )
    config, is_allowed = await asyncio.gather(
        scrape.get(CONFIG), privacy.allows(scrape, privacy.JOBS)
    )
    if not is_allowed and config:
        raise gather.private(f"Jobs cannot be shown: {gather.PRIVATE_JOBS}.", "hpc-exporter jobs")
    archive, lack = await _archive(scrape, config) if is_allowed else (None, "")
    needs_queue = is_allowed and (with_queue or not archive)
    queue = await scrape.get(DETAILED_QUEUE) if needs_queue else None
    if not (archive or queue):
        failures = sources.failures(scrape.statuses())
        raise NoReportError(503, " ".join(["No jobs could be read.", *failures]))
    if archive and not chosen.target.sources.once:
        archive = _metered(archive, chosen.slurm.stories.accounting.spend_more)
    around = await lookup.surroundings(scrape, queue.time if queue else time.time(), ())
    if with_queue:  # a job that was stopped in a reservation that goes on had another cause
        around = structs.replace(around, reservations=await scrape.get(lookup.RESERVATIONS))
    past = Past(archive, chosen.target.sources.settings.timeout, queue)
    return OpenPast(past, chosen, scrape, config, queue, around, lack)


def _metered(archive: Archive, spend: Callable[[], None]) -> Archive:
    """A page pays by the records that it reads, and gives up where they are too many."""
    count = 0

    async def ask(query: RunQuery) -> Reading[list[Accounted]]:
        nonlocal count
        if count > MOST_RECORDS_FOR_A_PAGE:
            raise NoReportError(
                400,
                f"A page reads at most {MOST_RECORDS_FOR_A_PAGE:,} jobs. Choose a shorter range or "
                "a filter, or use the command hpc-exporter.",
            )
        reading = await archive.ask(query)
        paid, count = count // RECORDS_FOR_ONE_PROBE, count + len(reading.value)
        for _ in range(paid, count // RECORDS_FOR_ONE_PROBE):
            spend()
        return reading

    return archive._replace(ask=ask)


async def _archive(scrape: Scrape, config: SlurmConfig | None) -> tuple[Archive | None, str]:
    """Accounting, or else why it is not read."""
    if not (archive := await scrape.get(lookup.ARCHIVE)):
        withheld = await scrape.get(privacy.ACCOUNTING)
        return None, withheld.reason if withheld and withheld.reason else "there is no accounting"
    if config and not config.has_accounting:  # an older slurmrestd does not tell, so try it
        try:
            await archive.records(RunQuery(EVER, EVER + 1))
        except SourceError as error:
            return None, str(error)
    return archive, ""
