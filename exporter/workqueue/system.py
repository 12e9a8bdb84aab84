"""Work Queue and TaskVine as the service sees them."""

import asyncio
import functools
import os
import re
from pathlib import Path

from exporter.core.files import add_saved
from exporter.core.scrape import Collector, Target
from exporter.core.source import Sources
from exporter.settings.values import Pattern
from exporter.workqueue.collectors.workqueue import WorkQueueCollector
from exporter.workqueue.parse.jx import MAX_REPLY_BYTES
from exporter.workqueue.parse.replies import parse_saved
from exporter.workqueue.selection import Selection
from exporter.workqueue.settings import WorkQueueSettings
from exporter.workqueue.sources.catalog import read_catalog
from exporter.workqueue.sources.direct import DirectManager
from exporter.workqueue.sources.listed import ListedManagers
from exporter.workqueue.watch import Watch

DEMO = Path(__file__).parents[1] / "demo" / "workqueue"


class WorkQueue:
    """`watch` reads the sources of /metrics."""

    def __init__(
        self, settings: WorkQueueSettings, sources: Sources, *, default_user: str | None, demo: bool
    ) -> None:
        only_user = Pattern(re.escape(default_user)) if default_user else None
        self.settings = settings
        self.selection = Selection(settings.project, settings.user or only_user)
        self.watch = Watch([], [])
        self.collectors: list[Collector] = []
        self.probe_targets: dict[str, Target] = {}
        self._probed: list[DirectManager] = []
        self._sources = sources
        self._named: list[DirectManager] = []
        self._listed: ListedManagers | None = None
        self._single: dict[DirectManager, Target] = {}
        if not settings.enabled:
            return

        for each in settings.managers():
            own = Sources(sources.settings) if each.probe else sources
            manager = DirectManager(each, own, workers=settings.max_worker_hosts > 0)
            (self._probed if each.probe else self._named).append(manager)
            if each.probe:
                self.probe_targets[manager.name] = self._target(manager, own)
        catalogs = [
            sources.add(f"catalog:{address}", functools.partial(read_catalog, address))
            for address in settings.catalogs({} if demo else os.environ)
        ]
        paths = dict.fromkeys([*settings.file, *([DEMO] if demo else [])])
        files = [add_saved(sources, path, parse_saved, limit=MAX_REPLY_BYTES) for path in paths]
        if settings.allow and catalogs:
            configured = [*self._named, *self._probed]
            self._listed = ListedManagers(settings, self.selection, sources, catalogs, configured)
        self.watch = Watch([*catalogs, *files], self._named, self._listed, self._probed)
        if catalogs or files or self._named:
            self.collectors = [WorkQueueCollector(self.watch, settings, self.selection)]

    @property
    def has_pilots(self) -> bool:
        """Without a sign of Work Queue, Slurm is spared the longer listing that the join needs."""
        named = self.settings.enabled and self.settings.worker_job_name
        return bool(self.collectors or self.probe_targets or named)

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

    def _target(self, manager: DirectManager, sources: Sources) -> Target:
        collector = WorkQueueCollector(Watch([], [manager]), self.settings, self.selection)
        target = self._single[manager] = Target(sources, [collector])
        return target
