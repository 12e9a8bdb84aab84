"""Work Queue and TaskVine as the service sees them: the inputs, and their sources."""

import asyncio
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from exporter.core.files import add_saved
from exporter.core.inputs import (
    Input,
    Provider,
    Providers,
    Scrape,
    constant,
    each_of,
    step,
)
from exporter.core.settings import Pattern
from exporter.core.source import Source, Sources
from exporter.core.target import Collector, Target
from exporter.core.thresholds import THRESHOLDS, Thresholds
from exporter.workqueue.logs.follower import add_logs
from exporter.workqueue.logs.join import Joiner
from exporter.workqueue.logs.model import Logs
from exporter.workqueue.model import Contact, Listing, Roster
from exporter.workqueue.parse.jx import MAX_REPLY_BYTES
from exporter.workqueue.parse.replies import parse_saved
from exporter.workqueue.roster import Merger
from exporter.workqueue.settings import Selection, WorkQueueSettings
from exporter.workqueue.sources.catalog import CatalogClock, read_catalog
from exporter.workqueue.sources.direct import DirectManager, ListedManagers

SETTINGS: Input[WorkQueueSettings] = Input()
SELECTION: Input[Selection] = Input()
HAS_SOURCES: Input[bool] = Input()  # a target without it only knows of managers served elsewhere
LISTINGS: Input[list[list[Listing] | None]] = Input()  # of each catalog and file; None if down
CONTACTS: Input[list[Contact]] = Input()  # of the managers that are queried
LOGS: Input[list[Logs | None]] = Input()  # of each --workqueue.log; None if down


async def _roster(
    scrape: Scrape,
    listings: list[list[Listing] | None],
    contacts: list[Contact],
    logs: list[Logs | None],
    selection: Selection,
) -> Roster:
    """Brings what is known of each run up to date with this scrape's readings."""
    reported = await scrape.update(scrape.state(Merger).merge, listings, contacts)
    return await scrape.update(scrape.state(Joiner).join, reported, logs, selection)


ROSTER = step(_roster, LISTINGS, CONTACTS, LOGS, SELECTION)

DEMO = Path(__file__).parents[1] / "demo" / "workqueue"


class WorkQueue:
    """Makes the sources that the settings name. `providers` are those of /metrics.

    A manager with `probe` has a target of its own. /metrics recognises it, but never asks it.
    """

    def __init__(
        self,
        settings: WorkQueueSettings,
        sources: Sources,
        collectors: Sequence[Collector],
        *,
        default_user: str | None,
        demo: bool,
        limits: Thresholds = Thresholds(),  # noqa: B008 (it is frozen)
        has_saved_jobs: bool = False,
    ) -> None:
        only_user = Pattern(re.escape(default_user)) if default_user else None
        self.settings = settings
        self.selection = Selection(
            settings.project, settings.user or only_user, settings.max_categories
        )
        self.providers: Providers = {}
        self.probe_targets: dict[str, Target] = {}
        self._sources, self._collectors, self._limits = sources, collectors, limits
        self._probed: list[DirectManager] = []
        self._named: list[DirectManager] = []
        self._listed: ListedManagers | None = None
        self._single: dict[DirectManager, Target] = {}
        if not settings.enabled:
            return

        for each in settings.managers():
            own = Sources(sources.settings, once=sources.once) if each.probe else sources
            manager = DirectManager(each, own, settings)
            (self._probed if each.probe else self._named).append(manager)
            if each.probe:
                self.probe_targets[manager.name] = self._target(manager, own)
        # Whoever names a saved file wants to see that, and may not know that CATALOG_HOST is set.
        is_saved = (settings.file or has_saved_jobs) and not settings.allow
        self._catalogs = [
            sources.add(
                f"catalog:{address}",
                functools.partial(read_catalog, address, self.selection, CatalogClock()),
            )
            for address in settings.catalogs({} if demo or is_saved else os.environ)
        ]
        paths = dict.fromkeys([*settings.file, *([DEMO] if demo else [])])
        parse = functools.partial(parse_saved, selection=self.selection)
        files = [add_saved(sources, path, parse, limit=MAX_REPLY_BYTES) for path in paths]
        if settings.allow and self._catalogs:
            configured = [*self._named, *self._probed]
            self._listed = ListedManagers(
                settings, self.selection, sources, self._catalogs, configured
            )
        listings, logs = [*self._catalogs, *files], add_logs(sources, settings)
        # Without a sign of Work Queue, Slurm is spared the longer listing that the join needs.
        if listings or logs or self._named or self._probed or settings.worker_job_name:
            self.providers = self._providers(listings, self._contacts)
            self.providers[LOGS] = each_of(logs)
        if listings or logs or self._named:
            self.providers[HAS_SOURCES] = constant(True)

    def probe_target(self, address: str) -> Target | None:
        """The target of a manager that is queried anyway. It shares that manager's readings."""
        queried = self._queried()
        self._single = {each: self._single[each] for each in queried if each in self._single}
        for manager in queried:
            if address.lower() in (manager.name.lower(), str(manager.settings.address).lower()):
                return self._single.get(manager) or self._target(manager, self._sources)
        return None

    async def close(self) -> None:
        """Ends the probe targets' readings, and every query."""
        await asyncio.gather(*(target.close() for target in self.probe_targets.values()))
        for manager in self._queried():
            manager.close()

    def _queried(self) -> list[DirectManager]:
        listed = self._listed.by_address.values() if self._listed else ()
        return [*self._probed, *self._named, *listed]

    async def _contacts(self, scrape: Scrape) -> list[Contact]:
        contacts = await _contact(self._named, scrape)
        contacts += [manager.last_contact() for manager in self._probed]
        if self._listed:
            await asyncio.gather(*map(scrape.read, self._catalogs))
            contacts += await _contact(await self._listed.update(), scrape)
        return contacts

    def _providers(
        self, listings: Sequence[Source[list[Listing]]], contacts: Provider
    ) -> Providers:
        return {
            SETTINGS: constant(self.settings),
            SELECTION: constant(self.selection),
            THRESHOLDS: constant(self._limits),
            LISTINGS: each_of(listings),
            CONTACTS: contacts,
            LOGS: each_of([]),
        }

    def _target(self, manager: DirectManager, sources: Sources) -> Target:
        providers = self._providers([], functools.partial(_contact, [manager]))
        providers[HAS_SOURCES] = constant(True)
        target = self._single[manager] = Target(sources, providers, self._collectors)
        return target


async def _contact(managers: Sequence[DirectManager], scrape: Scrape) -> list[Contact]:
    return await asyncio.gather(*(manager.contact(scrape) for manager in managers))
