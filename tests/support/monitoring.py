"""The shipped files, and the real programs set up from them."""

import contextlib
import json
import re
import subprocess

import promql_parser
import yaml

from exporter.rules import files
from exporter.rules.tuning import Tuning
from tests.lab.alertmanager import Alertmanager, Webhook, command
from tests.lab.prometheus import Prometheus
from tests.lab.sandbox import REPOSITORY
from tools import output

PROMETHEUS = REPOSITORY / "prometheus"
CASES = REPOSITORY / "tests/rules"
GRAFANA = REPOSITORY / "grafana"


def example(name):
    return yaml.safe_load((PROMETHEUS / name).read_text())


def dashboards():
    paths = sorted(GRAFANA.glob("dashboards/*.json"))
    return {path.stem: json.loads(path.read_text()) for path in paths}


def targets(dashboard):
    return [(panel, each) for panel in dashboard["panels"] for each in panel.get("targets", ())]


def interpolated(expression, **variables):
    """As Grafana sends it. A variable that is not given is at "All"."""
    values = {"__range": "1h", "__rate_interval": "1m", "scrape_job": "hpc-exporter"} | variables
    return re.sub(r"\$([a-z_]+)", lambda found: values.get(found[1], ".*"), expression)


def nodes_of(expression):
    """Every node of the expression's syntax tree."""
    found = []
    promql_parser.walk(promql_parser.parse(expression), lambda node: found.append(node) or True)
    return found


def selectors(expression):
    nodes = (getattr(node, "vector_selector", node) for node in nodes_of(expression))
    return [node for node in nodes if isinstance(node, promql_parser.VectorSelector)]


def run_tool(name, *arguments):
    whole = [*command(name), *map(str, arguments)]
    done = subprocess.run(whole, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def example_alertmanager():
    """The shipped example, made quick, with every receiver at one webhook."""
    config = example("alertmanager.yml")
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    with Webhook() as webhook:
        for receiver in config["receivers"]:
            for each in receiver.get("webhook_configs", ()):
                each["url"] = webhook.url
        with Alertmanager(config) as alertmanager:
            yield alertmanager, webhook


@contextlib.contextmanager
def alerting(folder, limits, *scrape_configs):
    """Prometheus with the shipped rules at these thresholds, and the webhook that they reach."""
    output.write(folder, files.rules(Tuning(thresholds=limits)))
    with example_alertmanager() as (alertmanager, webhook):
        receivers = [{"static_configs": [{"targets": [alertmanager.address]}]}]
        config = {"rule_files": [f"{folder}/rules/*.yml"], "alerting": {"alertmanagers": receivers}}
        with Prometheus(*scrape_configs, interval="2s", config=config) as prometheus:
            yield prometheus, webhook


def failing_rules(prometheus):
    rules = (rule for group in prometheus.api("rules")["groups"] for rule in group["rules"])
    return {rule["name"]: rule.get("lastError") for rule in rules if rule["health"] == "err"}


def label_values_arguments(variable):
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    return interpolated(selector), label
