"""Bounds the connections and the work that one client can hold. aiohttp bounds neither."""

import asyncio
import contextlib
import enum
import logging
import math
import socket
import ssl
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from exporter.core.background import BackgroundTasks
from exporter.core.shares import current_client
from exporter.web.accounts import UNKNOWN, Client, client_of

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


log = logging.getLogger(__name__)

SEND_BUFFER_BYTES = 64 << 10
_TCP_NOTSENT_LOWAT = 25  # Linux's number: some builds of Python lack the name
_WARNING_INTERVAL = 600.0
_ACCEPT_RETRY_SECONDS = 0.1


@dataclass(frozen=True)
class ConnectionLimits:
    """One client may hold half of the connections."""

    connections: int = 512
    request_seconds: float = 10  # for the TLS handshake and a request's headers
    send_seconds: float = 30
    idle_seconds: float = 120  # Prometheus keeps its connection from one scrape to the next


class _Phase(enum.Enum):
    REQUEST = enum.auto()
    WORK = enum.auto()  # the only one in which the client waits for us
    SEND = enum.auto()
    IDLE = enum.auto()


class Connections:
    """Accepts connections for an HTTP server, and closes those that pass a limit.

    A connection counts from `accept`, before any TLS handshake. A new one is never refused: an
    old one of the client that holds the most makes room. Refusing would let one user lock out a
    Prometheus that comes through the same proxy.
    """

    def __init__(self, limits: ConnectionLimits, context: ssl.SSLContext | None) -> None:
        self._limits = limits
        self._context = context
        self._by_client: dict[Client, set[_Connection]] = defaultdict(set)
        self._tasks = BackgroundTasks()
        self._next_warning = 0.0

    def listen(self, listener: socket.socket, make_http: Callable[[], asyncio.Protocol]) -> None:
        """Until `close`. The server's application must have the middleware `track_request`."""
        self._tasks.start(self._accept(listener, make_http))

    async def close(self) -> None:
        """Stops accepting. The HTTP server closes the connections that it has."""
        await self._tasks.close()

    async def _accept(
        self, listener: socket.socket, make_http: Callable[[], asyncio.Protocol]
    ) -> None:
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                self._warn(f"cannot accept a connection: {error.strerror}")
                await asyncio.sleep(_ACCEPT_RETRY_SECONDS)
                continue
            client = client_of(accepted)
            self._make_room(client)
            connection = _Connection(accepted, client, make_http(), self._limits, self._forget)
            self._by_client[client].add(connection)
            self._tasks.start(connection.open(self._context))
            await asyncio.sleep(0)  # `sock_accept` does not yield while connections wait

    def _make_room(self, client: Client) -> None:
        counts = {each: len(held) for each, held in self._by_client.items()}
        if counts.get(client, 0) < self._limits.connections // 2:
            if sum(counts.values()) < self._limits.connections:
                return
            client = max(counts, key=counts.__getitem__)
        held = self._by_client[client]
        self._warn(f"too many connections: closing the oldest of the {len(held)} of {client.name}")
        min(held, key=lambda each: (each.phase is _Phase.WORK, each.since)).drop()

    def _forget(self, connection: "_Connection") -> None:
        self._by_client[connection.client].discard(connection)
        if not self._by_client[connection.client]:
            del self._by_client[connection.client]

    def _warn(self, message: str) -> None:
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_INTERVAL
            log.warning("%s", message)


def client_behind(request: web.Request) -> Client:
    connection = _connection_of(request)
    return connection.client if connection else UNKNOWN


def _connection_of(request: web.Request) -> "_Connection | None":
    connection = request.transport.get_protocol() if request.transport else None
    return connection if isinstance(connection, _Connection) else None


@web.middleware
async def track_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Stops the connection's clock while we work on the answer, and says whose work it is."""
    connection, task = _connection_of(request), asyncio.current_task()
    if not (connection and task):
        raise web.HTTPRequestTimeout  # the client has gone already
    # aiohttp has a task for each request, which ends when the response is sent.
    task.add_done_callback(lambda _: connection.enter(_Phase.IDLE))
    connection.enter(_Phase.WORK)
    current_client.set(connection.client.name)
    try:
        return await handler(request)
    finally:
        connection.enter(_Phase.SEND)


class _Connection(asyncio.Protocol):
    """Passes a connection's events on to aiohttp, and drops it when a phase lasts too long."""

    def __init__(
        self,
        accepted: socket.socket,
        client: Client,
        http: asyncio.Protocol,
        limits: ConnectionLimits,
        forget: Callable[["_Connection"], None],
    ) -> None:
        self.client = client
        self._socket = accepted
        self._http = http
        self._forget = forget
        self._seconds = {
            _Phase.REQUEST: limits.request_seconds,
            _Phase.SEND: limits.send_seconds,
            _Phase.IDLE: limits.idle_seconds,
        }
        self._transport: asyncio.Transport | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._ended = False
        self.enter(_Phase.REQUEST)

    async def open(self, context: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()
        # Else the kernel takes megabytes for each client that does not read.
        with contextlib.suppress(OSError):
            self._socket.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, SEND_BUFFER_BYTES)
        try:
            await loop.connect_accepted_socket(lambda: self, self._socket, ssl=context)
        except OSError as error:
            log.debug("no connection with %s: %r", self.client.name, error)
            # The traceback's frames form a cycle that would keep the 256 KiB of a TLS buffer.
            error.__traceback__ = None
            self._end()

    def enter(self, phase: _Phase) -> None:
        self.phase, self.since = phase, time.monotonic()
        if self._timer:
            self._timer.cancel()
        if phase in self._seconds and not self._ended:
            self._timer = asyncio.get_running_loop().call_later(self._seconds[phase], self.drop)

    def drop(self) -> None:
        log.debug("closing a connection of %s in its %s phase", self.client.name, self.phase.name)
        self._end()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # this also ends a TLS handshake
        if self._transport:
            self._transport.abort()

    def _end(self) -> None:
        self._ended = True
        if self._timer:
            self._timer.cancel()
        self._forget(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(SEND_BUFFER_BYTES)
        self._http.connection_made(transport)
        if self._ended:
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        if self.phase is _Phase.IDLE:
            self.enter(_Phase.REQUEST)
        self._http.data_received(data)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()
        self._transport = None
        self._http.connection_lost(exc)
