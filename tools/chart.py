"""The Helm chart's generated files: the rules with slots for a site's values, and their schema."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from exporter.assets import WORKQUEUE_FILES, job_variable
from exporter.core import thresholds
from exporter.core.thresholds import KINDS, Thresholds
from exporter.rules.files import (
    MAX_PARTITIONS,
    alert_names,
    optional_rules,
    partition_alerts,
    partition_thresholds,
    reserved_labels,
    rules,
    slots,
)
from exporter.rules.model import CLUSTER_IN_URL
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

FOLDER = Path(__file__).parents[1] / "helm/hpc-exporter"


def files() -> dict[str, str]:
    links = Links("@exporter@", "@grafana@", "@runbook@")
    tuning = Tuning(slots(), "@scrape_job@", links=links)
    generated = rules(tuning) | optional_rules(tuning, "optional-rules")
    return {
        **{f"files/{name}": text for name, text in generated.items()},
        "files/tuning.json": _as_json(_defaults()),
        "values.schema.json": _as_json(_schema()),
    }


def _defaults() -> dict[str, Any]:
    return {
        "scrapeJob": SCRAPE_JOB,
        "jobVariable": job_variable("@scrape_job@"),
        "thresholds": {name: getattr(Thresholds(), name) for name in KINDS},
        "partitionAlerts": partition_alerts(),
        "workqueueFiles": [f"files/{name}" for name in WORKQUEUE_FILES],
        "times": {
            name: {
                "least": kind.least,
                "most": thresholds.MAX_SECONDS,
                "whole": issubclass(kind, int),
            }
            for name, kind in KINDS.items()
            if issubclass(kind, thresholds.TimeValue | thresholds.LatencyValue)
        },
        "links": {name: url for name, url in dataclasses.asdict(Links()).items() if url},
        "clusterInUrl": CLUSTER_IN_URL,
    }


def _schema() -> dict[str, Any]:
    """Only these properties are generated. The rest of the file is edited in place."""
    schema: dict[str, Any] = json.loads((FOLDER / "values.schema.json").read_text())
    schema["properties"]["scrapeJob"] = JobName.schema
    schema["properties"]["prometheusRule"]["properties"] |= {
        **_scope(alert_names(), list(KINDS)),
        "partitions": {
            "type": "object",
            "maxProperties": MAX_PARTITIONS,
            "propertyNames": PartitionName.schema,
            "additionalProperties": _object(_scope(partition_alerts(), partition_thresholds())),
        },
        "alertLabels": {
            "type": "object",
            "propertyNames": LabelName.schema | {"not": {"enum": reserved_labels()}},
            "additionalProperties": LabelValue.schema,
        },
        "links": _object(dict.fromkeys(dataclasses.asdict(Links()), Url.schema)),
    }
    return schema


def _scope(alerts: list[str], names: list[str]) -> dict[str, Any]:
    return {
        "disabled": {"type": "array", "items": {"enum": alerts}},
        "thresholds": _object({name: KINDS[name].schema for name in names}),
    }


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2) + "\n"
