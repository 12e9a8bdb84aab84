import pytest

from tests.lab.exporter import Exporter


@pytest.fixture(scope="module")
def serving(awkward):
    with Exporter("--slurm.max-jobs=0", env=awkward.env) as exporter:
        yield exporter


def test_a_job_beyond_the_cap_in_full(awkward, serving):
    job = awkward.ids["two-nodes"]
    got = serving.scrape(f"/probe?job={job}")
    assert got.labels("slurm_job_info", "job_id") == [job]
    assert got.labels("slurm_job_node_cpus", "node") == ["g1", "g2"]
    assert got.value("slurm_job_node_cpus", node="g2") == 1
    assert got.value("slurm_job_node_memory_bytes", node="g2") == 1000 << 20
    assert len(got.select("slurm_job_gpu_info")) == 4
    assert got.value("slurm_job_memory_used_bytes") > 0
    assert got.labels("slurm_job_detail_info", "group") == ["lab"]
    got.assert_promtool_accepts()


def test_a_false_record_claims_nothing(awkward, serving):
    got = serving.scrape(f"/probe?job={awkward.ids['false']}")
    assert got.select("slurm_job_gpu_info") == []
    assert got.value("slurm_job_node_cpus") == 1
    assert "ghost" not in got.text


def test_tasks_and_components(awkward, serving):
    ids = awkward.ids
    task = serving.scrape(f"/probe?job={ids['throttled']}_2")
    assert task.labels("slurm_job_info", "array_task_id") == ["2"]
    assert task.value("slurm_job_node_cpus") == 1
    for spelling in ("+", "%2B"):
        component = serving.scrape(f"/probe?job={ids['het']}{spelling}1")
        assert component.value("slurm_job_cpus") == 2
        assert component.total("slurm_job_node_cpus") == 2
    assert serving.scrape(f"/probe?job={ids['het']}").total("slurm_job_node_cpus") == 1
    waiting = serving.scrape(f"/probe?job={ids['stepped']}_99")
    assert waiting.labels("slurm_job_state", "state") == ["pending"]


@pytest.mark.parametrize("job", ["999999", "9_98", "6+2"])
def test_an_unknown_job(serving, job):
    got = serving.scrape(f"/probe?job={job}")
    assert got.value("hpc_exporter_probe_job_found") == 0
    assert got.select("slurm_job_info") == []


def test_probes_cannot_load_the_controller(awkward):
    limits = ("--slurm.probes-per-minute=3", "--refresh.min-interval=5m")
    with Exporter(*limits, "--slurm.placement-calls-per-minute=0", env=awkward.env) as serving:
        before = awkward.requests()
        statuses = [serving.get(f"/probe?job={job}")[0] for job in [1, 2, 3, 4, 5] * 10]
        after = awkward.requests()
    assert statuses == [200, 200, 200, 429, 429] * 10
    assert after["REQUEST_JOB_INFO"] == before["REQUEST_JOB_INFO"] + 1
    assert after["REQUEST_JOB_INFO_SINGLE"] == before.get("REQUEST_JOB_INFO_SINGLE", 0) + 3
