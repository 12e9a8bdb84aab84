"""Recorded replies of Slurm 26.05, other shapes of them, and faults on the way."""

import json
import math

import pytest

from exporter.slurm.collectors import node, scheduler
from exporter.slurm.parse import controller, nodes, rest_cluster, rest_controller, rest_jobs
from exporter.slurm.settings import SlurmSettings
from tests.lab.exporter import Exporter, Exposition, once, run
from tests.support.slurm import Replay, exposed, flat, head, recorded_routes, reply, text

JOBS = "/slurm/v0.0.45/jobs/"
each_version = pytest.mark.parametrize("version", ["v0.0.42", "v0.0.45"])


def _jobs(change):
    body = json.loads(reply("jobs").decode(errors="replace"))
    for job in body["jobs"]:
        change(job)
    return rest_jobs.parse(json.dumps(body).encode(), 1798864800)


@each_version
def test_recorded_replies_decode_with_invalid_utf8(version):
    assert b"not-utf8-\xff\xfe" in reply("jobs", version)
    with Replay(recorded_routes(version)) as server:
        got = once(server.flag, "--slurm.publish-private")
    assert got.total("hpc_exporter_records_skipped_total") == 0
    assert got.total("slurm_queue_jobs", state="running") == 9
    assert got.total("slurm_queue_gpus", state="running", gpu_type="a100") == 7
    assert got.labels("slurm_job_info", "name", user="user5") == ["not-utf8-\ufffd\ufffd"]
    assert got.labels("slurm_job_gpu_info", "gpu_index", job_id=2, node="g1") == ["1", "2"]
    assert got.value("slurm_job_exit_code", job_id=15) == 3
    assert got.value("slurm_job_exit_signal", job_id=16) == 9
    # The recording has no `jobs/state` to mend the list of 50 tasks that was cut short.
    assert got.total("slurm_queue_jobs", state="pending") == 105 - 50
    assert got.value("hpc_exporter_omitted", collector="queue") == 1


@each_version
def test_recorded_nodes_and_statistics_equal_the_commands(version):
    def series(records):
        return flat(
            exposed(node.build(records)),
            "slurm_node_s",
            "slurm_node_a",
            "slurm_node_c",
            "slurm_node_r",
        )

    by_rest = rest_cluster.nodes(reply("nodes", version)).value
    assert series(by_rest) == series(nodes.parse(text("nodes")).value)
    found = (
        rest_controller.statistics(reply("diag", version)),
        controller.parse_statistics(text("sdiag")),
    )
    ours, theirs = (exposed(scheduler.build(each.value, SlurmSettings())) for each in found)
    steady = ("slurm_controller_jobs", "slurm_controller_backfill", "slurm_controller_longest")
    assert flat(ours, *steady) == flat(theirs, *steady)
    assert ours.series.keys() == theirs.series.keys()


def test_plain_and_wrapped_numbers_and_states_read_alike():
    def other_shapes(job):
        job["job_state"] = job["job_state"][0]
        job["job_id"] = {"set": True, "infinite": False, "number": job["job_id"]}
        job["job_resources"] = ["any", {"shape": None}]
        for key in ("submit_time", "start_time", "priority", "array_job_id"):
            job[key] = job[key]["number"]

    assert _jobs(other_shapes) == _jobs(lambda _: None)


def test_a_job_of_an_unknown_shape_costs_only_itself():
    reading = _jobs(lambda job: job.update(name=[]) if job["job_id"] == 3 else None)
    assert reading.skipped == 1
    assert len(reading.value) == len(_jobs(lambda _: None).value) - 1


@pytest.mark.parametrize(
    ("states", "more", "state", "run_time"),
    [
        (["RUNNING", "CONFIGURING", "POWER_UP_NODE"], {}, "configuring", 32),
        (["CANCELLED", "COMPLETING"], {"end_time": 1798864778}, "completing", 10),
        (["SUSPENDED"], {"pre_sus_time": 7}, "suspended", 7),
        (["RUNNING"], {"pre_sus_time": 7, "suspend_time": 1798864795}, "running", 12),
        (["PENDING", "REQUEUE_HOLD"], {}, "requeue_hold", None),
    ],
)
def test_state_and_run_time_are_squeues(states, more, state, run_time):
    jobs = _jobs(lambda job: job.update(more, job_state=states)).value
    assert [(job.state, job.run_time) for job in jobs if job.id == 2] == [(state, run_time)]


def test_a_cut_array_is_mended_without_the_tasks_that_have_started():
    jobs = _jobs(lambda job: job.update(array_task_string="3,5,...%2") if job["job_id"] == 8 else 0)
    states = {"jobs": [{"job_id": f"8_{task}"} for task in (1, 2, 3, 5, 6, 7)]}
    mended = {job.id: job for job in rest_jobs.mend(jobs.value, json.dumps(states).encode())}
    assert (mended[8].array_task_id, mended[8].tasks) == ("3,5-7%2", 4)
    assert mended[10].tasks is None


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("inf", math.inf),
        ("Infinity", math.inf),
        ("NaN", None),
        ("4294967294.0", None),
        ("0.5", 0.5),
    ],
)
def test_shares_with_bare_infinity(level, expected):
    body = rf"""{{"shares": {{"shares": [{{"name": "a\": inf,", "type": ["USER"], "parent": "p",
        "fairshare": {{"factor": 0.25, "level": {level}}}}}]}}}}"""
    (share,) = rest_cluster.shares(body.encode()).value
    assert (share.user, share.factor, share.level_factor) == ('a": inf,', 0.25, expected)


def test_the_newest_version_is_chosen_and_an_upgrade_is_followed():
    with (
        Replay(recorded_routes("v0.0.42")) as server,
        Exporter(server.flag, "--refresh.min-interval=0s") as exporter,
    ):
        assert exporter.scrape().value("hpc_exporter_names_withheld") == 1
        server.asked.clear()
        exporter.scrape()
        assert {path.split("/")[2] for path in server.asked if "state" not in path} == {"v0.0.42"}
        server.routes = recorded_routes("v0.0.45")
        exporter.scrape()
        got = exporter.scrape()
    assert {up for _, up in got.select("hpc_exporter_source_up")} == {1}
    assert got.value("hpc_exporter_names_withheld") == 0
    with Replay(recorded_routes("v0.0.42") | recorded_routes("v0.0.45")) as server:
        once(server.flag, "--collect=node")
    assert {path.split("/")[2] for path in server.asked if "state" not in path} == {"v0.0.45"}


def test_private_data_is_read_from_the_configuration():
    with Replay(recorded_routes(private_data=["jobs"])) as server:
        got = once(server.flag)
    assert "user1" not in got.text
    assert got.total("slurm_queue_jobs", state="running") == 9


def test_untracked_gpus_are_whole_although_the_reply_with_details_is_too_large():
    routes, whole = recorded_routes(), json.loads(reply("jobs").decode(errors="replace"))
    for job in whole["jobs"]:
        routes[f"/slurm/v0.0.45/job/{job['job_id']}"] = json.dumps(whole | {"jobs": [job]}).encode()
    brief = whole | {"jobs": [job | {"gres_detail": []} for job in whole["jobs"]]}

    def listing(out):
        is_brief = any(path.endswith("jobs/?flags=ALL") for path in server.asked)
        body = json.dumps(brief).encode() if is_brief else bytes(2 << 20)
        out.write(head(200) + body)

    with Replay(routes | {JOBS: listing}) as server:
        done = run("once", server.flag, "--slurm.rest-max-mebibytes=1")
    assert "larger than the limit of 1 MiB" in done.stderr
    assert Exposition(done.stdout).total("slurm_queue_gpus", state="running") == 7


def _endless(out):
    out.write(head(200))
    for _ in range(4096):
        out.write(b" " * (1 << 20))


FAULTS = {
    "cut short": lambda out: out.write(head(200, "Content-Length: 900000") + reply("jobs")[:5000]),
    "unreadable: Input data was truncated": reply("jobs")[:5000],
    "not HTTP": lambda out: out.write(b"\x00\x01 nonsense\r\n\r\n"),
    "reply is unreadable": b"<html>Sign in</html>",
    "missing required field `jobs`": b"{}",
    "reports: No jobs for you": b'{"jobs": [], "errors": [{"description": "No jobs for you"}]}',
    "answered 502": lambda out: out.write(head(502) + b"<html>"),
    "answered 511": lambda out: out.write(  # as 26.05 does
        b"HTTP/1.1 511 No\r\nConnection: Close\r\nContent-Length: 2\r\n\r\n{}" * 2
    ),
    "answered 302": lambda out: out.write(head(302, "Location: /elsewhere")),
    "nested deeper than the limit": b'{"jobs": [' + b"[" * 1_000_000,
    "larger than the limit of 2 MiB": _endless,
    "limit of 2 MiB (--slurm.rest-max": lambda out: out.write(
        head(200, f"Content-Length: {1 << 40}")
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_reply_costs_only_its_source_and_names_the_cause(cause):
    with Replay(recorded_routes() | {JOBS: FAULTS[cause]}) as server:
        done = run("once", server.flag, "--slurm.rest-max-mebibytes=2")
    got = Exposition(done.stdout)
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert "/elsewhere" not in server.asked
    assert not got.select("slurm_queue_jobs")
    assert got.total("slurm_node_capacity_cpus") == 1024


def test_a_server_with_no_known_version():
    with Replay({}) as server:
        assert "offers none of the API versions" in run("once", server.flag).stderr


@pytest.mark.parametrize(
    "url", ["127.0.0.1:6820", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x"]
)
def test_a_bad_url_is_refused_at_the_start(url):
    done = run("once", f"--slurm.rest-url={url}")
    assert done.returncode == 2
    assert "--slurm.rest-url takes" in done.stderr


def test_a_password_in_the_url_reaches_no_message():
    with Replay({}) as server:
        done = run("once", server.flag.replace("//", "//ann:hunter2@"))
    assert "offers none" in done.stderr
    assert "hunter2" not in done.stderr + done.stdout


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize("source", ["slurmdb_tres_get", "slurm_load_partitions"])
def test_an_error_of_slurmdbd_costs_no_partition_and_every_error_names_its_cause(source, copies):
    cpu = {"name": "cpu", "partition": {"state": ["UP"]}, "maximums": {"time": 10080}}
    error = {"description": "Query failed", "error": "Connection refused", "source": source}
    body = json.dumps({"partitions": [cpu] * copies, "errors": [error]}).encode()
    refusal = b"HTTP/1.1 500 INTERNAL ERROR\r\nConnection: Close\r\nContent-Length: %d\r\n\r\n%s"
    both = refusal % (len(body), body) + refusal % (2, b"No")  # as 26.05 does
    routes = {"/slurm/v0.0.45/partitions/": lambda out: out.write(both)}
    with Replay(recorded_routes() | routes) as server:
        got = Exposition(run("once", server.flag, "--collect=node").stdout)
        report = run("check", server.flag).stdout
    limit = got.value("slurm_partition_time_limit_seconds", partition="cpu")
    assert limit == (604800 if source == "slurmdb_tres_get" else None)
    assert "Query failed: Connection refused" in " ".join(report.split())
