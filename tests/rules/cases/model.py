"""A short notation for promtool's tests.

A series is a name, then `label=value` words. Labels that the metric has and that are not given
come from `USUAL`. Its values are a constant, or promtool's notation with one sample a minute.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from exporter.rules.model import Alert
from exporter.rules.tuning import SCRAPE_JOB, Tuning
from tests.rules.cases.judged import with_judgements
from tests.rules.cases.links import expanded
from tools.published import published

Given = Mapping[str, float | str | None]  # None takes a series away

USUAL = {
    "job_id": "7",
    "name": "train",
    "user": "user01",
    "account": "physics",
    "partition": "a100",
    "manager": "login1:9123",
    "project": "fit",
    "node": "gpu010",
}
_PUBLISHED = published()


@dataclass(frozen=True)
class Deployment:
    """Who scrapes the cluster: each instance has every series that names no instance itself."""

    instances: tuple[str, ...] = ("head1:9341",)
    cluster: str = "alpha"

    def labels(self, words: str) -> dict[str, str]:
        """A bare word stands for the label with its usual value."""
        pairs = (word.partition("=") for word in shlex.split(words))
        labels = {key: value if equals else USUAL[key] for key, equals, value in pairs}
        return {key: value for key, value in ({"cluster": self.cluster} | labels).items() if value}

    def inputs(self, given: Given, minutes: int) -> list[dict[str, str]]:
        return [
            {
                "series": series,
                "values": values if isinstance(values, str) else f"{values}x{minutes}",
            }
            for words, values in with_judgements(given, self._subject_labels).items()
            if values is not None
            for series in self._scraped(words)
        ]

    def _subject_labels(self, name: str, words: str) -> dict[str, str]:
        usual = (label for label in ("node", "job_id") if label in _PUBLISHED.get(name, ()))
        return self.labels(" ".join([*usual, words]))

    def _scraped(self, words: str) -> list[str]:
        name, _, rest = words.partition(" ")
        if name.startswith("DCGM_"):
            return [selector(name, self.labels(f"job=dcgm {rest}"))]
        usual = " ".join(label for label in _PUBLISHED[name] if label in USUAL)
        labels = self.labels(f"job={SCRAPE_JOB} {usual} {rest}")
        if unknown := set(labels).difference(_PUBLISHED[name], ("cluster", "instance", "job")):
            raise ValueError(f"{name} has no label {unknown}")
        instances = [labels["instance"]] if "instance" in labels else self.instances
        return [selector(name, labels | {"instance": each}) for each in instances]


def selector(name: str, labels: Mapping[str, str]) -> str:
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in labels.items())
    return f"{name}{{{','.join(pairs)}}}"


@dataclass(frozen=True)
class Fires:
    """At `minute` the alert fires once, at this severity alone. Each near miss changes `given`."""

    alert: str
    severity: str
    minute: int
    given: Given
    labels: str
    description: str  # "{cluster}" stands for the words that name the cluster, if it has a name
    near_misses: Mapping[str, Given] = field(default_factory=dict)

    def tests(self, alerts: Sequence[Alert], deployment: Deployment) -> list[dict[str, Any]]:
        (rule,) = (a for a in alerts if (a.name, a.severity) == (self.alert, self.severity))
        of_cluster = deployment.cluster and f" of cluster {deployment.cluster}"
        description = self.description.replace("{cluster}", of_cluster)
        labels, annotations = deployment.labels(self.labels), rule.as_rule(Tuning())["annotations"]
        urls = {key: expanded(text, labels) for key, text in annotations.items() if "_url" in key}
        expected = {
            "exp_labels": labels | rule.labels,
            "exp_annotations": {"summary": rule.summary, "description": description} | urls,
        }
        fires = {"eval_time": f"{self.minute}m", "alertname": self.alert, "exp_alerts": [expected]}
        quiet = _never(f'alertname="{self.alert}", severity="{self.severity}"', self.minute)
        title = f"{self.alert} ({self.severity})"
        return [
            _test(f"{title} fires", deployment, self.given, self.minute, alert_rule_test=[fires]),
            *(
                _test(f"{title}, not if {why}", deployment, {**self.given, **change}, self.minute)
                | {"promql_expr_test": [quiet]}
                for why, change in self.near_misses.items()
            ),
        ]


@dataclass(frozen=True)
class Calm:
    """Nothing above `info` fires at any time up to `minute`."""

    name: str
    minute: int
    given: Given

    def tests(self, alerts: Sequence[Alert], deployment: Deployment) -> list[dict[str, Any]]:
        quiet = _never('severity!="info"', self.minute)
        return [_test(self.name, deployment, self.given, self.minute, promql_expr_test=[quiet])]


@dataclass(frozen=True)
class Yields:
    """At `minute` each recorded name has exactly these series: their labels, and their value."""

    name: str
    given: Given
    recorded: Mapping[str, Mapping[str, float]]
    minute: int = 2

    def tests(self, alerts: Sequence[Alert], deployment: Deployment) -> list[dict[str, Any]]:
        checks = [
            {
                "expr": name,
                "eval_time": f"{self.minute}m",
                "exp_samples": [
                    {"labels": selector(name, deployment.labels(words)), "value": value}
                    for words, value in series.items()
                ],
            }
            for name, series in self.recorded.items()
        ]
        return [_test(self.name, deployment, self.given, self.minute, promql_expr_test=checks)]


Case = Fires | Calm | Yields


def _never(matchers: str, minute: int) -> dict[str, Any]:
    expression = f'max_over_time(ALERTS{{alertstate="firing", {matchers}}}[{minute + 1}m])'
    return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": []}


def _test(
    name: str, deployment: Deployment, given: Given, minute: int, **checks: object
) -> dict[str, Any]:
    series = deployment.inputs(given, minute)
    return {"name": name, "interval": "1m", "input_series": series, **checks}
