"""A site's tuning, as `--rules.config` and as the chart's values."""

from exporter.core import thresholds
from exporter.core.thresholds import KINDS


def _changed(number, kind):
    """No two are equal, so a value in another's place would show."""
    return {
        thresholds.CountValue: 1_000_000 + number,
        thresholds.ShareValue: (11 + 2 * number) / 1000,
        thresholds.TimeValue: f"{number}h30m",
        thresholds.WindowValue: f"{121 + 2 * number}s",
        thresholds.LatencyValue: f"{250 + number}ms",
        thresholds.WordsValue: f"word{number}|two words",
    }[kind]


EVERYTHING = {
    "scrape_job": "monitoring/slurm",
    "disabled": ["SlurmLongWait", "HpcExporterDown"],
    "thresholds": {
        name: _changed(number, kind) for number, (name, kind) in enumerate(KINDS.items())
    }
    | {"node_for": 0, "long_wait": "30d", "source_age": 5400},
    "partitions": {
        "gpu": {"thresholds": {"idle_job_for": "9h", "surge_window": "1h", "node_for": "5m"}},
        "debug.2": {"disabled": ["SlurmNodeDrained"], "thresholds": {"long_wait_for": 0}},
        "short": {"thresholds": {"node_for": 0}},
        "10": {"disabled": ["SlurmJobGpusIdle"]},
    },
    "labels": {"team": 'hpc: "night"', "tier": "1"},
    "links": {"exporter": "https://{cluster}.example.org/hpc/", "grafana": ""},
}

# Each with the word that its refusal must name.
REFUSED = [
    ({"thresholds": {"node_four": "1m"}}, "node_four"),
    ({"thresholds": {"node_for": "soon"}}, "node_for"),
    ({"thresholds": {"node_for": -5}}, "node_for"),
    ({"thresholds": {"node_for": "1.5s"}}, "node_for"),
    ({"thresholds": {"node_for": "9999d"}}, "node_for"),
    ({"thresholds": {"surge_window": "30s"}}, "surge_window"),
    ({"thresholds": {"scheduler_cycle": 0}}, "scheduler_cycle"),
    ({"thresholds": {"surge_share": 50}}, "surge_share"),
    ({"thresholds": {"surge_share": "nan"}}, "surge_share"),
    ({"thresholds": {"lost_nodes": 2.5}}, "lost_nodes"),
    ({"thresholds": {"lost_nodes": "1 or vector(1)"}}, "lost_nodes"),
    ({"thresholds": {"planned_reasons": "(.*"}}, "planned_reasons"),
    ({"disabled": ["SlurmLongWaits"]}, "disabled"),
    ({"partitions": {"gpu": {"thresholds": {"lost_nodes": 2}}}}, "lost_nodes"),
    ({"partitions": {"gpu": {"thresholds": {"fault_reasons": "nhc"}}}}, "fault_reasons"),
    ({"partitions": {"gpu": {"thresholds": {"long_wait": "9999d"}}}}, "long_wait"),
    ({"partitions": {"gpu": {"disabled": ["SlurmSchedulerSlow"]}}}, "gpu"),
    ({"partitions": {"gpu": {"long_wait": "7d"}}}, "long_wait"),
    ({"partitions": {"gpu,cpu": {"disabled": ["SlurmLongWait"]}}}, "gpu,cpu"),
    ({"partitions": {f"p{n}": {"disabled": []} for n in range(101)}}, "100"),
    ({"scrape_job": 'a"} or up{job="b'}, "scrape"),
    ({"labels": {"user": "me"}}, "user"),
    ({"labels": {"my-team": "hpc"}}, "my-team"),
    ({"labels": {"team": "{{ 1 }}"}}, "abels"),
    ({"links": {"grafana": "grafana.example.org"}}, "grafana"),
    ({"links": {"kibana": "https://example.org"}}, "kibana"),
]


def as_chart_values(tuning):
    rule = {{"labels": "alertLabels"}.get(key, key): value for key, value in tuning.items()}
    job = {"scrapeJob": rule.pop("scrape_job")} if "scrape_job" in rule else {}
    enabled = {"enabled": True}
    return job | {
        "image": {"repository": "hpc-exporter"},
        "demo": True,
        "prometheusRule": rule | enabled | {"optional": ["vpenso"]},
        "dashboards": enabled,
        "serviceMonitor": enabled,
    }
