"""Many clients scrape, read pages and run commands, while every source misbehaves in turn."""

import contextlib
import gzip
import itertools
import json
import os
import random
import re
import signal
import socket
import socketserver
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab import cctools
from tests.lab.exporter import COMMAND, Exporter, Exposition, environment, run
from tests.lab.processes import Process, children, wait_for
from tests.lab.slurm import Cluster

HELD_JOBS = 60
MANAGERS = 8
PATHS = ["/metrics"] * 3 + ["/metrics?exclude[]=job", "/metrics?collect[]=workqueue"]
PAGES = ["/", "/?since=1h", "/job/70", "/jobs", "/jobs?user=user1", "/node/c1", "/nodes", "/runs"]
PAGES += ["/find?name=USER2", "/runbook"]
COMMANDS = ["jobs --all", "node c1", "usage --since=1h", "backfill --since=1h", "status --since=1h"]
# slurmctld's own counters start again when it does.
_RESTARTING = ("slurm_controller_",)

_SQUEUE = """#!/bin/sh
case $(cat {folder}/fault) in
killed) {real} "$@" | head -n 30; kill -9 $$ ;;
cut) {real} "$@" | head -n 30 | head -c -5 ;;
slow) sleep 0.7; exec {real} "$@" ;;
frozen) {real} "$@" | head -n 30; sleep 600 ;;
*) exec {real} "$@" ;;
esac
"""
_STEPPING_CLOCK = """import pathlib, time
real = time.time
time.time = lambda: real() + float(pathlib.Path("{folder}/offset").read_text() or 0)
"""


class _FaultyRelay(socketserver.ThreadingTCPServer):
    """Stands before the catalog, and cuts or delays its replies on request."""

    daemon_threads = True
    fault = ""

    def __init__(self, port):
        self.port = port
        super().__init__(("127.0.0.1", 0), None)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, _):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as to:
            to.sendall(request.recv(65536))
            reply = b"".join(iter(lambda: to.recv(65536), b""))
            time.sleep({"slow": 0.7, "frozen": 4}.get(self.fault, 0))
            if self.fault == "killed":  # at a line's end, where a cut is hardest to notice
                reply = reply[: reply.rindex(b"\n", 0, len(reply) // 2) + 1]
            request.sendall(reply[: len(reply) // 2] if self.fault == "cut" else reply)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Soak(contextlib.ExitStack):
    """`run` asserts on every exposition; `outcomes` counts what the clients met."""

    def __init__(self, folder, fault_seconds=1.5):
        super().__init__()
        self.outcomes = Counter()
        self._folder, self._fault_seconds = Path(folder), fault_seconds
        self._dice = random.Random(1)
        self._commands = itertools.cycle(COMMANDS)
        self._faults = itertools.cycle(
            [*("killed", "cut", "slow", "frozen"), *("stopped", "restarted", "forward", "back")]
        )

    def __enter__(self):
        self._cluster = cluster = self.enter_context(Cluster(accounting=True, conf="MinJobAge=5"))
        for _ in range(HELD_JOBS):
            cluster.submit("--hold", "--wrap", "true", user=8)
        job = cluster.submit("-p", "gpu", "--gres=gpu:2", "--wrap", "sleep 3600", user=7)
        self._catalog = self.enter_context(cctools.Catalog())
        self._relay = self.enter_context(_FaultyRelay(self._catalog.port))
        self._manager = self.enter_context(cctools.Manager())
        self.enter_context(cctools.Worker(self._manager))
        self._pages = [*PAGES, f"/job/{job}", f"/manager/{self._manager.address}"]
        self._reports = itertools.count()
        self._report()
        for name, text in {"fault": "", "offset": "0"}.items():
            (self._folder / name).write_text(text)
        places = {"folder": self._folder, "real": cluster.folder / "bin/squeue"}
        (self._folder / "sitecustomize.py").write_text(_STEPPING_CLOCK.format(**places))
        (self._folder / "squeue").write_text(_SQUEUE.format(**places))
        (self._folder / "squeue").chmod(0o755)
        env = {"PATH": f"{self._folder}:{cluster.env['PATH']}", "PYTHONPATH": self._folder}
        self._env = cluster.env | env
        sources = [
            "--refresh.timeout=2s",
            f"--workqueue.catalog=127.0.0.1:{self._relay.server_address[1]}",
            f"--workqueue.manager={self._manager.address}",
            f"--workqueue.log={self._manager.folder}",
        ]
        flags = ["--refresh.min-interval=200ms", "--slurm.new-counter-hold=0s"]
        flags.append(f"--state.directory={self._folder / 'state'}")
        self.exporter = self.enter_context(Exporter(*sources, *flags, env=self._env))
        watch = ["status", "--watch", "--notify=true", "--refresh.min-interval=3s", *sources]
        self._watch = self.enter_context(Process([*COMMAND, *watch], env=environment(self._env)))
        return self

    def run(self, scrapes, clients=20, faults=8):
        """Goes on until both the scrapes and the faults are done."""
        done, tickets = threading.Event(), itertools.count()
        goal = self.outcomes["faults"] + faults
        with ThreadPoolExecutor(clients + 2) as pool:
            trouble = pool.submit(self._make_trouble, done)
            commands = pool.submit(self._run_commands, done)

            def running():
                is_due = next(tickets) < scrapes or self.outcomes["faults"] < goal
                return is_due and not (trouble.done() or done.is_set())

            try:
                for client in [pool.submit(self._scrape, running) for _ in range(clients)]:
                    client.result()
            finally:
                done.set()
            trouble.result()
            commands.result()

    def settle(self):
        """Waits for recovery and rest; returns the number of open descriptors."""
        up = "hpc_exporter_source_up"
        self.exporter.scrape_until(
            lambda got: all(value for _, value in got.select(up)), timeout=120
        )
        wait_for(lambda: not children(self.exporter.pid))
        time.sleep(1)
        for process in (self.exporter, self._watch):
            assert process.running, process.log
            assert "Traceback" not in process.log, process.log
        assert json.loads(gzip.decompress((self._folder / "state/ledger.json.gz").read_bytes()))
        return len(os.listdir(f"/proc/{self.exporter.pid}/fd"))

    def _scrape(self, running):
        highest, dice = {}, random.Random(threading.get_ident())
        while running():
            path = dice.choice(PATHS)
            if dice.random() < 0.05:
                with socket.create_connection(("127.0.0.1", self.exporter.port)) as impatient:
                    impatient.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
                self.outcomes["hang-ups"] += 1
            if dice.random() < 0.1:
                self._read_page(dice.choice(self._pages))
            headers = {"X-Prometheus-Scrape-Timeout-Seconds": "1.5", "Accept-Encoding": "gzip"}
            status, _, body = self.exporter.get(path, headers, timeout=60)
            assert status == 200
            self._judge(Exposition(gzip.decompress(body).decode()), highest)

    def _read_page(self, path):
        status, _, body = self.exporter.get(path, timeout=60)
        self.outcomes[f"pages with status {status}"] += 1
        assert status in (200, 202, 404, 429, 503), body.partition(b"<main>")[2]
        assert body.rstrip().endswith(b"</html>"), body

    def _run_commands(self, done):
        """A command answers, or says why it cannot."""
        while not done.wait(2):
            ended = run(*next(self._commands).split(), "--refresh.timeout=2s", env=self._env)
            self.outcomes[f"commands with status {ended.returncode}"] += 1
            assert "Traceback" not in ended.stderr, ended.stderr
            assert ended.returncode == 0 or ended.stderr or ended.stdout, ended

    def _judge(self, got, highest):
        self.outcomes["scrapes"] += 1
        # A fault in a collector leaves a traceback, which `settle` finds. Here it can only be late.
        in_time = all(value for _, value in got.select("hpc_exporter_collector_success"))
        self.outcomes["late builds"] += not in_time
        squeue_up = got.value("hpc_exporter_source_up", source="squeue")
        self.outcomes["squeue down"] += squeue_up == 0
        # Totals can outlive a failed listing with details. Part of a listing is never served.
        held = got.total("slurm_partition_waiting_jobs", reason="JobHeldUser")
        assert held in (0, HELD_JOBS), held
        # A controller that comes back may have a new PrivateData, so its partitions are withheld
        # until that is read.
        config_up = got.value("hpc_exporter_source_up", source="scontrol-config")
        if squeue_up and in_time and config_up == 0:
            self.outcomes["listed before the settings"] += 1
            assert got.value("hpc_exporter_names_withheld") == 1
            assert not got.select("slurm_job_info")
        elif squeue_up and in_time:
            assert held == HELD_JOBS, held
        listed = len(got.select("workqueue_tasks_done_total", project="listed"))
        self.outcomes["catalog down"] += not listed
        assert listed in (0, MANAGERS), listed
        self.outcomes["with a log's results"] += bool(got.select("workqueue_task_results_total"))
        for name, series in got.series.items():
            if re.search("_(total|bucket|count|sum)$", name) and not name.startswith(_RESTARTING):
                for labels, value in series:
                    key = (name, *labels.items())
                    assert value >= highest.get(key, 0), key
                    highest[key] = value

    def _report(self):
        record = {"type": "wq_master", "project": "listed", "owner": "user1", "starttime": 1}
        for port in range(1, MANAGERS + 1):
            self._catalog.send(record | {"port": port, "tasks_done": next(self._reports)})

    def _make_trouble(self, done):
        cluster = self._cluster
        while not done.is_set():
            for _ in range(5):
                script = self._dice.choice(["true", "exit 1", "sleep 3", "kill -9 $$"])
                cluster.submit("--wrap", script, user=self._dice.randint(1, 3))
            self._manager.submit(count=2)
            self._report()
            with self._fault(next(self._faults)):
                time.sleep(self._fault_seconds + 2)
            time.sleep(self._fault_seconds)
            self.outcomes["faults"] += 1

    @contextlib.contextmanager
    def _fault(self, name):
        if name == "stopped":
            self._cluster.signal_controller(signal.SIGSTOP)
            self._manager.leave_wait()
            yield
            self._cluster.signal_controller(signal.SIGCONT)
            self._manager.return_to_wait()
        elif name == "restarted":
            self._cluster.stop_controller()
            yield
            self._cluster.start_controller()
        elif name in ("forward", "back"):
            (self._folder / "offset").write_text("7200" if name == "forward" else "-7200")
            yield
            (self._folder / "offset").write_text("0")
        else:
            (self._folder / "fault").write_text(name)
            self._relay.fault = name
            yield
            (self._folder / "fault").write_text("")
            self._relay.fault = ""
