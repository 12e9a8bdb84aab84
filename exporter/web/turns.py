"""Lets clients take turns at costly work, so that one with many requests delays only itself."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator

from aiohttp import web

from exporter.core.budget import current_client

MAX_WAITING = 1024
RETRY_SECONDS = 1


def retry_after(seconds: float) -> dict[str, str]:
    """The header that tells a refused client when to come back. There is none for 0."""
    return {"Retry-After": str(math.ceil(seconds))} if seconds else {}


class Turns:
    """Works on `at_once` requests of each client. Above `most` in all, that client gets 429.

    A request counts until it is done, even if its client has hung up.
    """

    def __init__(self, what: str, *, at_once: int, most: int) -> None:
        self._what, self._at_once, self._most = what, at_once, most
        self._held: Counter[str] = Counter()
        self._lines: dict[str, asyncio.Semaphore] = {}

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        client = current_client.get()
        # The last free places are kept for the clients that hold the fewest.
        if self._held[client] >= min(self._most, MAX_WAITING - self._held.total()):
            raise web.HTTPTooManyRequests(
                text=f"too many {self._what} wait for their turn\n",
                headers=retry_after(RETRY_SECONDS),
            )
        self._held[client] += 1
        try:
            async with self._lines.setdefault(client, asyncio.Semaphore(self._at_once)):
                yield
        finally:
            self._held[client] -= 1
            if not self._held[client]:
                del self._held[client], self._lines[client]
