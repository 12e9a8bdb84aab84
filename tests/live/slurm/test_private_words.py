"""Each word of PrivateData alone: nothing is served that Slurm hides from an ordinary user."""

import re
import time

import pytest

from tests.lab.exporter import Exporter, once, run
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

CONF = """
    PriorityType=priority/multifactor
    AccountingStorageEnforce=limits,qos
    PartitionName=secretpartition Nodes=c2
    JobAcctGatherFrequency=1
    MinJobAge=3600
"""
ORDINARY = 3
SECRETS = ("user7", "account7", "secretjob", "secretreason", "secretpartition", "user9", "account9")
# What a user would ask, and the metrics that show the same records.
QUESTIONS = {
    "scontrol -a -d show job": ("slurm_job", "slurm_queue_", "slurm_ended_", "slurm_sampled_"),
    "scontrol -a -d show node": ("slurm_node_state", "slurm_node_reason", "slurm_node_capacity"),
    "scontrol -a show partition": ("slurm_partition_state", "slurm_partition_capacity"),
    "scontrol show reservation": ("slurm_reserved_",),
    "scontrol show assoc_mgr": ("slurm_limit_",),
    "sshare -aP": ("slurm_share_",),
    "sdiag": ("slurm_controller_",),
    "sacct -aP -S now-1hour -o JobID,JobName,User,Account": ("slurm_accounted_",),
}
NAMING = ("user", "account", "name", "reservation", "parent")
WORDS = ("accounts", "events", "jobs", "nodes", "partitions", "reservations", "usage", "users")
FLAGS = ("--refresh.min-interval=0s", "--slurm.new-counter-hold=0s")


@pytest.fixture(scope="module")
def cluster():
    """user7 has a job and a reservation; user9 has only a limit."""
    with Cluster("26.05", nodes=4, accounting=True, conf=CONF) as cluster:
        for change in ("user user9 set MaxJobs=3", "account account9 set GrpJobs=7"):
            cluster.run("sacctmgr", "-i", "modify", *change.split())
        wait_for(lambda: "GrpJobs=7(" in cluster.run("scontrol", "show", "assoc_mgr"))
        job = cluster.submit("-J", "secretjob", "-w", "c1", "--wrap", "sleep 3000", user=7)
        cluster.wait_state(job, "RUNNING")
        cluster.started = time.time()
        window = ("StartTime=now", "Duration=600", "Nodes=c2", "Users=user7")
        cluster.run("scontrol", "create", "reservation", *window)  # Slurm names it after the user
        cluster.run("scontrol", "update", "nodename=c3", "state=drain", "reason=secretreason")
        yield cluster


def make_private(cluster, controller="", database=""):
    def rewrite(name, word):
        path = cluster.folder / name
        old = path.read_text()
        new = re.sub(r"PrivateData=.*\n", "", old) + (f"PrivateData={word}\n" if word else "")
        path.write_text(new)
        return new != old

    if rewrite("slurmdbd.conf", database):
        cluster.stop_database_daemon()
        cluster.start_database_daemon()
    if rewrite("slurm.conf", controller):
        cluster.stop_controller()
        cluster.start_controller()


def served(cluster):
    """/metrics, once a job of user7 has ended in it, and the text of every other path."""
    with Exporter(*FLAGS, env=cluster.env) as exporter:
        exporter.scrape()
        job = cluster.submit("-J", "secretjob", "-w", "c1", "--wrap", "sleep 2", user=7)
        cluster.wait_state(job, "COMPLETED")
        got = exporter.scrape_until(
            lambda got: got.total("slurm_accounted_cpu_allocated_seconds_total")
        )
        paths = ("/", "/sd", "/probe?job=1", f"/probe?job={job}", "/job/1", f"/job/{job}")
        paths += ("/find?name=1", "/manager/none")
        return got, got.text + "".join(exporter.get(path)[2].decode() for path in paths)


def assert_only_what_a_user_sees(cluster):
    got, text = served(cluster)
    seen = {each: cluster.run(*each.split(), user=ORDINARY, check=False) for each in QUESTIONS}
    for question, prefixes in QUESTIONS.items():
        words = set(re.findall(r"[\w.-]+", seen[question]))
        for metric in (name for name in got.series if name.startswith(prefixes)):
            places = (
                ("node", "partition") if metric.startswith(("slurm_node", "slurm_part")) else ()
            )
            for labels, _ in got.series[metric]:
                names = {labels.get(label, "") for label in (*NAMING, *places)} - {""}
                assert names <= words, (question, metric, labels)
    hidden = [each for each in (*SECRETS, "user7_1") if each not in " ".join(seen.values())]
    assert not [each for each in hidden if each in text]
    assert got.total("slurm_queue_cpus", state="running") == 1
    assert got.total("slurm_node_capacity_cpus") == 4 * 128
    return got, text


def test_with_nothing_private_all_is_named(cluster):
    make_private(cluster)
    got, text = assert_only_what_a_user_sees(cluster)
    assert all(each in text for each in (*SECRETS, "user7_1"))
    assert got.total("slurm_accounted_cpu_allocated_seconds_total", account="account7")
    assert not got.total("hpc_exporter_withheld")


@pytest.mark.parametrize("word", WORDS)
def test_a_word_in_slurm_conf(cluster, word):
    make_private(cluster, controller=word)
    got, _ = assert_only_what_a_user_sees(cluster)
    assert bool(got.total("hpc_exporter_withheld")) == (word != "events")


@pytest.mark.parametrize("word", sorted(set(WORDS) - {"nodes", "partitions"}))
def test_a_word_in_slurmdbd_conf(cluster, word):
    make_private(cluster, database=word)
    got, _ = assert_only_what_a_user_sees(cluster)
    assert bool(got.total("hpc_exporter_withheld")) == (word == "jobs")


def test_an_ordinary_account_learns_that_slurmdbd_hides_jobs(cluster):
    make_private(cluster, database="jobs")
    wait_for(lambda: time.time() > cluster.started + 32)  # by then accounting must know the job
    done = run("check", env=cluster.env, user=ORDINARY)
    assert done.returncode == 1
    assert "PrivateData in slurmdbd.conf hides other users' jobs" in done.stdout


def test_an_account_that_accounting_does_not_have_still_reads_the_settings(cluster):
    make_private(cluster, controller="usage")
    said = run("check", env=cluster.env, user=100).stdout
    assert re.search("ok +scontrol-config", said)
    assert "sacctmgr add user" in said


def test_before_26_05_slurmdbd_tells_its_setting():
    with Cluster("22.05", nodes=4, accounting=True, database_conf="PrivateData=jobs") as old:
        assert "slurmdbd's PrivateData has jobs" in run("check", env=old.env).stdout
        assert "slurmdbd.conf hides" in run("check", env=old.env, user=ORDINARY).stdout
        make_private(old)
        assert "withheld" not in run("check", env=old.env, user=ORDINARY).stdout


@pytest.mark.parametrize(("level", "is_partial"), [("None", 1), ("Operator", 0)])
def test_slurmrestd_hides_nothing_from_an_operators_token(cluster, level, is_partial):
    make_private(cluster, controller="jobs")
    cluster.run(
        "sacctmgr", "-i", "modify", "user", "user4", "set", f"AdminLevel={level}", check=False
    )
    rest = Rest(cluster)
    rest.token_file.write_text(cluster.token("user4"))
    wait_for(lambda: once("--collect=queue", *rest.flags).total("slurm_queue_jobs") != is_partial)
    got = once("--collect=queue", *rest.flags)
    assert got.value("hpc_exporter_source_partial", source="slurmrestd-jobs") == is_partial
