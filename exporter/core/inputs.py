"""Inputs, and the scrape that works each of them out once.

An input is a named value that collectors and reports can ask for. There are three kinds:

    LISTING: Input[Queue] = Input()       # each target gives it a source or a value
    TOTALS = derived(add_up, LISTING)     # a function that reads only its arguments
    QUEUE = step(_queue, LISTING)         # an async function, which may decide and keep state

The value None always means "not known in this scrape". A function is not called if one of its
inputs is None, unless that input is `optional`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar, TypeVarTuple, overload

from exporter.core.source import Reading, Source, Status

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
Arguments = TypeVarTuple("Arguments")

# A target builds one thing at a time: more threads would share one interpreter, and finish no
# sooner. A build that takes longer than this lets the next one start beside it.
BUILD_TURN_SECONDS = 1.0


class Input(Generic[T_co]):
    """A name, to which a target gives a provider. It holds no state itself.

    `declared` has the other inputs that it may read, so that a scrape knows them in advance.
    """

    def __init__(self, *declared: "Input[Any]") -> None:
        self.declared = declared


Inputs = Sequence[Input[Any]]

# Only a server has it: `once` and the other commands have no scrape before or after their own.
SERVING: Input[bool] = Input()


class Step(Input[T]):
    """An input that is worked out from others. `step` and `derived` make one, and check types."""

    def __init__(
        self, function: Callable[..., Awaitable[T | None]], arguments: Inputs, also: Inputs = ()
    ) -> None:
        super().__init__(*arguments, *also)
        self._function, self._arguments = function, arguments

    async def work_out(self, scrape: "Scrape") -> T | None:
        values = await asyncio.gather(*map(scrape.get, self._arguments))
        for each, value in zip(self._arguments, values, strict=True):
            if value is None and not isinstance(each, _Optional):
                return None
        return await self._function(scrape, *values)


class _Optional(Input[T]):
    pass


def optional(wanted: Input[T]) -> Input[T | None]:
    """The same input, for a function that can do without it."""
    return _Optional(wanted)


Answer = Awaitable[T | None]


# fmt: off
@overload
def step(function: Callable[["Scrape"], Answer[T]], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def step(function: Callable[["Scrape", A], Answer[T]],
         a: Input[A], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def step(function: Callable[["Scrape", A, B], Answer[T]],
         a: Input[A], b: Input[B], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def step(function: Callable[["Scrape", A, B, C], Answer[T]],
         a: Input[A], b: Input[B], c: Input[C], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def step(function: Callable[["Scrape", A, B, C, D], Answer[T]], a: Input[A], b: Input[B],
         c: Input[C], d: Input[D], /, *, also: Inputs = ()) -> Input[T]: ...
# fmt: on
def step(
    function: Callable[..., Answer[T]], /, *arguments: Input[Any], also: Inputs = ()
) -> Input[T]:
    """An async function of the scrape and these inputs. It is called once in each scrape.

    `also` names the inputs that the function reads itself, with `Scrape.get`, if it needs them.
    A target has the step only if it has all of both, except those that are `optional`.
    """
    return Step(function, arguments, also)


# fmt: off
@overload
def derived(function: Callable[[A], T | None],
            a: Input[A], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def derived(function: Callable[[A, B], T | None],
            a: Input[A], b: Input[B], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def derived(function: Callable[[A, B, C], T | None],
            a: Input[A], b: Input[B], c: Input[C], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def derived(function: Callable[[A, B, C, D], T | None], a: Input[A], b: Input[B], c: Input[C],
            d: Input[D], /, *, also: Inputs = ()) -> Input[T]: ...
@overload
def derived(function: Callable[[A, B, C, D, E], T | None], a: Input[A], b: Input[B], c: Input[C],
            d: Input[D], e: Input[E], /, *, also: Inputs = ()) -> Input[T]: ...
# fmt: on
def derived(
    function: Callable[..., T | None], /, *arguments: Input[Any], also: Inputs = ()
) -> Input[T]:
    """A function of these inputs, as `Scrape.build` calls it. A target must have `also` too."""
    return Step(lambda scrape, *values: scrape.build(function, *values), arguments, also)


# A provider is another input, the records of a source, or what a function gives for a scrape.
Provider = Input[Any] | Source[Any] | Callable[["Scrape"], Awaitable[Any]]
Providers = dict[Input[Any], Provider]


def constant(value: T) -> Callable[["Scrape"], Awaitable[T]]:
    """The provider of an input that never changes, such as the settings."""

    async def provide(_: Scrape) -> T:
        return value

    return provide


def each_of(sources: Sequence[Source[T]]) -> Callable[["Scrape"], Awaitable[list[T | None]]]:
    """The provider of several sources' records, with None for each source that is down."""

    async def provide(scrape: Scrape) -> list[T | None]:
        return await asyncio.gather(*map(scrape.read, sources))

    return provide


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


class Wiring:
    """One target's providers, and what its steps keep from one scrape to the next."""

    def __init__(self, providers: Mapping[Input[Any], Provider]) -> None:
        self.providers = providers
        self.states: dict[type, Any] = {}
        self._results: dict[Callable[..., Any], Cache[Any]] = {}
        self._available: dict[Input[Any], bool] = {}
        self._building = asyncio.Lock()

    def has(self, wanted: Input[Any]) -> bool:
        if wanted not in self._available:
            match self.providers.get(wanted), wanted:
                case Input() as other, _:
                    found = self.has(other)
                case None, Step():
                    found = all(map(self.has, wanted.declared))
                case provider, _:
                    found = provider is not None or isinstance(wanted, _Optional)
            self._available[wanted] = found
        return self._available[wanted]

    def reachable(self, inputs: Iterable[Input[Any]]) -> set[Input[Any]]:
        """These inputs, and all that they may read."""
        found: set[Input[Any]] = set()
        waiting = list(inputs)
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                provider = self.providers.get(each)
                waiting += [provider] if isinstance(provider, Input) else each.declared
        return found

    async def call(self, function: Callable[..., T], arguments: Sequence[object]) -> T:
        """Calls the function in a thread, in its turn, unless its last arguments were equal."""

        async def in_turn() -> T:
            async with self._building:
                work = asyncio.create_task(asyncio.to_thread(function, *arguments))
                await asyncio.wait([work], timeout=BUILD_TURN_SECONDS)
            return await work

        cache: Cache[T] = self._results.setdefault(function, Cache())
        return await cache.get(arguments, in_turn)


class Scrape:
    """Works out the inputs of one request, so that all its collectors see the same readings.

    `deadline` is on the monotonic clock. `inputs` has all that the request may ask for, which lets
    a source choose how much to read before anything is asked.
    """

    def __init__(self, wiring: Wiring, deadline: float, wanted: Iterable[Input[Any]]) -> None:
        self._wiring, self.deadline = wiring, deadline
        self.inputs = wiring.reachable(wanted)
        self.answered = asyncio.Event()  # set when a target has collected it
        self._values: dict[Input[Any], asyncio.Task[Any]] = {}
        self._readings: dict[Source[Any], asyncio.Task[Reading[Any] | None]] = {}
        self._reported: dict[str, Status] = {}
        self._gaps: dict[Source[Any], str] = {}

    def has(self, wanted: Input[Any]) -> bool:
        """Whether the target has this input at all. For example, saved files have no CONFIG."""
        return self._wiring.has(wanted)

    def get(self, wanted: Input[T]) -> asyncio.Task[T | None]:
        if wanted not in self._values:
            self._values[wanted] = asyncio.create_task(self._work_out(wanted))
        return self._values[wanted]

    async def build(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """The function's result, which is kept until a scrape gives it other arguments.

        So the function must read nothing else and change nothing, and must not be made anew for
        each call, as a lambda inside a step is.
        """
        return await self._wiring.call(function, arguments)

    def state(self, kind: type[T]) -> T:
        """The target's one object of this class, which lasts from scrape to scrape."""
        if kind not in self._wiring.states:
            self._wiring.states[kind] = kind()
        found: T = self._wiring.states[kind]
        return found

    async def update(self, method: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """As `build`, for a function that changes state: it takes each new reading once."""
        return await self._wiring.call(method, arguments)

    async def read(self, source: Source[T], *, may_start: bool = True) -> T | None:
        """The source's records, or None if it is down. The scrape then reports its health."""
        if source not in self._readings:
            get = source.get if may_start else source.settled
            self._readings[source] = asyncio.create_task(get(self.deadline))
        reading = await self._readings[source]
        return None if reading is None else reading.value

    def source_of(self, wanted: Input[T]) -> Source[T] | None:
        provider = self._wiring.providers.get(wanted)
        return provider if isinstance(provider, Source) else None

    def report(self, status: Status) -> None:
        """Adds the health of something that was not read with `read`, such as a poller."""
        self._reported[status.name] = status

    def mark_partial(self, records: Input[Any], fault: str) -> None:
        """Says that other records show a gap in these. `fault` is a sentence about it."""
        if source := self.source_of(records):
            self._gaps[source] = fault

    def statuses(self) -> Iterator[Status]:
        for source, task in self._readings.items():
            reading = task.result() if task.done() else source.reading
            if reading and (fault := self._gaps.get(source)):
                reading = replace(reading, partial=True, faults=(*reading.faults, fault))
            if source.name not in self._reported:
                yield source.status(reading)
        yield from self._reported.values()

    async def _work_out(self, wanted: Input[Any]) -> Any:
        match self._wiring.providers.get(wanted), wanted:
            case Input() as other, _:
                return await self.get(other)
            case Source() as source, _:
                return await self.read(source)
            case None, _Optional():
                return await self.get(wanted.declared[0])
            case None, Step() as own if self.has(own):
                return await own.work_out(self)
            case provider, _:
                return await provider(self) if callable(provider) else None
