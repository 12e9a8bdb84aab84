"""Every collector, and the targets that the settings describe."""

import asyncio
import functools
import math
import re
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from exporter.core import process
from exporter.core.errors import SettingsError
from exporter.core.inputs import SERVING, Providers, Wiring, constant
from exporter.core.settings import Duration
from exporter.core.source import Sources
from exporter.core.target import Target, discover
from exporter.core.thresholds import THRESHOLDS, Thresholds
from exporter.demo import activity
from exporter.pilots import jobs
from exporter.pilots.endings import PilotEndings
from exporter.settings.schema import Settings
from exporter.slurm.inputs import Query
from exporter.slurm.ledger.history import Counters
from exporter.slurm.ledger.state_file import StateFolder
from exporter.slurm.ledger.wiring import HistoryWiring, MakeTally
from exporter.slurm.system import Slurm, open_slurm, resolve_user
from exporter.workqueue.system import WorkQueue

COLLECTORS = [
    *discover("exporter.slurm.collectors", "exporter.workqueue.collectors", "exporter.pilots"),
    process.COLLECTOR,
]
NAMES = tuple(dict.fromkeys(each.name for each in COLLECTORS))


def choose_collectors(collect: Collection[str], exclude: Collection[str]) -> frozenset[str]:
    """The names that `collect[]` and `exclude[]` leave. ValueError for an unknown one."""
    if unknown := {*collect, *exclude}.difference(NAMES):
        raise ValueError(f"no collector {min(unknown)[:64]!r}: choose among {' '.join(NAMES)}")
    parts = (each.name for each in COLLECTORS if each.part_of in exclude)
    return frozenset(collect or NAMES).difference(exclude, parts)


NO_SOURCE = (
    "nothing to read: put squeue on PATH or give --slurm.command-folder, set CATALOG_HOST, or name "
    "a source with --slurm.rest-url, --slurm.jobs-file, --workqueue.catalog, --workqueue.manager, "
    "--workqueue.log or --workqueue.file. To try the exporter without a cluster, give --demo"
)


def _thresholds(rules_config: Path | None) -> Thresholds:
    if rules_config is None:
        return Thresholds()
    from exporter.rules import files  # without a file, the start is quicker and smaller

    return files.load(rules_config).thresholds


class SlurmTarget(NamedTuple):
    slurm: Slurm
    target: Target


class Service:
    """Every target. `authenticated` says that the endpoint asks for a password or certificate.

    With `once`, each target is scraped one time, so there are no series that need a history.
    A `watched` one has none either, but reads its sources again at their usual pace.
    """

    def __init__(
        self, settings: Settings, *, authenticated: bool, once: bool = False, watched: bool = False
    ) -> None:
        if once and not watched:  # each source is read one time
            refresh = replace(settings.refresh, min_interval=Duration(math.inf))
            settings = replace(settings, refresh=refresh)
        try:
            self.enabled = choose_collectors([], settings.collectors.disable)
        except ValueError as error:
            raise SettingsError(f"--collectors.disable: {error}") from None
        self._collectors = [each for each in COLLECTORS if each.name in self.enabled]
        self._authenticated, self._is_demo = authenticated, settings.demo
        self._worker_names = settings.workqueue.worker_job_name
        self._state_folder = None if once else StateFolder.choose(settings.state.directory)
        self._histories: list[HistoryWiring] = []
        self._common: Providers = {} if once else {SERVING: constant(True)}
        limits = _thresholds(settings.rules.config)
        self._common[THRESHOLDS] = constant(limits)
        self.slurm: dict[str, SlurmTarget] = {}  # by cluster name; "" is the one at /metrics
        for name, own in settings.clusters.items():
            if not re.fullmatch(r"[\w.-]{1,64}", name):
                raise SettingsError(f"clusters: {name!r} is not a name of letters, digits and ._-")
            if slurm := open_slurm(own, required=True):
                sources = Sources(settings.refresh, once=once)
                providers = self._common | self._wire(name, slurm, sources, with_comments=False)
                target = Target(sources, providers, self._collectors, [slurm.close])
                self.slurm[name] = SlurmTarget(slurm, target)
        self.clusters = {name: each.target for name, each in self.slurm.items()}

        sources = Sources(settings.refresh, once=once)
        self.workqueue = WorkQueue(
            settings.workqueue,
            sources,
            self._collectors,
            default_user=resolve_user(settings.slurm.user),
            demo=settings.demo,
            limits=limits,
            has_saved_jobs=bool(settings.slurm.jobs_file or settings.slurm.nodes_file),
        )
        self.managers = self.workqueue.probe_targets
        providers = self._common | self.workqueue.providers | jobs.PROVIDERS
        closers: list[Callable[[], Awaitable[None]]] = [self.workqueue.close]
        if slurm := open_slurm(settings.slurm, demo=settings.demo, unasked=not settings.clusters):
            with_comments = bool(self.workqueue.providers)
            providers |= self._wire("", slurm, sources, with_comments=with_comments)
            closers.append(slurm.close)
        if not (sources.by_name or self.clusters or self.managers):
            raise SettingsError(NO_SOURCE)
        if not once:
            providers[process.FIGURES] = process.ProcessFigures()
        self.metrics = Target(sources, providers, self._collectors, closers)
        if slurm:
            self.slurm[""] = SlurmTarget(slurm, self.metrics)

    def by_path(self) -> dict[str, Target]:
        """The targets that the settings name, by where they are served. `metrics` is first."""
        paths = {"metrics": self.metrics}
        for kind, named in (("cluster", self.clusters), ("manager", self.managers)):
            paths |= {f"probe?{kind}={name}": each for name, each in named.items()}
        return paths

    def manager_target(self, address: str) -> Target | None:
        """The target of `/probe?manager=`, or None if the settings do not allow the address."""
        return self.workqueue.probe_target(address)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(each.close() for each in (self.metrics, *self.clusters.values())))
        await asyncio.gather(*(each.close() for each in self._histories))

    def _wire(self, name: str, slurm: Slurm, sources: Sources, *, with_comments: bool) -> Providers:
        declared = Wiring({}).reachable(each.series for each in self._collectors)
        queries = [each for each in declared if isinstance(each, Query)]
        queries.sort(key=lambda query: query.command.source_name)
        kinds = [each.kind for each in declared if isinstance(each, Counters)]
        tallies: list[MakeTally] = [each for each in kinds if each is not PilotEndings]
        if with_comments:
            tallies.append(functools.partial(PilotEndings, self._worker_names))
        history = HistoryWiring(slurm.settings, tallies, self._state_folder, name)
        self._histories.append(history)
        providers = slurm.wire(
            sources,
            queries,
            history,
            authenticated=self._authenticated,
            with_comments=with_comments,
        )
        if self._is_demo and not name:
            providers |= activity.providers(providers, tallies)
        return providers
