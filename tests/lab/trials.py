"""Real runs that a seed describes: the application, its fault if any, and the sources that show it.

Tasks only sleep, so that a hundred runs can go on at once.
"""

import asyncio
import contextlib
import json
import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

from tests.lab import cctools, programs
from tests.lab.processes import Process, children, end_all_in, reserve_ports

_OF_MANAGERS = ("exit code", "no output", "too large", "no worker", "workers killed", "killed")
FAULTS = {
    "workqueue": (*_OF_MANAGERS, "gives up"),
    "taskvine": (*_OF_MANAGERS, "gives up", "library exits", "library too large"),
    "makeflow": ("exit code", "no worker", "workers killed", "killed", "aborted"),
    "parsl": ("raises", "no worker", "killed"),
}
# Such a fault leaves no trace in the other sources. A manager counts any exit code as success,
# and a catalog cannot tell a manager that is gone from one that is busy.
_NEEDS_ONE_OF = {
    "exit code": {"log"},
    "raises": {"log"},
    "killed": {"log", "query"},
    "gives up": {"log", "query"},
    "aborted": {"log"},
}
_STRIKES_LATER = ("workers killed", "killed", "aborted")
_ON_WORKERS = ("no worker", "workers killed")


def copy_script(name, folder):
    return shutil.copy(Path(__file__).with_name(name), folder)


def python_environment(site, catalog=None, cluster=None):
    """For CCTools' Python, with the packages in the folder `site`."""
    env = cctools.environment(catalog, cluster)
    return env | {"PYTHONPATH": str(site), "PATH": f"{env['PATH']}:{site}/bin"}


def kill_with_tasks(worker):
    """As a batch system does. A task that is left would keep the worker's connection open."""
    pid = worker.pid
    os.kill(pid, signal.SIGSTOP)
    for child in children(pid):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(os.getpgid(child), signal.SIGKILL)
    Process.stop(worker)


class Trial(contextlib.ExitStack):
    """One run. Half of all seeds have no fault. Its times are on the monotonic clock."""

    def __init__(self, seed):
        super().__init__()
        self.seed, self.random = seed, random.Random(seed)
        choice = self.random.choice
        self.kind = choice(list(FAULTS))
        self.fault = choice([None, choice(FAULTS[self.kind])])
        self.engine = self._choose_engine()
        self.sources = self._choose_sources()
        self.total = self.random.randint(4, 6 if self.kind == "parsl" else 16)
        self.begun_at = self.broken_since = self.process = self.catalog = None
        self.folder, self.port = cctools.new_folder(), reserve_ports(1)
        self.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.callback(end_all_in, self.folder)
        self._workers = []

    def __str__(self):
        seen = "+".join(sorted(self.sources))
        return f"seed {self.seed}: {self.kind} on {self.engine}, {self.fault or 'healthy'}, {seen}"

    def _choose_engine(self):
        if self.kind == "makeflow":
            return self.random.choice(
                [*cctools.ENGINES, "local"][: 3 - (self.fault in _ON_WORKERS)]
            )
        if self.kind == "parsl":
            executors = [*cctools.ENGINES, "htex", "threads"]
            return self.random.choice(executors[: 4 - (self.fault in _ON_WORKERS)])
        return self.kind

    def _choose_sources(self):
        possible = ["log", "catalog", "query"] if self.engine in cctools.ENGINES else ["log"]
        if self.kind == "parsl":  # its executors report to no catalog unless they are named
            possible = [each for each in possible if each != "catalog"]
        while True:
            chosen = {each for each in possible if self.random.random() < 0.5}
            if chosen & _NEEDS_ONE_OF.get(self.fault, chosen):
                return chosen

    def prepare(self):
        """Gives the flags of `status` that show this run, by name."""
        flags = {"slurm": "false"}
        if "catalog" in self.sources:
            self.catalog = self.enter_context(cctools.Catalog())
            flags["workqueue.catalog"] = [self.catalog.address]
        if "query" in self.sources:
            flags["workqueue.manager"] = [f"127.0.0.1:{self.port}"]
        if "log" in self.sources:
            flags["workqueue.log"] = [str(self.folder)]
        return flags

    @property
    def received(self):
        """How many tasks the application has got back with `success`, and with `failure`."""
        path = self.folder / "received"
        if self.kind == "makeflow":
            return Counter(success=len(list(self.folder.glob("out*"))))
        return Counter(path.read_text().split() if path.exists() else ())

    @property
    def _has_begun(self):
        """The application is about to submit. On a busy machine, Parsl takes long to get there."""
        return (
            self.folder / ("flow.makeflowlog" if self.kind == "makeflow" else "received")
        ).exists()

    async def play(self):
        """Starts the application and its workers, and lets the fault strike."""
        start = {"makeflow": self._makeflow, "parsl": self._parsl}.get(self.kind, self._manager)
        command, env = start()
        env |= {"TMPDIR": str(self.folder)}
        self.process = self.enter_context(Process(command, 600, env=env, cwd=self.folder))
        if self.fault and self.fault not in _STRIKES_LATER:
            self.broken_since = time.monotonic()
        while not self._has_begun:  # noqa: ASYNC110 - another process writes it
            await asyncio.sleep(0.2)
        self.begun_at = time.monotonic()
        if self.kind != "parsl" and self.engine != "local" and self.fault != "no worker":
            is_late = not self.fault and self.random.random() < 0.3
            await asyncio.sleep(self.random.uniform(10, 25) if is_late else 2)
            for _ in range(self.random.randint(1, 2)):
                worker = cctools.Worker(self, cores=self.random.choice([2, 4]))
                self._workers.append(self.enter_context(worker))
        while not self.received:  # noqa: ASYNC110 - another process writes it
            await asyncio.sleep(0.2)
        if self.fault in _STRIKES_LATER:
            self.broken_since = time.monotonic()
        if self.fault in ("killed", "aborted"):
            self.process.signal(signal.SIGKILL if self.fault == "killed" else signal.SIGTERM)
        elif self.fault == "workers killed":
            for worker in self._workers:
                kill_with_tasks(worker)
        elif not self.fault and len(self._workers) > 1 and self.random.random() < 0.5:
            kill_with_tasks(self._workers[0])  # the other one takes over its tasks

    def _tasks(self, make, **faulty):
        """`make` gives a task that takes so many seconds. One to all of them get `faulty`."""
        tasks = [make(self.random.randint(2, 5)) for _ in range(self.total)]
        may_end_unseen = self.fault == "no output" and self.sources == {"query"}
        if self.fault in (*_STRIKES_LATER, "gives up") or may_end_unseen:
            # Work is left, however late the fault strikes or a query comes. An orphan ends with
            # the folder.
            waits = f"while test -d {self.folder}; do sleep 2; done"
            tasks[-1] |= (
                {"held_by": str(self.folder)} if self.kind == "parsl" else {"command": waits}
            )
        chosen = self.random.sample(tasks, self.random.choice([1, 2, self.total]))
        for task in [tasks[0], *chosen] if may_end_unseen else chosen:  # the last has no result
            task |= faulty
        return tasks

    def _write_plan(self, tasks, **plan):
        cut = self.random.choice([len(tasks), len(tasks) // 2]) if not self.fault else len(tasks)
        plan |= {"waves": [tasks[:cut], tasks[cut:]], "pause": 0 if cut == len(tasks) else 12}
        (self.folder / "plan.json").write_text(json.dumps(plan | {"port": self.port}))

    def _manager(self):
        faulty = {
            "exit code": {"command": "sleep 1; exit 3"},
            "no output": {"output": "missing"},
            "too large": self.random.choice([{"cores": 8}, {"memory": 4000}]),
        }
        library = {
            "library exits": {"cores": 1, "command": "exit 1"},
            "library too large": {"cores": 8},
            None: self.random.choice([None, {"cores": 1}]) if self.kind == "taskvine" else None,
        }.get(self.fault)
        changes = {"is_call": True} if library else faulty.get(self.fault, {})
        categories = ["fit", "plot"][: self.random.randint(1, 2)]
        tasks = self._tasks(
            lambda seconds: {
                "command": f"sleep {seconds}",
                "category": categories[seconds % 2 - 1],
            },
            **changes,
        )
        # TaskVine 7.16.4's worker can hang when it drops a library to make room for a task. And a
        # catalog's record of calls that are left after other tasks can be that of a healthy run.
        is_unproven = self.fault == "library too large" and self.sources == {"catalog"}
        if library and (is_unproven or not self.fault):
            tasks = [each | changes for each in tasks]
        self._write_plan(
            tasks,
            engine=self.engine,
            library=library,
            project=f"trial{self.seed}" if self.catalog else None,
            has_stats=self.random.random() < 0.5,
            gives_up_after=2 if self.fault == "gives up" else -1,
        )
        script = copy_script("cctools_trial.py", self.folder)
        return [cctools.program("python"), script], cctools.environment(self.catalog)

    def _makeflow(self):
        faulty = {"command": "sleep 1 && false"} if self.fault == "exit code" else {}
        rules = self._tasks(lambda seconds: {"command": f"sleep {seconds}"}, **faulty)
        cctools.write_flow(self.folder, [each["command"] for each in rules])
        system = {"workqueue": "wq", "taskvine": "vine"}.get(self.engine)
        options = ["-T", system, "-p", self.port] if system else ["--local-cores", 4, "-j", 4]
        options += ["-N", f"trial{self.seed}"] if self.catalog else []
        return [cctools.program("makeflow"), *options, "flow"], cctools.environment(self.catalog)

    def _parsl(self):
        retries = self.random.randint(0, 1)
        faulty = {"raises": True} if self.fault == "raises" else {}
        apps = self._tasks(lambda seconds: {"seconds": seconds}, **faulty)
        if retries and not self.fault:
            apps[0] |= {"raises": True, "marker": str(self.folder / "tried")}
        provider = {}
        if self.fault == "no worker":
            hangs = f"while test -d {self.folder}; do sleep 2; done; exit"
            provider = {"worker_init": self.random.choice(["exit 127", hangs])}
        self._write_plan(apps, executor=self.engine, retries=retries, provider=provider)
        copy_script("parsl_apps.py", self.folder)
        script = copy_script("parsl_trial.py", self.folder)
        return [cctools.program("python"), script], python_environment(programs.parsl())
