"""The committed files are the generators', and name only what the exporter publishes."""

import re

import promql_parser
import pytest
import yaml

from exporter.rules.files import optional_rules, rules
from exporter.rules.reports import COUNTERS
from exporter.rules.tuning import Tuning
from tests.rules import files as cases
from tests.rules.cases.model import Deployment
from tests.support import monitoring as support
from tests.support.monitoring import GRAFANA, PROMETHEUS, interpolated, nodes_of, selectors
from tools.dashboards.files import dashboards
from tools.dashboards.totals import thinned
from tools.published import published

TARGET_LABELS = {"job", "instance", "cluster"}
DCGM_LABELS = {"gpu", "Hostname", "hostname", "GPU_I_ID"}
RULES = [
    rule
    for pattern in ("rules/*.yml", "optional/*.yml")
    for path in sorted(PROMETHEUS.glob(pattern))
    for rule in yaml.safe_load(path.read_text())["groups"][0]["rules"]
]
RECORDED = {rule["record"]: rule["expr"] for rule in RULES if "record" in rule}
PUBLISHED = published()
THINNED = {thinned(counter): counter for counter in COUNTERS}


def labels_within_reach(expression):
    """Those of its metrics, and those that it makes. KeyError for a metric that nobody has."""
    labels = set(TARGET_LABELS)
    for selector in selectors(expression):
        if selector.name is None:
            (names,) = (m.value for m in selector.matchers.matchers if m.name == "__name__")
            labels.update(label for name in names.split("|") for label in PUBLISHED[name])
            continue
        if RECORDED.get(selector.name) == expression:  # a rule that reads its own past
            continue
        if selector.name in THINNED:
            own = PUBLISHED[THINNED[selector.name]]
        elif selector.name in RECORDED:
            own = labels_within_reach(RECORDED[selector.name])
        elif selector.name == "ALERTS":
            own = {"alertname", "alertstate", "severity", *PUBLISHED["slurm_job_info"]}
        else:
            own = DCGM_LABELS if selector.name.startswith("DCGM_") else PUBLISHED[selector.name]
        matched = {matcher.name for matcher in selector.matchers.matchers}
        assert matched <= {*own, *TARGET_LABELS}, selector.name
        labels.update(own)
    for node in nodes_of(expression):
        if isinstance(node, promql_parser.Call) and node.func.name == "label_replace":
            labels.add(node.args[1].val)
        if isinstance(getattr(node, "param", None), promql_parser.StringLiteral):
            labels.add(node.param.val)
    return labels


def assert_known_labels(expression, *more):
    clauses = re.findall(r"\b(?:by|on|group_left) \(([\w, ]*)\)", expression)
    named = set(re.findall(r"\w+", " ".join([*clauses, *more])))
    assert named <= labels_within_reach(expression), expression


@pytest.mark.parametrize(
    ("folder", "generator", "pattern"),
    [
        (PROMETHEUS, lambda: rules(Tuning()) | optional_rules(Tuning()), "*/*.yml"),
        (support.CASES, lambda: cases.promtool_files(Deployment()), "promtool/*"),
        (GRAFANA, dashboards, "dashboards/*"),
    ],
    ids=["rules", "cases", "dashboards"],
)
def test_committed_files_have_not_drifted(folder, generator, pattern):
    committed = {str(path.relative_to(folder)): path.read_text() for path in folder.glob(pattern)}
    generated = generator()
    drifted = {name for name in committed | generated if committed.get(name) != generated.get(name)}
    assert not drifted, "run: make generate"


def test_rules_name_only_published_metrics_and_labels():
    for rule in RULES:
        described = re.findall(
            r"\$labels\.(\w+)", rule.get("annotations", {}).get("description", "")
        )
        assert_known_labels(rule["expr"], *described)


def test_rules_read_only_our_scrape_job():
    for selector in (each for rule in RULES for each in selectors(rule["expr"])):
        matchers = {(each.name, each.value) for each in selector.matchers.matchers}
        assert (("job", "hpc-exporter") in matchers) == (selector.name in PUBLISHED), selector.name


def test_no_rule_records_a_name_that_the_exporter_has():
    assert RECORDED.keys().isdisjoint(PUBLISHED)


@pytest.mark.parametrize("name", support.dashboards())
def test_dashboards_name_only_published_metrics_and_labels(name):
    dashboard = support.dashboards()[name]
    for _, target in support.targets(dashboard):
        in_legend = re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])
        assert_known_labels(interpolated(target["expr"]), *in_legend)
        for selector in selectors(interpolated(target["expr"])):
            needed = {"cluster", "job"} if selector.name in PUBLISHED else {"cluster"}
            assert needed <= {matcher.name for matcher in selector.matchers.matchers}
    for variable in dashboard["templating"]["list"]:
        if variable["query"].startswith("label_values"):
            assert_known_labels(*support.label_values_arguments(variable))
