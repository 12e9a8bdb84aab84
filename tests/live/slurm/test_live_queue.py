"""The job collectors against a real slurmctld of each release."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import exporter, programs, sandbox
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

MIB = 1 << 20


@pytest.fixture(scope="module")
def got(awkward):
    return exporter.once(env=awkward.env)


def test_totals_count_each_job_and_gpu_once(got):
    assert got.total("slurm_queue_jobs", state="pending") == 105
    assert got.total("slurm_queue_jobs", state="running") == 9
    assert got.total("slurm_queue_jobs") == 114
    assert got.total("slurm_queue_gpus", state="running") == 7
    assert got.total("slurm_queue_gpus", state="running", gpu_type="a100") == 7
    assert got.total("slurm_queue_gpus", state="pending", gpu_type="") == 4
    assert got.total("slurm_queue_cpus", state="running") == 18
    assert got.total("slurm_queue_cpus", user="user8") == 100
    assert got.total("slurm_queue_memory_bytes", user="user8") == 100 * 1000 * MIB


def test_a_job_in_two_partitions_waits_in_both_and_counts_under_the_first(got):
    assert got.total("slurm_queue_jobs", state="pending", partition="all") == 0
    assert got.value("slurm_partition_waiting_jobs", partition="all", reason="JobHeldUser") == 1
    assert got.value("slurm_partition_waiting_jobs", partition="cpu", reason="JobHeldUser") == 101


def test_held_and_deferred_jobs_have_no_wait(got):
    assert got.select("slurm_partition_longest_wait_seconds") == []


def test_no_name_breaks_a_row(awkward, got):
    names = {labels["job_id"]: labels["name"] for labels, _ in got.select("slurm_job_info")}
    assert len(names) == 19
    assert names[awkward.ids["two-nodes"]] == 'two nodes | JobState=FAILED "q" \\ é'
    assert names[awkward.ids["not-utf8"]] == "not-utf8-\ufffd\ufffd"
    assert names[awkward.ids["false"]] == "x"
    assert got.select("slurm_job_state", job_id=999999) == []
    assert "ghost" not in got.text
    assert got.value("hpc_exporter_records_skipped_total", source="squeue") == 0


@pytest.mark.parametrize(
    ("name", "state", "code", "signal"),
    [("completed", "completed", 0, 0), ("exit-3", "failed", 3, 0), ("killed", "failed", 0, 9)],
)
def test_endings(awkward, got, name, state, code, signal):
    job = awkward.ids[name]
    assert got.labels("slurm_job_state", "state", job_id=job) == [state]
    assert got.value("slurm_job_exit_code", job_id=job) == code
    assert got.value("slurm_job_exit_signal", job_id=job) == signal


def test_what_has_not_happened_is_absent(awkward, got):
    ids = awkward.ids
    assert got.value("slurm_job_start_time_seconds", job_id=ids["later"]) is None
    assert got.value("slurm_job_start_time_seconds", job_id=ids["cancelled"]) is None
    assert got.value("slurm_job_end_time_seconds", job_id=ids["one-gpu"]) is None
    assert got.value("slurm_job_exit_code", job_id=ids["one-gpu"]) is None
    assert got.value("slurm_job_time_limit_seconds", job_id=ids["not-utf8"]) is None
    assert got.value("slurm_job_time_limit_seconds", job_id=ids["one-gpu"]) == 3600


def test_arrays_and_components(awkward, got):
    for name, tasks in {"stepped": 50, "scattered": 50, "throttled": 2}.items():
        assert got.value("slurm_job_array_pending_tasks", job_id=awkward.ids[name]) == tasks
    assert len(got.select("slurm_job_info", het_job_id=awkward.ids["het"])) == 2


def test_gpu_indices_are_those_that_slurm_allocated(awkward, got):
    held = {(s["job_id"], s["node"], s["gpu_index"]) for s, _ in got.select("slurm_job_gpu_info")}
    truth = set()
    for name in ("one-gpu", "two-nodes", "by-gpus"):
        job = awkward.ids[name]
        for line in awkward.run("scontrol", "-d", "show", "job", job).splitlines():
            if line.startswith("     Nodes="):
                nodes = awkward.run("scontrol", "show", "hostnames", line.split()[0][6:]).split()
                indices = line.partition("IDX:")[2].rstrip(")")
                numbers = awkward.run("scontrol", "show", "hostnames", f"i[{indices}]").split()
                truth |= {(job, node, number[1:]) for node in nodes for number in numbers}
    assert len(held) == 7
    assert held == truth
    assert got.labels("slurm_job_node_info", "node", job_id=awkward.ids["false"]) != ["g1"]


def test_promtool_accepts_a_served_exposition(awkward):
    with Exporter(env=awkward.env) as serving:
        serving.scrape().assert_promtool_accepts()


def test_inherited_variables_change_nothing(awkward):
    meddling = {"SQUEUE_USERS": "user1", "SQUEUE_FORMAT": "%i", "SLURM_TIME_FORMAT": "relative"}
    got = exporter.once(env=awkward.env | meddling | {"SLURM_BITSTR_LEN": "8", "TZ": "Asia/Tokyo"})
    assert got.total("slurm_queue_jobs") == 114
    submitted = awkward.run("squeue", "-hj1", "-o%V", env={"SLURM_TIME_FORMAT": "%s"})
    assert got.value("slurm_job_submit_time_seconds", job_id=1) == int(submitted)


def test_twenty_scrapes_share_one_dump(awkward):
    with Exporter(env=awkward.env) as serving, ThreadPoolExecutor(20) as pool:
        before = awkward.requests()["REQUEST_JOB_INFO"]
        scrapes = list(pool.map(lambda _: serving.scrape(), range(20)))
        assert awkward.requests()["REQUEST_JOB_INFO"] == before + 1
    assert {each.total("slurm_queue_jobs") for each in scrapes} == {114}


def test_what_is_not_asked_for_is_not_read(awkward):
    before = awkward.requests()
    with Exporter(env=awkward.env) as serving:
        for path in ("/-/healthy", "/-/ready", "/sd", "/metrics?collect[]=workqueue"):
            assert serving.get(path)[0] == 200
        idle = awkward.requests()
        totals = serving.scrape("/metrics?exclude[]=job")
        asked = awkward.requests()
        whole = serving.scrape()
    assert idle == before | {"REQUEST_STATS_INFO": idle["REQUEST_STATS_INFO"]}
    assert asked.get("REQUEST_JOB_STEP_INFO") == before.get("REQUEST_JOB_STEP_INFO")
    # GPUs are not tracked here, so only Slurm's details tell that such a job holds none.
    on_gpu_nodes = awkward.run("squeue", "-h", "-w", "g[1-2]", "-p", "all", "-t", "R").splitlines()
    singles = (Counter(asked) - Counter(before))["REQUEST_JOB_INFO_SINGLE"]
    assert singles == len(on_gpu_nodes)
    assert not [name for name in totals.series if name.startswith("slurm_job_")]
    for name in ("slurm_queue_jobs", "slurm_queue_gpus", "slurm_partition_waiting_jobs"):
        assert sorted(map(str, totals.series[name])) == sorted(map(str, whole.series[name]))
    assert whole.labels("slurm_job_info", "name", job_id=1) == ["one-gpu"]


def test_the_cap_keeps_failures_and_gpu_jobs_and_all_totals(awkward):
    got = exporter.once("--slurm.max-jobs=5", env=awkward.env)
    names = set(got.labels("slurm_job_info", "name"))
    assert {"one-gpu", "by-gpus"} < names
    assert len(names & {"exit-3", "killed"}) == 1
    assert got.value("hpc_exporter_omitted", collector="job") == 14
    assert got.total("slurm_queue_jobs") == 114


def test_one_users_jobs(awkward):
    got = exporter.once("--slurm.user=me", env=awkward.env, user=7)
    assert set(got.labels("slurm_queue_jobs", "user")) == {"user7"}
    assert got.total("slurm_queue_jobs") == 4
    assert not [name for name in got.series if name.startswith("slurm_node_")]


def test_an_unknown_user_is_not_an_empty_queue(awkward):
    done = exporter.run("once", "--slurm.user=nobody-here", env=awkward.env)
    assert done.returncode == 1
    assert "nobody-here" in done.stderr


@pytest.mark.parametrize("release", programs.PROMETHEUS_SUITES)
def test_a_real_prometheus_scrapes_it(awkward, release):
    with Exporter(env=awkward.env) as serving:
        job = scrape_job(serving.address, scrape_interval="3s")
        with Prometheus(job, release=release) as prometheus:
            assert prometheus.wait_value('sum(slurm_queue_jobs{state="pending"})') == 105
            assert prometheus.wait_value("count(slurm_job_info)") == 19


@pytest.mark.parametrize("accounting", [False, True], ids=["untracked", "tracked"])
@pytest.mark.parametrize("release", programs.SLURM_SUITES)
def test_gpus_however_they_were_requested(release, accounting):
    requests = {
        "--gres=gpu": 1,
        "--gres=gpu:a100": 1,
        "--gpus=a100:3": 3,
        "-N 2 --gpus-per-node=1": 2,
        "-n 3 --gpus-per-task=1": 3,
        "-n 2 --sockets-per-node=2 --gpus-per-socket=1 -N 1": 2,
        "-n 4 --ntasks-per-gpu=2": 2 if accounting else 0,  # squeue has no field for it
    }
    with Cluster(release, nodes=16, accounting=accounting) as cluster:
        submit = ("-p", "gpu", "--hold", "--wrap", "sleep 600")
        expected = {cluster.submit(*o.split(), *submit): count for o, count in requests.items()}
        waiting = exporter.once("--collect=job", env=cluster.env)
        assert {job: waiting.total("slurm_job_gpus", job_id=job) for job in expected} == expected

        cluster.run("scancel", *expected)
        expected = {}
        for options, count in {"--exclusive --gres=gpu:1": 4, "-n 4 --ntasks-per-gpu=2": 2}.items():
            expected[cluster.submit(*options.split(), "-p", "gpu", "--wrap", "sleep 600")] = count
        wait_for(lambda: cluster.states(*expected) == ["RUNNING"] * 2)
        running = exporter.once(env=cluster.env)
        assert {job: running.total("slurm_job_gpus", job_id=job) for job in expected} == expected
        assert running.total("slurm_queue_gpus", gpu_type="a100") == 6
        if release >= "23":
            totals = exporter.once("--collect=queue", *Rest(cluster).flags)
            assert totals.total("slurm_queue_gpus", gpu_type="a100") == 6


@pytest.mark.parametrize("release", programs.SLURM_SUITES)
def test_users_with_large_ids_keep_their_own_jobs(release):
    """squeue 24.11 itself shows the first two as one user."""
    named, nameless = (1, *sandbox.LARGE_USERS), sandbox.USERS
    with Cluster(release) as cluster:
        for user in named:
            cluster.submit("--hold", "--wrap", "true", user=user)
        cluster.submit("--hold", "--wrap", "true", user=nameless)
        got = exporter.once(env=cluster.env)
    expected = sorted([*(f"user{n}" for n in named), str(sandbox.FIRST_UID + nameless)])
    assert got.labels("slurm_queue_jobs", "user") == expected
    assert got.labels("slurm_job_info", "user") == expected


def test_hidden_partitions_and_waits_as_an_ordinary_user():
    with Cluster(conf="PartitionName=secret Nodes=c1 Hidden=YES State=DOWN") as cluster:
        cluster.submit("-p", "secret", "--wrap", "true", user=1)
        with Exporter("--refresh.min-interval=0s", env=cluster.env, user=2) as serving:
            metric = "slurm_partition_longest_wait_seconds"
            got = serving.scrape_until(lambda got: got.total(metric, partition="secret") >= 2)
    assert got.value("slurm_queue_jobs", partition="secret") == 1
    assert got.value("hpc_exporter_source_partial", source="squeue") == 0


def test_a_finished_job_leaves_no_series_of_its_run():
    with Cluster() as cluster, Exporter("--refresh.min-interval=0s", env=cluster.env) as serving:
        job = cluster.submit("-p", "gpu", "--gres=gpu:1", "--wrap", "sleep 600")
        serving.scrape_until(lambda got: got.select("slurm_job_gpu_info"))
        ran = serving.scrape().value("slurm_job_runtime_seconds")
        serving.scrape_until(lambda got: got.value("slurm_job_runtime_seconds") >= ran + 2)
        cluster.run("scancel", job)
        got = serving.scrape_until(lambda got: got.select("slurm_job_state", state="cancelled"))
    for metric in ("job_gpu_info", "job_node_info", "queue_gpus", "job_memory_used_bytes"):
        assert got.select(f"slurm_{metric}") == []
