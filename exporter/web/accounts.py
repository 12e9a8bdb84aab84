"""Who is at the other end of a connection, and which accounts of this host get answers."""

import asyncio
import contextlib
import ipaddress
import logging
import os
import pwd
import socket
import struct
import time
from pathlib import Path
from typing import Any, NamedTuple

from exporter.core.background import SerialThread
from exporter.settings.schema import Settings

# Linux tells whether a peer is local, and its account, over netlink. Each takes one look-up,
# however many sockets the host has. See sock_diag(7) and rtnetlink(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_RTM_GETROUTE, _RTA_DST, _RTN_LOCAL = 26, 1, 2
_NLM_F_REQUEST, _NLMSG_ERROR = 1, 2
_ALL = 0xFFFFFFFF  # every state, no cookie, and the number of uids
# Established, or the client has only finished sending.
_OPEN_STATES = (1, 4, 5)

_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_SOCKET_QUERY = struct.Struct("=BB2xI36sIII")  # inet_diag_req_v2
_SOCKET_REPLY = struct.Struct("=xB62xII")  # inet_diag_msg: state, uid, inode
_ROUTE_QUERY = struct.Struct("=BB10xHH")  # rtmsg, and the head of one attribute
_ROUTE_REPLY = struct.Struct("=7xB")  # rtmsg: type


class Client(NamedTuple):
    """Limits are shared out by `name`. A local client has no `uid` if the kernel names none."""

    name: str
    is_local: bool = False
    uid: int | None = None


UNKNOWN = Client("an unknown account", is_local=True)


class _End(NamedTuple):
    """One end of a TCP connection."""

    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int
    interface: int  # only a link-local address has one

    @classmethod
    def of(cls, name: tuple[Any, ...]) -> "_End":
        address = ipaddress.ip_address(name[0])
        plain = getattr(address, "ipv4_mapped", None) or address
        return cls(plain, name[1], name[3] if len(name) > 2 else 0)

    @property
    def family(self) -> int:
        return socket.AF_INET if self.address.version == 4 else socket.AF_INET6


def client_of(accepted: socket.socket) -> Client:
    """UNKNOWN in any doubt, so that a failure never makes an account pass for another host."""
    try:
        theirs, ours = _End.of(accepted.getpeername()), _End.of(accepted.getsockname())
        if not (ours.address.is_loopback or _is_of_this_host(theirs)):
            return Client(network_of(str(theirs.address)))
        uid = _owner(theirs, ours)
    except OSError:
        return UNKNOWN
    return UNKNOWN if uid is None else Client(f"uid {uid}", is_local=True, uid=uid)


def network_of(address: str) -> str:
    """One name for the addresses among which a single host can choose freely."""
    return str(ipaddress.ip_network((address, 64), strict=False)) if ":" in address else address


def own_uid() -> int:
    """The uid that the kernel gives to the sockets of our own account."""
    with socket.socket() as own:
        return os.fstat(own.fileno()).st_uid


def can_tell_accounts() -> bool:
    """Tries it on a connection of our own. A sandbox may forbid netlink, or lack sock_diag."""
    try:
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname(), timeout=1) as own,
        ):
            ends = _End.of(own.getsockname()), _End.of(own.getpeername())
            return _owner(*ends) == own_uid()
    except OSError:
        return False


def _is_of_this_host(end: _End) -> bool:
    address = end.address.packed
    query = _ROUTE_QUERY.pack(end.family, 8 * len(address), 4 + len(address), _RTA_DST) + address
    reply = _ask_kernel(socket.NETLINK_ROUTE, _RTM_GETROUTE, query)
    return reply is not None and _ROUTE_REPLY.unpack_from(reply)[0] == _RTN_LOCAL


def _owner(theirs: _End, ours: _End) -> int | None:
    """The uid that opened the client's socket, if a process still holds it."""
    ends = struct.pack(
        "!HH16s16s", theirs.port, ours.port, theirs.address.packed, ours.address.packed
    )
    query = _SOCKET_QUERY.pack(
        theirs.family, socket.IPPROTO_TCP, _ALL, ends, theirs.interface, _ALL, _ALL
    )
    if (reply := _ask_kernel(_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, query)) is None:
        return None
    state, uid, inode = _SOCKET_REPLY.unpack_from(reply)
    # A closed socket has no inode, and can show as root's. In place of one that is gone, the
    # kernel gives whatever listens on its port.
    return uid if state in _OPEN_STATES and inode and not _stands_for_many(uid) else None


def _stands_for_many(uid: int) -> bool:
    """In a user namespace, all accounts that it does not map show as one uid, usually nobody's."""
    if uid != int(Path("/proc/sys/kernel/overflowuid").read_text()):
        return False
    return Path("/proc/self/uid_map").read_text().split() != ["0", "0", str(_ALL)]


def _ask_kernel(protocol: int, kind: int, query: bytes) -> bytes | None:
    """None if it has no such thing. The reply is ready when `send` returns, so nothing waits."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, protocol) as kernel:
        kernel.connect((0, 0))  # now no process can send us a reply
        kernel.send(_HEADER.pack(_HEADER.size + len(query), kind, _NLM_F_REQUEST) + query)
        reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    return None if _HEADER.unpack_from(reply)[1] == _NLMSG_ERROR else reply[_HEADER.size :]


log = logging.getLogger(__name__)

EVERYONE = "*"
LOOK_UP_SECONDS = 2.0  # the name service may hang
REFUSAL_KEPT_SECONDS = 5.0
MOST_LOGGED = 100

KERNEL_IS_SILENT = "the kernel does not say which account is behind a connection"
KERNEL_FIX = (
    "require a password with --web.config.file, or let the exporter use netlink "
    "(in a systemd unit, add AF_NETLINK to RestrictAddressFamilies)"
)


def allowed_names(settings: Settings) -> tuple[str, ...]:
    """The demo is open to everyone, unless something real is read beside it."""
    workqueue = settings.workqueue
    real = settings.clusters, workqueue.log, workqueue.file, workqueue.catalog, workqueue.managers()
    return (EVERYONE,) if settings.demo and not any(real) else settings.web.allow_user


def uid_of(name: str) -> int | None:
    """Of a name, or of a number: a container often has no names."""
    try:
        return int(name) if name.isdecimal() else pwd.getpwnam(name).pw_uid
    except (KeyError, ValueError):
        return None


class Accounts:
    """Admits our own account, root, those in `names`, and every other host.

    Names are looked up when an account is about to be refused, so one that is created after the
    start needs no restart, and an outage of the name service locks out nobody who was admitted.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        self.admits_everyone = EVERYONE in names
        self._names, self._own_uid = names, own_uid()
        self._uids: dict[str, int] = {}
        self._thread = SerialThread()
        self._look_ups: dict[int, tuple[float, asyncio.Task[str]]] = {}
        self._logged: set[int] = set()

    async def refusal(self, client: Client) -> str | None:
        """Why the client gets no answer, and how to allow it. None if it is admitted."""
        if self.admits_everyone or not client.is_local or self._admits(client.uid):
            return None
        if client.uid is None:
            return f"This request is refused, because {KERNEL_IS_SILENT}: {KERNEL_FIX}."
        name = await self._look_up(client.uid)
        if self._admits(client.uid):
            return None
        sentence = (
            f"The account {name} may not read this exporter. To allow it, start the exporter with "
            f"--web.allow-user={name} (once for each account, also for prometheus), or require a "
            "password with --web.config.file."
        )
        if client.uid not in self._logged and len(self._logged) < MOST_LOGGED:
            self._logged.add(client.uid)
            log.warning("%s", sentence)
        return sentence

    def _admits(self, uid: int | None) -> bool:
        return uid in (0, self._own_uid, *self._uids.values())

    async def _look_up(self, uid: int) -> str:
        """An account's requests share one look-up, so a flood does not reach the name service."""
        now = time.monotonic()
        self._look_ups = {key: kept for key, kept in self._look_ups.items() if kept[0] > now}
        if uid not in self._look_ups:
            self._look_ups[uid] = now + REFUSAL_KEPT_SECONDS, asyncio.create_task(self._name(uid))
        return await asyncio.shield(self._look_ups[uid][1])

    async def _name(self, uid: int) -> str:
        """The account's name, or its number. It also brings the allowed uids up to date."""
        with contextlib.suppress(TimeoutError, KeyError):
            async with asyncio.timeout(LOOK_UP_SECONDS):
                for name in self._names:
                    if (found := await self._thread.run(uid_of, name)) is not None:
                        self._uids[name] = found
                return (await self._thread.run(pwd.getpwuid, uid)).pw_name
        return str(uid)
