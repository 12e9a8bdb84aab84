"""The cap on users that have series of their own."""

import heapq
from collections.abc import Iterable


def choose(weights: Iterable[tuple[str, float]], cap: int) -> tuple[set[str], int]:
    """The `cap` users with the greatest weights, and how many are left out. "" is no user."""
    greatest: dict[str, float] = {}
    for user, weight in weights:
        if user:
            greatest[user] = max(weight, greatest.get(user, weight))
    chosen = heapq.nsmallest(cap, greatest, key=lambda user: (-greatest[user], user))
    return {"", *chosen}, len(greatest) - len(chosen)
