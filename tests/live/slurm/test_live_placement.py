import pytest

from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster

GPU_JOB = ("-p", "gpu", "--gres=gpu:1", "--wrap", "sleep 3000")
SINGLE = "REQUEST_JOB_INFO_SINGLE"


@pytest.fixture(scope="module")
def cluster():
    """Twelve jobs of one GPU. The last imitates, in name and comment, the record of the first."""
    with Cluster(nodes=12) as cluster:
        for _ in range(11):
            cluster.submit(*GPU_JOB)
        wait_for(lambda: cluster.states() == ["RUNNING"] * 11)
        record = cluster.run("scontrol", "-d", "show", "job", "1", env={"SLURM_TIME_FORMAT": "%s"})
        forged = "x\n\n" + record[: record.index("Features=")].replace("IDX:0", "IDX:0-3")
        cluster.wait_state(cluster.submit("-J", forged, "--comment", forged, *GPU_JOB), "RUNNING")
        yield cluster


def assert_one_gpu_each(got, jobs):
    series = [labels for labels, _ in got.select("slurm_job_gpu_info")]
    assert len({s["job_id"] for s in series}) == len(series) >= jobs
    assert len({(s["node"], s["gpu_index"]) for s in series}) == len(series)


def test_indices_are_read_once_a_run(cluster):
    before = cluster.requests()[SINGLE]
    with Exporter("--refresh.min-interval=0s", env=cluster.env) as serving:
        serving.scrape_until(lambda got: len(got.select("slurm_job_gpu_info")) == 12)
        for _ in range(5):
            assert_one_gpu_each(serving.scrape(), 12)
    assert cluster.requests()[SINGLE] == before + 12


def test_the_budget_holds(cluster):
    before = cluster.requests()[SINGLE]
    got = exporter.once("--slurm.placement-calls-per-minute=3", env=cluster.env)
    assert len(got.select("slurm_job_gpu_info")) == 3
    assert cluster.requests()[SINGLE] == before + 3


def test_one_call_serves_a_long_backlog_and_trusts_no_free_text(cluster):
    before = cluster.requests()[SINGLE]
    got = exporter.once("--slurm.placement-calls-per-minute=1", env=cluster.env)
    assert_one_gpu_each(got, 10)
    assert cluster.requests()[SINGLE] == before


def test_node_series_have_a_cap_of_their_own(cluster):
    got = exporter.once("--slurm.max-job-nodes=5", env=cluster.env)
    assert len(got.select("slurm_job_node_info")) == 5
    assert got.value("hpc_exporter_omitted", collector="placement") == 7
