"""The shipped files, and the real programs set up from them."""

import contextlib
import functools
import json
import re
import subprocess

import promql_parser
import yaml

from exporter.core.settings import Duration
from exporter.rules import files
from exporter.rules.tuning import Tuning
from tests.lab.alertmanager import Alertmanager, Webhook, command
from tests.lab.mail import Mailbox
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


def panels(dashboard, collapsed=True):
    """Without `collapsed`, only those that Grafana loads when the dashboard is opened."""
    inner = (each for row in dashboard["panels"] for each in row.get("panels", ()) if collapsed)
    return [panel for panel in (*dashboard["panels"], *inner) if panel["type"] != "row"]


def targets(dashboard, collapsed=True):
    return [(panel, each) for panel in panels(dashboard, collapsed) for each in panel["targets"]]


def interpolated(expression, **variables):
    """As Grafana sends it. A variable that is not given is at "All"."""
    spans = {"__range": "1h", "__range_s": "3600", "__rate_interval": "1m", "__interval": "1m"}
    values = spans | {"scrape_job": "hpc-exporter", "old_range": "1h"} | variables
    return re.sub(r"\$([a-z_]+)", lambda found: values.get(found[1], ".*"), expression)


@functools.cache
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


def routes(route):
    return [route, *(each for child in route.get("routes", ()) for each in routes(child))]


def sped_up(factor):
    def retime(route):
        for key in route.keys() & {"group_wait", "group_interval", "repeat_interval"}:
            route[key] = f"{max(1, round(Duration.parse(route[key]) * 1000 / factor))}ms"

    return retime


def _quick(route):
    route |= {"group_wait": "1s", "group_interval": "1s"}


@contextlib.contextmanager
def example_alertmanager(retime=_quick):
    """The shipped example, with `retime` applied to each route.

    What it sends by mail reaches `webhook.mailbox`, and the webhook gets the same as data.
    """
    config = example("alertmanager.yml")
    for route in routes(config["route"]):
        retime(route)
    with Webhook() as webhook, Mailbox() as webhook.mailbox:
        for receiver in config["receivers"]:
            for mail in receiver.get("email_configs", ()):
                mail["smarthost"] = webhook.mailbox.address
                copy = {"url": webhook.url, "send_resolved": mail["send_resolved"]}
                receiver["webhook_configs"] = [copy]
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


def quick_rule_files(folder):
    """Copies of the shipped rules in which no group has a long interval of its own."""
    for path in PROMETHEUS.glob("*/*.yml"):
        (folder / path.name).write_text(re.sub(r"(?m)^  interval: .*\n", "", path.read_text()))
    return [f"{folder}/*.yml"]


def failing_rules(prometheus):
    rules = (rule for group in prometheus.api("rules")["groups"] for rule in group["rules"])
    return {rule["name"]: rule.get("lastError") for rule in rules if rule["health"] == "err"}


def label_values_arguments(variable):
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    return interpolated(selector), label
