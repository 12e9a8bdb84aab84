"""A limit on the calls made in any minute, of which no client can take all."""

import time
from collections import deque
from contextvars import ContextVar

WINDOW = 60.0
_HELD_FOR_ONE_FREE = 3

# Whose request is being answered. The web server sets it, and a command has only one client.
current_client: ContextVar[str] = ContextVar("current_client", default="")


class Budget:
    """Allows `per_minute` calls in any 60 seconds.

    A client gets about three quarters of what the others leave, so that the next one finds room.
    The exporter's own calls have no client, and may take all.
    """

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._spent: deque[tuple[float, str | None]] = deque()

    @property
    def has_room(self) -> bool:
        return not self.wait()

    def wait(self, client: str | None = None) -> float:
        """The seconds until `client` may make a call, if nobody else makes one. 0 is now."""
        now = time.monotonic()
        while self._spent and self._spent[0][0] <= now - WINDOW:
            self._spent.popleft()
        free, seconds = self.per_minute - len(self._spent), 0.0
        held = 0 if client is None else sum(by == client for _, by in self._spent)
        for when, by in self._spent:
            if held < _HELD_FOR_ONE_FREE * free:
                break
            free, seconds = free + 1, when + WINDOW - now
            held -= client is not None and by == client
        return seconds if free > 0 else WINDOW

    def spend(self, client: str | None = None) -> None:
        self._spent.append((time.monotonic(), client))
