"""`jobs`, `node` and `status --since` against real accounting."""

import contextlib
import csv
import io
import json

import pytest

from tests.lab.exporter import Exporter, run
from tests.lab.history import DAY, HOUR
from tests.lab.processes import wait_for
from tests.lab.rest import Rest


def local(cluster, moment):
    return cluster.run("date", f"--date=@{moment}", "+%Y-%m-%dT%H:%M:%S")


def month(cluster):
    """Jobs cross both of its ends, and the clocks change in it."""
    until = cluster.history.until - 5 * HOUR
    return local(cluster, until - 30 * DAY), local(cluster, until)


def rows(cluster, *arguments, user=None):
    done = run("jobs", "--csv", *arguments, env=cluster.env, user=user)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))


def report(cluster, *arguments, user=None):
    done = run(*arguments, "--json", env=cluster.env, user=user)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextlib.contextmanager
def database_setting(cluster, line):
    path = cluster.folder / "slurmdbd.conf"
    before = path.read_text()

    def restart(text):
        cluster.stop_database_daemon()
        path.write_text(text)
        cluster.start_database_daemon()

    restart(f"{before}{line}\n")
    try:
        yield
    finally:
        restart(before)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("--all", "-a"),
        ("--user=user1,user7", "--user=user1,user7"),
        ("--account=account2", "-a --accounts=account2"),
        ("--partition=gpu", "-a --partition=gpu"),
        ("--node=c5 --node=g[1-2]", "-a --nodelist=c5,g[1-2]"),
        ("--all --name=sweep,Study3", "-a --name=sweep,Study3"),
        ("--all --state=failed,TO,oom", "-a --state=F,TO,OOM"),
        ("-u user0 -p cpu -s cancelled", "-u user0 -r cpu -s CA"),
    ],
)
def test_the_jobs_are_those_of_sacct(past, ours, theirs):
    since, until = month(past)
    columns = "--format=JobID,User,CPUTimeRAW"
    listed = past.run("sacct", "-nPXD", columns, "-S", since, "-E", until, *theirs.split())
    expected = sorted(line.split("|") for line in listed.splitlines())
    found = rows(past, f"--since={since}", f"--until={until}", *ours.split())
    seen = [[r["job_id"], r["user"], str(round(float(r["cpu_hours"]) * HOUR))] for r in found]
    assert len(expected) > 10
    assert sorted(seen) == expected


def test_the_report_counts_sacct_jobs_and_its_use_is_that_of_their_steps(past):
    since, until = month(past)
    states = past.run("sacct", "-anPX", "--format=State", "-S", since, "-E", until).splitlines()
    found = report(past, "jobs", "--all", "-S", since, "-E", until)
    assert found["totals"]["jobs"] == len(states)
    assert found["totals"]["states"]["failed"] == states.count("FAILED")
    wasteful = report(past, "jobs", "-S", since, "-E", until, user=7)
    assert wasteful["totals"]["cpu_efficiency"] == pytest.approx(0.05, abs=0.001)
    assert "idle_cpus" in [each["cause"] for each in wasteful["findings"]]
    has_fair_share = "priority/multifactor" in past.run("scontrol", "show", "config")
    assert [each["account"] for each in wasteful["fair_share"]] == ["account7"] * has_fair_share
    shares = [float(row["cpu_efficiency"]) for row in rows(past, "-u", "user7", "-S", since)]
    assert shares == pytest.approx([0.05] * len(shares), abs=0.01)


def test_jobs_that_wait_run_and_have_just_ended(past):
    def submit(*options):
        return past.submit("-J", "today", *options, user=9)

    held, running = submit("--hold", "--array=1-50", "--wrap=true"), submit("--wrap=sleep 600")
    failed = submit("--wrap=exit 3")
    try:
        past.wait_state(running, "RUNNING")
        past.wait_state(failed, "FAILED")
        found = report(past, "jobs", "--name=today", user=9)
        assert [(each["job_id"], each["tasks"], each["cause"]) for each in found["jobs"]] == [
            (running, {"running": 1}, None),
            (held, {"pending": 50}, "held_by_user"),
            (failed, {"failed": 1}, "nonzero_exit"),
        ]
        assert [row["job_id"] for row in rows(past, "--state=pending", user=9)] == [
            f"{held}_[1-50]"
        ]
        node = report(past, "node", found["jobs"][0]["nodes"])
        assert running in [each["job_id"] for each in node["jobs"]]
    finally:
        past.run("scancel", held, running)


def test_what_happened_on_a_node_last_night(past):
    since, failure = f"--since=@{past.history.until - DAY}", past.history.ids["node-failure"]
    found = report(past, "node", "c5", since)
    [event] = found["events"]
    assert (event["reason"], event["end_time"] - event["start_time"]) == (
        "Not responding",
        2 * HOUR,
    )
    window = ("-S", local(past, past.history.until - DAY), "-E", "now", "-s", "F,OOM,NF")
    failed = past.run("sacct", "-anPX", "--format=NodeList", *window).split()
    counts = [found["failures"][where]["count"] for where in ("here", "elsewhere")]
    assert counts == [failed.count("c5"), len(failed) - failed.count("c5")]
    for told in (found, report(past, "status", since)):
        causes = {each["cause"]: each["jobs"] for each in told["findings"]}
        assert (causes["node_failure"], causes["node_down"]) == ([failure], [])


def test_the_sites_limit_on_a_query_and_its_private_data_are_obeyed(past):
    arguments = ("--user=user1", "--since=3d")
    expected = rows(past, *arguments)

    def node_page():
        with Exporter(env=past.env) as serving:
            wait_for(lambda: serving.get("/node/c5?since=3d")[0] == 200)
            return serving.get("/node/c5?since=3d")[2].decode()

    public = node_page()
    with database_setting(past, "MaxQueryTimeRange=05:00:00\nPrivateData=jobs,events"):
        assert not past.run("sacct", "-nX", "-S", "now-3days", user=1, check=False)
        assert rows(past, *arguments, user=1) == expected
        assert "PrivateData" in " ".join(report(past, "jobs", "--all", "-S", "3d", user=1)["notes"])
        private = node_page()
    for secret in ("Not responding", "node-failure"):
        assert (secret in public, secret in private) == (True, False)
    assert "events about nodes are not shown" in private


def test_slurmrestd_gives_the_same(past):
    if past.release < "23.11":
        pytest.skip("slurmrestd is read from 23.11 on")
    rest, (since, until) = Rest(past), month(past)
    for chosen in ("--all", "-u user1,user2 -p cpu", "-A account8 --name=sweep -s failed"):
        arguments = ("-S", since, "-E", until, *chosen.split())
        assert rows(past, *arguments, *rest.flags) == rows(past, *arguments) != []
    arguments = ("jobs", "--user=user7", "-S", since, "-E", until)
    through_rest, direct = report(past, *arguments, *rest.flags), report(past, *arguments)
    for key in ("verdict", "findings", "jobs"):
        assert through_rest[key] == direct[key]
    unknown = run("jobs", "--user=nosuch", *rest.flags, env=past.env)
    assert (unknown.returncode, "no such user" in unknown.stderr) == (1, True)
