"""One reading in flight per source, shared by every scrape."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from msgspec import Meta

from exporter.core.background import BackgroundTasks
from exporter.core.errors import SourceError
from exporter.core.settings import Duration, Section

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
M = TypeVar("M", bound="Monitored")
log = logging.getLogger(__name__)

DEFAULT_INTERVAL = 10.0
PAUSE_FACTOR = 5
LONGEST_BACK_OFF = 60.0


class RefreshSettings(Section, frozen=True):
    min_interval: Annotated[
        Duration | None,
        Meta(
            description="The shortest time between two readings of a source. 0s reads at each "
            "scrape. Default: 10s, or five times the duration of the last reading if that is "
            "longer."
        ),
    ] = None
    timeout: Annotated[
        Duration, Meta(description="How long a source may take to answer before it counts as down.")
    ] = Duration(60)

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError("refresh.timeout must be above 0s")


@dataclass(frozen=True, slots=True)
class Reading(Generic[T_co]):
    """What a source gave, less `skipped` bad records.

    `partial` says whether some records are hidden from this account; None if that is not known.
    `faults` has a sentence for each thing that is missing, which may go on with "; fix: " and
    what to do. `check` prints them.
    """

    value: T_co
    skipped: int = 0
    partial: bool | None = False
    faults: tuple[str, ...] = ()


class Status(NamedTuple):
    """A source's health as one scrape saw it. `reading` is None if the source gave nothing."""

    name: str
    reading: Reading[Any] | None
    error: str | None
    last_success_time: float | None
    duration: float | None
    errors: int
    skipped: int


class Monitored:
    """The health figures that a source and a poller both have."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.error: str | None = None  # why it is down now
        self.last_error: str | None = None
        self.last_success_time: float | None = None
        self.duration: float | None = None
        self.errors = 0
        self.skipped = 0
        self._tasks = BackgroundTasks()

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    @property
    def is_partial(self) -> bool:
        return False

    def status(self, reading: Reading[Any] | None) -> Status:
        figures = (self.last_success_time, self.duration, self.errors, self.skipped)
        return Status(self.name, reading, self.error, *figures)

    async def close(self) -> None:
        await self._tasks.close()

    def _note_success(self) -> None:
        if self.error:
            log.info("%s is up again", self.name)
        self.error, self.last_success_time = None, time.time()

    def _note_failure(self, message: str, *, is_down: bool = True) -> None:
        self.last_error = message
        self.errors += 1
        if is_down:
            if message != self.error:
                log.warning("%s is down: %s", self.name, message)
            self.error = message


Read = Callable[[], Awaitable[Reading[T]]]


def usual_pace(duration: float) -> float:
    return max(DEFAULT_INTERVAL, PAUSE_FACTOR * duration)


@dataclass(frozen=True)
class Policy:
    """When a source is read, and how long a scrape waits for it.

    `pace` turns a reading's duration into the default interval. `at_least` gives an interval that
    holds whatever --refresh.min-interval is. `wait_until` gives a time (monotonic) at which a
    scrape stops waiting, although its deadline is later.

    For a reading that must be recent, `at_most` limits the interval, and `grace` is how long after
    the interval it is still served. By default, that is --refresh.timeout.
    """

    pace: Callable[[float], float] = usual_pace
    at_least: Callable[[], float] = lambda: 0.0
    wait_until: Callable[[], float] = lambda: math.inf
    at_most: float = math.inf
    grace: float | None = None


USUAL = Policy()


class Source(Monitored, Generic[T]):
    """Something that is read on demand, one reading at a time, for all scrapes.

    It alone decides when it is read again, after a success and after a failure. A reading is
    served until it is older than its interval plus its policy's grace.
    """

    def __init__(self, name: str, read: Read[T], sources: "Sources", policy: Policy) -> None:
        super().__init__(name)
        self.started = -math.inf  # when the newest reading began (monotonic)
        self._read, self._policy = read, policy
        self._settings, self._once = sources.settings, sources.once
        self._reading: Reading[T] | None = None
        self._failures_in_a_row = 0
        self._due = self._too_old = 0.0

    @property
    def reading(self) -> Reading[T] | None:
        return self._reading if time.monotonic() <= self._too_old else None

    @property
    def is_partial(self) -> bool:
        return bool(self._reading and self._reading.partial)

    @property
    def due(self) -> bool:
        """Whether a scrape would start a reading."""
        return not self.busy and time.monotonic() >= self._due

    async def get(self, deadline: float) -> Reading[T] | None:
        """The newest reading by `deadline` (monotonic), or None if the source is down.

        Neither the deadline nor cancellation ends a reading: the next scrape uses it.
        """
        if self.due:
            self.started = time.monotonic()
            self._tasks.start(self._refresh())
        return await self.settled(deadline)

    async def settled(self, deadline: float = math.inf) -> Reading[T] | None:
        """As `get`, but it only waits for a reading that is in flight, and starts none."""
        if self.busy:
            wait_until = math.inf if self._once else self._policy.wait_until()
            await self._tasks.wait(min(deadline, wait_until))
        return self.reading

    def expire(self) -> None:
        """Makes the next scrape read again."""
        self._due = 0.0

    async def _refresh(self) -> None:
        limit = asyncio.timeout(self._settings.timeout)
        try:
            async with limit:
                reading = await self._read()
        except Exception as error:
            self.duration = time.monotonic() - self.started
            expired = f"no answer within {self._settings.timeout} (--refresh.timeout)"
            self._note_failure(expired if limit.expired() else explain(self.name, error))
            self._reading, self._due = None, time.monotonic() + self._back_off()
            self._failures_in_a_row += 1
            return
        self._note_success()
        self._reading, self._failures_in_a_row = reading, 0
        self.duration = time.monotonic() - self.started
        self.skipped += reading.skipped
        self._due = self.started + self._interval(self.duration)
        grace = self._settings.timeout if self._policy.grace is None else self._policy.grace
        self._too_old = max(self._due, time.monotonic()) + grace

    def _interval(self, duration: float) -> float:
        chosen = self._settings.min_interval
        interval = self._policy.pace(duration) if chosen is None else chosen
        return max(min(interval, self._policy.at_most), self._policy.at_least())

    def _back_off(self) -> float:
        """It doubles with each failure. For a slow source it grows up to that source's interval."""
        chosen, slow = self._settings.min_interval, self._policy.at_least()
        usual = DEFAULT_INTERVAL if chosen is None else chosen
        first = max(min(usual, self._policy.at_most), slow / 2)
        doubled: float = first * 2 ** min(self._failures_in_a_row, 16)
        return min(doubled, max(first, slow, LONGEST_BACK_OFF))


def explain(name: str, error: Exception) -> str:
    """A message that is safe to show. A fault in the exporter itself goes to the log."""
    if isinstance(error, SourceError | OSError):
        return str(error) or type(error).__name__
    log.error("reading %s failed because of a fault in the exporter", name, exc_info=error)
    return f"a fault in the exporter ({type(error).__name__}): see its log"


class Sources:
    """The sources and pollers of one target. With `once`, no scrape comes before or after."""

    def __init__(self, settings: RefreshSettings, *, once: bool = False) -> None:
        self.settings, self.once = settings, once
        self.by_name: dict[str, Monitored] = {}

    def add(self, name: str, read: Read[T], policy: Policy = USUAL) -> Source[T]:
        return self.adopt(Source(name, read, self, policy))

    def adopt(self, source: M) -> M:
        self.by_name[source.name] = source
        return source

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for source in self.by_name.values()))
