"""Opens a cluster's past for a report, under the rules of privacy. Commands and pages both do."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from exporter.core import words
from exporter.core.errors import SourceError
from exporter.core.inputs import Scrape
from exporter.core.span import DAY, Span, parse_span
from exporter.core.thresholds import THRESHOLDS, Thresholds
from exporter.reports import gather, sources
from exporter.reports.model import NoReportError
from exporter.service import Service, SlurmTarget
from exporter.slurm import lookup, privacy
from exporter.slurm.accounting import EVER, Archive, RunQuery
from exporter.slurm.backends.base import Ability
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG
from exporter.slurm.jobs import DETAILED_QUEUE
from exporter.slurm.model import Queue
from exporter.slurm.past import EVERYTHING, Filter, Past
from exporter.slurm.story import Surroundings

_ACCESS_PATIENCE = 2.0


def span_of(since: str | None, until: str | None, usual_seconds: int = DAY) -> Span:
    try:
        return parse_span(since, until, time.time(), usual_seconds)
    except ValueError as error:
        raise NoReportError(400, str(error)) from None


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

    async def notes(self, only: Filter = EVERYTHING) -> list[str]:
        """What the reader must know of the runs that have been read."""
        down = sources.failures(self.scrape.statuses())
        notes = [f"This report may lack something. {each}" for each in down]
        if self.lack:
            kept = f" {words.duration(self.config.min_job_age)}" if self.config else " soon"
            notes.append(
                f"This has only the jobs that the controller has, because {self.lack}. The "
                f"controller forgets a job{kept} after it ends."
                if self.cluster.slurm.can(Ability.LIVE)
                else "This has only the jobs in the saved files."
            )
        if await self._may_hide_others(only):
            notes.append("Slurm may show this account only its own jobs (PrivateData).")
        if self.past.skipped:
            notes.append(f"{words.count(self.past.skipped, 'record')} could not be read.")
        return notes

    async def _may_hide_others(self, only: Filter) -> bool:
        own = {self.config.account} if self.config else set()
        if not self.config or {*only.users} == own or {self.cluster.slurm.settings.user} == own:
            return False
        if self.lack:
            return self.config.hides("jobs") is not False
        if self.past.users - own or self.config.is_slurm_user:
            return False
        # Finding out can cost queries, so it is done only where no other user's job was seen.
        scrape = self.cluster.target.begin(time.monotonic() + _ACCESS_PATIENCE)
        access = await scrape.get(privacy.ACCOUNTING_ACCESS)
        return access is None or access.hides_jobs is not False


async def open_past(
    service: Service, cluster: str, deadline: float, *, with_queue: bool = False
) -> OpenPast:
    """`with_queue` adds the controller's jobs. Without accounting, they are always there.

    NoReportError where jobs are private, and if neither the controller nor accounting can be asked.
    """
    chosen = gather._cluster(service, cluster)
    scrape = chosen.target.begin(deadline, DETAILED_QUEUE, lookup.ARCHIVE)
    if with_queue:
        scrape.get(DETAILED_QUEUE)  # meanwhile
    config, is_allowed = await asyncio.gather(scrape.get(CONFIG), scrape.get(privacy.NAMES_ALLOWED))
    if not is_allowed and config:
        reason = "PrivateData hides jobs, or could not be read: see --slurm.publish-private"
        raise NoReportError(403, f"Jobs cannot be shown: {reason}.")
    archive, lack = await _archive(scrape, config) if is_allowed else (None, "")
    needs_queue = is_allowed and (with_queue or not archive)
    queue = await scrape.get(DETAILED_QUEUE) if needs_queue else None
    if not (archive or queue):
        failures = sources.failures(scrape.statuses())
        raise NoReportError(503, " ".join(["No jobs could be read.", *failures]))
    listed = await asyncio.to_thread(queue.current, queue.jobs) if queue else []
    around = Surroundings(
        queue.time if queue else time.time(),
        peak_shows_need=bool(await scrape.get(lookup.PEAK_SHOWS_NEED)),
        thresholds=await scrape.get(THRESHOLDS) or Thresholds(),
    )
    past = Past(archive, chosen.target.sources.settings.timeout, listed)
    return OpenPast(past, chosen, scrape, config, queue, around, lack)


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
