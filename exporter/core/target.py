"""What one URL serves: its collectors run side by side, and a fault in one costs only itself."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from exporter.core import health
from exporter.core.collector import Collector
from exporter.core.encoding import Encoder
from exporter.core.health import Outcome
from exporter.core.metrics import Samples
from exporter.core.scrape import Input, Providers, Scrape, Wiring
from exporter.core.source import Sources, Status
from exporter.core.withholding import FIX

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
        return [health.build(self.statuses, self.outcomes), *built]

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
        self.collectors = [each for each in collectors if self.has(each.public or each.whole)]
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
        scrape = self.begin(deadline, *(each.public or each.whole for each in chosen))
        tasks = [asyncio.create_task(self._run(each, scrape)) for each in chosen]
        if tasks:
            limit = deadline + BUILD_GRACE_SECONDS - time.monotonic()
            await asyncio.wait(tasks, timeout=None if self.sources.once else limit)
        outcomes = [
            task.result() if task.done() else Outcome(collector.name, succeeded=False)
            for collector, task in zip(chosen, tasks, strict=True)
        ]
        scrape.answered.set()
        return Answer(list(scrape.statuses()), outcomes)

    async def close(self) -> None:
        await self.sources.close()
        await asyncio.gather(*(close() for close in self._closers))

    async def _run(self, collector: Collector, scrape: Scrape) -> Outcome:
        started, reason = time.monotonic(), None
        try:
            if collector.privacy and collector.public:
                samples, withheld = await asyncio.gather(
                    scrape.get(collector.whole), scrape.get(collector.privacy)
                )
                reason = withheld.reason if withheld else None
                if withheld is None or withheld.labels:
                    samples = await scrape.get(collector.public)
                if withheld and withheld.labels and not withheld.is_temporary:
                    self._warn_once(withheld.reason)
            else:
                samples = await scrape.get(collector.whole)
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
