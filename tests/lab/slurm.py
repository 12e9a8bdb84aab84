"""A real Slurm cluster on loopback: every fourth node has four GPUs."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess

from tests.lab import programs, sandbox
from tests.lab.processes import LIFETIME_SECONDS, Process, children, reserve_ports, wait_for

CLIENTS = (
    "sacct sacctmgr salloc sbatch scancel scontrol sdiag sinfo sprio squeue sreport sshare sstat"
)
_UNSENT_MESSAGES = re.compile(r"^Agent (queue size|count): +[1-9]", re.MULTILINE)
_numbers = itertools.count(1)


class Cluster(contextlib.AbstractContextManager):
    """Partitions `cpu` (c1...), `gpu` (g1...) and `all`, on nodes of 128 CPUs.

    `conf`, `database_conf` and `gres_conf` add lines to slurm.conf, slurmdbd.conf and gres.conf;
    in them, `{folder}` is the cluster's folder, which holds the devices dev/gpu0 to dev/gpu3.
    `accounting` starts MariaDB and slurmdbd, and gives user0 to user10 the accounts account0 to
    account10. `zone` is the TZ of the daemons and commands. A program started with `env` reaches
    the cluster.
    """

    def __init__(
        self,
        release="26.05",
        nodes=8,
        conf="",
        accounting=False,
        lifetime=None,
        database_conf="",
        gres_conf="",
        zone=None,
    ):
        self.tree = programs.slurm(release)
        self.release = release
        self.name = f"lab{next(_numbers)}"
        self.folder = sandbox.ROOT / self.name
        self.env = {
            "PATH": f"{self.folder}/bin:{os.environ['PATH']}",
            "SLURM_CONF": f"{self.folder}/slurm.conf",
        } | ({"TZ": zone} if zone else {})
        self.port = reserve_ports(nodes + 10)
        self._lifetime = lifetime or LIFETIME_SECONDS
        self._processes = []
        self._controller = None
        try:
            self._write_files(nodes, accounting)
            added = {"slurm.conf": conf, "slurmdbd.conf": database_conf, "gres.conf": gres_conf}
            for name, lines in added.items():
                self.add_lines(name, lines)
            self._start(accounting)
        except BaseException:
            self.stop()
            raise

    def run(self, *command, user=None, check=True, timeout=120, **options):
        """The output of a Slurm command, run as root or as `user<user>`."""
        command = command if user is None else sandbox.as_user(user, *command)
        done = subprocess.run(
            [str(part) for part in command],
            env=self.env | options.pop("env", {}),
            cwd="/tmp",
            capture_output=True,
            timeout=timeout,
            **options,
        )
        if check and done.returncode:
            raise RuntimeError(f"{command}: {done.stderr.decode(errors='replace')}")
        return done.stdout.decode(errors="replace").strip()

    def submit(self, *options, user=1):
        """Submits a batch job to the user's account, and returns its id."""
        common = ["--parsable", "-o", "/dev/null", "-A", f"account{user}", "-t", "60"]
        return self.run("sbatch", *common, *options, user=user)

    def states(self, *job_ids):
        selection = ["-j", ",".join(job_ids)] if job_ids else []
        return self.run("squeue", "-ah", "-t", "all", "-o", "%T", *selection, check=False).split()

    def wait_state(self, job_id, state, timeout=90):
        wait_for(lambda: set(self.states(job_id)) == {state}, timeout, interval=0.3)

    def requests(self):
        return requests_by_type(self.run("sdiag"))

    def processes(self, pattern):
        """The ids of this cluster's processes whose command line matches."""
        search = ["pgrep", "--ns", self._init, "--nslist", "pid", "--full", pattern]
        return [int(pid) for pid in self.run(*search, check=False).split()]

    def token(self, user="root", lifespan=3600):
        answer = self.run("scontrol", "token", f"username={user}", f"lifespan={lifespan}")
        return answer.removeprefix("SLURM_JWT=")

    def start_inside(self, *command, env=None):
        """Starts one of the tree's daemons beside the others. It ends with the cluster."""
        entry = ["nsenter", f"--target={self._init}", "--mount", "--pid", "--root", "--wd"]
        environment = self.env | {"PATH": "/usr/sbin:/usr/bin"} | (env or {})
        process = Process([*entry, *command], self._lifetime, env=environment)
        self._processes.append(process)
        return process

    def add_lines(self, name, lines):
        """Adds to slurm.conf, slurmdbd.conf or gres.conf. A daemon reads them at its next start."""
        with (self.folder / name).open("a") as file:
            file.write(_unindented(lines.replace("{folder}", str(self.folder))))

    def start_database_daemon(self):
        # Under Debian 13's libmariadb3 (11.8.9, 11.8.10) every query of slurmdbd's is refused.
        connector = programs.slurm("22.05").libraries / "libmariadb.so.3"
        self.database_daemon = self.start_inside("env", f"LD_PRELOAD={connector}", "slurmdbd", "-D")
        wait_for(lambda: self.run("sacctmgr", "-nP", "show", "tres", check=False), interval=0.3)

    def stop_database_daemon(self):
        """Stops slurmdbd. MariaDB keeps running."""
        _signal_daemon(self.database_daemon, signal.SIGTERM)
        self.database_daemon.wait(60)

    def start_controller(self, *options):
        self._controller = self.start_inside("slurmctld", "-D", *options)
        wait_for(lambda: "is UP" in self.run("scontrol", "ping", check=False))

    def stop_controller(self):
        """Stops between launches. The next start takes the partitions' state from slurm.conf.

        A stopping slurmctld drops what it has not sent, and such a job stays RUNNING on no node.
        """
        for partition in self.run("sinfo", "-ah", "-o", "%R").split():
            self.run("scontrol", "update", f"PartitionName={partition}", "State=DOWN")
        for _ in range(2):  # between its queue and its thread, a message is in neither count
            wait_for(lambda: not _UNSENT_MESSAGES.search(self.run("sdiag")))
        self.signal_controller(signal.SIGTERM)
        self._controller.wait(60)

    def signal_controller(self, number):
        _signal_daemon(self._controller, number)

    def signal_node(self, node, number):
        _signal_daemon(self._nodes[node], number)

    def stop(self):
        for process in self._processes:
            process.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __exit__(self, _, error, __):
        try:
            if isinstance(error, Exception):
                error.add_note(self._describe())
        finally:
            self.stop()

    def _describe(self):
        """What a failed test leaves behind, which is gone once the cluster stops."""
        jobs = self.run("squeue", "-a", "-t", "all", "-o", "%i %T %r %N %S", check=False)
        log = (self.folder / "slurmctld.log").read_text(errors="replace")
        return "\n".join([*jobs.splitlines()[:30], *log.splitlines()[-30:]])

    def _write_files(self, nodes, accounting):
        folder, host, port = self.folder, socket.gethostname().split(".")[0], self.port
        for part in ("state", "spool", "dev", "bin"):
            (folder / part).mkdir(parents=True)
        for client in CLIENTS.split():
            script = f'#!/bin/sh\nexec {shlex.join(self.tree.command(client))} "$@"\n'
            _write(folder / "bin" / client, script, 0o755)
        for index in range(4):
            os.mknod(folder / "dev" / f"gpu{index}", 0o20666, os.makedev(1, 3))
        for key in ("munge.key", "jwt.key"):
            _write(folder / key, os.urandom(64).hex(), 0o600)
        gpus = nodes // 4
        cpus = nodes - gpus
        self._node_names = [f"c{n + 1}" for n in range(cpus)] + [f"g{n + 1}" for n in range(gpus)]
        # A large cluster schedules rarely, so that the scheduler stays out of timings.
        pace = 600 if nodes > 16 else 1
        first = port + 10
        where = f"NodeHostname={host} NodeAddr=127.0.0.1"
        shared = f"""
            SlurmUser=root
            AuthType=auth/munge
            AuthInfo=socket={folder}/munge.sock
            AuthAltTypes=auth/jwt
            AuthAltParameters=jwt_key={folder}/jwt.key
        """
        storage = f"""
            AccountingStorageType=accounting_storage/slurmdbd
            AccountingStorageHost=127.0.0.1
            AccountingStoragePort={port + 1}
            AccountingStoragePass={folder}/munge.sock
            AccountingStorageTRES=gres/gpu,gres/gpu:a100
        """
        _write(
            folder / "slurm.conf",
            f"""{shared}
            ClusterName={self.name}
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={port}
            PluginDir={self.tree.libraries}/slurm-wlm
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool/%n
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/spool/%n.pid
            SlurmctldLogFile={folder}/slurmctld.log
            SlurmdLogFile={folder}/spool/%n.log
            MailProg=/bin/true
            MpiDefault=none
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            JobAcctGatherType=jobacct_gather/linux
            JobAcctGatherFrequency=5
            SelectType=select/cons_tres
            SelectTypeParameters=CR_Core_Memory
            SlurmdParameters=config_overrides
            SchedulerParameters=bf_interval={pace},sched_interval={pace},batch_sched_delay=1
            ReturnToService=2
            MaxJobCount=1000000
            MaxArraySize=100001
            DefMemPerCPU=1000
            GresTypes=gpu
            Licenses=matlab:20
            NodeName=DEFAULT Sockets=2 CoresPerSocket=64 ThreadsPerCore=1 RealMemory=512000
            NodeName=c[1-{cpus}] {where} Port=[{first}-{first + cpus - 1}]
            NodeName=g[1-{gpus}] {where} Port=[{first + cpus}-{first + nodes - 1}] Gres=gpu:a100:4
            PartitionName=cpu Nodes=c[1-{cpus}] Default=YES MaxTime=7-0
            PartitionName=gpu Nodes=g[1-{gpus}] MaxTime=7-0
            PartitionName=all Nodes=ALL MaxTime=INFINITE
            {storage if accounting else ""}
            """,
        )
        _write(
            folder / "slurmdbd.conf",
            f"""{shared}
            DbdHost=localhost
            DbdAddr=127.0.0.1
            DbdPort={port + 1}
            PidFile={folder}/slurmdbd.pid
            StorageType=accounting_storage/mysql
            StorageHost=127.0.0.1
            StoragePort={port + 2}
            StorageUser=root
            """,
            0o600,
        )
        gres = f"NodeName=g[1-{gpus}] Name=gpu Type=a100 File={folder}/dev/gpu[0-3]\n"
        _write(folder / "gres.conf", gres)
        # Keeps Slurm away from the machine's cgroups; "disabled" is known from 24.05 on.
        plugin = "disabled" if self.release >= "24" else "cgroup/v1"
        _write(folder / "cgroup.conf", f"CgroupPlugin={plugin}\n")

    def _start(self, accounting):
        # The first process of a PID namespace: when it ends, so does every daemon and job.
        root = self.tree.path
        script = f"""set -e
            mount -t proc proc {root}/proc
            mount -t tmpfs -o mode=1777 tmp {root}/tmp
            for part in dev sys run; do mount --rbind /$part {root}/$part; done
            for file in passwd group hosts; do
                touch {root}/etc/$file; mount --bind /etc/$file {root}/etc/$file
            done
            exec chroot {root} bash -c 'echo ready; sleep infinity & wait'
        """
        holder = Process(
            ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script], self._lifetime
        )
        self._processes.append(holder)
        wait_for(lambda: "ready" in holder.log, timeout=20, interval=0.02)
        self._init = children(holder.pid)[0]
        kinds = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        files = [f"--{option}={self.folder}/munge.{end}" for option, end in kinds.items()]
        self.start_inside("munged", "--foreground", "--force", "--num-threads=4", *files)
        wait_for((self.folder / "munge.sock").exists)
        if accounting:
            self._start_accounting()
        self.start_controller()
        self._nodes = {}
        for node in self._node_names:
            (self.folder / "spool" / node).mkdir()
            self._nodes[node] = self.start_inside("slurmd", "-D", "-N", node)
        wait_for(lambda: self.run("sinfo", "-h", "-p", "all", "-o", "%T") == "idle", 120)

    def _start_accounting(self):
        data = ["--no-defaults", "--user=root", f"--datadir={self.folder}/database"]
        small = ["--innodb-log-file-size=16M"]
        self.start_inside("mariadb-install-db", *data, *small, "--skip-test-db").wait(120)
        address = ["--bind-address=127.0.0.1", f"--port={self.port + 2}"]
        local = [f"--socket={self.folder}/database.sock", "--skip-grant-tables"]
        database = self.start_inside("mariadbd", *data, *small, *address, *local)
        wait_for(lambda: "ready for connections" in database.log)
        self.start_database_daemon()
        add = ("sacctmgr", "-i", "add")
        wait_for(lambda: self.run(*add, "cluster", self.name, check=False), interval=0.5)
        self.run(*add, "account", ",".join(f"account{n}" for n in range(11)))
        for n in range(11):
            self.run(*add, "user", f"user{n}", f"account=account{n}")


def requests_by_type(sdiag):
    """How many requests slurmctld has had, from sdiag's output."""
    rows = re.findall(r"(REQUEST_\w+) *\( *\d+\) count:(\d+)", sdiag)
    return {name: int(count) for name, count in rows}


def _write(path, text, mode=0o644):
    path.write_text(_unindented(text))
    path.chmod(mode)


def _unindented(text):
    return "".join(line.strip() + "\n" for line in text.splitlines())


def _signal_daemon(entered, number):
    os.kill(children(entered.pid)[0], number)
    if number == signal.SIGCONT:
        entered.signal(number)  # nsenter stops itself when its child stops
