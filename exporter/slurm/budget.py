"""A limit on the calls made to Slurm in any minute."""

import time
from collections import deque

WINDOW = 60.0


class Budget:
    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._spent: deque[float] = deque()

    def take(self) -> bool:
        """Spends one call, if one is left."""
        now = time.monotonic()
        while self._spent and self._spent[0] <= now - WINDOW:
            self._spent.popleft()
        if len(self._spent) >= self.per_minute:
            return False
        self._spent.append(now)
        return True
