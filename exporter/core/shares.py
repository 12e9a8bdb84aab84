"""Shares out a limit among users, so that none can crowd out another."""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Mapping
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
