"""Takes private labels out of a collector's series. What is private is decided elsewhere."""

from dataclasses import dataclass
from itertools import zip_longest

from exporter.core.metrics import Labels, Metric, Samples

FIX = (
    "require a password or client certificate with --web.config.file; "
    "or give --slurm.publish-private"
)


@dataclass(frozen=True)
class Withheld:
    """The labels that must be empty, and a sentence that says why.

    `is_temporary` says that the setting could not be read this time. Counters are then left out:
    as totals they would be new series, and `increase()` would count their steps twice.
    Without `has_totals` nothing at all is published, because a total would be one person's.
    """

    labels: frozenset[str] = frozenset()
    reason: str = ""
    is_temporary: bool = False
    has_totals: bool = True


def apply(samples: Samples, withheld: Withheld) -> Samples:
    """Series with a private label become totals under an empty one, or else are left out."""
    public = Samples()
    if not withheld.has_totals:
        return public
    for metric, series in samples.items():
        private = {place for place, name in enumerate(metric.labels) if name in withheld.labels}
        if not private:
            public[metric] = series
        elif not metric.total:
            public[metric] = {
                labels: value
                for labels, value in series.items()
                if not any(labels[place] for place in private)
            }
        elif metric.kind == "gauge" or not withheld.is_temporary:
            _add_up(public, samples, metric, withheld.labels)
    return public


def blanked(metric: Metric, labels: Labels, private: frozenset[str]) -> Labels:
    """The labels with those of these names empty. A histogram's bound has no name, and stays."""
    pairs = zip_longest(metric.labels, labels)
    return tuple("" if name in private else text for name, text in pairs)


def _add_up(public: Samples, samples: Samples, metric: Metric, private: frozenset[str]) -> None:
    assert metric.total
    totals = public[metric]
    for labels, value in samples[metric].items():
        key = blanked(metric, labels, private)
        totals[key] = metric.total(totals[key], value) if key in totals else value
