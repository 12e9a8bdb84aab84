"""What one URL serves: its collectors, and the exporter's own series about them."""

import asyncio
import functools
import importlib
import logging
import pkgutil
import platform
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from exporter import __version__
from exporter.core import withholding
from exporter.core.encoding import Encoder
from exporter.core.inputs import (
    Input,
    Providers,
    Scrape,
    Wiring,
)
from exporter.core.metrics import Combine, Metric, Samples, Table
from exporter.core.source import Sources, Status
from exporter.core.withholding import FIX, Withheld

PUBLIC = None  # the privacy class of a collector that shows nothing which PrivateData can hide


class Collector:
    """Some series, and the privacy class that applies to them. It needs no entry anywhere else.

    A collector runs on each target that has its `series`, and does not know which others run.
    Those that share a `name` are chosen together. Leaving out `part_of` leaves this one out too.
    """

    def __init__(
        self,
        name: str,
        series: Input[Samples],
        *,
        privacy: Input[Withheld] | None,
        part_of: str = "",
    ) -> None:
        self.name, self.series, self.privacy, self.part_of = name, series, privacy, part_of
        self.inputs: list[Input[Any]] = [series, privacy] if privacy else [series]
        # A function of its own, so that each collector's result is kept.
        self.without_private = functools.partial(withholding.apply)


def discover(*packages: str) -> list[Collector]:
    """Every collector that a module of these packages declares."""
    modules = (
        importlib.import_module(f"{package}.{module.name}")
        for package in packages
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__)
    )
    found = (each for module in modules for each in vars(module).values())
    return list(dict.fromkeys(each for each in found if isinstance(each, Collector)))


_own = Table("always")
BUILD_INFO = _own.gauge(
    "hpc_exporter_build_info",
    "Always 1. The labels give the versions of the exporter and of Python.",
    "version python",
)

_collector = Table("always", "collector")
COLLECTOR_SUCCESS = _collector.gauge(
    "hpc_exporter_collector_success",
    "0 if this collector's series are missing because of a fault in the exporter itself, or "
    "because they were not built before the scrape's deadline.",
)
COLLECTOR_DURATION = _collector.gauge(
    "hpc_exporter_collector_duration_seconds",
    "How long the collector took, including the wait for its sources, in the last scrape that "
    "gave it new data.",
)
WITHHELD = _collector.gauge(
    "hpc_exporter_withheld",
    "1 if some series of this collector are not published, because Slurm's PrivateData hides "
    "their data from users. To publish them, require a password with --web.config.file, or give "
    "--slurm.publish-private.",
)

_source = Table("always", "source")
UP = _source.gauge(
    "hpc_exporter_source_up",
    "1 if this source was read, and 0 if it could not be read. 'hpc-exporter check' shows the "
    "cause.",
)
LAST_SUCCESS = _source.gauge(
    "hpc_exporter_source_last_success_time_seconds", "When this source was last read successfully."
)
DURATION = _source.gauge(
    "hpc_exporter_source_duration_seconds",
    "How long the last reading of this source took. For sstat and scontrol-job, a reading is one "
    "call.",
)
ERRORS = _source.counter("hpc_exporter_source_errors_total", "Readings of this source that failed.")
PARTIAL = _source.gauge(
    "hpc_exporter_source_partial",
    "1 if the reading of this source is incomplete, so that totals are too low. For example, "
    "PrivateData hides other users' jobs from the exporter's account.",
)
SKIPPED = _source.counter(
    "hpc_exporter_records_skipped_total",
    "Records of this source that were skipped, because they could not be read or trusted. The "
    "same record counts again in each reading.",
)


class Outcome(NamedTuple):
    """How one collector did in one scrape. `withheld` is None if nothing of it can be private."""

    collector: str
    samples: Samples | None = None
    succeeded: bool = True
    duration: float | None = None
    withheld: str | None = None  # why series were kept back; empty if none were


def health_series(statuses: Iterable[Status], outcomes: Iterable[Outcome]) -> Samples:
    samples = Samples()
    samples.set(BUILD_INFO, (__version__, platform.python_version()), 1)

    def worst(metric: Metric, name: str, value: float | None, pick: Combine) -> None:
        """Several files can share a collector's name."""
        if value is not None:
            samples[metric][name,] = pick(value, samples[metric].get((name,), value))

    for each in outcomes:
        is_withheld = None if each.withheld is None else bool(each.withheld)
        worst(COLLECTOR_SUCCESS, each.collector, each.succeeded, min)
        worst(COLLECTOR_DURATION, each.collector, each.duration, max)
        worst(WITHHELD, each.collector, is_withheld, max)
    for source in statuses:
        labels, reading = (source.name,), source.reading
        samples.set(UP, labels, reading is not None)
        samples.set(LAST_SUCCESS, labels, source.last_success_time)
        samples.set(DURATION, labels, source.duration)
        samples.set(ERRORS, labels, source.errors)
        samples.set(PARTIAL, labels, reading.partial if reading else None)
        samples.set(SKIPPED, labels, source.skipped)
    return samples


log = logging.getLogger(__name__)

# A scrape's deadline is for its sources. What they gave by then may be built for this much longer.
BUILD_GRACE_SECONDS = 0.4


class Answer(NamedTuple):
    """All that one scrape gave."""

    statuses: Sequence[Status]
    outcomes: Sequence[Outcome]

    @property
    def parts(self) -> list[Samples]:
        """The series, beginning with the exporter's own."""
        built = [each.samples for each in self.outcomes if each.samples is not None]
        return [health_series(self.statuses, self.outcomes), *built]

    @property
    def is_healthy(self) -> bool:
        sources_up = all(each.reading is not None for each in self.statuses)
        return sources_up and all(each.succeeded for each in self.outcomes)


class Target:
    """Runs those of `collectors` for which `providers` has every input.

    `closers` end whatever is kept open or running beside the sources.
    """

    def __init__(
        self,
        sources: Sources,
        providers: Providers,
        collectors: Iterable[Collector],
        closers: Iterable[Callable[[], Awaitable[None]]] = (),
    ) -> None:
        self.sources, self.encoder = sources, Encoder()
        self._wiring = Wiring(providers)
        self.collectors = [each for each in collectors if all(map(self.has, each.inputs))]
        self._closers = list(closers)
        self._warned: set[str] = set()
        self._last: dict[Collector, Outcome] = {}

    def has(self, wanted: Input[Any]) -> bool:
        return self._wiring.has(wanted)

    def begin(self, deadline: float, *wanted: Input[Any]) -> Scrape:
        """A scrape for a probe or a report, which asks for `wanted` with `Scrape.get`."""
        return Scrape(self._wiring, deadline, wanted)

    async def collect(self, deadline: float, names: Collection[str]) -> Answer:
        chosen = [each for each in self.collectors if each.name in names]
        scrape = self.begin(deadline, *(wanted for each in chosen for wanted in each.inputs))
        tasks = [asyncio.create_task(self._run(each, scrape)) for each in chosen]
        await self.wait(scrape, tasks)
        outcomes = [
            task.result() if task.done() else Outcome(collector.name, succeeded=False)
            for collector, task in zip(chosen, tasks, strict=True)
        ]
        scrape.answered.set()
        return Answer(list(scrape.statuses()), outcomes)

    async def wait(self, scrape: Scrape, tasks: Collection[asyncio.Future[Any]]) -> None:
        """A server answers with what is ready at the deadline. A command waits for all."""
        if tasks:
            limit = scrape.deadline + BUILD_GRACE_SECONDS - time.monotonic()
            await asyncio.wait(tasks, timeout=None if self.sources.once else limit)

    async def close(self) -> None:
        await self.sources.close()
        await asyncio.gather(*(close() for close in self._closers))

    async def _run(self, collector: Collector, scrape: Scrape) -> Outcome:
        started, reason = time.monotonic(), None
        try:
            building = scrape.get(collector.series)
            withheld = await scrape.get(collector.privacy) if collector.privacy else Withheld()
            samples = await building
            if withheld is None:
                samples = None
            elif collector.privacy:
                reason = withheld.reason
                if withheld.labels and samples is not None:
                    samples = await scrape.build(collector.without_private, samples, withheld)
                if withheld.labels and not withheld.is_temporary:
                    self._warn_once(reason)
        except Exception as error:
            log.error("collector %s failed", collector.name, exc_info=error)
            return Outcome(collector.name, succeeded=False)
        # A repeated scrape repeats the duration too, so that the encoded body can be used again.
        last = self._last.get(collector)
        is_repeated = last and last.samples is samples
        duration = last.duration if last and is_repeated else time.monotonic() - started
        outcome = self._last[collector] = Outcome(collector.name, samples, True, duration, reason)
        return outcome

    def _warn_once(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            log.warning("some series are withheld, because %s. To publish them, %s", reason, FIX)
