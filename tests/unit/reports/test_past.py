"""`jobs`, `node` and `status --since`, and their pages, beside the stand-in."""

import csv
import io
import os
import pty
import signal
import subprocess

import pytest

from exporter.core.thresholds import Thresholds
from exporter.reports import node
from exporter.slurm.cluster import Node
from exporter.slurm.model import Resources
from exporter.slurm.parse.events import NodeEvent
from tests.lab import exporter
from tests.lab.exporter import Exporter, run
from tests.lab.processes import wait_for
from tests.support.stand_in import Step
from tests.support.stand_in.calls import Reply
from tests.unit.reports.test_commands import report
from tests.unit.reports.test_pages import text_of

HOUR = 3600


@pytest.fixture
def site(slurm):
    slurm.tables["event"] = []
    return slurm


def ended(slurm, state="COMPLETED", hours_ago=2, **attributes):
    """A job of an hour, which the controller has forgotten."""
    end = slurm.clock.now() - hours_ago * HOUR
    job = slurm.add_job(start=end - HOUR, **attributes)
    slurm.end_job(job, state, end=end, exit_code="1:0" if state == "FAILED" else "0:0")
    slurm.purge()
    return job


def causes(found):
    return [(each["cause"], each["title"]) for each in found["findings"]]


def test_my_own_day_has_what_went_wrong_and_then_what_was_wasted(site):
    site.account = "user1"
    idle = ended(site, cpus=16, steps=[Step(cpu_seconds=HOUR)])
    for task in range(3):
        ended(site, "FAILED" if task else "COMPLETED", hours_ago=3, array=(2, str(task)))
    ended(site, "FAILED", user="user2")
    ended(site, "FAILED", hours_ago=25)
    held = site.add_job("PENDING", reason="JobHeldUser")
    found = report("jobs", env=site.env)
    assert found["verdict"] == "2 of 5 jobs ended badly."
    told = [cause for cause, _ in causes(found)]
    assert told.index("nonzero_exit") < told.index("idle_cpus")
    assert ("nonzero_exit", "2 jobs of user1: nonzero exit") in causes(found)
    waiting, wasteful, array = found["jobs"]
    assert (waiting["job_id"], waiting["cause"]) == (str(held.id), "held_by_user")
    assert (wasteful["job_id"], wasteful["cpu_efficiency"]) == (str(idle.id), 1 / 16)
    assert (array["job_id"], array["tasks"]) == ("2", {"completed": 1, "failed": 2})


def test_a_requeued_job_counts_once_and_needs_no_new_submission(site):
    job = site.add_job(start=site.clock.now() - HOUR)
    site.requeue_job(job, "NODE_FAIL")
    found = report("jobs", "--all", env=site.env)
    assert found["totals"]["states"] == {"pending": 1}
    [failure] = [each for each in found["findings"] if each["cause"] == "node_failure"]
    assert failure["severity"] == "info"


def test_of_many_jobs_only_some_have_their_steps_read_and_the_report_says_so(site):
    largest = ended(site, hours_ago=9, cpus=100, steps=[Step(cpu_seconds=HOUR)])
    for _ in range(1600):
        ended(site, steps=[Step(cpu_seconds=HOUR)])
    found = report("jobs", "--all", env=site.env)
    asked = [call.option("--jobs") for call in site.calls("sacct") if not call.has("--allocations")]
    count = sum(len(each.split(",")) for each in asked if each)
    assert count < 1000
    assert found["totals"]["measured_share"] == (count + 99) / 1700
    assert found["findings"][0]["jobs"] == [str(largest.id)]
    assert (len(found["jobs"]), found["omitted"]) == (50, {"jobs": 1551})


@pytest.mark.parametrize(
    ("states", "cause", "shown"),
    [
        (["TIMEOUT", "FAILED", "OUT_OF_MEMORY", "COMPLETED"], "nonzero_exit", "3 of 4 ended badly"),
        (["FAILED", "TIMEOUT", "TIMEOUT"], "time_limit", "3 of 3 ended badly"),
        (["CANCELLED", "CANCELLED", "FAILED"], "nonzero_exit", "1 of 3 failed"),
    ],
)
def test_an_array_has_the_cause_that_its_own_report_has_first(site, states, cause, shown):
    for task, state in enumerate(states):
        ended(site, state, array=(1, str(task)))
    [row] = report("jobs", "--all", env=site.env)["jobs"]
    assert row["cause"] == report("job", "1", env=site.env)["findings"][0]["cause"] == cause
    assert shown in run("jobs", "--all", env=site.env).stdout


def with_a_college(site):
    own = site.tables["share"][0]
    tree = ("root", " science", "  physics", "  biology")
    site.tables["share"] = [own | {"Account": name, "User": ""} for name in tree]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("jobs --account=Science", "use `--account science,physics,biology`"),
        ("jobs --account=physic", "no account physic today"),
        ("jobs --partition=CPU,gup", "no partition gup today"),
        ("jobs --node=c[1,99]", "no node c99 today"),
        ("jobs --all --name=train*", "Write the whole name"),
        ("usage --account=physic", "no account physic today"),
        ("usage --partition=gup", "no partition gup today"),
        ("jobs --account=physics --partition=gpu --node=g1", None),
    ],
)
def test_a_filter_that_finds_nothing_says_what_may_have_been_meant(site, arguments, told):
    with_a_college(site)
    next_step = report(*arguments.split(), env=site.env)["next_step"]
    assert told in next_step if told else next_step is None


def test_the_usage_of_an_account_names_it_and_shows_no_part_of_the_one_above(site):
    with_a_college(site)
    ended(site, account="physics")
    ended(site, account="biology")
    found = report("usage", "--account=physics", env=site.env)
    assert found["title"].endswith("in the account physics")
    assert [row["account"] for row in found["rows"]] == ["physics"]


@pytest.mark.parametrize("command", [["jobs", "--all"], ["usage"]])
def test_a_verdict_says_that_jobs_are_missing(site, command):
    assert "missing" not in report(*command, env=site.env)["verdict"]
    site.account, site.database_config["PrivateData"] = "user1", "jobs"
    site.config["SLURM_VERSION"] = "25.05.3"
    assert "other users may be missing" in report(*command, env=site.env)["verdict"]
    site.config["AccountingStorageType"] = "(null)"
    assert "has forgotten are missing" in report(*command, env=site.env)["verdict"]


def test_a_node_names_whose_jobs_ended_and_has_no_rate_of_one_users_jobs(site):
    ended(site, "FAILED", nodes="c1")
    assert " User " in run("node", "c1", env=site.env).stdout.partition("ended on it")[2]
    assert report("node", "c1", env=site.env)["failures"]["here"] == {"count": 1, "of": 1}
    site.account, site.database_config["PrivateData"] = "user1", "jobs"
    site.config["SLURM_VERSION"] = "25.05.3"
    assert report("node", "c1", env=site.env)["failures"] == {"here": None, "elsewhere": None}


def test_csv_keeps_names_as_text(site):
    names = ["=cmd|' /C calc'!A0", "+1", "-x", "@a", " =1", 'a,"b"', "\x1b[2J", "\tx"]
    for name in names:
        ended(site, name=name)
    rows = csv.DictReader(io.StringIO(run("jobs", "--all", "--csv", env=site.env).stdout))
    expected = [*(f"'{name}" for name in names[:5]), 'a,"b"', r"\x1b[2J", r"\tx"]
    assert [row["name"] for row in rows] == expected


def test_one_user_gets_limits_and_fair_share(site):
    found = report("jobs", "--user=user1", env=site.env)
    shares = [row for row in site.tables["share"] if row["User"] == "user1"]
    assert [each["factor"] for each in found["fair_share"]] == [float(shares[0]["FairShare"])]
    holders = {each["holder"] for each in found["limits"]}
    assert "user user1, account account1" in holders
    assert not [each for each in holders if "user2" in each or "account2" in each]


def test_without_accounting_the_controllers_jobs_are_given(site):
    site.config["AccountingStorageType"] = "(null)"
    site.end_job(site.add_job(), "FAILED", accounted=False, exit_code="3:0")
    found = report("jobs", "--all", env=site.env)
    assert [each["cause"] for each in found["jobs"]] == ["nonzero_exit"]
    assert "because there is no accounting" in found["notes"][0]
    done = run("jobs", "--all", "--csv", env=site.env)
    assert (len(done.stdout.splitlines()), "no accounting" in done.stderr) == (2, True)
    assert not site.calls("sacct")


def test_an_outage_of_accounting_is_a_problem_and_half_a_table_is_a_failure(site):
    site.add_job()
    site.fail("sacct --state", "Connection refused")
    for command in (["jobs", "--all"], ["node", "c1"], ["status", "--since=1h"]):
        done = run(*command, env=site.env)
        assert (done.returncode, "Connection refused" in done.stdout) == (1, True)
        assert "only the jobs that the controller has" in done.stdout
    done = run("jobs", "--all", "--csv", env=site.env)
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["jobs", "--since=3/4"], "4 March or 3 April"),
        (["jobs", "--state=broken"], "is no state"),
        (["jobs", "--user=-1"], "not the name of a user"),
        (["jobs", "--node=c[1-"], "Write nodes like"),
        (["jobs", "--csv", "--json"], "not both"),
        (["node", "c[1-2]"], "one node"),
        (["status", "--since=1d", "--until=2d"], "reversed"),
    ],
)
def test_bad_input_is_refused_before_slurm_is_asked(site, arguments, told):
    done = run(*arguments, env=site.env)
    assert (done.returncode, told in done.stderr, site.calls()) == (2, True, [])


def test_a_terminal_has_a_progress_bar_and_ctrl_c_leaves_no_sacct(site):
    site.hang("sacct --state")
    screen, terminal = pty.openpty()
    env = exporter.environment(site.env | {"TERM": "xterm"})
    command = [*exporter.COMMAND, "jobs", "--all", "--since=30d"]
    with subprocess.Popen(command, env=env, stderr=terminal) as process:
        try:
            [call] = wait_for(lambda: site.calls("sacct --state"))
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
    assert b"Reading accounting" in os.read(screen, 1 << 16)
    assert not os.path.exists(f"/proc/{call.pid}")
    os.close(screen)
    os.close(terminal)


def test_a_node_that_fails_the_jobs_of_many(site):
    for number in range(20):
        ended(site, nodes="c[1-2]", hours_ago=5)
        ended(site, nodes="c3", user=f"user{number}")
    for number in range(5):
        job = site.add_job(start=site.clock.now() - 5, nodes="c2", user=f"user{number}")
        site.end_job(job, "FAILED", exit_code="1:0")
    site.add_node("c2", State="MIXED+DRAIN", CPUAlloc=1, Reason="bad disk")
    running = site.add_job(nodes="c[1-2]", start=site.clock.now() - 9 * HOUR)
    found = report("node", "c2", env=site.env)
    assert (found["state"], found["cause"]) == ("draining", "node_fault")
    assert found["free"]["cpus"] == {"count": 0, "of": 128}
    assert [each["job_id"] for each in found["jobs"]] == [str(running.id)]
    assert found["failures"] == {
        "here": {"count": 5, "of": 25},
        "elsewhere": {"count": 0, "of": 20},
    }
    assert causes(found)[0][0] == "node_fails_jobs"
    assert report("node", "c3", env=site.env)["findings"] == []
    missing = run("node", "c99", env=site.env)
    assert (missing.returncode, 'no node "c99"' in missing.stderr) == (1, True)


def test_the_morning_check_tells_each_ending_once(site):
    ended(site, "FAILED", hours_ago=10)
    ended(site, "TIMEOUT", hours_ago=20)
    site.end_job(site.add_job(), "FAILED", exit_code="1:0")
    found = report("status", "--since=16h", env=site.env)
    of_jobs = [each["title"] for each in found["findings"] if each["jobs"]]
    assert of_jobs == ["2 jobs of user1: nonzero exit"]
    assert found["totals"]["jobs_ended_badly"] == {"count": 2, "of": 2}


PAGES = ("/jobs", "/jobs?user=user7", "/node/c1", "/?since=1d")


def page(serving, path, status=200):
    wait_for(lambda: serving.get(path)[0] != 202)
    return text_of(serving, path, status)


def test_pages_link_to_each_other_share_a_reading_and_have_a_longest_range(site):
    ended(site, "FAILED", user="user7", name="<b>")
    with Exporter("--slurm.publish-private", env=site.env) as serving:
        assert all("Job 1 of user7: nonzero exit" in page(serving, path) for path in PAGES)
        asked = len(site.calls("sacct --user=user7"))
        body = serving.get("/jobs?user=user7")[2].decode()
        assert len(site.calls("sacct --user=user7")) == asked > 0
        assert all(f'href="./{each}"' in body for each in ("node/c1", "jobs?account=account1"))
        assert "&lt;b&gt;" in body
        assert '"><i>' not in serving.get("/jobs?name=%22%3E%3Ci%3E")[2].decode()
        assert "nonzero exit" in page(serving, "/jobs?since=7d&user=&state=failed")
        assert "at most 7 days" in text_of(serving, "/jobs?since=8d", 400)
        assert "Give your user name" in text_of(serving, "/jobs?user=me", 400)


def test_pages_spend_the_clients_budget(site):
    flags = ("--slurm.publish-private", "--slurm.probes-per-minute=4")
    with Exporter(*flags, env=site.env) as serving:
        statuses = [serving.get(f"/jobs?since={hours}h")[0] for hours in range(1, 5)]
        assert [status == 429 for status in statuses] == [False, False, False, True]
        assert serving.get("/job/5")[0] == 429


def test_a_slow_page_reloads_until_it_is_read(site):
    ended(site, "FAILED")
    site.hang("sacct --state")
    with Exporter("--slurm.publish-private", env=site.env) as serving:
        status, headers, _ = serving.get("/jobs")
        assert (status, headers["Refresh"]) == (202, "2")
        site.restore()
        assert "nonzero exit" in page(serving, "/jobs")


@pytest.mark.parametrize("where", ["config", "database_config"])
def test_pages_obey_both_settings_of_private_data(site, where):
    site.config["SLURM_VERSION"] = "25.05.3"
    getattr(site, where)["PrivateData"] = "jobs"
    ended(site, "FAILED", user="user7", name="secretjob")
    site.answer("sacctmgr event", Reply("c1|1700000000|1700000001|1||DOWN|root(0)|secretreason\n"))
    with Exporter(env=site.env) as serving:
        for path in PAGES:
            text = page(serving, path, 403 if where == "config" and "jobs" in path else 200)
            assert "PrivateData" in text
            assert not [each for each in ("secret", "nonzero") if each in text]
            assert path == "/?since=1d" or not site.calls("sacct --state")  # it counts totals


@pytest.mark.parametrize("is_over", [False, True])
def test_a_node_does_not_advise_to_submit_a_job_that_was_requeued(site, is_over):
    job = site.add_job(start=site.clock.now() - HOUR, nodes="c1")
    site.requeue_job(job, "NODE_FAIL")
    if is_over:
        job.start, job.nodes = site.clock.now(), "c2"
        site.clock.advance(60)
        site.end_job(job, "COMPLETED")
        site.purge()
    [failure] = report("node", "c1", env=site.env)["findings"]
    assert (failure["cause"], failure["severity"]) == ("node_failure", "info")


def test_a_node_has_only_that_free_which_the_status_counts(site):
    gpus = {"Gres": "gpu:a100:4", "GresUsed": "gpu:a100:1(IDX:0)", "Partitions": "gpu"}
    site.add_node("g9", State="ALLOCATED", CPUAlloc=128, **gpus)
    site.add_node("c9", State="IDLE+RESERVED", CPUAlloc=0)
    full = report("node", "g9", env=site.env)
    assert full["free"]["gpus"] == {"count": 0, "of": 4}
    assert "3 GPUs are idle, but the node has not enough CPUs" in full["evidence"]
    assert report("node", "c9", env=site.env)["free"]["cpus"]["count"] == 0


def test_an_outage_that_is_over_is_told_although_the_node_is_out_again():
    def drained(name, start, end):
        then = Node(name, "idle", ("drain",), reason="bad")
        return NodeEvent(then, start, end, Resources(), "drain", "root")

    back_between = [drained("c1", 100, 200), drained("c1", 300, None)]
    out_ever_since = [drained("c2", 100, 200), drained("c2", 200, None)]
    [found] = node._past_outages([*back_between, *out_ever_since], Thresholds())
    assert [each.name for each in found.links] == ["c1"]
