"""Each job's story and cause on a real cluster, against Slurm's own figures."""

import asyncio
import time

import pytest
from msgspec import convert

from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.slurm.causes import jobs
from tests.lab import stories
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

CAUSES = {
    "memory": ["out_of_memory"],
    "timeout": ["time_limit"],
    "preempted": ["preempted"],
    "cancelled": ["cancelled_by_admin"],
    "withdrawn": [],
    "no-folder": ["output_not_writable"],
    "exit-3": ["nonzero_exit"],
    "killed": ["killed_by_signal"],
    "dependent": ["dependency_failed"],
    "over-limit": ["account_limit"],
    "maintenance": ["maintenance"],
    "dead-node": ["node_unavailable"],
    "next": ["resources"],
    "within-limit": [],
}
OPEN = ("--slurm.publish-private", "--slurm.probes-per-minute=200")


@pytest.fixture(scope="module", params=["26.05", "22.05"])
def cluster(request):
    with (
        Cluster(request.param, conf=stories.CONF, accounting=True) as cluster,
        Exporter(*OPEN, "--refresh.min-interval=1s", env=cluster.env) as cluster.exporter,
    ):
        cluster.ids = stories.submit(cluster)
        yield cluster


def _read(cluster, job_id, rest=None):
    """The story as a command gets it."""
    own = {"conf": cluster.env["SLURM_CONF"], "command-folder": str(cluster.folder / "bin")}
    if rest:
        own = {"rest-url": rest.url, "token-file": str(rest.token_file)}
    settings = convert({"slurm": own}, Settings, dec_hook=lambda kind, value: kind(value))

    async def read():
        async with Service(settings, authenticated=True, once=True) as service:
            slurm, target = service.slurm[""]
            return (await slurm.stories.read(target, job_id, time.monotonic() + 60)).story

    return asyncio.run(read())


def _sacct(cluster, job_id, *fields):
    options = ("-nPD", "--noconvert", "-o", ",".join(("JobID", *fields)), "-j", job_id)
    rows = (row.split("|") for row in cluster.run("sacct", *options).splitlines())
    return [dict(zip(("JobID", *fields), row, strict=True)) for row in rows]


def test_causes_on_metrics_and_on_the_probe(cluster):
    def causes(got, key):
        return got.labels("slurm_job_cause_info", "cause", job_id=cluster.ids[key])

    got = cluster.exporter.scrape_until(
        lambda got: (
            "node_failure" in causes(got, "node-failure")
            and all(
                causes(got, key) == CAUSES[key] for key in ("memory", "cancelled", "maintenance")
            )
        ),
        timeout=120,
    )
    assert {key: causes(got, key) for key in CAUSES} == CAUSES
    assert got.value("slurm_job_last_run_info", job_id=cluster.ids["node-failure"], node_list="c2")
    assert got.value("slurm_job_final_memory_efficiency_ratio", job_id=cluster.ids["memory"]) > 1
    got.assert_promtool_accepts()
    for key, expected in CAUSES.items():
        assert causes(cluster.exporter.scrape(f"/probe?job={cluster.ids[key]}"), key) == expected


def test_the_evidence_names_what_is_in_the_way(cluster):
    ids = cluster.ids
    for key, words in {
        "over-limit": "the account account2 is 4 CPUs. Other jobs hold 3 CPUs, and it needs 2",
        "dead-node": "c4 is down (bad DIMM)",
        "maintenance": "The reservation repair lasts",
        "dependent": f"job {ids['exit-3']} (afterok), which ended as failed",
        "node-failure": "The node c2 failed" if cluster.release >= "23.02" else "A node failed",
        "cancelled": "root, who is not its owner",
        "memory": "It had 50 MiB of memory",
        "exit-3": "These steps failed: 1 (exit code 1)",
        "no-folder": "--output",
        "timeout": "of its 64 CPUs busy",
    }.items():
        found = jobs.causes(_read(cluster, ids[key]))
        assert words in " ".join(f"{each.evidence} {each.next_step}" for each in found), found


def test_a_command_dumps_no_queue_for_a_job_that_does_not_wait(cluster):
    before = cluster.requests()["REQUEST_JOB_INFO"]
    assert _read(cluster, cluster.ids["gpu"]).job.usage.memory_bytes > 0
    array = _read(cluster, cluster.ids["array"])
    assert sorted(task.exit_code for task in array.parts) == [3, 4]
    assert _read(cluster, "99999") is None
    assert cluster.requests()["REQUEST_JOB_INFO"] == before


def test_an_ordinary_account_gets_the_same_causes(cluster):
    with Exporter(*OPEN, env=cluster.env, user=5) as served:
        for key, expected in CAUSES.items():
            got = served.scrape(f"/probe?job={cluster.ids[key]}")
            assert got.labels("slurm_job_cause_info", "cause") == expected


def test_a_command_through_slurmrestd(cluster):
    if cluster.release < "23.11":
        pytest.skip("its slurmrestd is too old")
    rest = Rest(cluster)
    for key, expected in CAUSES.items():
        found = [cause.code for cause in jobs.causes(_read(cluster, cluster.ids[key], rest))]
        assert [code for code in found if code not in ("idle_cpus", "unused_memory")] == expected
    assert _read(cluster, "99999", rest) is None


def test_start_place_and_factors(cluster):
    for key, place in (("next", 1), ("behind", 2)):
        job = cluster.ids[key]
        got = cluster.exporter.scrape(f"/probe?job={job}")
        assert got.value("slurm_job_queue_position") == place
        size, partition, nice = cluster.run("sprio", "-h", "-j", job, "-o", "%J %P %N").split()
        factors = {each["factor"]: n for each, n in got.select("slurm_job_priority_factor")}
        assert (factors["job_size"], factors["partition"]) == (int(size), int(partition))
        assert factors["nice"] == -int(nice)
    job, epoch = cluster.ids["next"], {"SLURM_TIME_FORMAT": "%s"}
    start = cluster.run("squeue", "-h", "--start", "-o", "%S", "-j", job, env=epoch)
    got = cluster.exporter.scrape()
    assert got.value("slurm_job_expected_start_time_seconds", job_id=job) == int(start)
    assert got.value("slurm_job_queue_position", job_id=cluster.ids["behind"]) == 2
    assert got.value("slurm_job_queue_position", job_id=cluster.ids["dependent"]) is None


def test_forgotten_jobs_give_the_figures_of_sacct(cluster):
    """The last test, because it makes the controller forget."""
    ids = cluster.ids
    cluster.run("scontrol", "update", "nodename=c2", "state=resume")
    cluster.run("scontrol", "update", f"jobid={ids['node-failure']}", "StartTime=now")
    cluster.wait_state(ids["node-failure"], "RUNNING")
    cluster.run("scancel", ids["node-failure"], user=1)
    cluster.wait_state(ids["node-failure"], "CANCELLED")
    stories.forget_ended_jobs(cluster)
    wait_for(lambda: "RUNNING" not in str(_sacct(cluster, ids["node-failure"], "State")))
    ways = [[], Rest(cluster).flags] if cluster.release >= "23.11" else [[]]
    for flags in ways:
        with Exporter(*OPEN, *flags, env=cluster.env) as served:
            _compare_with_sacct(cluster, served)


def _compare_with_sacct(cluster, served):
    ids = cluster.ids
    got = served.scrape(f"/probe?job={ids['exit-3']}")
    fields = ("TotalCPU", "CPUTimeRAW", "ElapsedRaw", "TimelimitRaw", "MaxRSS")
    job, *steps = _sacct(cluster, ids["exit-3"], *fields)
    minutes, seconds = job["TotalCPU"].split(":")
    cpu = pytest.approx(int(minutes) * 60 + float(seconds), abs=0.01)
    assert got.value("hpc_exporter_probe_job_found") == 1
    assert got.value("slurm_job_final_cpu_seconds") == cpu
    assert got.value("slurm_job_final_cpu_efficiency_ratio") * int(job["CPUTimeRAW"]) == cpu
    peak = max(int(step["MaxRSS"] or 0) for step in steps)
    assert got.value("slurm_job_final_memory_peak_bytes") == peak > 100 << 20
    share = int(job["ElapsedRaw"]) / (int(job["TimelimitRaw"]) * 60)
    assert got.value("slurm_job_final_time_limit_ratio") == pytest.approx(share)
    assert got.labels("slurm_job_failed_step_info", "step") == ["1", "batch"]
    assert got.labels("slurm_job_cause_info", "cause") == ["nonzero_exit"]
    got.assert_promtool_accepts()

    for job_id in (f"{ids['array']}_3", f"{ids['array']}_4", f"{ids['het']}+1"):
        got = served.scrape(f"/probe?job={job_id}")
        row = _sacct(cluster, job_id, "JobIDRaw", "ExitCode", "AllocCPUS")[0]
        assert got.labels("slurm_job_info", "job_id") == [row["JobIDRaw"]]
        is_whole = cluster.release >= "25.11"  # an older sacct prints 3 for 131 too
        code = int(row["ExitCode"].split(":")[0]) if is_whole else None
        assert got.value("slurm_job_exit_code") == code
        assert got.value("slurm_job_cpus") == int(row["AllocCPUS"])

    got = served.scrape(f"/probe?job={ids['node-failure']}")
    rows = _sacct(cluster, ids["node-failure"], "State", "NodeList")
    runs = [(r["State"].split()[0].lower(), r["NodeList"]) for r in rows if "." not in r["JobID"]]
    assert [state for state, _ in runs] == ["node_fail", "cancelled"]
    assert [(run["state"], run["node_list"]) for run, _ in got.select("slurm_job_run_info")] == runs
    assert got.select("slurm_job_cause_info") == []  # its owner cancelled it
    got = served.scrape(f"/probe?job={ids['cancelled']}")
    state = _sacct(cluster, ids["cancelled"], "State")[0]["State"]
    by = {"CANCELLED by 0": ["root"], "CANCELLED": []}[state]  # 26.05 loses it at a reconfigure
    assert got.labels("slurm_job_cancelled_by_info", "cancelled_by") == by
    for key in ("memory", "timeout", "preempted", "killed"):
        got = served.scrape(f"/probe?job={ids[key]}")
        assert got.labels("slurm_job_cause_info", "cause") == CAUSES[key]
    assert served.scrape("/probe?job=99999").value("hpc_exporter_probe_job_found") == 0
