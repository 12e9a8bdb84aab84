"""Running sums whose first step `increase()` can see."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from exporter.core.metrics import Labels, Metric, Samples

IDLE_SECONDS = 86400

Series = tuple[Metric, Labels]


@dataclass
class _Group:
    values: dict[Series, float]
    created: float
    used: float


class Sums:
    """Groups of series. A new group shows 0 for `hold` seconds, and goes after a day unused."""

    def __init__(self, hold: float) -> None:
        self._hold = hold
        self._groups: dict[Labels, _Group] = {}

    def __len__(self) -> int:
        return len(self._groups)

    def __contains__(self, key: Labels) -> bool:
        return key in self._groups

    def group(self, key: Labels, series: Iterable[Series]) -> dict[Series, float]:
        """The sums to add to. `series` is used only if the group is new."""
        now = time.monotonic()
        if key not in self._groups:
            self._groups[key] = _Group(dict.fromkeys(series, 0), now, now)
        self._groups[key].used = now
        return self._groups[key].values

    def build(self) -> Samples:
        now = time.monotonic()
        self._groups = {key: g for key, g in self._groups.items() if g.used > now - IDLE_SECONDS}
        samples = Samples()
        for group in self._groups.values():
            is_held = now < group.created + self._hold
            for (metric, labels), value in group.values.items():
                samples[metric][labels] = 0 if is_held else value
        return samples
