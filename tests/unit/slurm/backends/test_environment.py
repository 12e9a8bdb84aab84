"""What the exporter's own environment does to Slurm's commands."""

import pytest

from tests.lab.exporter import once, run


@pytest.mark.parametrize("wanted", ["{}", "other,{}", "all"])
def test_slurm_clusters_may_name_the_local_cluster(slurm, wanted):
    slurm.add_job()
    variables = {"SLURM_CLUSTERS": wanted.format(slurm.config["ClusterName"].upper())}
    done = run("once", env=slurm.env | variables)
    assert "slurm_queue_jobs{" in done.stdout
    assert ("names several clusters" in done.stderr) == (wanted != "{}")


def test_the_local_cluster_is_not_shown_in_place_of_the_one_that_was_named(slurm):
    slurm.add_job()
    done = run("once", env=slurm.env | {"SLURM_CLUSTERS": "other"})
    assert done.returncode != 0
    assert "slurm_queue_jobs{" not in done.stdout
    assert "SLURM_CLUSTERS names other" in done.stderr


def test_a_named_slurm_conf_decides(slurm, tmp_path):
    slurm.add_job()
    (conf := tmp_path / "slurm.conf").touch()
    got = once(f"--slurm.conf={conf}", env=slurm.env | {"SLURM_CLUSTERS": "other"})
    assert got.total("slurm_queue_jobs") == 1


def test_only_variables_that_lead_to_slurm_are_passed_on(slurm):
    kept = {"SLURM_CONF_SERVER": "head", "LOCALDOMAIN": "example.org", "NSS_WRAPPER_PASSWD": "/p"}
    dropped = dict.fromkeys(("SQUEUE_USERS", "SACCT_FORMAT", "SCONTROL_FUTURE", "SLURM_JSON"), "1")
    once(env=slurm.env | kept | dropped | {"SLURM_TIME_FORMAT": "relative"})
    for call in (slurm.calls("squeue")[0], slurm.calls("sdiag")[0]):
        assert (kept | {"SLURM_TIME_FORMAT": "%s"}).items() <= call.env.items()
        assert dropped.keys().isdisjoint(call.env)
