"""Who is at the other end of a connection: an account of this host, or another host.

Linux answers both questions over netlink, each with one look-up, however many sockets the host
has. See sock_diag(7) and rtnetlink(7).
"""

import ipaddress
import os
import socket
import struct
from pathlib import Path
from typing import Any, NamedTuple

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
