"""A real catalog, managers, workers and factories on loopback."""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import urllib.request
from pathlib import Path

from tests.lab import programs, sandbox
from tests.lab.processes import Process, reserve_ports, wait_for

ENGINES = ("workqueue", "taskvine")
NO_CATALOG = "127.0.0.1:9"  # without CATALOG_HOST, CCTools reports to the public catalog

_PROGRAM_PREFIX = {"workqueue": "work_queue", "taskvine": "vine"}
_parents = [sandbox.ROOT]
_numbers = itertools.count(1)


def program(name):
    return programs.cctools() / "bin" / name


def environment(catalog=None, cluster=None):
    """The variables that CCTools' programs need, with a cluster's if one is given."""
    inherited = cluster.env if cluster else {"PATH": os.environ["PATH"]}
    return inherited | {
        "PATH": f"{program('python').parent}:{inherited['PATH']}",
        "CATALOG_HOST": catalog.address if catalog else NO_CATALOG,
        "HOME": "/tmp",
    }


def new_folder():
    """A folder that every lab user can write to, and that Slurm jobs see too."""
    sandbox.enter()
    folder = _parents[-1] / f"cctools{next(_numbers)}"
    folder.mkdir()
    folder.chmod(0o777)
    return folder


@contextlib.contextmanager
def own_folders():
    """Yields a pattern for the folders that are made meanwhile, without those of other tests."""
    _parents.append(new_folder())
    _parents[-1].chmod(0o755)
    try:
        yield f"{_parents[-1]}/cctools*"
    finally:
        _parents.pop()


class _Program(Process):
    """Runs in a folder of its own, as root or as `user<user>`."""

    def __init__(self, command, env, user=None, folder=None):
        self.folder = folder or new_folder()
        command = command if user is None else sandbox.as_user(user, *command)
        super().__init__(command, env=env | {"TMPDIR": str(self.folder)}, cwd=self.folder)

    def stop(self):
        super().stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Catalog(_Program):
    """Give it the `port` of a stopped one to restart that."""

    def __init__(self, port=None):
        self.port = port or reserve_ports(2)
        self.address = f"127.0.0.1:{self.port}"
        # It reports to the public catalog unless it is given -u.
        options = ["-I", "127.0.0.1", "-p", self.port, "-u", self.address, "-n", "localhost"]
        super().__init__([program("catalog_server"), *options], environment(self))
        wait_for(lambda: self.get("/query.json"))

    def get(self, path):
        with urllib.request.urlopen(f"http://{self.address}{path}", timeout=30) as response:
            return response.read().decode()

    def send(self, record, source="127.0.0.1"):
        """Adds a record (a dict, or its text) as anyone can, from any loopback address."""
        text = record if isinstance(record, str) else json.dumps(record)
        with socket.create_connection(("127.0.0.1", self.port + 1), 30, (source, 0)) as update:
            update.sendall(text.encode())
            update.shutdown(socket.SHUT_WR)
            update.recv(1)

    def wait_listed(self, text):
        wait_for(lambda: text in self.get("/query.json"))


class Manager(contextlib.AbstractContextManager):
    """An application that loops on `wait`, and does what it is told between two calls.

    With a `project` it reports to `catalog`. `tls` is True, or the paths of a key and its
    certificate. With a `cluster` it runs as a Slurm job, whose id is `job_id`; `sbatch` adds
    options. In `project` and the values of `properties`, `$SLURM_JOB_ID` is expanded. Work Queue
    reports at its first `wait` and then once a minute, so `tasks` are submitted before that.
    """

    def __init__(
        self,
        engine="workqueue",
        project=None,
        catalog=None,
        *,
        tasks=(),
        tls=False,
        password_file=None,
        properties=None,
        port=None,
        user=None,
        cluster=None,
        sbatch=(),
    ):
        self.engine, self.folder, self._cluster = engine, new_folder(), cluster
        self.port = port or reserve_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self._orders = itertools.count(1)
        settings = {"engine": engine, "port": self.port, "project": project, "tasks": tasks}
        settings |= {"tls": tls, "password_file": password_file, "properties": properties or {}}
        (self.folder / "settings.json").write_text(json.dumps(settings, default=str))
        script = shutil.copy(Path(__file__).with_name("cctools_manager.py"), self.folder)
        command, env = [program("python"), script], environment(catalog, cluster)
        if cluster:
            variables = [f"{name}={value}" for name, value in env.items()]
            wrapped = shlex.join(map(str, ["exec", "/usr/bin/env", *variables, *command]))
            where = ["-J", "manager", "-D", self.folder, "-o", self.folder / "log", *sbatch]
            self.job_id = cluster.submit(*where, "--wrap", wrapped, user=user or 1)
        else:
            self.process = _Program(command, env, user, self.folder)
        try:
            self.stats()
        except BaseException:
            self.stop()
            raise

    def submit(self, command="true", count=1, **options):
        """`options` are `category`, `cores`, `memory`, `disk`, and the name of an `output` file."""
        self._order("submit", command=command, count=count, **options)

    def call(self, count, *, is_broken=False):
        """Submits calls of a function in a TaskVine library. A broken one exits as it starts."""
        self._order("call", count=count, is_broken=is_broken)

    def pass_on(self, *, is_reader):
        """Submits a TaskVine task that writes a temporary file, or one that reads the last."""
        self._order("pass on", is_reader=is_reader)

    def cancel(self, category):
        self._order("cancel", category=category)

    def limit_category(self, category, **limits):
        """Only such limits, and not a task's own, decide `workers_able`."""
        self._order("limit", category=category, limits=limits)

    def stats(self):
        """The manager's own figures."""
        return self._order("stats")

    def wait_stats(self, timeout=60, **wanted):
        return wait_for(lambda: wanted.items() <= (got := self.stats()).items() and got, timeout)

    def leave_wait(self):
        """The application stays away from `wait` until `return_to_wait`."""
        self._order("leave")

    def return_to_wait(self):
        self._order("return")

    def stop(self):
        if self._cluster:
            self._cluster.run("scancel", self.job_id, check=False)
        else:
            self.process.stop()

    def __exit__(self, *_):
        self.stop()

    def _order(self, action, **details):
        number = next(self._orders)
        (draft := self.folder / "draft").write_text(json.dumps({"action": action, **details}))
        draft.rename(self.folder / f"order{number}")
        answer = self.folder / f"answer{number}"
        wait_for(answer.exists, timeout=90, interval=0.02)
        return json.loads(answer.read_text())


def worker_options(cores=1):
    return ["--cores", cores, "--memory", 100, "--disk", 100, "--gpus", 0]


class Worker(_Program):
    """`manager` may be a `Foreman`. `options` are more flags, such as `--ssl`."""

    def __init__(self, manager, *options, cores=1, catalog=None, user=None, env=None):
        name = program(f"{_PROGRAM_PREFIX[manager.engine]}_worker")
        command = [name, *worker_options(cores), *options, "127.0.0.1", manager.port]
        super().__init__(command, env or environment(catalog), user)

    def stop(self):
        if self.running:  # after SIGKILL, a child of vine_worker keeps the connection open
            with contextlib.suppress(Exception):
                self.signal(signal.SIGTERM)
                self.wait(5)
        super().stop()


class Foreman(Worker):
    engine = "workqueue"

    def __init__(self, manager, project, catalog):
        self.port = reserve_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        options = ["--foreman-name", project, "--foreman-port", self.port]
        super().__init__(manager, *options, catalog=catalog)


class Factory(_Program):
    """Keeps `workers` workers for `project`, as processes or as jobs of `cluster`."""

    def __init__(self, engine, project, catalog, *options, workers=1, cluster=None, user=None):
        folder = new_folder()
        command = [
            program(f"{_PROGRAM_PREFIX[engine]}_factory"),
            *("-T", "slurm" if cluster else "local", "-M", project, "--catalog", catalog.address),
            *("-w", workers, "-W", workers, "-S", folder / "scratch"),
            *(("--factory-period", 5) if engine == "taskvine" else ()),  # Work Queue's is 30 s
            *worker_options(),
            *options,
        ]
        super().__init__(command, environment(catalog, cluster), user, folder)


def submit_workers(cluster, manager, count=1, *, sbatch="", port=None, cores=1, user=1):
    """Submits worker jobs with CCTools' own script, and returns their ids."""
    options = [*worker_options(cores)[:-2], "-p", f"-o /dev/null -A account{user} {sbatch}"]
    folder = new_folder()
    script = ["bash", program("slurm_submit_workers")]
    if manager.engine == "taskvine":
        script = ["bash", program("vine_submit_workers"), "-T", "slurm", "--scratch-dir", folder]
    where = ["127.0.0.1", port or manager.port, count]
    env = environment(cluster=cluster) | {"USER": f"user{user}"}
    env["PATH"] += ":/usr/bin:/bin"
    inside = ["env", "-C", folder, *script, *options, *where]
    lines = cluster.run(*inside, user=user, env=env).splitlines()
    return [line.split()[-1] for line in lines if line.startswith("Submitted batch job")]


def write_flow(folder, commands, after_last=0):
    """Each of `commands` is a rule, and `after_last` more rules wait for the last one."""
    rules = [(each, "") for each in commands] + [("true", f"out{len(commands)}")] * after_last
    with (folder / "flow").open("w") as file:
        file.write("CORES=1\nMEMORY=10\nDISK=10\n")
        for number, (command, needs) in enumerate(rules, 1):
            file.write(f"\nout{number}: {needs}\n\t{command} && touch out{number}\n")


class Makeflow(_Program):
    """Runs the workflow that `write_flow` makes of `commands` and `after_last`."""

    def __init__(self, commands, *options, after_last=0, catalog=None, cluster=None, user=None):
        folder = new_folder()
        write_flow(folder, commands, after_last)
        command = [program("makeflow"), *options, "flow"]
        super().__init__(command, environment(catalog, cluster), user, folder)


def submit_worker(cluster, manager, *sbatch, host="127.0.0.1", cores=1, variables=(), user=1):
    """One worker job, whose connection comes from `host` if that is an address of this machine."""
    name = program(f"{_PROGRAM_PREFIX[manager.engine]}_worker")
    settings = [f"CATALOG_HOST={NO_CATALOG}", "PATH=/usr/bin:/bin", *variables]
    command = ["exec", "/usr/bin/env", *settings, name, *worker_options(cores), host, manager.port]
    wrapped = shlex.join(map(str, command))
    return cluster.submit("-J", "wqWorker", *sbatch, "--wrap", wrapped, user=user)
