import pytest

from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.lab.slurm import Cluster


@pytest.fixture(scope="module")
def private():
    with Cluster(accounting=True, conf="PrivateData=jobs") as cluster:
        for user in (1, 2, 2):
            job = cluster.submit("-J", "secret-name", "--wrap", "sleep 3000", user=user)
        cluster.wait_state(job, "RUNNING")
        yield cluster


def test_names_are_withheld_and_totals_kept(private):
    with Exporter(env=private.env) as serving:
        got = serving.scrape()
        refusal = serving.get("/probe?job=1")
    assert got.total("slurm_queue_jobs", user="") == 3
    assert got.value("hpc_exporter_names_withheld") == 1
    assert got.value("hpc_exporter_source_partial", source="squeue") == 0
    for text in ("job_id=", "secret-name", "user1", "user2"):
        assert text not in got.text
    assert refusal[0] == 403
    assert b"--slurm.publish-private" in refusal[2]


def test_publishing_on_request(private):
    got = exporter.once("--slurm.publish-private", env=private.env)
    assert got.labels("slurm_job_info", "user") == ["user1", "user2", "user2"]


def test_an_ordinary_account_says_that_it_sees_only_part(private):
    got = exporter.once("--collect=queue", "--slurm.publish-private", env=private.env, user=1)
    assert got.total("slurm_queue_jobs") == 1
    assert got.value("hpc_exporter_source_partial", source="squeue") == 1
    got = exporter.once("--collect=queue", env=private.env, user=1)
    assert not got.select("slurm_queue_jobs")  # they would be user1's
    assert got.value("hpc_exporter_source_partial", source="squeue") == 1


def test_ones_own_jobs_are_not_a_partial_view(private):
    got = exporter.once("--slurm.user=me", env=private.env, user=1)
    assert got.value("hpc_exporter_source_partial", source="squeue") == 0
    assert not got.select("slurm_queue_jobs")


def test_an_operator_sees_all(private):
    private.run("sacctmgr", "-i", "modify", "user", "user3", "set", "adminlevel=operator")
    with Exporter("--refresh.min-interval=0s", env=private.env, user=3) as serving:
        got = serving.scrape_until(lambda got: got.total("slurm_queue_jobs") == 3)
        got = serving.scrape()
    assert got.value("hpc_exporter_source_partial", source="squeue") == 0


def test_a_setting_that_cannot_be_read_counts_as_private(awkward, tmp_path):
    (tmp_path / "squeue").symlink_to(awkward.folder / "bin" / "squeue")
    done = exporter.run(
        "once", "--collect=queue", "--collect=job", env=awkward.env | {"PATH": tmp_path}
    )
    got = exporter.Exposition(done.stdout)
    assert got.total("slurm_queue_jobs", user="") == 114
    assert got.select("slurm_job_info") == []
    assert "scontrol is not found" in done.stderr
