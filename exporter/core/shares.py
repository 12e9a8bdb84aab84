"""Shares out a limit among users, so that none can crowd out another."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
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
) -> list[T]:
    """At most `places` items, in their order: each user's best, then each one's second best...

    What one user does not need goes to the others, but nobody gets more than `most`. `had` counts
    the places that users got earlier.
    """
    items, counts, turns = list(ranked), dict(had or {}), []
    if len(items) <= min(places, most) and not had:
        return items
    for user in map(user_of, items):
        turn = counts[user] = counts.get(user, 0) + 1
        turns.append(turn)
    chosen = sorted(range(len(items)), key=turns.__getitem__)[:places]
    return [items[place] for place in sorted(chosen) if turns[place] <= most]
