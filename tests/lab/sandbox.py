"""Moves this process into a network that has only loopback, with a private /run and lab users."""

import ctypes
import os
import socket
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = REPOSITORY / ".cache" / "lab"
ROOT = Path("/run/lab")
PROGRAMS = ROOT / "programs"  # the cache, at a path that every lab user can reach

FIRST_UID = GID = 30000
USERS = 5000
LARGE_USERS = (1 + (1 << 16), 1 << 31)  # an id whose low 16 bits are user1's; one past 31 bits

_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000
_outside: list[str] = []


class UnavailableError(Exception):
    """A real program cannot be had or run on this machine."""


def enter():
    """Isolates the process and all that it starts. Call it before any thread exists."""
    if _outside:
        return
    if os.geteuid() != 0:
        raise UnavailableError("real programs run in their own namespaces, which needs root")
    held = {kind: os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("net", "mnt")}
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS | _CLONE_NEWNET):
        raise UnavailableError(f"cannot make namespaces: {os.strerror(ctypes.get_errno())}")
    fds = f"/proc/{os.getpid()}/fd"
    _outside.extend(["nsenter", f"--net={fds}/{held['net']}", f"--mount={fds}/{held['mnt']}"])
    _run("mount", "--make-rprivate", "/")
    CACHE.mkdir(parents=True, exist_ok=True)
    need_host_tool("ip", "iproute2")
    _run("ip", "link", "set", "lo", "up")
    # Slurm's name lookups fail where 127.0.0.1 is the only address.
    _run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    _run("mount", "-t", "tmpfs", "-o", "mode=755", "lab", "/run")
    PROGRAMS.mkdir(parents=True)
    _run("mount", "--bind", CACHE, PROGRAMS)
    numbers = (*range(USERS), *LARGE_USERS)
    users = (f"user{n}:x:{FIRST_UID + n}:{GID}::/tmp:/bin/sh\n" for n in numbers)
    for name, text in {
        "passwd": Path("/etc/passwd").read_text() + "".join(users),
        "group": Path("/etc/group").read_text() + f"lab:x:{GID}:\n",
        "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n",
    }.items():
        (ROOT / name).write_text(text)
        _run("mount", "--bind", ROOT / name, f"/etc/{name}")


def outside(*command):
    """The command, run with the machine's own network and mounts: for downloads only."""
    return [*_outside, f"--wd={os.getcwd()}", *map(str, command)]


def as_user(number, *command):
    """The command, run as `user<number>`, who can still read this Python and this checkout."""
    identity = ["--reuid", str(FIRST_UID + number), "--regid", str(GID), "--clear-groups"]
    reading = ["--inh-caps", "+dac_read_search", "--ambient-caps", "+dac_read_search"]
    return ["setpriv", *identity, *reading, *map(str, command)]


def need_host_tool(program, package):
    """Installs a Debian package that starts no service, if its program is missing."""
    script = (
        f"command -v {program} || "
        f"(apt-get update && apt-get install -y --no-install-recommends {package})"
    )
    one_at_a_time = ["flock", CACHE / "apt.lock", "sh", "-c", script]
    done = subprocess.run(outside(*one_at_a_time), capture_output=True, timeout=900)
    if done.returncode:
        raise UnavailableError(f"{program} is missing: install {package}")


def _run(*command):
    subprocess.run(command, check=True, timeout=30)
