"""The mails of a large site's day, and what the rules cost: `python -m benchmarks.notifications`.

Prometheus evaluates each alert over the generated history, and this file applies `for` and
`keep_firing_for`. A real Alertmanager with the example routes then gets the alerts, with all of its
times shortened so that a day takes two minutes.
"""

import statistics
import tempfile
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from benchmarks import history
from benchmarks.history_site import DAY, END, HOUR
from exporter.rules import files
from exporter.rules.model import as_yaml
from exporter.rules.tuning import Tuning
from tests.lab import sandbox
from tests.lab.processes import cpu_seconds
from tests.support.monitoring import example_alertmanager, run_tool, sped_up

START, STEP, SPEED = END - DAY, 60, 720
TUNING = Tuning()
GROUPS = {
    Path(name).stem: yaml.safe_load(text)["groups"][0] for name, text in files.rules(TUNING).items()
}
# The history's other series have the right shape, but made-up values.
ALERTS = [
    alert
    for group, alerts in files.alert_groups(TUNING.thresholds).items()
    for alert in alerts
    if group == "jobs" or alert.needs == "nodes" or alert.name == "SlurmFailureSurge"
]


def record_inputs(folder):
    """Adds the series that the alerts' own groups record."""
    rules = [rule for name in ("jobs", "cluster") for rule in GROUPS[name]["rules"]]
    group = {"name": "inputs", "rules": [rule for rule in rules if "record" in rule]}
    (path := folder / "inputs.yml").write_text(as_yaml({"groups": [group]}))
    with history.serve(folder) as prometheus:
        span = (f"--start={START}", f"--end={END - 1}", f"--eval-interval={STEP}s")
        places = (f"--url=http://{prometheus.address}", f"--output-dir={folder}")
        run_tool("promtool", "tsdb", "create-blocks-from", "rules", *span, *places, path)


def print_cost(prometheus):
    costs = Counter()
    for rule in (rule for group in GROUPS.values() for rule in group["rules"]):
        before = cpu_seconds(prometheus.pid)
        for minutes in range(5, 10):
            prometheus.api("query", query=rule["expr"], time=END - 60 * minutes)
        costs[rule.get("alert") or rule["record"]] += (cpu_seconds(prometheus.pid) - before) / 5
    [(name, most)] = costs.most_common(1)
    print(f"CPU seconds to evaluate all rules once: {costs.total():.2f}; {name}: {most:.2f}")


def firings(prometheus, alert):
    """The start, end and labels of each time that the alert fires."""
    rule, active = alert.as_rule(TUNING), defaultdict(list)
    for start in range(START, END, 2 * HOUR):
        span = {"start": start, "end": start + 2 * HOUR - STEP, "step": STEP}
        for series in prometheus.api("query_range", query=rule["expr"], **span)["result"]:
            series["metric"].pop("__name__", None)
            active[frozenset(series["metric"].items())] += [at for at, _ in series["values"]]
    for labels, times in active.items():
        spans = []
        for at in times:
            if spans and at <= spans[-1][1] + alert.kept_for:
                spans[-1][1] = at + STEP
            else:
                spans.append([at, at + STEP])
        whole = dict(labels) | rule["labels"] | {"alertname": alert.name}
        for start, end in spans:
            if end - start > alert.lasting:
                yield start + alert.lasting, end + alert.kept_for, whole


def mails(fired):
    """The number that each address gets within the day."""
    with example_alertmanager(sped_up(SPEED)) as (alertmanager, webhook):
        origin = datetime.now(UTC)

        def when(at):
            return origin + timedelta(seconds=(at - START) / SPEED)

        for step in range(START, END, STEP):
            due = [
                {"labels": labels, "endsAt": when(end).isoformat()}
                for start, end, labels in fired
                if step <= start < step + STEP
            ]
            alertmanager.api("alerts", due)
            time.sleep(max(0, (when(step + STEP) - datetime.now(UTC)).total_seconds()))
        return Counter(address for to, _ in list(webhook.mailbox.received) for address in to)


def main():
    sandbox.enter()
    with tempfile.TemporaryDirectory() as name:
        history.generate(folder := Path(name), days=1)
        record_inputs(folder)
        with history.serve(folder) as prometheus:
            print_cost(prometheus)
            fired = [each for alert in ALERTS for each in firings(prometheus, alert)]
    names = Counter(f"{labels['alertname']} ({labels['severity']})" for *_, labels in fired)
    for name, count in names.most_common():
        print(f"{count:6} {name}")
    to_users = mails(fired)
    print(f"Mails to operators: {to_users.pop('root@localhost', 0)}")
    print(
        f"Mails to {len(to_users)} users: {to_users.total()}; to one user at most "
        f"{max(to_users.values())}, median {statistics.median(to_users.values()):g}"
    )


if __name__ == "__main__":
    main()
