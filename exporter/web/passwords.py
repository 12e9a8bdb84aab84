"""Checks passwords against bcrypt hashes, so that wrong ones cost next to nothing."""

import asyncio
import hmac
import secrets
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

BCRYPT_BYTES = 72  # bcrypt reads no further
COST = 10
MAX_WAITING_A_CLIENT = 64
MAX_WAITING = 1024


class BusyError(Exception):
    """Too many passwords already wait for bcrypt."""


def hash_password(password: bytes) -> str:
    import bcrypt  # a server without passwords stays smaller

    return bcrypt.hashpw(password, bcrypt.gensalt(COST)).decode()


class Passwords:
    """A hash needs bcrypt only until its password has been seen once; then a keyed digest decides.

    Until then client addresses take turns on one thread, which scrapes do not use.
    """

    def __init__(self) -> None:
        self._key = secrets.token_bytes()
        self._proven: dict[str, bytes] = {}  # by hash
        self._thread = ThreadPoolExecutor(1, "bcrypt")
        self._waiting: Counter[str] = Counter()
        self._turns: dict[str, asyncio.Lock] = {}

    async def accepts(
        self, users: Mapping[str, str], user: str, password: bytes, client: str
    ) -> bool:
        """BusyError if the answer needs bcrypt, and the queue for it is full."""
        if not (hashed := users.get(user)):
            return False
        password = password[:BCRYPT_BYTES]
        digest = hmac.digest(self._key, password, "sha256")
        if hashed not in self._proven:
            await self._try(hashed, password, digest, client)
        return hmac.compare_digest(self._proven.get(hashed, b""), digest)

    async def _try(self, hashed: str, password: bytes, digest: bytes, client: str) -> None:
        import bcrypt

        def prove() -> None:
            if hashed not in self._proven and bcrypt.checkpw(password, hashed.encode()):
                self._proven[hashed] = digest

        if self._waiting[client] >= MAX_WAITING_A_CLIENT or self._waiting.total() >= MAX_WAITING:
            raise BusyError
        self._waiting[client] += 1
        try:
            async with self._turns.setdefault(client, asyncio.Lock()):
                await asyncio.get_running_loop().run_in_executor(self._thread, prove)
        finally:
            self._waiting[client] -= 1
            if not self._waiting[client]:
                del self._waiting[client], self._turns[client]
