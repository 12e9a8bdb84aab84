"""One Slurm cluster: chooses its backend, and gives Slurm's inputs their providers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from exporter.core.errors import SettingsError
from exporter.core.files import need_path
from exporter.core.inputs import Providers, constant
from exporter.core.source import Sources
from exporter.slurm import inputs, jobs, privacy
from exporter.slurm.backends import saved
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.backends.command_backend import CommandBackend
from exporter.slurm.backends.commands import Commands, own_account
from exporter.slurm.inputs import Query
from exporter.slurm.ledger.wiring import HistoryWiring
from exporter.slurm.lookup import SOURCES, StoryReader
from exporter.slurm.placement import PlacementPoller
from exporter.slurm.probe import JobProbe
from exporter.slurm.rate_limit import RateShare
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.sources import (
    PINGS,
    AccessSource,
    ConfigSource,
    ListingSource,
    PingSource,
    QuerySources,
)
from exporter.slurm.usage import UsagePoller

DEMO = Path(__file__).parents[1] / "demo" / "slurm"


def resolve_user(user: str | None) -> str | None:
    if user is not None and (not user or "," in user):
        raise SettingsError("--slurm.user takes one name, or 'me'")
    return own_account() if user == "me" else user


def open_slurm(
    settings: SlurmSettings, *, demo: bool = False, required: bool = False, unasked: bool = True
) -> "Slurm | None":
    """The cluster that the settings describe, if any.

    With `unasked`, squeue on PATH is enough. With `required`, no cluster is a SettingsError.
    """
    if not settings.enabled:
        return None
    settings = replace(settings, user=resolve_user(settings.user))
    if demo:
        settings = replace(settings, jobs_file=(DEMO / "jobs",), nodes_file=(), rest_url=None)
    backend = _choose_backend(settings, demo, required, unasked)
    return Slurm(settings, backend) if backend else None


def _choose_backend(
    settings: SlurmSettings, demo: bool, required: bool, unasked: bool
) -> Backend | None:
    if settings.jobs_file or settings.nodes_file:
        if settings.rest_url:
            raise SettingsError("give --slurm.rest-url or saved files, not both")
        return saved.SavedBackend(DEMO / "cluster" if demo else None)
    for path in filter(None, (settings.conf, settings.token_file, settings.ca_file)):
        need_path(path)
    if settings.rest_url:
        from exporter.slurm.backends.rest import RestBackend  # `once` starts faster without aiohttp

        return RestBackend(settings)
    commands = Commands(settings)
    required = required or any((settings.conf, settings.command_folder, settings.token_file))
    if commands.has("squeue") and (required or unasked):
        return CommandBackend(commands, settings.sstat_socket)
    if required:
        raise SettingsError("squeue is not found: fix PATH, or give --slurm.command-folder")
    return None


class Slurm:
    """A cluster's backend and settings, from which `wire` makes the sources of one target."""

    def __init__(self, settings: SlurmSettings, backend: Backend) -> None:
        self.settings, self.backend = settings, backend
        self._rate = RateShare(requests_a_scrape=6 if settings.user else 9)
        self.stories = StoryReader(backend, settings, self._rate)
        self.probe = JobProbe(self.stories, settings)

    def can(self, ability: Ability) -> bool:
        return ability in self.backend.abilities

    async def close(self) -> None:
        await self.stories.close()
        await self.backend.close()

    def wire(
        self,
        sources: Sources,
        queries: Iterable[Query[Any]],
        history: HistoryWiring,
        *,
        authenticated: bool,
        with_comments: bool = False,
    ) -> Providers:
        """`queries` are those that the collectors declare. Only pilots need jobs' comments."""
        settings = self.settings
        is_restricted = self.can(Ability.LIVE) and not (authenticated or settings.publish_private)
        providers = privacy.providers(is_restricted=is_restricted, user=settings.user)
        providers[inputs.SETTINGS] = constant(settings)
        if not settings.user:
            providers[inputs.WHOLE_CLUSTER] = constant(True)
            providers |= {
                inputs.NODES: inputs.NODE_RECORDS,
                inputs.STATISTICS: inputs.STATISTIC_RECORDS,
            }
        config = None
        if self.can(Ability.LIVE):
            config = sources.adopt(ConfigSource(self.backend, sources, self._rate))
            providers |= self._wire_live(sources, config, with_comments)
            providers |= history.providers(self.backend, sources, self._rate)
        else:
            providers |= saved.providers(settings, sources)
        answers = QuerySources(self.backend, sources, settings, self._rate, config)
        return providers | answers.providers(queries)

    def _wire_live(self, sources: Sources, config: ConfigSource, with_comments: bool) -> Providers:
        backend, settings, rate = self.backend, self.settings, self._rate
        listing = ListingSource(backend, sources, config, rate, settings.user, with_comments)
        providers: Providers = {
            inputs.IS_LIVE: constant(True),
            SOURCES: constant(sources),
            inputs.CONFIG: listing.provide_config,
            PINGS: sources.adopt(PingSource(backend, sources, rate)).provide,
            inputs.LISTING: sources.adopt(listing).provide,
        }
        if self.can(Ability.ACCOUNTING_PRIVACY):
            access = AccessSource(backend, sources, config, listing, rate, settings.user)
            providers[privacy.ACCOUNTING_ACCESS] = sources.adopt(access).provide
        else:
            providers[privacy.ACCOUNTING_ACCESS] = constant(privacy.AccountingAccess(None, None))
        if calls := settings.placement_calls_per_minute:
            placements = sources.adopt(PlacementPoller(backend, sources, rate, calls))
            providers[jobs.PLACEMENT_POLLER] = constant(placements)
        if self.can(Ability.USAGE) and settings.usage_jobs_per_minute:
            usage = sources.adopt(UsagePoller(backend, sources, rate, settings))
            providers[jobs.USAGE_POLLER] = constant(usage)
        return providers
