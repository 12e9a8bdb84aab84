"""Starting, awaiting and ending the processes of a test."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
from pathlib import Path

LIFETIME_SECONDS = 3600

_FIRST_PORT, _LAST_PORT = 10000, 32000
_next_port = _FIRST_PORT


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def held_port():
    """A free port that the kernel gives to nobody else for a minute: tests run side by side.

    It is left in TIME_WAIT, so only a server that sets SO_REUSEADDR can listen on it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
        return address[1]


def reserve_ports(count):
    """The first of `count` consecutive ports, below the range that the kernel hands out."""
    global _next_port
    first = _next_port if _next_port + count <= _LAST_PORT else _FIRST_PORT
    _next_port = first + count + 1
    return first


def wait_for(condition, timeout=60, interval=0.1):
    """The first true result of `condition`. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
        except urllib.error.HTTPError as refusal:
            refusal.close()
        except OSError:
            pass
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s: {condition}")
        time.sleep(interval)


class Process(contextlib.AbstractContextManager):
    """A background program that ends, with its children, at `stop` or after its lifetime."""

    def __init__(self, command, lifetime=LIFETIME_SECONDS, **options):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed by stop
        self._guard = self._start(command, lifetime, **options)

    def _start(self, command, lifetime, **options):
        return subprocess.Popen(
            ["timeout", "--signal=KILL", str(lifetime), *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
            **options,
        )

    @property
    def pid(self):
        return wait_for(lambda: children(self._guard.pid), timeout=5, interval=0.01)[0]

    @property
    def running(self):
        return self._guard.poll() is None

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode(errors="replace")

    def signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=30):
        return self._guard.wait(timeout)

    def stop(self):
        if not self._log.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.wait()
            self._log.close()

    def __exit__(self, *_):
        self.stop()


def children(pid):
    listing = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, timeout=10).stdout
    return [int(child) for child in listing.split()]


def end_all_in(folder):
    """Ends what works in a test's own folder. Parsl starts its workers in sessions of their own."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").samefile(folder):  # other tests have the same path in their /run
                os.kill(int(process.name), signal.SIGKILL)


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as status:
        user, system = status.read().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
