"""A limit on the calls made in any minute."""

import time
from collections import deque

WINDOW = 60.0


class Budget:
    """Allows `per_minute` calls in any 60 seconds."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._spent: deque[float] = deque()

    @property
    def has_room(self) -> bool:
        now = time.monotonic()
        while self._spent and self._spent[0] <= now - WINDOW:
            self._spent.popleft()
        return len(self._spent) < self.per_minute

    def spend(self) -> None:
        self._spent.append(time.monotonic())
