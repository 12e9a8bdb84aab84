"""Managers that the exporter queries itself: one query at a time, however long it takes."""

import asyncio
import concurrent.futures
import contextlib
import functools
import hashlib
import hmac
import io
import math
import operator
import secrets
import socket
import ssl
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from exporter.core.errors import SettingsError, SourceError
from exporter.core.inputs import Scrape
from exporter.core.metrics import label_text
from exporter.core.settings import Address
from exporter.core.shares import share_out
from exporter.core.source import DEFAULT_INTERVAL, Policy, Reading, Source, Sources
from exporter.workqueue.model import (
    SILENCE_SECONDS,
    Contact,
    Listing,
    Manager,
    RunKey,
    State,
    Worker,
)
from exporter.workqueue.parse.jx import MAX_REPLY_BYTES, WORKER_COUNTERS
from exporter.workqueue.parse.replies import (
    parse_foremen,
    parse_manager,
    parse_oldest_tasks,
    parse_workers,
)
from exporter.workqueue.settings import ManagerSettings, Peer, Selection, WorkQueueSettings
from exporter.workqueue.sources.catalog import explain

# One request to a manager, on a blocking socket.
#
# A manager does nothing else during a TLS or password handshake, counts a connection that closes
# without a request as a lost worker, and keeps an abandoned one in a backlog of six. So a request
# runs in a thread of its own, away from the event loop, and waits for as long as the manager is
# away.


# Both engines know these. task_status stalls a manager that has many tasks.
Request = Literal["resources_status", "worker_status", "task_status"]

CONNECT_SECONDS = 10.0
REPLY_SECONDS = 60.0

_GREETING = b"auth password sha1\n"
_LONGEST_LINE = 1024
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class QueryError(SourceError):
    """`is_costly` says that the manager may have counted a lost worker, or printed a complaint."""

    def __init__(self, state: State, message: str, *, is_costly: bool = False) -> None:
        super().__init__(message)
        self.state, self.is_costly = state, is_costly


class PasswordError(QueryError):
    """The manager prints a line in its owner's output for each of these."""

    def __init__(self, message: str) -> None:
        super().__init__("refusing", message, is_costly=True)


class Line:
    """The way to one manager. Only `hang_up` may be called while `ask` runs."""

    def __init__(self, address: Address, tls: ssl.SSLContext | None) -> None:
        self.peer = ""
        self._address, self._tls = address, tls
        self._socket: socket.socket | None = None
        self._is_hung_up = False

    @property
    def is_connected(self) -> bool:
        return self._socket is not None

    def ask(self, request: Request, password: bytes | None) -> str:
        try:
            connection = self._connect()
            with connection, connection.makefile("rb") as stream:
                if password is not None:
                    _authenticate(connection, stream, password)
                connection.sendall(f"{request}\n".encode())
                return _read_reply(connection, stream)
        except ConnectionRefusedError:
            raise QueryError("gone", f"nothing listens at {self._address}") from None
        except ConnectionError:
            raise self._hung_up_on() from None
        except OSError as error:
            message = f"cannot reach {self._address}: {explain(error)}"
            raise QueryError("unreachable", message) from None
        finally:
            self._socket = None

    def hang_up(self) -> None:
        self._is_hung_up = True
        if connection := self._socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath any TLS

    def _connect(self) -> socket.socket:
        if self._is_hung_up:
            raise QueryError("unreachable", "the exporter is stopping")
        target = (self._address.host, self._address.port)
        with contextlib.ExitStack() as on_failure:
            connection = on_failure.enter_context(socket.create_connection(target, CONNECT_SECONDS))
            self.peer = connection.getpeername()[0]
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # With no timeout, only this notices that the manager's host has died.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEPALIVE.items():
                if hasattr(socket, option):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
            self._socket = connection
            if self._tls:
                self._socket = connection = on_failure.enter_context(
                    self._tls.wrap_socket(
                        connection, server_hostname=target[0], do_handshake_on_connect=False
                    )
                )
                _shake_hands(connection)
            on_failure.pop_all()
        return connection

    def _hung_up_on(self) -> QueryError:
        hint = "" if self._tls else ": if it uses TLS, give --workqueue.tls"
        return QueryError("refusing", f"the manager closed the connection{hint}")


def _shake_hands(connection: ssl.SSLSocket) -> None:
    try:
        connection.do_handshake()
    except ssl.SSLCertVerificationError as error:
        message = f"the manager's certificate is not trusted: {error.verify_message}"
        raise QueryError("refusing", message) from None
    except (ssl.SSLError, ConnectionError):
        message = "the TLS handshake failed: does the manager use TLS?"
        raise QueryError("refusing", message, is_costly=True) from None


def _authenticate(connection: socket.socket, stream: io.BufferedReader, password: bytes) -> None:
    def proof(challenge: bytes) -> bytes:
        return hashlib.sha1(password + b" " + challenge).hexdigest().encode()

    def line() -> bytes:
        return stream.readline(_LONGEST_LINE).rstrip(b"\n")

    # The manager speaks first: one without a password would count our greeting as a lost worker.
    if stream.readline(_LONGEST_LINE) != _GREETING:
        raise QueryError(
            "refusing", "the manager asked for no password: it has none, or it uses TLS"
        )
    connection.settimeout(REPLY_SECONDS)
    ours = secrets.token_hex(16).encode()
    connection.sendall(_GREETING + ours + b"\n")
    theirs = line()
    # It proves itself first, so that an impostor learns nothing about the password.
    if theirs == ours or not hmac.compare_digest(line(), proof(ours)):
        raise PasswordError("the manager has another password (a newline at the end counts)")
    connection.sendall(proof(theirs) + b"\nok\n")
    if line() != b"ok":
        raise PasswordError("the manager did not accept the password")
    connection.settimeout(None)  # it may leave `wait` before it reads the request


def _read_reply(connection: socket.socket, stream: io.BufferedReader) -> str:
    reply = bytearray(stream.read1())
    if not reply:
        raise ConnectionResetError
    if reply.startswith(_GREETING):
        raise PasswordError("the manager wants a password: --workqueue.password-file")
    if not reply.startswith(b"["):
        raise QueryError(
            "refusing", "the reply is not a manager's: is this its port?", is_costly=True
        )
    connection.settimeout(REPLY_SECONDS)
    deadline = time.monotonic() + REPLY_SECONDS
    while chunk := stream.read1(1 << 20):
        reply += chunk
        if len(reply) > MAX_REPLY_BYTES or time.monotonic() > deadline:
            limits = f"{MAX_REPLY_BYTES >> 20} MiB or {REPLY_SECONDS:g} s"
            raise QueryError("refusing", f"the reply exceeds the limit of {limits}")
    return reply.decode(errors="replace")


PAUSE_FACTOR = 50
LONGEST_PAUSE = 60.0
QUERY_WAIT = 3.0  # a scrape waits this long for a query; after that the manager is busy
PAUSE_AFTER_HARM = 300.0
MAX_PASSWORD_BYTES = 1024
MAX_REMEMBERED_HOSTS = 10_000

_SHORT_WAIT, _LONG_WAIT = 0.1, 1.0
_ENDING_SECONDS = 0.5  # a manager closes its connections first, and then its port


class _Harm(NamedTuple):
    error: QueryError
    password: bytes | None
    until: float


def interval(waited: float, took: float) -> float:
    """From one reading's start to the next. An answer `took` longer if earlier readings gave up."""
    return max(DEFAULT_INTERVAL, waited + min(PAUSE_FACTOR * took, LONGEST_PAUSE))


class HostLedger:
    """Sums a manager's workers by host. A host's counters keep those of workers that left."""

    def __init__(self) -> None:
        self._run: RunKey | None = None
        self._connected: dict[str, Worker] = {}
        self._left: dict[str, Counter[str]] = {}

    def sum_by_host(self, run: RunKey, workers: list[Worker]) -> tuple[Worker, ...]:
        if run != self._run:
            self._run, self._connected, self._left = run, {}, {}
        before, self._connected = self._connected, {each.connection: each for each in workers}
        for connection, worker in before.items():
            if connection not in self._connected:
                host = label_text(worker.host)
                totals = self._left[host] = self._left.pop(host, Counter())
                totals.update({k: v for k, v in worker.numbers.items() if k in WORKER_COUNTERS})
        for host in list(self._left)[:-MAX_REMEMBERED_HOSTS]:
            del self._left[host]
        hosts: dict[str, Counter[str]] = defaultdict(Counter)
        for worker in self._connected.values():
            hosts[label_text(worker.host)].update({**worker.numbers, "workers": 1})
        for host, totals in hosts.items():
            totals.update(self._left.get(host, {}))
        return tuple(Worker(host, dict(hosts[host])) for host in sorted(hosts))


class DirectManager:
    """Giving up a reading, at --refresh.timeout, leaves its query waiting for the next one.

    After a refusal that the manager notices, it is left alone until its password file changes, or
    for 5 minutes. One that a catalog has `listed` is not asked again during that run.
    """

    def __init__(
        self,
        settings: ManagerSettings,
        sources: Sources,
        limits: WorkQueueSettings,
        *,
        listed: Manager | None = None,
    ) -> None:
        self.settings, self.listed = settings, listed
        self.name = listed.name if listed else str(settings.address)
        self.last: Manager | None = None
        self.source = sources.add(
            f"manager:{settings.address}",
            self._read,
            Policy(
                pace=lambda waited: interval(waited, self._duration), wait_until=self._wait_until
            ),
        )
        is_tls = settings.tls or settings.ca_file
        self._line = Line(settings.address, _tls_context(settings.ca_file) if is_tls else None)
        self._ledger = HostLedger() if limits.max_worker_hosts else None
        self._most_listed = limits.max_listed_tasks
        self._query: concurrent.futures.Future[Reading[Manager]] | None = None
        self._answered = asyncio.Event()
        self._outcome: State = "unreachable"
        self._asked = self._duration = 0.0
        self._harm: _Harm | None = None
        self._last_password: bytes | None = None
        try:
            self._password()
        except SourceError as error:
            raise SettingsError(str(error)) from None

    async def contact(self, scrape: Scrape) -> Contact:
        """Reads the manager if it is due. One that is away does not hold up every scrape."""
        reading = await scrape.read(self.source)
        state = self._outcome
        # A query that has only just begun, perhaps for another scrape, says nothing yet.
        allowed = min(_LONG_WAIT, max(scrape.deadline - self._asked, _SHORT_WAIT))
        if self._is_waiting and time.monotonic() - self._asked >= allowed:
            state = "busy" if self._line.is_connected else "unreachable"
        last = reading or self.last
        return Contact(self.name, self.settings.address, state, last, reading is not None)

    def last_contact(self) -> Contact:
        """What other scrapes have learnt. Nothing is asked."""
        last = self.last
        is_served = bool(
            last and self.source.reading and last.report_time > time.time() - SILENCE_SECONDS
        )
        return Contact(self.name, self.settings.address, self._outcome, last, is_served, True)

    def close(self) -> None:
        self._line.hang_up()

    @property
    def _is_waiting(self) -> bool:
        return self._query is not None and not self._query.done()

    def _wait_until(self) -> float:
        return (self._asked if self._is_waiting else self.source.started) + QUERY_WAIT

    async def _read(self) -> Reading[Manager]:
        is_stale = time.monotonic() > self._asked + self._duration + LONGEST_PAUSE
        if self._query is None or (self._query.done() and is_stale):
            self._query = self._start()
        await self._answered.wait()
        query, self._query = self._query, None
        return query.result()

    def _start(self) -> concurrent.futures.Future[Reading[Manager]]:
        loop, answered = asyncio.get_running_loop(), asyncio.Event()

        def tell() -> None:
            answered.set()
            if self._query is query and not self.source.busy:
                self.source.expire()  # the reading was given up, and its back-off can end

        def work() -> None:
            self._work(query)
            with contextlib.suppress(RuntimeError):  # the exporter has stopped
                loop.call_soon_threadsafe(tell)

        query: concurrent.futures.Future[Reading[Manager]] = concurrent.futures.Future()
        self._answered, self._asked = answered, time.monotonic()
        threading.Thread(target=work, daemon=True).start()
        return query

    def _work(self, query: concurrent.futures.Future[Reading[Manager]]) -> None:
        try:
            reading = self._exchange()
        except Exception as error:
            self._duration = time.monotonic() - self._asked
            self._outcome = error.state if isinstance(error, QueryError) else "refusing"
            if isinstance(error, QueryError) and error.is_costly:
                pause = math.inf if self.listed else PAUSE_AFTER_HARM
                self._harm = _Harm(error, self._last_password, time.monotonic() + pause)
            query.set_exception(error)
        else:
            self._duration = time.monotonic() - self._asked
            self._outcome, self.last = "answering", reading.value
            query.set_result(reading)

    def _exchange(self) -> Reading[Manager]:
        password = self._last_password = self._password()
        if (harm := self._harm) and harm.password == password and time.monotonic() < harm.until:
            raise QueryError(harm.error.state, *harm.error.args)
        try:
            reply = self._line.ask("resources_status", password)
        except QueryError as error:
            is_prompt = time.monotonic() - self._asked < _LONG_WAIT
            may_be_ending = self._outcome == "answering" or not is_prompt
            if error.state != "refusing" or not may_be_ending or isinstance(error, PasswordError):
                raise
            # A manager that ends also hangs up on those who wait. Asking again tells which it is.
            time.sleep(_ENDING_SECONDS)
            reply = self._line.ask("resources_status", password)
        manager = replace(
            parse_manager(reply, time.time()),
            name=self.name,
            host=self.settings.address.host,
            address=self._line.peer,
            parent="" if self.settings.foreman else None,
        )
        workers = self._with_workers(manager, password)
        tasks = self._with_tasks(workers.value, password)
        return Reading(tasks.value, workers.skipped + tasks.skipped)

    def _with_tasks(self, manager: Manager, password: bytes | None) -> Reading[Manager]:
        """The list holds the manager up for about 30 ms for each 1,000 tasks.

        A manager that was slow to answer is seldom in `wait`, and would delay the reading again.
        """
        on_workers, waiting = manager.figures.tasks_on_workers, manager.figures.tasks_waiting
        is_small = on_workers and waiting is not None and on_workers + waiting <= self._most_listed
        if not (is_small and time.monotonic() - self._asked < QUERY_WAIT):
            return Reading(manager)
        try:
            oldest = parse_oldest_tasks(self._line.ask("task_status", password), time.time())
        except SourceError:
            return Reading(manager, skipped=1)
        return Reading(replace(manager, oldest_tasks=oldest.value), oldest.skipped)

    def _with_workers(self, manager: Manager, password: bytes | None) -> Reading[Manager]:
        if not self._ledger:
            return Reading(manager)
        try:
            has_workers = manager.figures.workers_connected
            reply = self._line.ask("worker_status", password) if has_workers else "[]"
            workers, foremen = parse_workers(reply), parse_foremen(reply)
        except SourceError:
            return Reading(manager, skipped=1)
        hosts = self._ledger.sum_by_host(manager.key, workers.value)
        return Reading(replace(manager, worker_hosts=hosts, foremen=foremen), workers.skipped)

    def _password(self) -> bytes | None:
        if not (path := self.settings.password_file):
            return None
        try:
            with path.open("rb") as file:
                password = file.read(MAX_PASSWORD_BYTES + 1)
        except OSError as error:
            raise SourceError(f"cannot read the password in {path}: {error.strerror}") from None
        if not 0 < len(password) <= MAX_PASSWORD_BYTES:
            raise SourceError(f"{path} must hold a password of 1 to {MAX_PASSWORD_BYTES} bytes")
        return password


@functools.cache
def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Managers make up their certificates unless given one, so workers check none either."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not ca_file:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise SettingsError(f"cannot read certificates from {ca_file}: {error.strerror}") from None
    return context


LOWEST_PORT = 1024  # below it are a host's own services, which a false record could name


class ListedManagers:
    """Anyone can add a record, so only the address that the catalog saw it come from is used.

    These managers get no password.
    """

    def __init__(
        self,
        settings: WorkQueueSettings,
        selection: Selection,
        sources: Sources,
        catalogs: Sequence[Source[list[Listing]]],
        configured: Sequence[DirectManager],
    ) -> None:
        self.by_address: dict[Peer, DirectManager] = {}
        self._settings, self._selection, self._sources = settings, selection, sources
        self._catalogs, self._configured = catalogs, configured
        self._seen: list[object] = [None] * len(catalogs)

    async def update(self) -> list[DirectManager]:
        readings = [catalog.reading for catalog in self._catalogs]
        if not all(map(operator.is_, readings, self._seen)):
            self._seen = list(readings)
            listings = [listing for each in readings if each for listing in each.value]
            newest_last = sorted(self._allowed(listings), key=lambda each: each.report_time)
            wanted = self._within_cap({Peer(each.address, each.port): each for each in newest_last})
            for dropped in self._replace(wanted, is_whole=all(readings)):
                dropped.close()
                await dropped.source.close()
        return list(self.by_address.values())

    def _within_cap(self, records: dict[Peer, Manager]) -> dict[Peer, Manager]:
        """Shared out by user. Those that report go first, then those that are queried already."""
        ranked = sorted(
            records, key=lambda each: (not records[each].reporting, each not in self.by_address)
        )
        cap = self._settings.max_queried
        kept = share_out(ranked, cap, lambda each: records[each].user)
        return {address: records[address] for address in kept}

    def _replace(self, wanted: dict[Peer, Manager], *, is_whole: bool) -> list[DirectManager]:
        dropped = []
        for address, queried in list(self.by_address.items()):
            record = wanted.get(address)
            if _is_another_run(record, queried) if record else is_whole:
                dropped.append(self.by_address.pop(address))
                del self._sources.by_name[queried.source.name]
        for address, record in wanted.items():
            if address not in self.by_address and len(self.by_address) < self._settings.max_queried:
                self.by_address[address] = DirectManager(
                    ManagerSettings(address=address, tls=bool(record.tls)),
                    self._sources,
                    self._settings,
                    listed=record,
                )
        return dropped

    def _allowed(self, listings: list[Listing]) -> Iterator[Manager]:
        addresses = {str(each.settings.address).lower() for each in self._configured}
        runs = {each.last.key for each in self._configured if each.last}
        # Until a configured manager has answered, any record with its port may be its own.
        unsure = {each.settings.address.port for each in self._configured if not each.last}
        for manager in (manager for listing in listings for manager in listing.managers):
            if (
                manager.port >= LOWEST_PORT
                and manager.port not in unsure
                and any(network.holds(manager.address) for network in self._settings.allow)
                and self._selection.has_manager(manager)
                and manager.key not in runs
                and addresses.isdisjoint(manager.endpoints)
            ):
                yield manager


def _is_another_run(record: Manager, queried: DirectManager) -> bool:
    known = queried.listed
    return not known or known.key != record.key or bool(record.tls) != queried.settings.tls
