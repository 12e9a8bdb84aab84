"""One scrape of one target: its collectors run side by side and share each source's reading."""

import asyncio
import logging
import operator
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, TypeVarTuple

from exporter.core import health
from exporter.core.encoding import Encoder
from exporter.core.metrics import Samples
from exporter.core.source import Reading, Source, Sources

T = TypeVar("T")
Inputs = TypeVarTuple("Inputs")
log = logging.getLogger(__name__)

COLLECTORS = (
    *("queue", "job", "usage", "placement"),
    *("node", "scheduler", "share", "limit", "license", "reservation"),
    *("workqueue", "pilot"),
)


def choose_collectors(collect: Collection[str], exclude: Collection[str]) -> frozenset[str]:
    """The names that `collect[]` and `exclude[]` leave. ValueError for an unknown one."""
    if unknown := {*collect, *exclude}.difference(COLLECTORS):
        raise ValueError(f"no collector {min(unknown)[:64]!r}: choose among {' '.join(COLLECTORS)}")
    implied = ("usage", "placement") if "job" in exclude else ()
    return frozenset(collect or COLLECTORS).difference(exclude, implied)


@dataclass(eq=False)
class Scrape:
    """`deadline` is on the monotonic clock. With `once`, no scrape comes before or after."""

    deadline: float
    collectors: frozenset[str] = frozenset(COLLECTORS)
    once: bool = False
    readings: dict[Source[Any], asyncio.Task[Reading[Any] | None]] = field(default_factory=dict)
    _shared: dict[object, asyncio.Task[Any]] = field(default_factory=dict, init=False)

    def share(self, work: Callable[["Scrape"], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        """Does `work` once for this scrape, however many collectors ask."""
        if work not in self._shared:
            self._shared[work] = asyncio.create_task(work(self))
        return self._shared[work]

    def narrowed(self, *collectors: str) -> "Scrape":
        """The same readings, without what only other collectors need."""
        return Scrape(self.deadline, frozenset(collectors), self.once, self.readings)

    def start(self, source: Source[T]) -> asyncio.Task[Reading[T] | None]:
        """Begins to read the source, and has this scrape report its health."""
        if source not in self.readings:
            self.readings[source] = asyncio.create_task(source.get(self.deadline))
        return self.readings[source]

    async def read(self, source: Source[T]) -> T | None:
        """The source's records, the same for every collector, or None if it is down."""
        reading = await self.start(source)
        return None if reading is None else reading.value


class Collector(Protocol):
    @property
    def name(self) -> str: ...

    async def collect(self, scrape: Scrape) -> Samples | None:
        """Returns the same object while its inputs stay the same: see `Memo`."""


# A target builds one thing at a time. More threads would share one interpreter, and so finish no
# sooner, while every other request waited for each of them in turn.
_BUILDING: ContextVar[asyncio.Lock | None] = ContextVar("building", default=None)


async def _build_in_turn(build: Callable[[*Inputs], T], *inputs: *Inputs) -> T:
    async with _BUILDING.get() or nullcontext():
        return await asyncio.to_thread(build, *inputs)


class Memo(Generic[T]):
    """Works a result out in a thread, once for as long as its inputs are the same objects."""

    def __init__(self) -> None:
        self._inputs: Sequence[object] = ()
        self._task: asyncio.Task[T] | None = None

    async def get(self, build: Callable[[*Inputs], T], *inputs: *Inputs) -> T:
        same = len(inputs) == len(self._inputs) and all(map(operator.is_, inputs, self._inputs))
        if self._task is None or not same:
            self._inputs = inputs
            self._task = asyncio.create_task(_build_in_turn(build, *inputs))
        return await asyncio.shield(self._task)


@dataclass(frozen=True)
class Named:
    """A collector made of a function."""

    name: str
    function: Callable[[Scrape], Awaitable[Samples | None]]

    async def collect(self, scrape: Scrape) -> Samples | None:
        return await self.function(scrape)


class Derived(Generic[T]):
    """The usual collector: a function of one source's records."""

    def __init__(self, name: str, source: Source[T], build: Callable[[T], Samples]) -> None:
        self.name, self._source, self._build = name, source, build
        self._memo: Memo[Samples] = Memo()

    async def collect(self, scrape: Scrape) -> Samples | None:
        records = await scrape.read(self._source)
        return None if records is None else await self._memo.get(self._build, records)


class Target:
    """What one URL serves. `closers` end whatever the collectors keep open or running."""

    def __init__(
        self,
        sources: Sources,
        collectors: Iterable[Collector],
        closers: Iterable[Callable[[], Awaitable[None]]] = (),
    ) -> None:
        self.sources = sources
        self.collectors = list(collectors)
        self.encoder = Encoder()
        self._closers = list(closers)
        self._building = asyncio.Lock()

    async def collect(self, scrape: Scrape) -> list[Samples]:
        _BUILDING.set(self._building)
        chosen = [each for each in self.collectors if each.name in scrape.collectors]
        outcomes = await asyncio.gather(
            *(each.collect(scrape) for each in chosen), return_exceptions=True
        )
        await asyncio.gather(*scrape.readings.values())
        succeeded: dict[str, bool] = {}
        for collector, outcome in zip(chosen, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                log.error("collector %s met a fault", collector.name, exc_info=outcome)
                succeeded[collector.name] = False
            succeeded.setdefault(collector.name, True)
        readings = {source: task.result() for source, task in scrape.readings.items()}
        parts = [outcome for outcome in outcomes if isinstance(outcome, Samples)]
        return [health.build(readings, succeeded), *parts]

    async def close(self) -> None:
        await self.sources.close()
        await asyncio.gather(*(close() for close in self._closers))
