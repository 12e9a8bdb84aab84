"""`hpc-exporter check`, on the demo and on files."""

import re

from tests.lab.exporter import once, run
from tests.support.deploy import USERS, check


def test_series_are_counted_as_they_are_served():
    metrics = once("--demo", "--collect=job")
    served = sum(len(each) for name, each in metrics.series.items() if name.startswith("slurm_"))
    served += len(metrics.select("hpc_exporter_omitted"))
    assert re.search(rf"ok series [\d,]+ in [\d.]+ s:.* job {served:,},", check("--demo"))


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    (tmp_path / "\x1b[2Jjobs").write_text("not a job")
    assert r"\x1b[2Jjobs" in check(f"--slurm.jobs-file={tmp_path}", faults=1)


def test_an_open_or_unencrypted_endpoint_is_noted(certificates):
    everywhere = ("--demo", "--web.listen-address=:9341")
    assert "is open to the network" in check(*everywhere)
    assert "sent without encryption" in check(*everywhere, certificates.web_config(USERS))


def test_a_tuned_partition_that_does_not_exist_is_noted(slurm, tmp_path):
    rules = tmp_path / "site.yml"
    rules.write_text("partitions: {GPU: {disabled: [SlurmLongWait]}, gpu: {disabled: []}}")
    assert (
        "has no partition GPU, so" in run("check", f"--rules.config={rules}", env=slurm.env).stdout
    )
