"""`--rules.config`: what it accepts and refuses, and that each value reaches the rules."""

import re

import promql_parser
import pytest
import yaml

from exporter.core import thresholds
from exporter.core.errors import SettingsError
from exporter.core.thresholds import KINDS, Thresholds
from exporter.rules import files
from exporter.rules.alerts import nodes
from exporter.rules.tuning import Tuning
from tests.lab.sandbox import REPOSITORY
from tests.rules.cases.model import Fires
from tests.rules.files import CASES
from tests.support.monitoring import selectors
from tests.support.tuning import EVERYTHING, REFUSED
from tools import chart

DEFAULTS = {name: getattr(Thresholds(), name) for name in KINDS}


@pytest.fixture
def load(tmp_path):
    def load(content):
        text = content if isinstance(content, str) else yaml.safe_dump(content)
        (tmp_path / "rules.yml").write_text(text)
        return files.load(tmp_path / "rules.yml")

    return load


def alert_rules(tuning):
    return [alert.as_rule(tuning) for alert in files.all_alerts(tuning.thresholds)]


def test_an_empty_file_changes_nothing(load):
    assert load("# nothing yet\nthresholds:\ndisabled:\n") == Tuning()


def test_times_have_units_and_the_rest_keeps_its_default(load):
    tuning = load("thresholds: {ending_kept_for: 7h, scheduler_cycle: 500ms, long_wait: 90}")
    assert tuning == Tuning(Thresholds(ending_kept_for=25200, scheduler_cycle=0.5, long_wait=90))


@pytest.mark.parametrize(("content", "word"), REFUSED)
def test_a_bad_name_or_value_is_refused_by_name(load, content, word):
    with pytest.raises(SettingsError, match=word):
        load(content)


def test_a_slip_gets_a_hint(load):
    with pytest.raises(SettingsError, match="did you mean 'SlurmLongWait'"):
        load("disabled: SlurmLongwait")


def test_job_labels_and_links_reach_every_alert(load):
    for rule in alert_rules(load(EVERYTHING)):
        jobs = {
            m.value for s in selectors(rule["expr"]) for m in s.matchers.matchers if m.name == "job"
        }
        assert jobs <= {"monitoring/slurm"}
        assert rule["labels"]["team"] == 'hpc: "night"'
        assert "dashboard_url" not in rule["annotations"]
        assert rule["annotations"]["runbook_url"] == (
            "https://{{ $labels.cluster | urlquery }}.example.org/hpc/runbook#"
            + rule["alert"].lower()
        )


def test_a_partition_has_the_sites_values_where_it_gives_none(load):
    site = "thresholds: {node_for: 1m}\ndisabled: SlurmNodeDown\n"
    own = "partitions: {Gpu_A: {thresholds: {long_wait: 7d}, disabled: SlurmJobCpusIdle}, empty: }"
    limits = load(site + own).thresholds
    disabled = frozenset({"SlurmNodeDown", "SlurmJobCpusIdle"})
    assert limits.of("Gpu_A,cpu") == Thresholds(node_for=60, long_wait=604800, disabled=disabled)
    assert limits.of("cpu").long_wait == DEFAULTS["long_wait"]


def test_a_partition_adds_rules_only_where_its_thresholds_matter(load):
    usual = files.rules(Tuning())
    tuned = files.rules(load("partitions: {gpu: {thresholds: {long_wait: 7d}}}"))
    assert [name for name in usual if usual[name] != tuned[name]] == ["rules/cluster.yml"]
    before, after = (each["rules/cluster.yml"].count("- alert:") for each in (usual, tuned))
    assert after == before + 1


def test_the_alerts_that_can_be_tuned_by_partition_are_those_with_that_label():
    fires = (case for group in CASES.values() for case in group if isinstance(case, Fires))
    labelled = {case.alert for case in fires if re.search(r"\bpartition\b", case.labels)}
    # The case of SlurmNodeDown has a node that is in no partition.
    assert labelled | {"SlurmNodeDown"} == set(files.partition_alerts())


def test_the_shortest_times_give_valid_rules(load):
    least = {
        name: kind.least for name, kind in KINDS.items() if issubclass(kind, thresholds.TimeValue)
    }
    for rule in alert_rules(load({"thresholds": least})):
        promql_parser.parse(rule["expr"])
        assert "[0d]" not in rule["expr"]


def test_each_threshold_reaches_a_rule():
    def generated(limits):
        return files.all_alerts(limits), nodes.records(limits)

    usual = generated(Thresholds())
    for name, default in DEFAULTS.items():
        assert generated(Thresholds(**{name: default * 2})) != usual, name


def test_the_charts_generated_files_have_not_drifted():
    for name, text in chart.files().items():
        assert (chart.FOLDER / name).read_text() == text, "run: make generate"


def test_the_runbook_gives_each_thresholds_default():
    page = (REPOSITORY / "docs/operator/alerts.md").read_text()
    for name, default in DEFAULTS.items():
        given = re.findall(rf"`{name}`\s\(`?([^`)]+)`?\)", page)
        assert {KINDS[name].parse(text) for text in given} == {default}, name
