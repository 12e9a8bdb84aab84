"""Exit codes above 127 and failed nodes, which each release of Slurm tells in its own way."""

import re
import signal

import pytest

from tests.lab import programs, sandbox
from tests.lab.exporter import Exporter, once, run
from tests.lab.processes import Process, wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

FLAGS = ("--refresh.min-interval=1s", "--slurm.publish-private", "--slurm.new-counter-hold=0s")
SCRIPTS = {9: "exit 9", 128: "exit 128", 137: "exit 137", 139: "srun sh -c 'exit 139'"}
# In Slurm 22.05, accounting can lose the start and the steps of a job that ends at once.
ONCE_ACCOUNTED = "until sacct -nXj $SLURM_JOB_ID -o State | grep -q RUNNING; do sleep 0.3; done"
FILL_PIPE_QUOTA = """
import fcntl, os, time
try:
    while True:
        fcntl.fcntl(os.pipe()[0], fcntl.F_SETPIPE_SZ, 1 << 20)
except PermissionError:
    print("full", flush=True)
    time.sleep(300)
"""


@pytest.fixture(scope="module", params=list(programs.SLURM_SUITES))
def cluster(request):
    with Cluster(request.param, conf="MinJobAge=3600", accounting=True) as cluster:
        cluster.ways = [[], Rest(cluster).flags] if cluster.release >= "23.11" else [[]]
        yield cluster


def report(cluster, job, flags):
    return " ".join(run("job", job, *flags, env=cluster.env).stdout.split())


def wait_accounted(cluster, job, state):
    def has_ended():
        states = cluster.run("sacct", "-nP", "-o", "State", "-j", job).split()
        return state in states and "RUNNING" not in states

    wait_for(has_ended, interval=0.3)


def test_a_node_failure_counts_against_the_node_that_failed(cluster):
    job = cluster.submit("-w", "c[4-5]", "-N2", "--no-requeue", "--wrap", "sleep 3000")
    cluster.wait_state(job, "RUNNING")
    with Exporter(*FLAGS, env=cluster.env) as served:
        served.scrape()
        cluster.signal_node("c5", signal.SIGKILL)
        cluster.run("scontrol", "update", "nodename=c5", "state=down", "reason=no answer")
        by_node = "slurm_node_jobs_ended_total"
        got = served.scrape_until(lambda got: got.total(by_node) == 2)
        counted = {(each["node"], each["outcome"]) for each, runs in got.select(by_node) if runs}
        assert counted == {("c4", "other"), ("c5", "failed")}
        assert got.labels("slurm_node_failing_users", "node") == ["c5"]
        if cluster.release >= "23.02":
            served.scrape_until(lambda got: got.value("slurm_job_failed_node_info", node="c5"))
            for flags in cluster.ways:
                assert "The node c5 failed" in report(cluster, job, flags)


def test_commands_run_when_the_accounts_pipe_quota_is_used_up(cluster):
    user = sandbox.USERS - 2  # no other test runs as this one
    with Process(sandbox.as_user(user, "/usr/bin/python3", "-c", FILL_PIPE_QUOTA)) as holder:
        wait_for(lambda: "full" in holder.log)
        got = once("--slurm.publish-private", env=cluster.env, user=user)
    assert got.value("hpc_exporter_source_up", source="squeue") == 1


def test_exit_codes_above_127(cluster):
    """The last test, because it makes the controller forget."""
    ids = {
        code: cluster.submit("-w", "c1", "--wrap", f"{ONCE_ACCOUNTED}; {script}")
        for code, script in SCRIPTS.items()
    }
    for job in ids.values():
        wait_accounted(cluster, job, "FAILED")

    def check(flags, in_doubt=()):
        with Exporter(*FLAGS, *flags, env=cluster.env) as served:
            for code, job in ids.items():
                text = "9 or 137" if code in in_doubt else str(code)
                got = served.scrape(f"/probe?job={job}")
                assert got.value("slurm_job_exit_code") == (None if code in in_doubt else code)
                assert set(got.labels("slurm_job_failed_step_info", "exit_code")) == {text}
                assert re.search(rf"code {text}( after|\.)", served.get(f"/job/{job}")[2].decode())

    for flags in cluster.ways:
        check(flags)
    cluster.add_lines("slurm.conf", "MinJobAge=2")
    cluster.run("scontrol", "reconfigure")
    wait_for(lambda: "FAILED" not in cluster.states(), timeout=120, interval=0.5)
    for flags in cluster.ways:
        check(flags, in_doubt=(9, 137) if cluster.release < "25.11" and not flags else ())
