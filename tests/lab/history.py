"""Gives a lab cluster a past: ended jobs, written into its own accounting database.

sacct, sreport and slurmrestd read them as they read real jobs. Users are uneven: a few run all the
time, and many only now and then. user7 uses a twentieth of its CPUs, and user11's jobs mostly fail.
"""

import contextlib
import itertools
import random
import tempfile
import time
from dataclasses import dataclass, field

from tests.lab import sandbox
from tests.lab.slurm import Cluster

HOUR, DAY = 3600, 86400
CONF = "FirstJobId=9000000"  # real jobs must not take the ids of the past
ACCOUNTS = 11
PARENTS = {
    "physics": "science",
    "account0": "physics",
    "account1": "physics",
    "account2": "science",
    "account3": "science",
    "account4": "arts",
    "account7": "arts",
}
DAYS_OF_SUMMER_TIME = 12

_COMPLETED, _CANCELLED, _FAILED, _TIMEOUT, _NODE_FAIL, _OUT_OF_MEMORY = 3, 4, 5, 6, 7, 11
_REQUEUED = 0x400
_NO_VALUE, _BATCH_STEP, _NODE_DOWN = 0xFFFFFFFE, -5, 1


@dataclass
class History:
    """The past from `since` to `until`, which is today's midnight in UTC.

    `ids` has the job ids of the rare cases, by the jobs' names.
    """

    since: int
    until: int
    ids: dict = field(default_factory=dict)


@contextlib.contextmanager
def cluster_with_a_past(release="26.05", days=35, jobs_a_day=60, **options):
    """A cluster whose clocks went forward 12 days ago. sreport knows its past too."""
    conf = f"{CONF}\n{options.pop('conf', '')}"
    with Cluster(release, accounting=True, conf=conf, zone=summer_zone(), **options) as cluster:
        cluster.history = write(cluster, days, jobs_a_day)
        roll_up(cluster)
        yield cluster


def summer_zone():
    """A value for TZ that is UTC+1, and UTC+2 from 02:00 on the day `DAYS_OF_SUMMER_TIME` ago."""
    begins, ends = (
        time.gmtime(time.time() + days * DAY).tm_yday - 1 for days in (-DAYS_OF_SUMMER_TIME, 100)
    )
    return f"LAB-1LST,{begins}/2,{ends}/3"


def write(cluster, days, jobs_a_day, users=24, seed=1):
    """Writes the past of a fresh cluster with accounting and `CONF`, and returns its `History`."""
    until = int(time.time()) // DAY * DAY
    history = History(until - days * DAY, until)
    _add_accounts(cluster, users)
    with contextlib.ExitStack() as files:
        writer = _Writer(cluster, files, random.Random(seed))
        writer.ordinary_jobs(history, jobs_a_day, users)
        writer.rare_jobs(history)
        writer.load()
    first_event = "node_name='' order by time_start limit 1"
    sql(
        cluster,
        f"update {cluster.name}_event_table set time_start={history.since} where {first_event}",
    )
    return history


def write_failed_array(cluster, tasks, user, end, output):
    """Writes one array into a fresh cluster in place of a past, and returns its id."""
    with contextlib.ExitStack() as files:
        writer = _Writer(cluster, files, random.Random(1))
        writer.failed_array(tasks, user, end, output)
        writer.load()
    return "1"


def roll_up(cluster):
    """Has slurmdbd work out sreport's tables, up to the last whole hour."""
    moments = (cluster.history.since - DAY, int(time.time()) // HOUR * HOUR)
    span = [time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment)) for moment in moments]
    cluster.run("sacctmgr", "-i", "rollup", *span, env={"TZ": "UTC"}, timeout=600)


def sreport(cluster, start, end):
    """The seconds by account, user and TRES, without zeros. An account's own row has no user."""
    report = ("cluster", "AccountUtilizationByUser", f"start={start}", f"end={end}")
    form = ("--noheader", "--parsable2", "-t", "seconds", "--tres=cpu,gres/gpu")
    printed = cluster.run("sreport", *form, *report, "format=Account,Login,TresName,Used")
    rows = (line.split("|") for line in printed.splitlines())
    return {tuple(key): int(seconds) for *key, seconds in rows if int(seconds)}


def sql(cluster, statement):
    """The rows that a statement gives in the cluster's accounting database."""
    client = [*cluster.tree.command("mariadb"), "--no-defaults", "--local-infile", "-NB"]
    where = [f"--socket={cluster.folder}/database.sock", "slurm_acct_db"]
    rows = cluster.run(*client, *where, input=statement.encode(), timeout=1800)
    return [row.split("\t") for row in rows.splitlines()]


def _add_accounts(cluster, users):
    """User N has the account N modulo 11, and user1 has account2 too."""

    def change(words):
        cluster.run("sacctmgr", "-i", *words.split())

    change("add account science,arts,physics")
    for parent in dict.fromkeys(PARENTS.values()):
        children = ",".join(name for name, above in PARENTS.items() if above == parent)
        change(f"modify account {children} set parent={parent}")
    for account in range(ACCOUNTS):
        if names := [f"user{n}" for n in range(ACCOUNTS + account, users, ACCOUNTS)]:
            change(f"add user {','.join(names)} account=account{account}")
    change("add user user1 account=account2")
    change("add qos long")


class _Writer:
    """Collects rows in one file for each table, because a week can have half a million jobs."""

    def __init__(self, cluster, files, draw):
        self._cluster, self._files, self._draw = cluster, files, draw
        self._tables = {}
        self._numbers = itertools.count(1)
        rows = sql(cluster, f"select user, acct, id_assoc from {cluster.name}_assoc_table")
        self._associations = {(user, account): n for user, account, n in filter(_has_user, rows)}
        self._qos = dict(sql(cluster, "select name, id from qos_table"))
        gpus = sql(cluster, "select id from tres_table where type='gres' and name like 'gpu%'"
                   " and name not in ('gpumem', 'gpuutil')")  # fmt: skip
        self._gpu_ids = [number for (number,) in gpus]
        [[nodes], *_] = sql(cluster, f"select cluster_nodes from {cluster.name}_event_table")
        self._nodes = cluster.run("scontrol", "show", "hostnames", nodes).split()

    def ordinary_jobs(self, history, jobs_a_day, users):
        draw = self._draw
        nodes = {kind: [node for node in self._nodes if node[0] == kind] for kind in "cg"}
        # The cluster is never overfull.
        mean_seconds = min(4 * HOUR, 0.3 * 128 * len(self._nodes) * DAY / (jobs_a_day * 6))
        gpu_share = max(0.01, 5 / jobs_a_day)
        for number in range((history.until - history.since) // DAY * jobs_a_day):
            user = min(users, int(draw.paretovariate(0.45))) - 1
            gpus = int(draw.random() < gpu_share)
            start = history.since + number * DAY // jobs_a_day
            seconds = 1 + min(int(draw.expovariate(1 / mean_seconds)), 86000)
            weights = (1, 0, 8, 0, 0) if user == 11 else (85, 4, 7, 2, 2)
            states = (_COMPLETED, _CANCELLED, _FAILED, _TIMEOUT, _OUT_OF_MEMORY)
            self._run(
                f"study{number % 7}",
                user,
                start,
                min(start + seconds, history.until - 1),
                state=draw.choices(states, weights)[0],
                node=draw.choice(nodes["g" if gpus else "c"]),
                cpus=draw.choice((1, 1, 2, 4, 8, 20)),
                gpus=gpus,
                account="account2" if user == 1 and number % 3 == 0 else None,
                qos="long" if seconds > 8 * HOUR else "normal",
                wait=int(draw.expovariate(1 / (HOUR if gpus else 300))),
            )

    def rare_jobs(self, history):
        """What a report of a range can get wrong. All but the first two are in the last day."""
        until, ids = history.until, history.ids
        night = until - DAY + 2 * HOUR

        def add(name, *arguments, **options):
            ids[name] = str(self._run(name, *arguments, **options)["id_job"])
            return int(ids[name])

        # It crosses both ends of any shorter range, and the change of the clocks.
        add(
            "whole-time", 2, history.since + 600, until - 600, cpus=3, node="g1", gpus=1, qos="long"
        )
        add(
            "six-days",
            3,
            max(history.since, until - 9 * DAY),
            until - HOUR - 7,
            cpus=16,
            qos="long",
        )
        first = add("requeued", 4, night, night + 1000, state=_REQUEUED, cpus=8)
        add("requeued", 4, night + 2000, night + 5000, cpus=8, id_job=first)
        add("node-failure", 5, night, night + HOUR, state=_NODE_FAIL, node="c5", cpus=4)
        outage = {"node_name": "c5", "time_start": night + HOUR, "time_end": night + 3 * HOUR}
        why = {"reason": "Not responding", "reason_uid": 0, "state": _NODE_DOWN, "tres": "1=128"}
        self._add("event", outage | why)
        add("never-started", 5, 0, night + 900, state=_CANCELLED, submit=night)
        add("=1+1", 6, night, night + 700, state=_FAILED)
        paused = self._run("suspended", 6, night, night + 4 * HOUR, cpus=10, time_suspended=HOUR)
        ids["suspended"] = str(paused["id_job"])
        pause = {"time_start": night + HOUR, "time_end": night + 2 * HOUR}
        self._add("suspend", {key: paused[key] for key in ("job_db_inx", "id_assoc")} | pause)
        array = add("sweep", 8, night, night + 600, task=0)
        for task in range(1, 20):
            state = _FAILED if task % 5 == 0 else _COMPLETED
            self._run("sweep", 8, night, night + 600 + task, state=state, array=array, task=task)

    def failed_array(self, tasks, user, end, output):
        for task in range(tasks):
            self._run(
                "sweep", user, end - 600, end, state=_FAILED, array=1, task=task, std_out=output
            )

    def load(self):
        for table, (file, columns) in self._tables.items():
            file.flush()
            into = f"{self._cluster.name}_{table}_table (`{'`,`'.join(columns)}`)"
            sql(self._cluster, f"load data local infile '{file.name}' into table {into}")

    def _run(
        self, name, user, start, end, *, state=_COMPLETED, node="c1", cpus=1, gpus=0, account=None,
        qos="normal", wait=60, submit=None, array=None, task=None, **columns,
    ):  # fmt: skip
        """Adds one run of a job, with a batch step if it started, and returns the job's row."""
        draw, number = self._draw, next(self._numbers)
        account = account or f"account{user % ACCOUNTS}"
        seconds, submit = end - start if start else 0, submit or start - wait
        codes = {_FAILED: draw.choice((1, 1, 2, 127, 139)) << 8, _OUT_OF_MEMORY: 253}
        asked = f"1={cpus},2={cpus * 1000},4=1,5={cpus}"
        asked += "".join(f",{tres}={gpus}" for tres in self._gpu_ids if gpus)
        both = {
            "job_db_inx": number,
            "exit_code": codes.get(state, 0),
            "state": state,
            "time_start": start,
            "time_end": end,
            "time_suspended": columns.pop("time_suspended", 0),
            "nodelist": node if start else "None assigned",
            "nodes_alloc": int(start > 0),
            "node_inx": self._nodes.index(node) if start else "",
            "tres_alloc": asked if start else "",
        }
        uid = sandbox.FIRST_UID + user
        job = dict(
            both, id_job=number, job_name=name, account=account, id_user=uid, id_group=sandbox.GID,
            id_assoc=self._associations[f"user{user}", account], id_qos=self._qos[qos], id_resv=0,
            id_wckey=0, het_job_id=0, het_job_offset=_NO_VALUE, state_reason_prev=0, priority=1,
            id_array_job=0 if task is None else array or number,
            id_array_task=_NO_VALUE if task is None else task,
            partition="gpu" if gpus else "cpu", cpus_req=cpus, mem_req=cpus * 1000, tres_req=asked,
            timelimit=max(1, seconds // 60) * (1 if state == _TIMEOUT else draw.choice((2, 4, 20))),
            time_submit=submit, time_eligible=submit, mod_time=end, work_dir="/tmp",
            kill_requid=uid if state == _CANCELLED else _NO_VALUE,
        ) | columns  # fmt: skip
        self._add("job", job)
        if start:
            busy = 0.05 if user == 7 else draw.uniform(0.6, 1)
            used = int((seconds - both["time_suspended"]) * cpus * busy)
            full = 1 if state == _OUT_OF_MEMORY else draw.uniform(0.1, 0.8)
            usage = f"1={used * 1000},2={int(cpus * 1000 * 2**20 * full)}"
            step = dict(both, id_step=_BATCH_STEP, step_name="batch", task_cnt=1, user_sec=used)
            step |= {f"tres_usage_in_{kind}": usage for kind in ("max", "ave", "tot")}
            if state in (_CANCELLED, _TIMEOUT, _NODE_FAIL, _REQUEUED):
                step.update(state=_CANCELLED, exit_code=15)
            self._add("step", step)
        return job

    def _add(self, table, row):
        if table not in self._tables:
            file = tempfile.NamedTemporaryFile("w")  # noqa: SIM115 - closed with `_files`
            self._tables[table] = self._files.enter_context(file), list(row)
        print(*row.values(), sep="\t", file=self._tables[table][0])


def _has_user(row):
    return len(row) == 3 and row[0]
