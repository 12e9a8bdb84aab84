"""The files for `promtool test rules`, by their path in this folder."""

from collections.abc import Sequence

from exporter.rules.files import all_alerts
from exporter.rules.model import as_yaml
from exporter.rules.thresholds import Thresholds
from tests.rules.cases import calm
from tests.rules.cases import cluster as cluster_cases
from tests.rules.cases import exporter as exporter_cases
from tests.rules.cases import jobs as job_cases
from tests.rules.cases import workqueue as workqueue_cases
from tests.rules.cases.model import Case, Deployment

CASES: dict[str, Sequence[Case]] = {
    "recording": job_cases.RECORDING_CASES,
    "jobs": job_cases.ALERT_CASES,
    "cluster": cluster_cases.CASES,
    "workqueue": workqueue_cases.CASES,
    "exporter": exporter_cases.CASES,
    "calm": calm.CASES,
}


def promtool_files(
    deployment: Deployment, rules: str = "../../../prometheus/rules"
) -> dict[str, str]:
    """`rules` is the folder of the rules to test, as seen from the folder of these files."""
    alerts = all_alerts(Thresholds())
    common = {"rule_files": [f"{rules}/*.yml"], "group_eval_order": ["hpc-exporter-recording"]}
    return {
        f"promtool/{name}.yml": as_yaml(
            common | {"tests": [test for case in cases for test in case.tests(alerts, deployment)]}
        )
        for name, cases in CASES.items()
    }
