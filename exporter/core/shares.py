"""Limits that users and clients share, so that none can crowd out another."""

import math
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextvars import ContextVar
from itertools import accumulate
from typing import Any, TypeVar

T = TypeVar("T")

_FREE_FOR_ONE_HELD = 20


def has_room(held: int, used: int, limit: int) -> bool:
    """Whether a user who holds `held` of the `used` places may have one more, and keep it.

    One user alone gets about a twentieth of the limit. A user's first place is refused only when
    all are taken.
    """
    return held * _FREE_FOR_ONE_HELD < limit - used


def share_out(
    ranked: Iterable[T],
    places: int,
    user_of: Callable[[T], Hashable],
    most: float = math.inf,
    had: Mapping[Any, int] | None = None,
    cost: Callable[[T], int] | None = None,
) -> list[T]:
    """The items that fit, in their order: each user's best, then each one's second best...

    What one user does not need goes to the others, but nobody gets more than `most`. `had` counts
    the places that users got earlier. An item takes one place, or as many as its `cost`.
    """
    items, counts, turns = list(ranked), dict(had or {}), []
    costs = list(map(cost, items)) if cost else [1] * len(items)
    if sum(costs) <= min(places, most) and not had:
        return items
    for user, taken in zip(map(user_of, items), costs, strict=True):
        turn = counts[user] = counts.get(user, 0) + taken
        turns.append(turn)
    in_turn = sorted(range(len(items)), key=turns.__getitem__)
    fitting = bisect_right(list(accumulate(map(costs.__getitem__, in_turn))), places)
    return [items[place] for place in sorted(in_turn[:fitting]) if turns[place] <= most]


WINDOW = 60.0
_HELD_FOR_ONE_FREE = 3

# Whose request is being answered. The web server sets it, and a command has only one client.
current_client: ContextVar[str] = ContextVar("current_client", default="")


class Budget:
    """Allows `per_minute` calls in any 60 seconds.

    A client gets about three quarters of what the others leave, so that the next one finds room.
    Clients that were refused in the last minute share equally: of 30 calls, two get 13 each.
    The exporter's own calls have no client, and may take all.
    """

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._spent: deque[tuple[float, str | None]] = deque()
        self._refused: dict[str, float] = {}  # when each client last was

    @property
    def has_room(self) -> bool:
        return not self.wait()

    def wait(self, client: str | None = None) -> float:
        """The seconds until `client` may make a call, if nobody else makes one. 0 is now."""
        now = time.monotonic()
        while self._spent and self._spent[0][0] <= now - WINDOW:
            self._spent.popleft()
        self._refused = {by: when for by, when in self._refused.items() if when > now - WINDOW}
        rivals = {client, *self._refused}
        free, seconds = self.per_minute - len(self._spent), 0.0
        held = 0 if client is None else sum(by == client for _, by in self._spent)
        shared = free + sum(by in rivals for _, by in self._spent)
        parts = len(rivals) + 1 / _HELD_FOR_ONE_FREE
        for when, by in self._spent:
            if held < min(_HELD_FOR_ONE_FREE * free, shared / parts):
                break
            free, seconds = free + 1, when + WINDOW - now
            held -= client is not None and by == client
            shared += by not in rivals
        if seconds and client is not None:
            self._refused[client] = now
        return seconds if free > 0 else WINDOW

    def spend(self, client: str | None = None) -> None:
        self._spent.append((time.monotonic(), client))
