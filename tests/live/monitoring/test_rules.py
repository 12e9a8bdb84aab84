"""The rules, by promtool."""

import re

import pytest

from exporter.core.thresholds import Thresholds
from exporter.rules import files
from exporter.rules.tuning import Tuning
from tests.lab.sandbox import REPOSITORY
from tests.rules import files as cases
from tests.rules.cases.model import Deployment, Fires
from tests.support.monitoring import CASES, PROMETHEUS, run_tool
from tools import output

ALERTS = files.all_alerts(Thresholds())
GROUPS = list(cases.CASES)


@pytest.mark.parametrize("group", GROUPS)
def test_shipped_cases_pass(group):
    assert "SUCCESS" in run_tool("promtool", "test", "rules", CASES / f"promtool/{group}.yml")


@pytest.mark.parametrize("group", GROUPS)
def test_two_replicas_without_a_cluster_label_raise_the_same_alerts_once(group, tmp_path):
    replicas = Deployment(instances=("head1:9341", "head2:9341"), cluster="")
    rules = files.rules(Tuning()) | files.optional_rules(Tuning())
    output.write(tmp_path, rules | cases.promtool_files(replicas, "../rules"))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / f"promtool/{group}.yml")


def test_every_alert_has_a_case_that_fires_and_a_near_miss():
    fires = (case for group in cases.CASES.values() for case in group if isinstance(case, Fires))
    covered = {(case.alert, case.severity) for case in fires if case.near_misses}
    assert covered == {(alert.name, alert.severity) for alert in ALERTS}


def test_the_calm_cases_notice_a_false_alarm(tmp_path):
    jumpy = Tuning(Thresholds(node_for=60, no_workers_for=60, job_memory_share=0.8))
    output.write(tmp_path, files.rules(jumpy) | cases.promtool_files(Deployment(), "../rules"))
    with pytest.raises(AssertionError, match="SlurmNodeDown"):
        run_tool("promtool", "test", "rules", tmp_path / "promtool/calm.yml")


def test_promtool_and_amtool_accept_the_examples():
    strict = ("promtool", "check", "config", "--lint-fatal", PROMETHEUS / "prometheus.yml")
    assert "6 rule files found" in run_tool(*strict)
    run_tool("promtool", "check", "rules", "--lint-fatal", PROMETHEUS / "optional/vpenso.yml")
    run_tool("amtool", "check-config", PROMETHEUS / "alertmanager.yml")


def test_each_alert_has_a_runbook_entry_that_gives_its_severities():
    page = (REPOSITORY / "docs/operator/alerts.md").read_text()
    entries = dict(re.findall(r"^### (\w+)\n\n(.*?)(?=^#|\Z)", page, re.M | re.S))
    assert set(entries) == {alert.name for alert in ALERTS}
    for name, text in entries.items():
        severities = {alert.severity for alert in ALERTS if alert.name == name}
        assert set(re.findall(r"\*\*(info|warning|critical)\*\*", text)) == severities, name
