"""The stand-in's state, and the faults that a test can give its commands."""

import contextlib
import copy
import itertools
import os
import re
import shutil
import tempfile
from pathlib import Path

from tests.lab.sandbox import REPOSITORY
from tests.support.stand_in import accounting, queue, records
from tests.support.stand_in.calls import Reply, Server
from tests.support.stand_in.clock import Clock

_RECORDED = REPOSITORY / "exporter/demo/slurm/cluster"
_RECORDED_FILES = {
    "partition": "partitions.txt",
    "license": "licenses.txt",
    "reservation": "reservations.txt",
    "assoc_mgr": "limits.txt",
    "sdiag": "sdiag.txt",
}
_SHARE_COLUMNS = (
    "Account,User,Partition,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS"
)
_PROGRAMS = {
    "squeue": queue.squeue,
    "scontrol": queue.scontrol,
    "sacct": accounting.sacct,
    "sacctmgr": accounting.sacctmgr,
    "sstat": accounting.sstat,
    "sshare": accounting.sshare,
    "sdiag": lambda slurm, _: re.sub(
        r"(output at .*\()\d+", rf"\g<1>{slurm.clock.now()}", slurm.texts["sdiag"]
    ),
}


class StandIn(contextlib.AbstractContextManager):
    """A cluster with accounting, six CPU nodes, two GPU nodes and no jobs.

    A test changes these at any time, and the next command shows the change:

    - `jobs`: the controller's Job records by id. `accounting`: the ended runs that sacct lists,
      beside the unfinished jobs.
    - `nodes`, `config` (slurm.conf) and `database_config` (slurmdbd.conf): fields by Slurm's names.
    - `texts`: the output for partition, license, reservation, assoc_mgr and sdiag.
    - `tables`: rows for sshare ("share") and for `sacctmgr show KIND`.
    - `operators`: the users from whom PrivateData hides no job. It hides nothing but jobs here.

    Set `account` (root, slurm or user<number>) before the exporter starts. A `pattern` is a program
    and the beginnings of some of its arguments, such as "scontrol node" or "sacct --jobs".
    """

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="stand-in-"))
        self.folder.chmod(0o755)
        self.clock = Clock(self.folder)
        self.account, self.operators = "slurm", set()
        self.jobs, self.accounting, self.nodes = {}, [], {}
        self.config = {
            "AccountingStorageEnforce": "associations,limits,qos",
            "AccountingStorageTRES": "cpu,mem,energy,node,billing,fs/disk,vmem,pages,gres/gpu",
            "AccountingStorageType": "accounting_storage/slurmdbd",
            "ClusterName": "lab1",
            "JobAcctGatherFrequency": "30",
            "JobAcctGatherParams": "(null)",
            "JobAcctGatherType": "jobacct_gather/linux",
            "MinJobAge": "300 sec",
            "PriorityType": "priority/multifactor",
            "PrivateData": "none",
            "SlurmUser": "slurm(64030)",
            "SlurmctldHost[0]": "head",
            "SlurmctldParameters": "(null)",
            "SLURM_VERSION": "26.05.3",
        }
        self.database_config = {"PrivateData": "none", "SlurmUser": "slurm(64030)"}
        self.texts = {key: (_RECORDED / name).read_text() for key, name in _RECORDED_FILES.items()}
        shares = (_RECORDED / "sshare.txt").read_text().splitlines()
        columns = _SHARE_COLUMNS.split(",")
        self.tables = {"share": [dict(zip(columns, r.split("|"), strict=True)) for r in shares]}
        for number in range(1, 7):
            self.add_node(f"c{number}")
        for name in ("g1", "g2"):
            tres = "cpu=128,mem=500G,billing=128,gres/gpu=4"
            used = "gpu:a100:0(IDX:N/A)"
            self.add_node(
                name, Gres="gpu:a100:4", GresUsed=used, Partitions="gpu,all", CfgTRES=tres
            )
        self._ids = itertools.count(1)
        self._calls, self._rules, self._errors = [], {}, []
        self._server = Server(self.folder, _PROGRAMS, self._answer)

    @property
    def env(self):
        return {"PATH": str(self.folder), "STAND_IN_ACCOUNT": self.account} | self.clock.env

    def add_node(self, name, **fields):
        self.nodes[name] = records.node(name, **fields)
        return self.nodes[name]

    def add_job(self, state="RUNNING", **attributes):
        """A Job that is submitted now and, unless it is PENDING, starts now."""
        start = attributes.get("start") or self.clock.now()
        submit = attributes.get("submit", start)
        times = {
            "submit": submit,
            "eligible": submit,
            "start": None if state == "PENDING" else start,
        }
        job = records.Job(**{"id": next(self._ids), "state": state} | times | attributes)
        self.jobs[job.id] = job
        return job

    def start_job(self, job):
        job.state, job.reason, job.start = "RUNNING", "None", self.clock.now()

    def end_job(self, job, state="COMPLETED", accounted=True, **attributes):
        """squeue lists it until `purge`. Returns the run, which a test may account for later."""
        vars(job).update({"state": state, "end": self.clock.now()} | attributes)
        run = copy.copy(job)
        if accounted:
            self.accounting.append(run)
        return run

    def requeue_job(self, job, state="REQUEUED"):
        """Accounts for the run with this state, and lets the job wait again."""
        self.end_job(job, state)
        job.state, job.start, job.end, job.steps = "PENDING", None, None, []
        job.submit = job.eligible = self.clock.now()
        job.restarts += 1

    def purge(self):
        """The controller forgets the ended jobs, as it does after MinJobAge."""
        self.jobs = {job.id: job for job in self.jobs.values() if not job.end}

    def calls(self, pattern=None):
        return [call for call in self._calls if pattern is None or call.matches(pattern)]

    def answer(self, pattern, reply):
        """`reply` is text, a Reply, or a function that makes either from the Call.

        The latest rule that matches is used. A function that returns None leaves the call to the
        state, and it may build on `usual(call)`.
        """
        self._rules.pop(pattern, None)
        self._rules[pattern] = reply

    def fail(self, pattern, stderr="error", status=1):
        self.answer(pattern, Reply("", stderr + "\n", status))

    def hang(self, pattern):
        """A call waits until it is killed, or until `restore` lets it answer as usual."""

        def wait(call):
            while self._rules.get(pattern) is wait and not call.caller_left(timeout=0.02):
                pass

        self.answer(pattern, wait)

    def flood(self, pattern, text="x" * 79 + "\n"):
        """A call prints the text again and again, without end."""
        block = (text * ((1 << 16) // len(text) + 1)).encode()
        self.answer(pattern, lambda _: Reply(itertools.repeat(block)))

    def restore(self, pattern=None):
        """Removes the rule of this pattern, or every rule."""
        self._rules = {key: rule for key, rule in self._rules.items() if pattern not in (key, None)}

    def usual(self, call):
        """The answer that follows from the state."""
        if call.has("--version", "-V"):
            return f"slurm {self.config['SLURM_VERSION']}\n"
        return _PROGRAMS[call.program](self, call)

    def caller(self, call):
        return self.account if call.uid == os.geteuid() else "nobody"

    def visible(self, call, jobs, config):
        user = self.caller(call)
        if "jobs" not in config["PrivateData"] or user in {"root", "slurm", *self.operators}:
            return jobs
        return [job for job in jobs if job.user == user]

    def _answer(self, call):
        call.time = self.clock.now()
        self._calls.append(call)
        rules = [rule for pattern, rule in list(self._rules.items()) if call.matches(pattern)]
        try:
            reply = rules[-1] if rules else None
            reply = reply(call) if callable(reply) else reply
            reply = self.usual(call) if reply is None else reply
        except Exception as error:
            self._errors.append(error)
            return Reply("", f"the stand-in cannot answer: {error!r}\n", 1)
        return reply if isinstance(reply, Reply) else Reply(reply)

    def __exit__(self, *_):
        self.restore()
        self._server.stop()
        shutil.rmtree(self.folder)
        if self._errors:
            raise ExceptionGroup("the stand-in could not answer some calls", self._errors)
