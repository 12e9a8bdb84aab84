"""Checks passwords against bcrypt hashes, so that wrong ones cost next to nothing."""

import asyncio
import hmac
import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from exporter.web.turns import Turns

BCRYPT_BYTES = 72  # bcrypt reads no further
COST = 10
MAX_WAITING_A_CLIENT = 64


def hash_password(password: bytes) -> str:
    import bcrypt  # a server without passwords stays smaller

    return bcrypt.hashpw(password, bcrypt.gensalt(COST)).decode()


class Passwords:
    """A hash needs bcrypt only until its password has been seen once; then a keyed digest decides.

    Until then clients take turns on one thread, which scrapes do not use.
    """

    def __init__(self) -> None:
        self._key = secrets.token_bytes()
        self._proven: dict[str, bytes] = {}  # by hash
        self._thread = ThreadPoolExecutor(1, "bcrypt")
        self._turns = Turns("passwords", at_once=1, most=MAX_WAITING_A_CLIENT)

    async def accepts(self, users: Mapping[str, str], user: str, password: bytes) -> bool:
        """HTTPTooManyRequests if the answer needs bcrypt, and the client's queue for it is full."""
        if not (hashed := users.get(user)):
            return False
        password = password[:BCRYPT_BYTES]
        digest = hmac.digest(self._key, password, "sha256")
        if hashed not in self._proven:
            await self._try(hashed, password, digest)
        return hmac.compare_digest(self._proven.get(hashed, b""), digest)

    async def _try(self, hashed: str, password: bytes, digest: bytes) -> None:
        import bcrypt

        def prove() -> None:
            if hashed not in self._proven and bcrypt.checkpw(password, hashed.encode()):
                self._proven[hashed] = digest

        async with self._turns.take():
            await asyncio.get_running_loop().run_in_executor(self._thread, prove)
