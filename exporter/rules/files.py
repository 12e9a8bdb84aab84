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
from exporter.rules.model import Alert, Record, rule_file
from exporter.rules.tuning import SCRAPE_JOB, JobName, LabelName, LabelValue, Links, Tuning, Url
from exporter.settings.loading import load_yaml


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


def _section(name: str, kinds: dict[str, Any]) -> Any:
    return msgspec.defstruct(name, [(key, kind | None, None) for key, kind in kinds.items()])


_Thresholds = _section("Thresholds", KINDS)
_Links = _section("Links", {field.name: Url for field in dataclasses.fields(Links)})


class _File(msgspec.Struct):
    scrape_job: JobName | None = None
    disabled: list[str] = []
    thresholds: _Thresholds = msgspec.field(default_factory=_Thresholds)  # type: ignore[valid-type]
    labels: dict[str, LabelValue] = {}
    links: _Links = msgspec.field(default_factory=_Links)  # type: ignore[valid-type]


def alert_names() -> list[str]:
    return sorted({alert.name for alert in all_alerts(Thresholds())})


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
    return Tuning(
        thresholds=Thresholds(**_given(file.thresholds)),
        scrape_job=file.scrape_job or SCRAPE_JOB,
        disabled=frozenset(file.disabled),
        labels={name: str(value) for name, value in file.labels.items()},
        links=Links(**_given(file.links)),
    )


def _check_names(file: _File) -> None:
    alerts, reserved = alert_names(), reserved_labels()
    for name in file.disabled:
        if name not in alerts:
            close = difflib.get_close_matches(name[:64], alerts, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"known: {', '.join(alerts)}"
            raise ValueError(f"disabled: {name[:64]!r} is not an alert; {hint}")
    for name in file.labels:
        if LabelName.parse(name) in reserved:
            raise ValueError(f"labels: the alerts use {name!r} themselves; choose another name")


def _given(section: msgspec.Struct) -> dict[str, Any]:
    fields = msgspec.structs.asdict(section)
    return {name: value for name, value in fields.items() if value is not None}
