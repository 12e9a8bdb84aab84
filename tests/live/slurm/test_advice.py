"""Why jobs ended and what to request next time. Each piece of advice is followed, and works."""

import json
import re
import socket

import pytest

from tests.lab import history, sandbox
from tests.lab.exporter import Exporter, run
from tests.lab.processes import reserve_ports, wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

CONF = """
    MinJobAge=3600
    InactiveLimit=5
    AccountingStorageEnforce=limits
    JobAcctGatherParams=OverMemoryKill
    JobAcctGatherFrequency=1
    PriorityType=priority/multifactor
    PreemptType=preempt/partition_prio
    PreemptMode=CANCEL
    Prolog={folder}/../prolog
    PartitionName=urgent Nodes=c3 PriorityTier=10
    PartitionName=short Nodes=c1 MaxTime=3
    PartitionName=threads Nodes=t1
"""
SECRET = "s3cret-of-the-output"
# In Slurm 22.05, accounting can lose the start and the steps of a job that ends at once.
SETTLE = "sleep 2"
ERRORS = f"""{SETTLE}; case $((SLURM_ARRAY_TASK_ID % 4)) in
    0) /usr/bin/python3 -c "raise ValueError('{SECRET} in row $SLURM_ARRAY_TASK_ID')";;
    1) no-such-program;;
    2) echo "CUDA out of memory. Tried to allocate $RANDOM MiB" >&2; exit 1;;
    3) echo "cp: /data/$SLURM_ARRAY_TASK_ID: Disk quota exceeded"; exit 1;;
esac"""


def hold(mebibytes, seconds=12):
    code = f"import time; m = b'x' * ({mebibytes} << 20); time.sleep({seconds})"
    return f'/usr/bin/python3 -c "{code}"'


# It works only with a limit above 2 minutes. Slurm warns it at its first check, within 30 seconds.
NEEDS_TIME = '[ "$(squeue -hj $SLURM_JOB_ID -o %l)" != 2:00 ] || sleep 300'
STEP_NEEDS_TIME = "squeue -hs -j $SLURM_JOB_ID -o %l | grep -qx 1:00 || exit 0; sleep 300"
LONG_WITH_MANY_CPUS = "$((SLURM_CPUS_PER_TASK > 1 ? 3000 : 3))"
# By name: the script's options and its body.
JOBS = {
    "oom": ("--mem=100M", hold(150, 6)),
    "oom-per-cpu": ("--mem-per-cpu=50M --cpus-per-task=2", hold(150, 6)),
    "oom-per-gpu": ("--partition=gpu --gpus=2 --mem-per-gpu=50M", hold(150, 6)),
    "default-memory": ("--cpus-per-task=16 --time=24:00:00", hold(300)),
    "per-cpu": ("--cpus-per-task=16 --mem-per-cpu=20M", hold(100)),
    "tasks": ("--ntasks=2 --cpus-per-task=8 --mem=64G", f"srun {hold(20)}"),
    "exclusive": ("--exclusive --nodelist=c5", hold(20)),
    "one-thread": ("--partition=threads --hint=nomultithread --cpus-per-task=1", hold(20)),
    "sweep": ("--array=1-3 --mem=32G --time=10:00:00", hold("$SLURM_ARRAY_TASK_ID * 100")),
    "warned": ("--partition=short --time=2 --signal=B:USR1@120", NEEDS_TIME),
    "reserved": (
        "--reservation=course --time=24:00:00",
        '[ -z "$SLURM_JOB_RESERVATION" ] || sleep 300',
    ),
    "budget": ("--account=account2 --time=24:00:00", "sleep 300"),
    "preempted": ("--exclusive --requeue --nodelist=c3", "sleep 300"),
    "prolog": ("--no-requeue --nodelist=c4 --account=account7", "true"),
    "traceback": ("--output=%x-%5j.out --error=%u-%j.err", ERRORS),
    "errors": ("--array=1-8", ERRORS),
    "running": ("--mem=200G --cpus-per-task=8 --nodelist=c6", hold(100, LONG_WITH_MANY_CPUS)),
    "step": ("", f"srun --time=1 sh -c '{STEP_NEEDS_TIME}'"),
    "idle-gpus": ("--partition=gpu --gres=gpu:a100:1 --cpus-per-gpu=2 --mem-per-gpu=8G", hold(20)),
    "kept-open": ("", "until [ -e go-on ]; do sleep 1; done"),
    "cancelled": ("", "sleep 3000"),
}
USERS = {"budget": 2, "prolog": 7}


class Lab:
    def __init__(self, cluster):
        self.cluster, self.ids, self.folder = cluster, {}, cluster.folder / "work"
        self.folder.mkdir()
        self.folder.chmod(0o777)

    def submit(self, name, options, body):
        """The options go into the script, where a second memory option makes sbatch refuse it."""
        lines = "".join(f"#SBATCH {each}\n" for each in options)
        script = f"#!/bin/bash\n#SBATCH --time=30\n{lines}{body}\n"
        command = ("sbatch", "--parsable", "-J", name, "-D", self.folder)
        return self.cluster.run(*command, input=script.encode(), user=USERS.get(name, 1))

    def ended(self, job):
        def states():
            found = set(self.cluster.run("sacct", "-nP", "-o", "State", "-j", job).splitlines())
            is_listed = {"PENDING", "RUNNING", "COMPLETING"} & set(self.cluster.states(job))
            return not is_listed and found.isdisjoint({"PENDING", "RUNNING"}) and found

        return wait_for(states, timeout=150, interval=0.5)

    def report(self, name, *flags):
        if name != "running":
            self.ended(self.ids[name])
        asked = ("job", self.ids[name], "--json", *flags)
        done = run(*asked, env=self.cluster.env, user=None if flags else USERS.get(name, 1))
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    def follow(self, name, report):
        """Submits the job again with the report's lines in place of its own options."""
        options, body = JOBS[name]
        lines = report["next_request"]["lines"]
        removed = re.findall(r"--[\w-]+", " ".join(each for each in lines if "Remove" in each))
        kept = [each for each in options.split() if each.partition("=")[0] not in removed]
        added = [each.removeprefix("#SBATCH ") for each in lines if each.startswith("#SBATCH ")]
        return self.submit(name, [*kept, *added], body)


@pytest.fixture(scope="module", params=["26.05", "22.05"])
def lab(request):
    where = f"NodeHostname={socket.gethostname().split('.')[0]} NodeAddr=127.0.0.1"
    node = (
        f"NodeName=t1 {where} Port={reserve_ports(1)} Sockets=1 CoresPerSocket=4 ThreadsPerCore=2"
    )
    prolog = sandbox.ROOT / "prolog"
    prolog.write_text('#!/bin/sh\n[ "$SLURM_JOB_USER$SLURMD_NODENAME" != user7c4 ]\n')
    prolog.chmod(0o755)
    with ThreadsCluster(request.param, conf=f"{node}\n{CONF}", accounting=True) as cluster:
        lab, ids = Lab(cluster), {}
        cluster.run("sacctmgr", "-i", "add", "user", "user2", "account=account3")
        course = ("reservationname=course", "starttime=now", "duration=2-0", "nodes=c2")
        cluster.run("scontrol", "create", "reservation", *course, "users=user1")
        for name, (options, body) in JOBS.items():
            ids[name] = lab.submit(name, options.split(), body)
        # Its salloc dies without a word, as when a laptop's connection is lost.
        lost = ("salloc", "-J", "inactive", "-t", "30", "sh", "-c", "kill -9 $PPID")
        cluster.run(*lost, user=1, check=False)
        ids["inactive"] = cluster.run("squeue", "-ht", "all", "-n", "inactive", "-o", "%i")
        after = [f"--dependency=afterok:{ids['traceback']}", "--kill-on-invalid-dep=yes"]
        ids["dependent"] = lab.submit("dependent", after, "true")
        with pytest.raises(RuntimeError, match="not available"):
            lab.submit("rejected", ["--mem=600G"], "true")
        ids["rejected"] = cluster.run("squeue", "-ht", "all", "-n", "rejected", "-o", "%i")
        for name in ("reserved", "budget", "preempted", "cancelled"):
            wait_for((lab.folder / f"slurm-{ids[name]}.out").exists)
        cluster.run("scontrol", "update", "reservationname=course", "endtime=now+2")
        cluster.run("sacctmgr", "-i", "modify", "account", "account2", "set", "GrpTRESMins=cpu=0")
        cluster.run("scontrol", "update", f"jobid={ids['cancelled']}", "AdminComment=too much IO")
        cluster.run("scancel", ids["cancelled"])
        cluster.submit("-p", "urgent", "--exclusive", "--wrap", "true")
        lab.ids = ids
        yield lab


class ThreadsCluster(Cluster):
    """With the node t1, whose cores have two threads."""

    def _write_files(self, *arguments):
        super()._write_files(*arguments)
        self._node_names.append("t1")


LINES = {
    "oom": ["#SBATCH --mem=256M"],
    "oom-per-cpu": ["#SBATCH --mem-per-cpu=128M"],
    "oom-per-gpu": ["#SBATCH --mem-per-gpu=128M"],
    "default-memory": [
        "#SBATCH --cpus-per-task=1",
        "#SBATCH --mem-per-cpu=512M",
        "#SBATCH --time=0:10:00",
    ],
    "per-cpu": ["#SBATCH --cpus-per-task=1", "#SBATCH --mem-per-cpu=320M"],
    "tasks": ["#SBATCH --cpus-per-task=1", "#SBATCH --mem=256M"],
    "exclusive": [
        "#SBATCH --cpus-per-task=1",
        "# Remove --exclusive, or use a partition whose nodes are shared.",
        "#SBATCH --mem-per-cpu=256M",
    ],
    "sweep": ["#SBATCH --mem=512M", "#SBATCH --time=0:10:00"],
    "warned": ["#SBATCH --time=0:03:00"],  # twice its limit is more than the partition allows
}


def test_each_piece_of_advice_is_accepted_and_the_job_then_succeeds(lab):
    def advised(name):
        """Accounting has a step's use a moment after the job's end."""
        return (report := lab.report(name))["next_request"]["lines"] and report

    reports = {name: wait_for(lambda name=name: advised(name), timeout=150) for name in LINES}
    assert {name: each["next_request"]["lines"] for name, each in reports.items()} == LINES
    again = {name: lab.follow(name, each) for name, each in reports.items()}
    (line,) = lab.report("rejected")["next_request"]["lines"][:1]
    assert line == "#SBATCH --mem=500G"
    again["rejected"] = lab.submit("rejected", [line.split()[1]], SETTLE)
    assert "without --reservation" in lab.report("reserved")["next_step"]
    again["reserved"] = lab.submit("reserved", [], f"{SETTLE}; {JOBS['reserved'][1]}")
    assert lab.report("prolog")["next_step"].startswith("Submit it again")
    again["prolog"] = lab.submit("prolog", ["--no-requeue"], SETTLE)
    assert "another account" in lab.report("budget")["next_step"]
    again["budget"] = lab.submit("budget", ["--account=account3"], SETTLE)
    assert "without preemption" in lab.report("preempted")["next_step"]
    again["preempted"] = lab.submit("preempted", ["--partition=urgent", "--exclusive"], SETTLE)
    assert {name: lab.ended(job) for name, job in again.items()} == {
        name: {"COMPLETED"} for name in again
    }


ENDINGS = {
    "rejected": ("rejected", "600 GiB of memory, and the partition cpu has at most 500 GiB"),
    "reserved": ("reservation_ended", "did not reach its time limit"),
    "budget": ("budget_spent", "GrpTRESMins of account account2"),
    "warned": ("time_limit", "signal 10 (SIGUSR1)"),
    "preempted": ("preempted", "to make room"),
    "prolog": ("prolog_failed", "Prolog failed on c4"),
    "dependent": ("dependency_failed", "could never be satisfied"),
    "cancelled": ("cancelled_by_admin", "root, who is not its owner"),
    "oom": ("out_of_memory", "It had 100 MiB"),
}


def check_endings(lab, *flags, endings=ENDINGS):
    exits = {}
    for name, (cause, words) in endings.items():
        report = lab.report(name, *flags)
        assert report["cause"] == cause, (name, flags, report["verdict"], report["job"])
        assert words in f"{report['verdict']} {report['evidence']}"
        assert "--requeue" not in (report["next_step"] or "")
        exits[name] = report["job"]["exit"]
    for name in ("cancelled", "reserved"):  # the shell or its program gets the signal first
        assert exits[name] in ({"code": 0, "signal": 15}, {"code": 143, "signal": 0})
    assert exits["rejected"] is None
    assert lab.report("cancelled", *flags)["job"]["admin_comment"] == "too much IO"


def check_errors(lab, *flags):
    errors = {each["task_ids"]: each["error"] for each in lab.report("errors", *flags)["errors"]}
    assert errors.keys() == {"4,8", "1,5", "2,6", "3,7"}
    assert errors["4,8"].startswith(f"ValueError: {SECRET}")
    assert errors["1,5"].endswith("no-such-program: command not found")


def test_why_each_job_ended(lab):
    check_endings(lab)


def test_the_error_is_quoted_by_the_command_and_by_no_server(lab):
    job, report = lab.ids["traceback"], lab.report("traceback")
    assert f'Its output says: "ValueError: {SECRET}' in report["evidence"]
    assert report["stderr"]["path"] == f"{lab.folder}/user1-{job}.err"
    assert report["stdout"]["path"] == f"{lab.folder}/traceback-{job:0>5}.out"
    assert report["stdout"]["note"] == "Its output is empty."
    check_errors(lab)
    flags = ("--slurm.publish-private", "--log.level=debug")
    with Exporter(*flags, env=lab.cluster.env) as served:
        ids = (job, lab.ids["errors"], lab.ids["cancelled"])
        paths = ["/", "/metrics", *(f"{at}{id}" for id in ids for at in ("/job/", "/probe?job="))]
        shown = "".join(served.get(path)[2].decode() for path in paths)
        assert "exited with code 1" in shown
        assert "--mem-per-cpu=128M" in served.get(f"/job/{lab.ids['oom-per-cpu']}")[2].decode()
        for private in (SECRET, str(lab.folder), "too much IO"):
            assert private not in shown + served.log


def test_a_running_job_gets_advice(lab):
    lines = wait_for(lambda: lab.report("running")["next_request"]["lines"], interval=1)
    assert lines == ["#SBATCH --cpus-per-task=1", "#SBATCH --mem=256M"]
    assert lab.ended(lab.follow("running", lab.report("running"))) == {"COMPLETED"}


def test_work_that_is_submitted_with_sbatch_outlives_its_connection(lab):
    report = lab.report("inactive")
    assert (report["cause"], "with sbatch" in report["next_step"]) == ("inactive", True)
    (lab.folder / "go-on").touch()  # this job began earlier, and no client has answered for it
    assert lab.ended(lab.ids["kept-open"]) == {"COMPLETED"}


def test_every_view_tells_the_same_cause_of_a_job_that_was_stopped_early(lab):
    causes = {"reserved": "reservation_ended", "budget": "budget_spent", "inactive": "inactive"}
    assert {name: lab.report(name)["cause"] for name in causes} == causes
    for command in (["status"], ["jobs", "--user=user1", "--user=user2"]):
        findings = json.loads(run(*command, "--json", env=lab.cluster.env).stdout)["findings"]
        assert {each["cause"] for each in findings} >= {*causes.values()}, command

    def series(got):
        return {
            name: "".join(got.labels("slurm_job_cause_info", "cause", job_id=lab.ids[name]))
            for name in causes
        }

    # Runs that ended before the server began come with its second reading of accounting.
    flags = ("--slurm.publish-private", "--refresh.min-interval=1s")
    with Exporter(*flags, env=lab.cluster.env) as served:
        served.scrape_until(lambda got: series(got) == causes)


def test_a_job_that_left_its_gpus_idle_runs_without_them(lab):
    """The lab has no GPU to measure, so the figure of an idle one is put into accounting."""
    cluster, job = lab.cluster, lab.ids["idle-gpus"]
    if cluster.release < "23.02":
        pytest.skip("this Slurm does not measure GPUs")
    lab.ended(job)
    [[gpu_use]] = history.sql(cluster, "select id from tres_table where name='gpuutil'")
    history.sql(
        cluster,
        f"update {cluster.name}_step_table join {cluster.name}_job_table using (job_db_inx) "
        f"set tres_usage_in_tot=concat(tres_usage_in_tot, ',{gpu_use}=0') where id_job={job}",
    )
    report = lab.report("idle-gpus")
    assert (report["cause"], "remove --gres" in report["next_step"]) == ("idle_gpus", True)
    lines = [each.split()[1] for each in report["next_request"]["lines"] if "#SBATCH" in each]
    assert lines == ["--mem=256M"]
    again = lab.submit("idle-gpus", ["--cpus-per-task=2", *lines], hold(20, 3))
    assert lab.ended(again) == {"COMPLETED"}


def test_the_second_thread_of_a_core_is_no_waste(lab):
    report = lab.report("one-thread")
    (cpus,) = (each for each in report["use"] if each["resource"] == "cpus")
    assert (report["job"]["cpus"], cpus["requested"]) == (2, 1)
    assert cpus["share"] == pytest.approx(cpus["used"])


def test_a_step_succeeds_without_its_own_time_limit(lab):
    """Late among the tests, because the shortest limit is a minute."""
    report, body = lab.report("step"), JOBS["step"][1]
    assert (report["cause"], report["next_request"]["lines"]) == ("step_time_limit", [])
    assert "remove the --time of that srun" in report["next_step"]
    again = lab.submit("step", [], f"{SETTLE}; {body.replace('--time=1 ', '')}")
    assert lab.ended(again) == {"COMPLETED"}


def test_the_answers_stay_when_the_controller_has_forgotten(lab):
    """The last test, because it makes the controller forget."""
    cluster = lab.cluster
    ways = [(), Rest(cluster).flags] if cluster.release >= "23.11" else [()]
    for flags in ways[1:]:
        check_errors(lab, *flags)
    cluster.add_lines("slurm.conf", "MinJobAge=2")
    cluster.run("scontrol", "reconfigure")
    wait_for(lambda: cluster.states() == ["RUNNING"], timeout=120, interval=0.5)
    # When slurmctld 26.05 starts again, it overwrites who cancelled the jobs that it lists.
    lost = {"cancelled": (None, "It was cancelled")} if cluster.release == "26.05" else {}
    for flags in ways:
        unnamed = {"budget": ("budget_spent", "a budget of")} if flags else {}  # it has no limits
        check_endings(lab, *flags, endings=ENDINGS | lost | unnamed)
        check_errors(lab, *flags)
    again = [lab.follow(name, lab.report(name)) for name in ("oom-per-cpu", "tasks")]
    assert [lab.ended(job) for job in again] == [{"COMPLETED"}] * 2
