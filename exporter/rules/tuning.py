"""What a site may change in the rules without editing them."""

from dataclasses import dataclass, field

from exporter.core.thresholds import Thresholds

SCRAPE_JOB = "hpc-exporter"


@dataclass(frozen=True)
class Links:
    """Base URLs; an empty one leaves its link out. The runbook's default is the exporter's page."""

    exporter: str = "http://localhost:9341"
    grafana: str = "http://localhost:3000"
    runbook: str | None = None


@dataclass(frozen=True)
class Tuning:
    """The one input of the rule generator. Its values are trusted: `config.load` checks them."""

    thresholds: Thresholds = field(default_factory=Thresholds)
    scrape_job: str = SCRAPE_JOB
    disabled: frozenset[str] = frozenset()
    labels: dict[str, str] = field(default_factory=dict)
    links: Links = field(default_factory=Links)
