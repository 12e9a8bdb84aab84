"""Holds each request to the security policy, and checks its password."""

import asyncio
import base64
import hmac
import secrets
import ssl
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.typedefs import Handler

from exporter.web.accounts import Accounts
from exporter.web.connections import Turns, client_behind
from exporter.web.security import CurrentContext, Security, WebPolicy, alternative_names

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


OPEN_PATHS = ("/-/healthy", "/-/ready")  # they tell nothing, and a kubelet has no password
REFUSAL_SECONDS = 1.0  # slows guessing, and hides which names exist
_NEEDS_PASSWORD = (
    "This address needs a user name and a password from the cluster's operators. Load it again to "
    "enter them, or log in to the cluster and run `hpc-exporter status`.\n"
)
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="hpc-exporter", charset="UTF-8"'}


class Guard:
    def __init__(self, security: Security, accounts: Accounts) -> None:
        self._accounts = accounts
        self._security = security
        self._passwords = Passwords()

    def protect(self, app: web.Application) -> None:
        app.middlewares.insert(0, self._admit)
        app.on_response_prepare.append(self._add_headers)

    def listener_context(self) -> ssl.SSLContext | None:
        if not (first := self._security.policy.context):
            return None
        context = CurrentContext(ssl.PROTOCOL_TLS_SERVER)
        context.current = lambda: self._security.policy.context or first
        return context

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        policy = self._security.policy
        if request.path not in OPEN_PATHS:
            _check_certificate(request, policy)
            if users := policy.config.basic_auth_users:
                await self._check_password(request, users)
            if not policy.authenticates:
                await self._check_account(request)
        return await handler(request)

    async def _check_account(self, request: web.Request) -> None:
        if refusal := await self._accounts.refusal(client_behind(request)):
            raise web.HTTPForbidden(text=f"{refusal}\n")

    async def _check_password(self, request: web.Request, users: dict[str, str]) -> None:
        if not (credentials := _credentials(request.headers.get("Authorization", ""))):
            raise web.HTTPUnauthorized(headers=_CHALLENGE, text=_NEEDS_PASSWORD)
        refuse_at = time.monotonic() + REFUSAL_SECONDS
        refusal: web.HTTPException = web.HTTPUnauthorized(headers=_CHALLENGE, text=_NEEDS_PASSWORD)
        try:
            if await self._passwords.accepts(users, *credentials):
                return
        except web.HTTPTooManyRequests as busy:
            refusal = busy
        await asyncio.sleep(refuse_at - time.monotonic())
        raise refusal

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        policy = self._security.policy
        for name, value in policy.headers.items():
            response.headers.setdefault(name, value)
        connection = request.get_extra_info("ssl_object")
        if connection and connection.context is not policy.context:
            # Prometheus keeps a connection for ever: make it meet the new certificates.
            response.force_close()
            response.headers["Connection"] = "close"


def _check_certificate(request: web.Request, policy: WebPolicy) -> None:
    """The handshake has verified it, unless the connection is older than the policy."""
    tls = policy.config.tls_server_config
    if not (tls and tls.requires_certificate):
        return
    if not (certificate := request.get_extra_info("peercert")):
        raise web.HTTPForbidden(text="a client certificate is required\n")
    allowed = tls.client_allowed_sans
    if allowed and alternative_names(certificate).isdisjoint(allowed):
        raise web.HTTPForbidden(text="the client certificate is not in client_allowed_sans\n")


def _credentials(header: str) -> tuple[str, bytes] | None:
    scheme, _, encoded = header.partition(" ")
    try:
        user, _, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        return (user.decode(), password) if scheme.lower() == "basic" else None
    except ValueError:
        return None
