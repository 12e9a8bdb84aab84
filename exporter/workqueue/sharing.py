"""Shares a budget out by owner, so that one owner's records cannot push out another's."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def share_out(
    items: Sequence[T], budget: int, owner: Callable[[T], str], cost: Callable[[T], int]
) -> list[T]:
    """The items that fit, in their order. Each owner's earlier items go before their later ones.

    Owners who need less than an equal share keep everything, and the others share the rest.
    """
    costs = list(map(cost, items))
    if sum(costs) <= budget:
        return list(items)
    used: Counter[str] = Counter()
    turns = []
    for index, item in enumerate(items):
        used[name := owner(item)] += costs[index]
        turns.append((used[name], index))
    kept = []
    for _, index in sorted(turns):
        budget -= costs[index]
        if budget < 0:
            break
        kept.append(index)
    return [items[index] for index in sorted(kept)]
