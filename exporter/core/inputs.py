"""Inputs, and the scrape that works each of them out once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from exporter.core.source import Reading, RefreshSettings, Source, Status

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


class Cache(Generic[T]):
    """The result for the last arguments. Work for new arguments starts when the last has ended."""

    def __init__(self) -> None:
        self._arguments: Sequence[object] = ()
        self._task: asyncio.Task[T] | None = None

    async def get(self, arguments: Sequence[object], work: Callable[[], Awaitable[T]]) -> T:
        if self._task is None or arguments != self._arguments:
            self._task = asyncio.create_task(self._after(self._task, work))
        self._arguments = arguments  # equal ones then compare by identity, which is quick
        return self._task.result() if self._task.done() else await asyncio.shield(self._task)

    @staticmethod
    async def _after(earlier: asyncio.Task[T] | None, work: Callable[[], Awaitable[T]]) -> T:
        if earlier and not earlier.done():
            await asyncio.wait([earlier])
        del earlier  # its result can be as large as the one that is about to be made
        return await work()


class Derived(Input[T]):
    """A function of other inputs, which is called again only when one of them has changed.

    It is None if one of them is None, unless that one is `Maybe`. The function runs in a thread
    unless it `is_cheap`. It must not change its arguments, or read anything but them.
    """

    def __init__(
        self, function: Callable[..., T | None], *needs: Input[Any], is_cheap: bool = False
    ) -> None:
        super().__init__(*needs)
        self._function, self._is_cheap = function, is_cheap

    async def resolve(self, scrape: Scrape) -> T | None:
        values = await asyncio.gather(*map(scrape.get, self.needs))
        for need, value in zip(self.needs, values, strict=True):
            if value is None and not isinstance(need, Maybe):
                return None
        if self._is_cheap:
            return self._function(*values)
        cache: Cache[T | None] = scrape.wiring.kept(self, Cache)
        return await cache.get(values, lambda: scrape.wiring.build(self._function, *values))


class Maybe(Input[T]):
    """An input that a function can do without. The function gets None in its place."""

    def is_available(self, wiring: Wiring) -> bool:
        return True

    async def resolve(self, scrape: Scrape) -> T | None:
        value: T | None = await scrape.get(self.needs[0])
        return value


class OnlyIf(Input[T]):
    """`value` where `condition` is true. Otherwise it is None, and nothing is read for it."""

    def __init__(self, condition: Input[object], value: Input[T]) -> None:
        super().__init__(condition, value)
        self._condition, self._value = condition, value

    async def resolve(self, scrape: Scrape) -> T | None:
        return await scrape.get(self._value) if await scrape.get(self._condition) else None


class Kept(Input[T]):
    """An object that each target makes once, for a function that keeps state between readings."""

    def __init__(self, make: Callable[[], T]) -> None:
        super().__init__()
        self._make = make

    def is_available(self, wiring: Wiring) -> bool:
        return True

    async def resolve(self, scrape: Scrape) -> T:
        return scrape.wiring.kept(self, self._make)


class LastKnown(Input[T]):
    """Another input, or its last value if it is None or takes longer than `patience` seconds.

    A scrape with nothing before or after it (`once`) waits for it.
    """

    def __init__(self, value: Input[T], patience: float) -> None:
        super().__init__(value, Maybe(SERVING))
        self._value, self._patience = value, patience

    async def resolve(self, scrape: Scrape) -> T | None:
        known: list[T] = scrape.wiring.kept(self, list)

        def remember(done: asyncio.Task[T | None]) -> None:
            if not done.cancelled() and not done.exception():
                value = done.result()
                known[:] = known if value is None else [value]

        task = scrape.get(self._value)
        task.add_done_callback(remember)
        await asyncio.wait([task], timeout=self._patience if scrape.wiring.has(SERVING) else None)
        return known[0] if known else None


class Doubt(Input[str]):
    """A sentence on what the source of `about` has left out. It marks that source as partial."""

    def __init__(self, about: Input[Any], fault: Input[str]) -> None:
        super().__init__(about, fault)
        self._about, self._fault = about, fault

    async def resolve(self, scrape: Scrape) -> str | None:
        fault, source = await scrape.get(self._fault), scrape.wiring.providers.get(self._about)
        if fault and isinstance(source, Source):
            scrape.doubt(source, fault)
        return fault


def constant(value: T) -> Kept[T]:
    """The provider of an input that never changes, such as the settings."""
    return Kept(lambda: value)


def each_of(sources: Sequence[Source[T]]) -> Callable[[Scrape], Awaitable[list[T | None]]]:
    """The provider of several sources' records, with None for each source that is down."""

    async def provide(scrape: Scrape) -> list[T | None]:
        return await asyncio.gather(*map(scrape.read, sources))

    return provide


# Only a server has it. Series that need a history declare it, so that `once` leaves them out.
SERVING: Input[bool] = Input()
REFRESH: Input[RefreshSettings] = Input()  # for an input that makes a source of its own
