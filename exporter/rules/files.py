"""The rule files, by their path in prometheus/."""

from collections.abc import Sequence

from exporter.rules import recording, vpenso
from exporter.rules.alerts import cluster, exporter, jobs, workqueue
from exporter.rules.model import Alert, Record, rule_file
from exporter.rules.thresholds import Thresholds


def alert_groups(limits: Thresholds) -> dict[str, list[Alert]]:
    return {
        "jobs": jobs.alerts(limits),
        "cluster": cluster.alerts(limits),
        "workqueue": workqueue.alerts(limits),
        "exporter": exporter.alerts(limits),
    }


def all_alerts(limits: Thresholds) -> list[Alert]:
    return [alert for group in alert_groups(limits).values() for alert in group]


def rules(limits: Thresholds) -> dict[str, str]:
    groups: dict[str, Sequence[Record | Alert]] = {"recording": recording.RECORDS}
    groups |= alert_groups(limits)
    files = {f"rules/{name}.yml": rule_file(name, group) for name, group in groups.items()}
    return files | {"optional/vpenso.yml": rule_file("vpenso", vpenso.RECORDS)}
