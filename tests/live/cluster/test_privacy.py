"""PrivateData, on a real controller."""

import pytest

from tests.lab.exporter import Exposition, once, run
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster

CONF = """
    PrivateData=usage,users,reservations,nodes
    PriorityType=priority/multifactor
    PriorityFlags=NO_FAIR_TREE
    AccountingStorageEnforce=limits
"""


@pytest.fixture(scope="module")
def private():
    with Cluster(nodes=4, accounting=True, conf=CONF) as cluster:
        cluster.run("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxJobsPerUser=5")
        cluster.run("sacctmgr", "-i", "modify", "account", "account1", "set", "GrpJobs=7")
        wait_for(lambda: "GrpJobs=7(" in cluster.run("scontrol", "show", "assoc_mgr"))
        cluster.wait_state(
            cluster.submit("--gpus=1", "-p", "gpu", "--wrap", "sleep 900"), "RUNNING"
        )
        window = ("StartTime=now", "Duration=60", "Nodes=c1", "Users=user2")
        cluster.run("scontrol", "create", "reservation", "ReservationName=class", *window)
        yield cluster


def test_no_series_names_a_user_or_an_account(private):
    got = once(env=private.env)
    assert not [each for series in got.series.values() for each, _ in series if each.get("user")]
    assert "user1" not in got.text
    assert "user2" not in got.text
    assert not got.select("slurm_controller_user_requests_total")
    assert got.total("slurm_controller_requests_total") > 0
    assert "account1" not in got.text


def test_users_are_named_on_request(private):
    got = once("--slurm.publish-private", env=private.env)
    assert got.value("slurm_limit_used", user="user1", limit="MaxJobsPerUser") == 1
    assert got.value("slurm_share_factor", user="user1") > 0
    assert got.value("slurm_controller_user_requests_total", user="user1") == 1
    assert got.total("hpc_exporter_source_partial") == 0
    assert not got.select("slurm_share_level_factor")  # only Fair Tree has one


def test_an_ordinary_account_is_told_what_it_does_not_see(private):
    done = run("once", "--exclude=job", env=private.env, user=3)
    got = Exposition(done.stdout)
    partial = [
        labels["source"] for labels, is_so in got.select("hpc_exporter_source_partial") if is_so
    ]
    assert sorted(partial) == ["scontrol-assoc-mgr", "scontrol-reservation", "sshare"]
    assert got.value("hpc_exporter_source_up", source="scontrol-node") == 0
    assert not got.select("slurm_node_state")
    assert done.returncode == 1
    assert "make the account a Slurm operator" in done.stderr


def test_hidden_nodes_do_not_fail_a_researchers_own_jobs(private):
    flags = ("--slurm.user=me", "--slurm.publish-private", "--collect=queue")
    got = once(*flags, env=private.env, user=1)
    assert got.total("slurm_queue_gpus") == 1
