"""What a site may change in the rules without editing them."""

from dataclasses import dataclass, field

from exporter.core.thresholds import Text, Thresholds, text_schema


class JobName(Text):
    schema = text_schema(r"\w[\w ./:-]*")
    expected = "a job name of letters, digits, spaces and _ . / : -"


class LabelName(Text):
    schema = text_schema(r"[A-Za-z]\w*")
    expected = "a label name of letters, digits and _ that starts with a letter"


class LabelValue(Text):
    schema = text_schema(r"[^{}\n]+")
    expected = "one line of text without { and }"


class PartitionName(Text):
    schema = text_schema(r"[\w.+-]+")
    expected = "the name of one partition, of letters, digits and _ . + -"


class Url(Text):
    """Empty for no link. `{cluster}` stands for the alert's `cluster` label."""

    schema = text_schema(r"(https?://([\w.~:/%+\[\]-]|\{cluster\})+)?")
    expected = "an http:// or https:// URL without a password, ? or #"


SCRAPE_JOB = "hpc-exporter"


@dataclass(frozen=True)
class Links:
    """Base URLs; an empty one leaves its link out. The runbook's default is the exporter's page."""

    exporter: str = "http://localhost:9341"
    grafana: str = "http://localhost:3000"
    runbook: str | None = None


@dataclass(frozen=True)
class Tuning:
    """The one input of the rule generator. Its values are trusted: `files.load` checks them."""

    thresholds: Thresholds = field(default_factory=Thresholds)
    scrape_job: str = SCRAPE_JOB
    labels: dict[str, str] = field(default_factory=dict)
    links: Links = field(default_factory=Links)
