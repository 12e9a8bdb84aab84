"""One Slurm cluster: chooses its sources, and decides what may be published."""

import asyncio
import logging
import time
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from exporter.core.errors import SettingsError
from exporter.core.files import need_path
from exporter.core.metrics import Samples, Table
from exporter.core.scrape import Collector, Named, Scrape, Target
from exporter.core.source import Sources
from exporter.slurm import probe
from exporter.slurm.backends.command_jobs import CommandBackend
from exporter.slurm.backends.commands import Commands, own_account
from exporter.slurm.backends.feeds import Backend, JobFeed, LiveJobs, SavedJobs
from exporter.slurm.backends.readers import Readers, by_commands, recorded
from exporter.slurm.cluster import Cluster
from exporter.slurm.collectors import job as job_series
from exporter.slurm.collectors import placement, usage
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.jobs import Context, Jobs, Pin
from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.queue import Queue
from exporter.slurm.settings import SlurmSettings

log = logging.getLogger(__name__)

DEMO = Path(__file__).parents[1] / "demo" / "slurm"

WITHHELD = Table("queue").gauge(
    "hpc_exporter_names_withheld",
    "1 if series that name a job or a user are withheld, because PrivateData hides them from users "
    "or could not be read.",
)


def resolve_user(user: str | None) -> str | None:
    if user is not None and (not user or "," in user):
        raise SettingsError("--slurm.user takes one name, or 'me'")
    return own_account() if user == "me" else user


def open_slurm(
    settings: SlurmSettings,
    sources: Sources,
    *,
    authenticated: bool,
    demo: bool = False,
    required: bool = False,
    unasked: bool = True,
) -> "Slurm | None":
    """The cluster that the settings describe, if any.

    With `unasked`, squeue on PATH is enough. With `required`, no cluster is a SettingsError.
    """
    if not settings.enabled:
        return None
    settings = replace(settings, user=resolve_user(settings.user))
    if demo:
        settings = replace(settings, jobs_file=(DEMO / "jobs",), nodes_file=(), rest_url=None)
    access = _choose_access(settings, demo, required, unasked)
    return access and Slurm(settings, sources, access, authenticated)


class Access(NamedTuple):
    """How a cluster is reached. Saved files have no `backend`, and slurmrestd no `commands`."""

    readers: Readers
    backend: Backend | None = None
    commands: Commands | None = None


def _choose_access(
    settings: SlurmSettings, demo: bool, required: bool, unasked: bool
) -> Access | None:
    if settings.jobs_file or settings.nodes_file:
        if settings.rest_url:
            raise SettingsError("give --slurm.rest-url or saved files, not both")
        return Access(recorded(DEMO / "cluster") if demo else Readers())
    for path in filter(None, (settings.conf, settings.token_file, settings.ca_file)):
        need_path(path)
    if settings.rest_url:
        from exporter.slurm.backends.rest import RestBackend  # `once` starts faster without aiohttp

        rest = RestBackend(settings)
        return Access(rest.readers, rest)
    commands = Commands(settings)
    required = required or any((settings.conf, settings.command_folder, settings.token_file))
    if commands.has("squeue") and (required or unasked):
        return Access(by_commands(commands), CommandBackend(commands), commands)
    if required:
        raise SettingsError("squeue is not found: mend PATH, or give --slurm.command-folder")
    return None


class Slurm:
    def __init__(
        self, settings: SlurmSettings, sources: Sources, access: Access, authenticated: bool
    ) -> None:
        readers, backend, commands = access
        self._settings, self._sources = settings, sources
        self._is_open_to_names = authenticated or settings.publish_private
        self._has_warned = False
        self._live = backend and LiveJobs(backend, sources, settings.user)
        feed: JobFeed = self._live or SavedJobs(settings.jobs_file, sources, settings.user)
        cluster = Cluster(settings, sources, readers, self.read_site, self._users_allowed)
        context = Context(self.read_site, self.names_allowed, cluster.gpu_types)
        self._jobs = Jobs(settings, sources, feed, commands, context)
        self._details = commands and probe.DetailReader(
            commands, sources.settings, settings.probes_per_minute
        )
        self.collectors: list[Collector] = [
            *([Named("queue", self._privacy)] if self._live else []),
            *(self._jobs.collectors if self._live or settings.jobs_file else []),
            *([] if settings.user else cluster.collectors),
        ]

    async def read_site(self, scrape: Scrape) -> SlurmConfig | None:
        return await scrape.read(self._live.site) if self._live else None

    async def names_allowed(self, scrape: Scrape) -> bool:
        """False where series that name a job or a user must be withheld."""
        return await self._may_publish(scrape, "jobs", "usage")

    async def read_queue(self, scrape: Scrape) -> Queue | None:
        return await self._jobs.read(scrape)

    def want_pilots(self, pin: Pin) -> None:
        """Lists comments for the collector `pilot`, and puts pinned jobs first under the cap."""
        self._jobs.pin = pin

    async def probe(self, job_id: str, scrape: Scrape) -> Target:
        """What `/probe?job=` serves. ProbeRefusedError if it must not."""
        query = probe.Query(job_id)
        queue, allowed = await asyncio.gather(
            self.read_queue(scrape.narrowed("job")), self.names_allowed(scrape)
        )
        if not allowed:
            raise probe.ProbeRefusedError(
                403, "PrivateData hides jobs, or could not be read: see --slurm.publish-private"
            )
        job = await asyncio.to_thread(query.find, queue.jobs if queue else [])
        parts = [("job", probe.found(job))] if queue else []
        if job:
            parts += await self._describe(job, scrape)
        return Target(Sources(self._sources.settings), [_fixed(*part) for part in parts])

    async def close(self) -> None:
        parts = (self._jobs, self._details)
        await asyncio.gather(*(part.close() for part in parts if part))

    async def _users_allowed(self, scrape: Scrape) -> bool:
        """Shares and limits also tell who the users are, whether or not they have jobs."""
        return await self._may_publish(scrape, "jobs", "usage", "users")

    async def _may_publish(self, scrape: Scrape, *private_words: str) -> bool:
        if self._is_open_to_names or not self._live:
            return True
        site = await self.read_site(scrape)
        if site and UNREADABLE in site.private_data and not self._has_warned:
            self._has_warned = True
            log.warning(
                "this slurmrestd does not show PrivateData, so no series names a job or a user: "
                "ask for a password (--web.config.file), or give --slurm.publish-private"
            )
        return site is not None and site.private_data.isdisjoint((*private_words, UNREADABLE))

    async def _describe(self, job: Job, scrape: Scrape) -> list[tuple[str, Samples]]:
        if self._details:
            job = await self._details.add_details(job, scrape)
        sampler, site = self._jobs.sampler, await self.read_site(scrape)
        can_sample = sampler and site and sampler.may_read(job, site)
        if (
            sampler
            and can_sample
            and "usage" in scrape.collectors
            and (call := sampler.sample(job))
        ):
            await asyncio.wait([call], timeout=scrape.deadline - time.monotonic())
        sampled = sampler.samples([job]) if sampler else {}
        return [
            ("job", job_series.build([job], 0)),
            ("placement", placement.build([job], self._settings.max_job_nodes)),
            ("usage", usage.build([job], sampled, job.state in RUNNING_STATES)),
        ]

    async def _privacy(self, scrape: Scrape) -> Samples:
        samples = Samples()
        samples.set(WITHHELD, (), not await self.names_allowed(scrape))
        return samples


def _fixed(name: str, samples: Samples) -> Collector:
    async def collect(_: Scrape) -> Samples:
        return samples

    return Named(name, collect)
