"""`hpc-exporter check`, against real Slurm and CCTools."""

import re

import pytest

from tests.lab import cctools
from tests.lab.exporter import Exporter
from tests.lab.processes import free_port
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster
from tests.support.deploy import TLS, USERS, check, client_conf, login, scrape


@pytest.fixture(scope="module")
def private():
    """PrivateData hides jobs; user3 is an operator; user1 and user2 each run a job."""
    with Cluster(nodes=4, conf="PrivateData=jobs,usage", accounting=True) as cluster:
        cluster.run("sacctmgr", "-i", "modify", "user", "user3", "set", "AdminLevel=Operator")
        for user in (1, 2):
            cluster.wait_state(cluster.submit("--wrap", "sleep 3000", user=user), "RUNNING")
        yield cluster


def test_a_healthy_cluster_is_described_from_one_listing(cluster):
    before = cluster.requests().get("REQUEST_JOB_INFO", 0)
    report = check(env=cluster.env)
    assert cluster.requests()["REQUEST_JOB_INFO"] - before == 1
    version = cluster.run("squeue", "--version").split()[-1]
    assert f"controller {version}, commands {version}" in report
    assert re.search(r"ok squeue [\d.]+ s; 2 job records; used for \d+ series", report)
    assert "ok PrivateData none" in report
    assert "sstat may read every job" in report
    assert "note accounting none" in report
    assert report.endswith("No faults\n")


def test_a_token_gives_no_usage_and_is_not_shown(cluster, tmp_path):
    (tmp_path / "token").write_text(token := cluster.token("user2"))
    report = check(f"--slurm.token-file={tmp_path}/token", env=cluster.env)
    assert "ok account user2" in report
    assert "note job usage none: compute nodes accept no token" in report
    assert token.split(".")[2] not in report


def test_slurmrestd_is_described_and_a_refused_token_is_a_fault(cluster):
    rest = Rest(cluster)
    report = check(*rest.flags)
    assert "ok Slurm version controller 26.05" in report
    assert "ok PrivateData none" in report
    assert re.search("ok slurmrestd-jobs .* 2 job records", report)
    rest.token_file.write_text(rest.token.rpartition(".")[0] + ".forged")
    assert re.search("FAULT slurmrestd-jobs .*--slurm.token-file", check(*rest.flags, faults=1))


def test_a_silent_controller_is_a_fault(cluster, tmp_path):
    conf = client_conf(cluster).replace(str(cluster.port), str(free_port()))
    conf += f"MessageTimeout=1\nPluginDir={cluster.tree.libraries}/slurm-wlm\n"
    (tmp_path / "slurm.conf").write_text(conf)
    report = check(f"--slurm.conf={tmp_path}/slurm.conf", env=cluster.env, faults=2)
    assert re.search("FAULT squeue .* Unable to contact slurm controller", report)
    assert "controller unknown, commands 26.05" in report


def test_an_ordinary_account_learns_what_it_misses(private):
    report = check(env=private.env, user=1, faults=1)
    assert re.search("FAULT squeue PrivateData hides .* AdminLevel=Operator", report)
    assert "note job usage sstat may read only the jobs of user1" in report


def test_a_researcher_has_no_fault(private, certificates):
    report = check("--slurm.user=me", certificates.web_config(USERS), env=private.env, user=1)
    assert "; 1 job record;" in report
    assert "ok job usage sstat may read only the jobs of user1" in report


@pytest.mark.parametrize(("text", "is_named"), [(TLS, False), (TLS + USERS, True)])
def test_private_data_is_judged_as_the_server_judges_it(private, certificates, text, is_named):
    flag = certificates.web_config(text)
    report = check(flag, env=private.env, user=3)
    assert "ok account user3, an operator" in report
    assert "ok accounting slurmdbd" in report
    assert "ok sacct" in report
    assert ("withheld" not in report) == is_named
    with Exporter(flag, env=private.env, user=3) as exporter:
        metrics = scrape(exporter.port, headers=login(), context=certificates.context())
    assert metrics.labels("slurm_job_info", "user") == (["user1", "user2"] if is_named else [])


def test_catalogs_managers_and_probe_targets_are_each_reported():
    gone = f"127.0.0.1:{free_port()}"
    with cctools.Catalog() as catalog, cctools.Manager("taskvine", "sample", catalog) as manager:
        catalog.wait_listed("sample")
        report = check(
            *(f"--workqueue.catalog={address}" for address in (catalog.address, gone)),
            *(f"--workqueue.probe-manager={address}" for address in (manager.address, gone)),
            faults=2,
        )
    assert re.search(rf"ok catalog:{catalog.address} .* 1 manager \(taskvine 7.16.4", report)
    assert re.search(f"FAULT catalog:{gone} .*Connection refused", report)
    assert re.search(rf"manager={manager.address}\n ok manager:\S+ .* taskvine 7.16.4", report)
    assert re.search(f"FAULT manager:{gone} .*nothing listens", report)
    assert report.endswith("\n2 faults\n")
