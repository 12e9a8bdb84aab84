"""The rule files, as the file of --rules.config tunes them."""

import dataclasses
import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from exporter.core.errors import SettingsError
from exporter.core.thresholds import KINDS, Thresholds
from exporter.rules import recording, reports, vpenso
from exporter.rules.alerts import cluster, exporter, jobs, nodes, workqueue
from exporter.rules.model import Alert, Record, by_partition, rule_file
from exporter.rules.promql import Slot
from exporter.rules.tuning import (
    SCRAPE_JOB,
    JobName,
    LabelName,
    LabelValue,
    Links,
    PartitionName,
    Tuning,
    Url,
)
from exporter.settings.loading import load_yaml

MAX_PARTITIONS = 100  # each adds rules for Prometheus to evaluate


def alert_groups(limits: Thresholds) -> dict[str, list[Alert]]:
    return {
        "jobs": jobs.alerts(limits),
        "cluster": [*cluster.alerts(limits), *nodes.alerts(limits)],
        "workqueue": [*workqueue.alerts(limits), exporter.manager_refuses(limits)],
        "exporter": exporter.alerts(limits),
    }


def all_alerts(limits: Thresholds) -> list[Alert]:
    return [alert for group in alert_groups(limits).values() for alert in group]


def rules(tuning: Tuning) -> dict[str, str]:
    limits = tuning.thresholds
    own = {name: alert_groups(each) for name, each in limits.partitions.items()}
    groups = {"recording": _recording(recording.RECORDS, tuning)}
    # Within a group, an alert sees at once what the rules before it have recorded.
    inputs = {"jobs": jobs.RECORDS, "cluster": nodes.records(limits)}
    for group, alerts in alert_groups(limits).items():
        groups[group] = _recording(inputs.get(group, ()), tuning)
        for place, alert in enumerate(alerts):
            alike = {name: each[group][place] for name, each in own.items()}
            groups[group] += by_partition(alert, alike, tuning)
    files = {f"rules/{name}.yml": rule_file(name, group) for name, group in groups.items()}
    for_reports = _recording(reports.RECORDS, tuning)
    return files | {"rules/reports.yml": rule_file("reports", for_reports, reports.INTERVAL)}


def optional_rules(tuning: Tuning, folder: str = "optional") -> dict[str, str]:
    return {f"{folder}/vpenso.yml": rule_file("vpenso", _recording(vpenso.RECORDS, tuning))}


def _recording(records: Sequence[Record], tuning: Tuning) -> list[dict[str, Any]]:
    return [each.as_rule(tuning) for each in records]


def _section(name: str, kinds: dict[str, Any]) -> Any:
    return msgspec.defstruct(name, [(key, kind | None, None) for key, kind in kinds.items()])


_Thresholds = _section("Thresholds", KINDS)
_Links = _section("Links", {field.name: Url for field in dataclasses.fields(Links)})


class _Scope(msgspec.Struct):
    """What the whole site, or one partition, changes."""

    disabled: list[str] = []
    thresholds: _Thresholds = msgspec.field(default_factory=_Thresholds)  # type: ignore[valid-type]

    def applied_to(self, limits: Thresholds) -> Thresholds:
        disabled = limits.disabled.union(self.disabled)
        return dataclasses.replace(limits, **_given(self.thresholds), disabled=disabled)


class _File(_Scope):
    scrape_job: JobName | None = None
    partitions: dict[str, _Scope] = {}
    labels: dict[str, LabelValue] = {}
    links: _Links = msgspec.field(default_factory=_Links)  # type: ignore[valid-type]


def alert_names() -> list[str]:
    return sorted({alert.name for alert in all_alerts(Thresholds())})


def partition_alerts() -> list[str]:
    return sorted({alert.name for alert in all_alerts(Thresholds()) if alert.has_partition})


def slots() -> Thresholds:
    """With these, a rule has each threshold's name in place of its value."""
    named: dict[str, Any] = {name: Slot(name) for name in KINDS}
    return Thresholds(**named)


def partition_thresholds() -> list[str]:
    """Those that the alerts with a partition use."""
    text = str([each.as_rule(Tuning()) for each in all_alerts(slots()) if each.has_partition])
    return [name for name in KINDS if re.search(f"@{name}[@:/]", text)]


def reserved_labels() -> list[str]:
    """Those that alerts have or that routes read. To set one would merge or misroute alerts."""
    text = " ".join(alert.expression for alert in all_alerts(Thresholds()))
    clauses = " ".join(re.findall(r"\b(?:by|group_left) \(([\w, ]*)\)", text))
    return sorted({"alertname", "alertstate", "severity", "needs", *re.findall(r"\w+", clauses)})


def load(path: Path) -> Tuning:
    """SettingsError, with the name at fault, for an unknown name or a bad value."""
    file = load_yaml(path, _File)
    try:
        _check_names(file)
    except ValueError as error:
        raise SettingsError(f"{path}: {error}") from None
    site = file.applied_to(Thresholds())
    partitions = {name: each.applied_to(site) for name, each in file.partitions.items()}
    return Tuning(
        thresholds=dataclasses.replace(site, partitions=partitions),
        scrape_job=file.scrape_job or SCRAPE_JOB,
        labels={name: str(value) for name, value in file.labels.items()},
        links=Links(**_given(file.links)),
    )


def _check_names(file: _File) -> None:
    alerts, reserved = alert_names(), reserved_labels()
    for name in (name for scope in (file, *file.partitions.values()) for name in scope.disabled):
        if name not in alerts:
            close = difflib.get_close_matches(name[:64], alerts, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"known: {', '.join(alerts)}"
            raise ValueError(f"disabled: {name[:64]!r} is not an alert; {hint}")
    if len(file.partitions) > MAX_PARTITIONS:
        raise ValueError(f"partitions: there are more than the limit of {MAX_PARTITIONS}")
    tunable = {*partition_alerts(), *partition_thresholds()}
    for partition, scope in file.partitions.items():
        PartitionName.parse(partition)
        for name in (*scope.disabled, *_given(scope.thresholds)):
            if name not in tunable:
                raise ValueError(
                    f"partitions: {partition}: {name} cannot differ by partition; "
                    "move it out of `partitions`, to the top of the file"
                )
    for name in file.labels:
        if LabelName.parse(name) in reserved:
            raise ValueError(f"labels: the alerts use {name!r} themselves; choose another name")


def _given(section: msgspec.Struct) -> dict[str, Any]:
    fields = msgspec.structs.asdict(section)
    return {name: value for name, value in fields.items() if value is not None}
