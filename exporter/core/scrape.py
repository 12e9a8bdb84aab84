"""One scrape's view of a target: each input is resolved once, and each source is read once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

from exporter.core.source import Reading, Source, Status

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# A target builds one thing at a time: more threads would share one interpreter, and finish no
# sooner. A build that takes longer than this lets the next one start beside it.
BUILD_TURN_SECONDS = 1.0


class Input(Generic[T_co]):
    """A value that a collector can declare. It is None in a scrape in which it is not known.

    Inputs are declared once, at the top of a module, and hold no state. A plain `Input` is only a
    name, to which each target gives a provider. `exporter.core.inputs` has the kinds that are
    made of other inputs.
    """

    def __init__(self, *needs: "Input[Any]") -> None:
        self.needs = needs

    def is_available(self, wiring: "Wiring") -> bool:
        """Whether a target without a provider for it can have it all the same."""
        return bool(self.needs) and all(map(wiring.has, self.needs))

    async def resolve(self, scrape: "Scrape") -> T_co | None:
        raise NotImplementedError


# An input is another input, the records of a source, or what a function gives for a scrape.
Provider = Input[Any] | Source[Any] | Callable[["Scrape"], Awaitable[Any]]
Providers = dict[Input[Any], Provider]


class Wiring:
    """One target's providers, and what its inputs keep from one scrape to the next."""

    def __init__(self, providers: Mapping[Input[Any], Provider]) -> None:
        self.providers = providers
        self._kept: dict[Input[Any], Any] = {}
        self._available: dict[Input[Any], bool] = {}
        self._building = asyncio.Lock()

    def has(self, wanted: Input[Any]) -> bool:
        if wanted not in self._available:
            provider = self.providers.get(wanted)
            if isinstance(provider, Input):
                self._available[wanted] = self.has(provider)
            else:
                self._available[wanted] = provider is not None or wanted.is_available(self)
        return self._available[wanted]

    def kept(self, owner: Input[Any], make: Callable[[], T]) -> T:
        if owner not in self._kept:
            self._kept[owner] = make()
        state: T = self._kept[owner]
        return state

    def reachable(self, inputs: Iterable[Input[Any]]) -> set[Input[Any]]:
        """These inputs, and all that they are made of."""
        found: set[Input[Any]] = set()
        waiting = list(inputs)
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                provider = self.providers.get(each)
                waiting += [provider] if isinstance(provider, Input) else each.needs
        return found

    async def build(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls the function in a thread, in its turn."""
        async with self._building:
            work = asyncio.create_task(asyncio.to_thread(function, *arguments))
            await asyncio.wait([work], timeout=BUILD_TURN_SECONDS)
        return await work


class Scrape:
    """Resolves inputs for one request, so that all its collectors see the same readings.

    `deadline` is on the monotonic clock. `inputs` has all that the request may ask for, which lets
    a source choose how much to read before anything is asked.
    """

    def __init__(self, wiring: Wiring, deadline: float, wanted: Iterable[Input[Any]]) -> None:
        self.wiring, self.deadline = wiring, deadline
        self.inputs = wiring.reachable(wanted)
        self.answered = asyncio.Event()  # set when a target has collected it
        self._values: dict[Input[Any], asyncio.Task[Any]] = {}
        self._readings: dict[Source[Any], asyncio.Task[Reading[Any] | None]] = {}
        self._reported: dict[str, Status] = {}
        self._doubts: dict[Source[Any], str] = {}

    def get(self, wanted: Input[T]) -> asyncio.Task[T | None]:
        if wanted not in self._values:
            self._values[wanted] = asyncio.create_task(self._resolve(wanted))
        return self._values[wanted]

    async def read(self, source: Source[T], *, may_start: bool = True) -> T | None:
        """The source's records, or None if it is down. The scrape then reports its health."""
        if source not in self._readings:
            get = source.get if may_start else source.settled
            self._readings[source] = asyncio.create_task(get(self.deadline))
        reading = await self._readings[source]
        return None if reading is None else reading.value

    def report(self, status: Status) -> None:
        """Adds the health of something that was not read with `read`, such as a poller."""
        self._reported[status.name] = status

    def doubt(self, source: Source[Any], fault: str) -> None:
        """Marks the source's reading as partial, on evidence from elsewhere."""
        self._doubts[source] = fault

    def statuses(self) -> Iterator[Status]:
        for source, task in self._readings.items():
            reading = task.result() if task.done() else source.reading
            if reading and (fault := self._doubts.get(source)):
                reading = replace(reading, partial=True, faults=(*reading.faults, fault))
            if source.name not in self._reported:
                yield source.status(reading)
        yield from self._reported.values()

    async def _resolve(self, wanted: Input[Any]) -> Any:
        match self.wiring.providers.get(wanted):
            case None:
                return await wanted.resolve(self) if self.wiring.has(wanted) else None
            case Input() as other:
                return await self.get(other)
            case Source() as source:
                return await self.read(source)
            case function:
                return await function(self)
