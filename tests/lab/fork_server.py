"""Starts the exporter by forking a process that has imported it, in a tenth of the usual time."""

import contextlib
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import threading
import time

from tests.lab.sandbox import REPOSITORY
from tests.support.stand_in.startup import sitecustomize

_REQUEST_BYTES = 1 << 20


class ForkServer(contextlib.AbstractContextManager):
    """The server starts at the first `start`, and ends when its socket is closed."""

    def __init__(self, env):
        self._env, self._server, self._lock = env, None, threading.Lock()
        self._socket, self._other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def start(self, arguments, env, stdout, stderr, lifetime):
        """Runs the command with these open files. It is killed after `lifetime` seconds."""
        with self._lock:
            if not self._server:
                command = [sys.executable, "-m", __name__]
                with self._other_end as requests:
                    self._server = subprocess.Popen(
                        command, stdin=requests, env=self._env, cwd=REPOSITORY
                    )
        request = json.dumps([arguments, env, os.getcwd(), lifetime]).encode()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            files = [stdout.fileno(), stderr.fileno(), theirs.fileno()]
            socket.send_fds(self._socket, [request], files)
        return Guard(ours)

    def __exit__(self, *_):
        self._socket.close()
        self._other_end.close()
        if self._server:
            self._server.wait(30)


class Guard:
    """The command's parent, which leads its process group. It is used as a Popen is."""

    def __init__(self, reports):
        self._reports, self.returncode = reports, None
        self.pid = int(reports.recv(32))

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._reports], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("hpc-exporter", timeout)
            with self._reports:
                self.returncode = int(self._reports.recv(32) or -signal.SIGKILL)
        return self.returncode


def _import_exporter():
    import exporter

    for module in pkgutil.walk_packages(exporter.__path__, "exporter."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    gc.freeze()


def _serve():
    """Returns only in a forked process, which is then ready to run the command."""
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, files, _, _ = socket.recv_fds(requests, _REQUEST_BYTES, 3)
        if not request:
            os._exit(0)
        if os.fork() == 0:
            break
        for file in files:
            os.close(file)
    requests.detach()
    arguments, env, folder, lifetime = json.loads(request)
    _fork_under_guard(files[2], lifetime)
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), *files[:2]]):
        os.dup2(file, number)
        os.close(file)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = ["hpc-exporter", *arguments]


def _fork_under_guard(reports, lifetime):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child := os.fork():
        signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
        signal.setitimer(signal.ITIMER_REAL, lifetime)
        os.write(reports, b"%d" % os.getpid())
        os.write(reports, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    os.close(reports)


if __name__ == "__main__":
    sitecustomize.move_clocks()
    _import_exporter()
    _serve()
    sitecustomize.join()
    from exporter.cli import main

    main()
