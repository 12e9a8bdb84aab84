"""One request to a manager, on a blocking socket.

A manager does nothing else during a TLS or password handshake, counts a connection that closes
without a request as a lost worker, and keeps an abandoned one in a backlog of six. So a request
runs in a thread of its own, away from the event loop, and waits for as long as the manager is away.
"""

import contextlib
import hashlib
import hmac
import io
import secrets
import socket
import ssl
import time
from typing import Literal

from exporter.core.errors import SourceError
from exporter.settings.values import Address
from exporter.workqueue.model import State
from exporter.workqueue.parse.jx import MAX_REPLY_BYTES
from exporter.workqueue.sources.catalog import explain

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
