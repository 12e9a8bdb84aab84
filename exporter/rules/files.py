"""The rule files, by their path in prometheus/."""

from collections.abc import Sequence

from exporter.core.thresholds import Thresholds
from exporter.rules import recording, reports, vpenso
from exporter.rules.alerts import cluster, exporter, jobs, nodes, workqueue
from exporter.rules.model import Alert, Record, rule_file
from exporter.rules.tuning import Tuning


def alert_groups(limits: Thresholds) -> dict[str, list[Alert]]:
    return {
        "jobs": jobs.alerts(limits),
        "cluster": [*cluster.alerts(limits), *nodes.alerts(limits)],
        "workqueue": workqueue.alerts(limits),
        "exporter": exporter.alerts(limits),
    }


def all_alerts(limits: Thresholds) -> list[Alert]:
    return [alert for group in alert_groups(limits).values() for alert in group]


def rules(tuning: Tuning) -> dict[str, str]:
    groups: dict[str, Sequence[Record | Alert]] = {"recording": recording.RECORDS}
    # Within a group, an alert sees at once what the rules before it have recorded.
    inputs = {"jobs": jobs.RECORDS, "cluster": nodes.records(tuning.thresholds)}
    for name, alerts in alert_groups(tuning.thresholds).items():
        groups[name] = [*inputs.get(name, ()), *alerts]
    files = {f"rules/{name}.yml": rule_file(name, group, tuning) for name, group in groups.items()}
    files["rules/reports.yml"] = rule_file("reports", reports.RECORDS, tuning, reports.INTERVAL)
    return files


def optional_rules(tuning: Tuning, folder: str = "optional") -> dict[str, str]:
    return {f"{folder}/vpenso.yml": rule_file("vpenso", vpenso.RECORDS, tuning)}
