"""The real `hpc-exporter` command, and its output as something to query."""

import atexit
import contextlib
import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
import uuid
from collections import defaultdict
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.lab import programs, sandbox
from tests.lab.fork_server import ForkServer
from tests.lab.processes import Process, held_port, wait_for
from tests.support.stand_in.clock import STARTUP

# The variable lets a test be tried on another release.
_OWN = Path(sys.executable).with_name("hpc-exporter")
COMMAND = [os.environ.get("HPC_EXPORTER_COMMAND", str(_OWN))]
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "SSL_")
_fork_servers = []
# A warning in a destructor, such as that of an unclosed file, is only printed.
_WARNING = re.compile(r"^[\w.]*Warning: ", re.MULTILINE)
_STRICT = {} if "HPC_EXPORTER_COMMAND" in os.environ else {"PYTHONWARNINGS": "error"}


class Exposition:
    """Parsed metrics. Making one asserts that no series is repeated."""

    def __init__(self, text):
        self.text = text
        self.series = defaultdict(list)
        seen = set()
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                key = (sample.name, *sorted(sample.labels.items()))
                assert key not in seen, f"repeated: {key}"
                seen.add(key)
                self.series[sample.name].append((sample.labels, sample.value))

    def select(self, metric, /, **labels):
        """The (labels, value) of each series of this name that has these labels."""
        wanted = {key: str(value) for key, value in labels.items()}.items()
        return [each for each in self.series.get(metric, ()) if wanted <= each[0].items()]

    def value(self, metric, /, **labels):
        """The value of the one matching series, or None if there is none."""
        found = self.select(metric, **labels)
        assert len(found) <= 1, found
        return found[0][1] if found else None

    def total(self, metric, /, **labels):
        return sum(value for _, value in self.select(metric, **labels))

    def labels(self, metric, label, /, **labels):
        """The values that `label` has in the matching series, sorted."""
        return sorted(each[label] for each, _ in self.select(metric, **labels))

    def assert_promtool_accepts(self, release=3):
        command = [*programs.monitoring(release).command("promtool"), "check", "metrics"]
        done = subprocess.run(command, input=self.text.encode(), capture_output=True, timeout=120)
        assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def unused_state_home():
    """A value for XDG_STATE_HOME that no other process has. Any lab user can create the folder."""
    return str(Path(_state_homes().name, uuid.uuid4().hex))


@functools.cache
def _state_homes():
    folder = tempfile.TemporaryDirectory(prefix="state-homes-", ignore_cleanup_errors=True)
    os.chmod(folder.name, 0o1777)
    atexit.register(folder.cleanup)
    return folder


def environment(extra=None):
    """An environment with no Slurm and no catalog, unless `extra` (a cluster's `env`) adds one.

    Each has an empty state folder of its own, unless `extra` gives a HOME.
    """
    variables = {"PATH": "/nonexistent", "TZ": "UTC", "HOME": os.environ.get("HOME", "/")}
    if "HOME" not in (extra or {}):
        variables["XDG_STATE_HOME"] = unused_state_home()
    return variables | _STRICT | (extra or {})


@contextlib.contextmanager
def quick_starts():
    """In this block the command is forked, unless its user or environment needs a real start."""
    with ForkServer(environment()) as server:
        _fork_servers.append(server)
        try:
            yield
        finally:
            _fork_servers.pop()


def run(*arguments, env=None, user=None, timeout=120):
    """Runs the command to its end. `user` is the number of a lab user."""
    done = _run(arguments, env, user, timeout)
    assert not _WARNING.search(done.stderr), done.stderr
    return done


def _run(arguments, env, user, timeout):
    if not _can_fork(env, user):
        command = _command(arguments, env, user)
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        guard = _fork(arguments, env, stdout, stderr, timeout + 1)
        try:
            status = guard.wait(timeout)
        finally:
            if guard.poll() is None:
                os.killpg(guard.pid, signal.SIGKILL)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


def once(*arguments, **options):
    done = run("once", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return Exposition(done.stdout)


class Exporter(Process):
    """A serving exporter. Use it in a `with` block."""

    def __init__(self, *arguments, env=None, user=None):
        self.port = held_port()
        self.address = f"127.0.0.1:{self.port}"
        super().__init__([f"--web.listen-address={self.address}", *arguments], env=env, user=user)
        wait_for(lambda: " serves " in self.log or not self.running, interval=0.01)
        assert self.running, self.log

    def _start(self, arguments, lifetime, env, user):
        if _can_fork(env, user):
            return _fork(arguments, env, self._log, self._log, lifetime)
        return super()._start(_command(arguments, env, user), lifetime)

    def __exit__(self, kind, *_):
        log = "" if kind or self._log.closed else self.log
        self.stop()
        assert not _WARNING.search(log), log

    def get(self, path, headers=None, timeout=120):
        """The status, headers and body of a request."""
        request = urllib.request.Request(f"http://{self.address}{path}", headers=headers or {})
        try:
            response = urllib.request.urlopen(request, timeout=timeout)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.headers, response.read()

    def scrape(self, path="/metrics", scrape_timeout=30):
        header = {"X-Prometheus-Scrape-Timeout-Seconds": str(scrape_timeout)}
        status, _, body = self.get(path, header)
        assert status == 200, body
        return Exposition(body.decode())

    def scrape_until(self, condition, path="/metrics", timeout=60):
        """The first exposition of which `condition` holds."""
        return wait_for(lambda: condition(got := self.scrape(path)) and got, timeout, interval=0.3)


def _can_fork(env, user):
    settings = (env or {}).items() - {("PYTHONPATH", STARTUP)}
    needs_start = user is not None or any(name.startswith(_READ_AT_START) for name, _ in settings)
    return _fork_servers and not needs_start and "HPC_EXPORTER_COMMAND" not in os.environ


def _fork(arguments, env, stdout, stderr, lifetime):
    variables = {name: str(value) for name, value in environment(env).items()}
    return _fork_servers[-1].start(list(map(str, arguments)), variables, stdout, stderr, lifetime)


def _command(arguments, env, user):
    variables = [f"{name}={value}" for name, value in environment(env).items()]
    command = ["env", "-i", *variables, *COMMAND, *map(str, arguments)]
    return command if user is None else sandbox.as_user(user, *command)
