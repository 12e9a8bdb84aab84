"""The generated files, by their path in this folder."""

from collections.abc import Sequence

from prometheus import recording, vpenso
from prometheus.alerts import cluster, exporter, jobs, workqueue
from prometheus.cases import calm
from prometheus.cases import cluster as cluster_cases
from prometheus.cases import exporter as exporter_cases
from prometheus.cases import jobs as job_cases
from prometheus.cases import workqueue as workqueue_cases
from prometheus.cases.model import Case, Deployment
from prometheus.model import Alert, Record, as_yaml, rule_file
from prometheus.thresholds import Thresholds

CASES: dict[str, Sequence[Case]] = {
    "recording": job_cases.RECORDING_CASES,
    "jobs": job_cases.ALERT_CASES,
    "cluster": cluster_cases.CASES,
    "workqueue": workqueue_cases.CASES,
    "exporter": exporter_cases.CASES,
    "calm": calm.CASES,
}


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


def tests(deployment: Deployment) -> dict[str, str]:
    alerts = all_alerts(Thresholds())
    common = {"rule_files": ["../rules/*.yml"], "group_eval_order": ["hpc-exporter-recording"]}
    return {
        f"tests/{name}.yml": as_yaml(
            common | {"tests": [test for case in cases for test in case.tests(alerts, deployment)]}
        )
        for name, cases in CASES.items()
    }


def everything() -> dict[str, str]:
    return rules(Thresholds()) | tests(Deployment())
