"""Other users' usage for an ordinary account, through the socket-activated helper."""

import re

import pytest

from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster
from tests.lab.sstat_helper import SstatHelper

MEMORY = "slurm_job_memory_used_bytes"
HOLD = "python3 -c 'import time; held = b\"x\" * (100 << 20); time.sleep(3000)'"
EXPORTER_USER = 3


@pytest.fixture(scope="module")
def cluster():
    """Jobs of user1 and user2, each with a step that holds 100 MiB. `array` also names a task."""
    with Cluster("26.05", nodes=4, conf="JobAcctGatherFrequency=1") as cluster:
        cluster.job = cluster.submit("--wrap", HOLD, user=1)
        cluster.array = cluster.submit("--array=1-2", "--wrap", f"srun {HOLD}", user=2)
        wait_for(lambda: len(cluster.run("squeue", "-hs", "-o", "%i").split()) == 5)
        cluster.ids = sorted(cluster.run("squeue", "-h", "-o", "%A").split())
        wait_for(lambda: all(memory_by_sstat(cluster, job) > 100 << 20 for job in cluster.ids))
        yield cluster


@pytest.fixture(scope="module")
def helper(cluster):
    with SstatHelper(cluster, f"--account=user{EXPORTER_USER}") as helper:
        yield helper


def memory_by_sstat(cluster, job):
    rows = cluster.run("sstat", "-anP", "--noconvert", "-j", job, "-o", "JobID,TRESUsageInTot")
    return sum(map(int, re.findall(rf"^{job}\..*\bmem=(\d+)", rows, re.MULTILINE)))


def step_requests(cluster):
    return cluster.requests()["REQUEST_JOB_STEP_INFO"]


def token_file(cluster):
    path = cluster.folder / "token"
    path.write_text(cluster.token(f"user{EXPORTER_USER}"))
    return f"--slurm.token-file={path}"


def check(cluster, *flags, user=EXPORTER_USER):
    done = exporter.run("check", *flags, env=cluster.env, user=user)
    return done.returncode, done.stdout


@pytest.mark.parametrize("by_token", [False, True], ids=["munge", "token"])
def test_an_ordinary_account_gets_the_usage_of_other_users(cluster, helper, by_token):
    flags = [token_file(cluster)] if by_token else []
    assert exporter.once(*flags, env=cluster.env, user=EXPORTER_USER).select(MEMORY) == []
    got = exporter.once(*flags, helper.flag, env=cluster.env, user=EXPORTER_USER)
    assert got.labels(MEMORY, "job_id") == cluster.ids
    for job in cluster.ids:
        true = memory_by_sstat(cluster, job)
        assert got.value(MEMORY, job_id=job) == pytest.approx(true, rel=0.05)


def test_through_slurmrestd_only_the_task_with_the_arrays_id_has_no_usage(cluster, helper):
    url = f"--slurm.rest-url={Rest(cluster).url}"
    got = exporter.once(url, token_file(cluster), helper.flag, user=EXPORTER_USER)
    assert got.labels(MEMORY, "job_id") == sorted(set(cluster.ids) - {cluster.array})


def test_a_probe_uses_the_helper(cluster, helper):
    with Exporter(helper.flag, env=cluster.env, user=EXPORTER_USER) as serving:
        assert serving.scrape(f"/probe?job={cluster.job}").value(MEMORY) > 100 << 20


def test_anything_but_an_id_is_refused(cluster, helper):
    before = step_requests(cluster)
    for request in (
        *(b"", b"\n", b"1", b"0\n", b"-1\n", b" 1\n", b"1 2\n", b"1,2\n", b"1.\n", b"1.other\n"),
        *(b"--help\n", b"1;id\n", b"1\0\n", b"\xff\n", "٣\n".encode(), b"1" * 5000 + b"\n"),
        *(b"4294967294\n", b"8589934590\n", b"1.4294967294\n"),  # to Slurm: every job or step
    ):
        assert "only an id" in helper.ask(request, EXPORTER_USER)["error"], request
    assert step_requests(cluster) == before
    two = helper.ask(f"{cluster.job}.batch\n{cluster.array}\n".encode(), EXPORTER_USER)
    assert re.findall(r"^[^|]+", two["stdout"].strip(), re.MULTILINE) == [f"{cluster.job}.batch"]


@pytest.mark.parametrize("user", [1, None], ids=["the job's owner", "root"])
def test_any_other_account_is_refused(cluster, helper, user):
    refusal = "it answers only the account user3 (its --account)"
    assert helper.ask(f"{cluster.job}\n".encode(), user) == {"error": refusal}
    status, report = check(cluster, helper.flag, user=user)
    assert (status, refusal in report) == (1, True), report


def test_the_helper_has_its_own_limit_which_strangers_do_not_use_up(cluster):
    request = f"{cluster.job}\n".encode()
    with SstatHelper(cluster, "--account=user3", "--calls-per-minute=2") as limited:
        replies = [limited.ask(request, user) for user in (1, 1, 3, 3, 3)]
    assert ["stdout" in reply for reply in replies] == [False, False, True, True, False]
    assert "--calls-per-minute=2" in replies[-1]["error"]


def test_check_explains_how_to_turn_it_on_and_what_is_wrong(cluster, helper):
    status, report = check(cluster)
    assert status == 0
    assert "systemctl enable --now hpc-exporter-sstat.socket" in report
    assert "--slurm.sstat-socket=/run/hpc-exporter-sstat.sock" in report
    status, report = check(cluster, helper.flag)
    assert (status, "the sstat helper answers" in report) == (0, True), report
    status, report = check(cluster, f"--slurm.sstat-socket={cluster.folder}/missing.sock")
    assert (status, "does not answer: No such file" in report) == (1, True), report
    with SstatHelper(cluster, "--account=user3", env={"PATH": "/nonexistent"}) as lost:
        status, report = check(cluster, lost.flag)
    assert (status, "set PATH in hpc-exporter-sstat.service" in report) == (1, True), report


def test_the_helpers_calls_leave_the_accounts_rate_limit_alone():
    limit = "SlurmctldParameters=rl_enable,rl_bucket_size=20,rl_refill_rate=1,rl_refill_period=60"
    with Cluster("26.05", nodes=4, conf=limit) as cluster:
        jobs = [cluster.submit("--wrap", "sleep 3000", user=n % 2 + 1) for n in range(12)]
        wait_for(lambda: all(memory_by_sstat(cluster, job) for job in jobs))
        with SstatHelper(cluster, "--account=user3") as helper:
            got = exporter.once(helper.flag, env=cluster.env, user=EXPORTER_USER)
        assert got.labels(MEMORY, "job_id") == sorted(jobs)
        assert "rate limit exceeded" not in (cluster.folder / "slurmctld.log").read_text()


@pytest.mark.parametrize(("gathering", "sampled"), [("linux", 1), ("none", 0)])
def test_a_slurmrestd_that_does_not_say_whether_usage_is_gathered(gathering, sampled):
    conf = f"JobAcctGatherType=jobacct_gather/{gathering}\nJobAcctGatherFrequency=1"
    with Cluster("24.11", nodes=4, conf=conf) as cluster:
        job = cluster.submit("--wrap", "sleep 3000")
        wait_for(lambda: f"{job}.batch" in cluster.run("sstat", "-an", "-j", job))
        wait_for(lambda: not sampled or memory_by_sstat(cluster, job))
        with SstatHelper(cluster, "--account=user3") as helper:
            flags = [*Rest(cluster).flags, helper.flag, "--slurm.publish-private"]
            got = exporter.once(*flags, user=EXPORTER_USER)
    assert got.value("hpc_exporter_usage_coverage_ratio") == sampled
    assert len(got.select(MEMORY)) == len(got.select("slurm_job_cpu_seconds_total")) == sampled
