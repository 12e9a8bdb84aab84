"""The series that rules and dashboards may name."""

from exporter.core.metrics import Labels
from tools.reference import declared


def published() -> dict[str, Labels]:
    """The labels of each series name that a scrape of the exporter gives."""
    names: dict[str, Labels] = dict.fromkeys(
        ("up", "scrape_duration_seconds", "scrape_samples_scraped"), ()
    )
    for metric in declared():
        name = metric.name
        if metric.kind == "histogram":
            names[f"{name}_bucket"] = (*metric.labels, "le")
            names[f"{name}_sum"] = names[f"{name}_count"] = metric.labels
        else:
            names[name] = metric.labels
    return names
