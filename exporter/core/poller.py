"""Budgeted background calls, one for each item, whose results are handed on as a snapshot."""

import asyncio
import time
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from exporter.core.background import BackgroundTasks
from exporter.core.inputs import Cache, Scrape
from exporter.core.shares import Budget
from exporter.core.source import Monitored, Reading, Sources, Status, explain

Item = TypeVar("Item")
Result = TypeVar("Result")

WORK_AFTER_SCRAPE = 60
SILENT_PEER_PAUSE = 120
_SLOW_FAILURE = 1.0  # a call that fails sooner was refused; one that fails later had no answer


class Gate(Protocol):
    """A limit that a poller shares with other callers."""

    def try_spend(self, requests: int) -> bool: ...


class Poller(Monitored, Generic[Item, Result]):
    """Asks about items in the background, in turns, for a minute after each scrape.

    It holds the budget, the parallel calls, the time limit and the health figures. A subclass says
    which items are due, makes one call, and gives its results. The poller is down only while
    calls fail and it has no result at all: one dead node is no failure of the whole.
    """

    unpaced_backlog = float("inf")  # a longer backlog is spread evenly over the minute

    def __init__(
        self, name: str, sources: Sources, gate: Gate, per_minute: int, parallel: int, limit: float
    ) -> None:
        super().__init__(name)
        self._once = sources.once
        self._gate, self._budget, self._limit = gate, Budget(per_minute), limit
        self._parallel, self._slots = parallel, asyncio.Semaphore(parallel)
        self._wanted: dict[Hashable, Sequence[Item]] = {}
        self._turns: list[Item] = []  # the next one last
        self._calls: dict[Hashable, asyncio.Task[None]] = {}
        self._calling = BackgroundTasks()
        self._busy_peers: set[Hashable] = set()
        self._silent_until: dict[Hashable, float] = {}
        self._work_until = self._next_call = 0.0
        self._is_paced = False
        self._polls: dict[str, Cache[tuple[Mapping[Any, Result], Status]]] = {}

    def key(self, item: Item) -> Hashable:
        """What an item's result is kept under."""
        raise NotImplementedError

    def peer(self, item: Item) -> Hashable:
        """Who answers for the item. Each peer gets one call at a time."""
        return self.key(item)

    def requests(self, item: Item) -> int:
        """What a call counts for at the gate."""
        raise NotImplementedError

    def due(self, wanted: Sequence[Item]) -> list[Item]:
        """The items to ask about, the most urgent last. Results of others may be forgotten."""
        raise NotImplementedError

    def is_due(self, item: Item) -> bool:
        raise NotImplementedError

    async def call(self, item: Item) -> None:
        """Asks about the item and keeps the result. SourceError if that fails."""
        raise NotImplementedError

    def snapshot(self) -> Mapping[Any, Result]:
        """The results by key. Later calls do not change it."""
        raise NotImplementedError

    def allow(self, per_minute: int) -> None:
        self._budget.per_minute = per_minute

    async def poll(
        self, scrape: Scrape, follower: str, items: Sequence[Item], reading: object, wait: float = 0
    ) -> Mapping[Any, Result]:
        """The results, taken once for each new `reading` from which the items come.

        A server waits `wait` seconds for the calls, and a command for all of them.
        """

        async def take() -> tuple[Mapping[Any, Result], Status]:
            self.follow(follower, items)
            if self._once:
                await self.wait(scrape.deadline - 1)
            elif wait and items and not self.is_held_back:
                await self.wait(min(time.monotonic() + wait, scrape.deadline))
            return self.snapshot(), self.current_status()

        results, status = await self._polls.setdefault(follower, Cache()).get(
            (items, reading), take
        )
        scrape.report(status)
        return results

    def follow(self, follower: Hashable, items: Sequence[Item]) -> None:
        """Replaces what this follower wants, and starts the calls that are due."""
        now = time.monotonic()
        self._wanted[follower] = items
        self._silent_until = {peer: t for peer, t in self._silent_until.items() if t > now}
        self._turns = self.due([item for each in self._wanted.values() for item in each])
        self._work_until = now + WORK_AFTER_SCRAPE
        if not any(self._wanted.values()):
            self.error = None  # with nothing to ask about, nothing is missing
        self._is_paced = not self._once and len(self._turns) > self.unpaced_backlog
        for _ in range(min(len(self._turns), self._parallel) - len(self._tasks)):
            self._tasks.start(self._take_turns())

    def ask(self, item: Item, client: str | None = None) -> asyncio.Task[None] | None:
        """The call for one item, out of turn. None if it is not due, or a limit is reached."""
        key = self.key(item)
        is_new = key not in self._calls and self.is_due(item)
        if is_new and not self._budget.wait(client) and self._gate.try_spend(self.requests(item)):
            self._budget.spend(client)
            self._calls[key] = self._calling.start(self._call(item))
            self._calls[key].add_done_callback(lambda _: self._calls.pop(key))
        return self._calls.get(key)

    @property
    def is_held_back(self) -> bool:
        return not self._budget.has_room

    async def wait(self, deadline: float) -> None:
        await self._tasks.wait(deadline)

    def current_status(self) -> Status:
        return self.status(None if self.error else Reading(None))

    async def close(self) -> None:
        await super().close()
        await self._calling.close()

    async def _take_turns(self) -> None:
        while time.monotonic() < self._work_until:
            if self._is_paced:
                now = time.monotonic()
                self._next_call = max(now, self._next_call) + 60 / self._budget.per_minute
                await asyncio.sleep(self._next_call - now)
            if (item := self._next_turn()) is None:
                return
            if call := self.ask(item):
                self._busy_peers.add(self.peer(item))
                await asyncio.wait([call])
                self._busy_peers.discard(self.peer(item))
            elif self._once:
                return
            else:  # a limit is reached
                self._turns.append(item)
                await asyncio.sleep(1)

    def _next_turn(self) -> Item | None:
        """With one call to a peer at a time, a dead one holds up one worker, once."""
        now = time.monotonic()
        for place in reversed(range(len(self._turns))):
            item = self._turns[place]
            is_silent = self._silent_until.get(self.peer(item), 0) > now
            if is_silent or self.key(item) in self._calls or not self.is_due(item):
                del self._turns[place]
            elif self.peer(item) not in self._busy_peers:
                return self._turns.pop(place)
        return None

    async def _call(self, item: Item) -> None:
        async with self._slots:
            started, limit = time.monotonic(), asyncio.timeout(self._limit)
            try:
                async with limit:
                    await self.call(item)
            except Exception as error:
                expired = f"no answer within {self._limit:g}s"
                message = expired if limit.expired() else explain(self.name, error)
                self._note_failure(message, is_down=not self.snapshot())
                if time.monotonic() - started > _SLOW_FAILURE:
                    self._silent_until[self.peer(item)] = time.monotonic() + SILENT_PEER_PAUSE
            else:
                self._note_success()
            self.duration = time.monotonic() - started
