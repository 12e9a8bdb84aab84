"""Inputs that are made of other inputs. Data flows one way through them, to the collectors."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from exporter.core.scrape import Input, Scrape, Wiring
from exporter.core.source import RefreshSettings, Source

T = TypeVar("T")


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
