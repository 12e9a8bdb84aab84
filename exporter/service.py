"""Builds the targets that the settings describe."""

import asyncio
import re
from typing import Self

from exporter.core.errors import SettingsError
from exporter.core.scrape import Collector, Target
from exporter.core.source import Sources
from exporter.pilots.collector import Pilots
from exporter.settings.schema import Settings
from exporter.slurm.system import Slurm, open_slurm, resolve_user
from exporter.workqueue.system import WorkQueue

NO_SOURCE = (
    "nothing to read: put squeue on PATH, set CATALOG_HOST, or name a source with "
    "--slurm.rest-url, --slurm.jobs-file, --workqueue.catalog, --workqueue.manager or "
    "--workqueue.file; --demo needs none"
)


class Service:
    """Every target. `authenticated` says that the endpoint asks for a password or certificate."""

    def __init__(self, settings: Settings, *, authenticated: bool) -> None:
        self.slurm: dict[str, Slurm] = {}  # by cluster name; "" is the one at /metrics
        self.clusters: dict[str, Target] = {}
        for name, own in settings.clusters.items():
            if not re.fullmatch(r"[\w.-]{1,64}", name):
                raise SettingsError(f"clusters: {name!r} is not a name of letters, digits and ._-")
            sources = Sources(settings.refresh)
            if cluster := open_slurm(own, sources, authenticated=authenticated, required=True):
                self.slurm[name] = cluster
                self.clusters[name] = Target(sources, cluster.collectors, [cluster.close])

        sources = Sources(settings.refresh)
        self.workqueue = WorkQueue(
            settings.workqueue,
            sources,
            default_user=resolve_user(settings.slurm.user),
            demo=settings.demo,
        )
        collectors: list[Collector] = [*self.workqueue.collectors]
        closers = [self.workqueue.close]
        slurm = open_slurm(
            settings.slurm,
            sources,
            authenticated=authenticated,
            demo=settings.demo,
            unasked=not settings.clusters,
        )
        if slurm:
            self.slurm[""] = slurm
            collectors[:0] = slurm.collectors
            closers.append(slurm.close)
            if self.workqueue.has_pilots:
                collectors.append(Pilots(slurm, self.workqueue, settings.slurm.new_counter_hold))
        self.metrics = Target(sources, collectors, closers)
        self.managers = self.workqueue.probe_targets
        if not (collectors or self.clusters or self.managers):
            raise SettingsError(NO_SOURCE)

    def manager_target(self, address: str) -> Target | None:
        """The target of `/probe?manager=`, or None if the settings do not allow the address."""
        return self.workqueue.probe_target(address)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(each.close() for each in (self.metrics, *self.clusters.values())))
