"""The links of an alert: to the exporter's page, a dashboard and the runbook."""

from collections.abc import Mapping
from typing import NamedTuple

from exporter.rules.tuning import Links

CLUSTER_IN_URL = "{{ $labels.cluster | urlquery }}"
# As people and Slurm's commands write it: 10_4 for a task of an array.
JOB_ID = (
    "{{ if $labels.array_task_id }}{{ $labels.array_job_id }}_{{ $labels.array_task_id }}"
    "{{ else }}{{ $labels.job_id }}{{ end }}"
)

_OF_CLUSTER = "{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}"
_JOB_PAGE = f"/job/{JOB_ID}{_OF_CLUSTER}"
# In a path, + is not a space.
_MANAGER_PAGE = (
    '/{{ with $labels.manager }}manager/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}'
)


class View(NamedTuple):
    """A dashboard, the labels that choose its variables, and a path on the exporter."""

    board: str
    variables: str = ""
    page: str = f"/{_OF_CLUSTER}"


JOB = View("job", "job_id", _JOB_PAGE)
# The Job dashboard would show the one task that has the array's own id.
ARRAY = View("queue", "user", _JOB_PAGE)
PILOTS = View("pilots", "user")
USUAL_VIEWS: Mapping[str | None, View] = {
    "jobs": View("queue", "partition"),
    "nodes": View("nodes", "partition node"),
    "scheduler": View("scheduler"),
    "limits": View("users", "account"),
    "managers": View("workqueue", "user manager", _MANAGER_PAGE),
    None: View("exporter"),
}


def annotations(alert: str, view: View, links: Links) -> dict[str, str]:
    exporter, grafana = links.exporter.rstrip("/"), links.grafana.rstrip("/")
    runbook = (exporter and f"{exporter}/runbook") if links.runbook is None else links.runbook
    variables = "".join(
        f"{{{{ with $labels.{label} }}}}&var-{label}={{{{ . | urlquery }}}}{{{{ end }}}}"
        for label in ("cluster", *view.variables.split())
    )
    urls = {
        "page_url": (exporter, view.page),
        # A digest can come 8 hours after a job's last sample.
        "dashboard_url": (grafana, f"/d/hpc-{view.board}?from=now-24h&to=now{variables}"),
        "runbook_url": (runbook, f"#{alert.lower()}"),
    }
    return {
        name: base.replace("{cluster}", CLUSTER_IN_URL) + rest
        for name, (base, rest) in urls.items()
        if base
    }
