"""One reading in flight per source, shared by every scrape."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta

from exporter.core.background import Tasks
from exporter.core.errors import SourceError
from exporter.settings.values import Duration, Section

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
log = logging.getLogger(__name__)

DEFAULT_INTERVAL = 10.0
PAUSE_FACTOR = 5
LONGEST_BACK_OFF = 60.0


class RefreshSettings(Section, frozen=True):
    min_interval: Annotated[
        Duration | None,
        Meta(
            description="Scrapes this close share a reading; 0s reads at each scrape. Default: "
            "10s or five times the last reading's duration, whichever is longer."
        ),
    ] = None
    timeout: Annotated[Duration, Meta(description="A reading is given up after this long.")] = (
        Duration(60)
    )

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError("refresh.timeout must be above 0s")


@dataclass(frozen=True, slots=True)
class Reading(Generic[T_co]):
    """What a source gave, less `skipped` bad records.

    `partial` says whether some are hidden from this account; None if that is not known.
    """

    value: T_co
    skipped: int = 0
    partial: bool | None = False


Read = Callable[[], Awaitable[Reading[T]]]
Pace = Callable[[float], float]


def usual_pace(duration: float) -> float:
    return max(DEFAULT_INTERVAL, PAUSE_FACTOR * duration)


class Source(Generic[T]):
    """Something that is read on demand, with the outcome of its last reading."""

    def __init__(
        self, name: str, read: Read[T], settings: RefreshSettings, pace: Pace, at_least: float
    ) -> None:
        self.name = name
        self.reading: Reading[T] | None = None
        self.error: str | None = None
        self.last_error: str | None = None
        self.last_success_time: float | None = None
        self.duration: float | None = None
        self.errors = 0
        self.skipped = 0
        self._read, self._settings, self._pace, self._at_least = read, settings, pace, at_least
        self._failures_in_a_row = 0
        self._due = 0.0
        self._tasks = Tasks()

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    @property
    def due(self) -> bool:
        """Whether a scrape would start a reading."""
        return not self.busy and time.monotonic() >= self._due

    async def get(self, deadline: float) -> Reading[T] | None:
        """The newest reading by `deadline` (monotonic), or None if the source is down.

        Neither the deadline nor cancellation ends a reading: the next scrape uses it.
        """
        if self.due:
            self._tasks.start(self._refresh())
        await self._tasks.wait(deadline)
        return self.reading

    def expire(self) -> None:
        """Makes the next scrape read again."""
        self._due = 0.0

    async def close(self) -> None:
        await self._tasks.close()

    async def _refresh(self) -> None:
        started = time.monotonic()
        limit = asyncio.timeout(self._settings.timeout)
        try:
            async with limit:
                reading = await self._read()
        except Exception as error:
            self.duration = time.monotonic() - started
            expired = f"no answer within {self._settings.timeout} (--refresh.timeout)"
            self._failed(expired if limit.expired() else _explain(self.name, error))
            return
        if self.error:
            log.info("%s is up again", self.name)
        self.reading, self.error, self._failures_in_a_row = reading, None, 0
        self.last_success_time = time.time()
        self.duration = time.monotonic() - started
        self.skipped += reading.skipped
        chosen = self._settings.min_interval
        interval = self._pace(self.duration) if chosen is None else chosen
        self._due = started + max(interval, self._at_least)

    def _failed(self, message: str) -> None:
        if message != self.error:
            log.warning("%s is down: %s", self.name, message)
        self.reading, self.error, self.last_error = None, message, message
        self.errors += 1
        chosen = self._settings.min_interval
        first = DEFAULT_INTERVAL if chosen is None else chosen
        back_off = min(first * 2 ** min(self._failures_in_a_row, 16), LONGEST_BACK_OFF)
        self._due = time.monotonic() + max(first, back_off)
        self._failures_in_a_row += 1


def _explain(name: str, error: Exception) -> str:
    if isinstance(error, SourceError | OSError):
        return str(error) or type(error).__name__
    log.error("reading %s met a fault in the exporter", name, exc_info=error)
    return f"a fault in the exporter ({type(error).__name__}): see its log"


class Sources:
    """The sources of one target."""

    def __init__(self, settings: RefreshSettings) -> None:
        self.settings = settings
        self.by_name: dict[str, Source[Any]] = {}

    def add(
        self, name: str, read: Read[T], *, pace: Pace = usual_pace, at_least: float = 0
    ) -> Source[T]:
        """`pace` turns a reading's duration into the default interval. `at_least` always holds."""
        source = self.by_name[name] = Source(name, read, self.settings, pace, at_least)
        return source

    async def remove(self, name: str) -> None:
        await self.by_name.pop(name).close()

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for source in self.by_name.values()))
