"""Rules, their links, and the groups that hold them."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import yaml

from exporter.core.causes import Severity as Severity
from exporter.rules import promql
from exporter.rules.tuning import Links, Tuning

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
NODE = View("nodes", "partition node", f"/node/{{{{ $labels.node | urlquery }}}}{_OF_CLUSTER}")
PILOTS = View("pilots", "user")
USUAL_VIEWS: Mapping[str | None, View] = {
    "jobs": View("queue", "partition"),
    "nodes": View("nodes", "partition node"),
    "scheduler": View("scheduler"),
    "limits": View("users", "account"),
    "managers": View("workqueue", "user manager", _MANAGER_PAGE),
    None: View("exporter"),
}


def jobs_page(parameter: str, label: str) -> str:
    """The list of jobs, filtered by one of the alert's labels."""
    value = f"{{{{ $labels.{label} | urlquery }}}}"
    return f"/jobs?{parameter}={value}{_OF_CLUSTER.replace('?', '&')}"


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


# What an alert is judged from. Alertmanager mutes it while that source is down.
Needs = Literal["jobs", "nodes", "scheduler", "limits", "managers"]

# Pieces of descriptions.
IN_CLUSTER = "{{ with $labels.cluster }} of cluster {{ . }}{{ end }}"
PERCENT = "{{ $value | humanizePercentage }}"
WHOLE = '{{ $value | printf "%.0f" }}'

HEADER = "# Generated. To tune the rules, use `hpc-exporter write-assets --rules.config`.\n"


@dataclass(frozen=True)
class Record:
    """`labels` are those of the result, beside `cluster`, for dashboards to filter by."""

    name: str
    expression: str
    labels: str = ""

    def as_rule(self, tuning: Tuning) -> dict[str, Any]:
        return {"record": self.name, "expr": _on_targets(tuning.scrape_job, self.expression)}


@dataclass(frozen=True)
class Alert:
    """Alerts of one name differ in severity. `kept_for` is how long one outlasts its cause.

    Without a `view`, it links to the usual one for what it `needs`. One that
    `has_partition` has that label, so a site can tune it for each partition.
    """

    name: str
    severity: Severity
    summary: str
    description: str
    expression: str
    needs: Needs | None = None
    lasting: int = 0
    kept_for: int = 0
    view: View | None = None
    has_partition: bool = False

    @property
    def labels(self) -> dict[str, str]:
        return {"severity": self.severity} | ({"needs": self.needs} if self.needs else {})

    def as_rule(self, tuning: Tuning) -> dict[str, Any]:
        delays = {"for": self.lasting, "keep_firing_for": self.kept_for}
        texts = {"summary": self.summary, "description": self.description}
        view = self.view or USUAL_VIEWS[self.needs]
        return {
            "alert": self.name,
            "expr": _on_targets(tuning.scrape_job, self.expression),
            **{key: promql.duration(seconds) for key, seconds in delays.items() if seconds},
            "labels": self.labels | tuning.labels,
            "annotations": texts | annotations(self.name, view, tuning.links),
        }


def by_partition(usual: Alert, own: Mapping[str, Alert], tuning: Tuning) -> list[dict[str, Any]]:
    """The alert's rule, and one more for each partition whose thresholds change it.

    `own` has the same alert by each partition's thresholds. The chart's `_rules.tpl` does the same.
    """
    limits, rule = tuning.thresholds, usual.as_rule(tuning)
    if usual.name in limits.disabled:
        return []
    apart, rules = [], [rule]
    for name in sorted(own) if usual.has_partition else ():
        if usual.name in limits.of(name).disabled:
            apart.append(name)
        elif (changed := own[name].as_rule(tuning)) != rule:
            apart.append(name)
            changed["expr"] = _narrowed(changed["expr"], "and", [name])
            changed["labels"]["partition"] = name  # promtool would take it for a duplicate
            rules.append(changed)
    if apart:
        rule["expr"] = _narrowed(rule["expr"], "unless", apart)
    return rules


def _narrowed(expression: str, operator: str, partitions: Iterable[str]) -> str:
    names = (f'label_replace(vector(1), "partition", "{name}", "", "")' for name in partitions)
    inner = textwrap.indent(expression, "  ")
    return f"(\n{inner}\n)\n{operator} on (partition) ({' or '.join(names)})"


def rule_file(name: str, rules: Sequence[Mapping[str, Any]], interval: int = 0) -> str:
    """Without an `interval`, the group is evaluated at the site's own pace."""
    pace = {"interval": promql.duration(interval)} if interval else {}
    return as_yaml({"groups": [{"name": f"hpc-exporter-{name}", **pace, "rules": rules}]})


def as_yaml(document: Mapping[str, Any], header: str = HEADER) -> str:
    return header + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=10_000)


def _on_targets(scrape_job: str, expression: str) -> str:
    """Other exporters use some of our names. Recorded series, with a colon, have no `job`."""
    return promql.select(expression, lambda name, _: [] if ":" in name else [f'job="{scrape_job}"'])


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    def ignore_aliases(self, data: object) -> bool:
        return True
