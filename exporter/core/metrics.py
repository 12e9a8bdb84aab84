"""How a metric is declared, and how a collector hands over its series."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Labels = tuple[str, ...]
Kind = Literal["gauge", "counter", "histogram"]
Combine = Callable[[float, float], float]

MAX_LABEL_LENGTH = 64
SUM: Combine = operator.add


@dataclass(frozen=True, eq=False, slots=True)
class Metric:
    """A metric family. Histograms have a last label value: a bound, "sum" or "count".

    `total` joins the values of series that differ only in a private label. Without it, such series
    are left out.
    """

    collector: str
    kind: Kind
    name: str
    help: str
    labels: Labels
    total: Combine | None = None


DECLARED: dict[str, Metric] = {}


class Table:
    """Declares the metrics of one collector, all of which begin with the same labels.

    `help` names the source's field, in brackets at its end. `labels` is separated by spaces.
    `total` is that of its gauges; counters and histograms always add up.
    """

    def __init__(self, collector: str, labels: str = "", total: Combine | None = None) -> None:
        self._collector, self._total = collector, total
        self._labels = labels.split()

    def gauge(self, name: str, help: str, labels: str = "") -> Metric:
        return self._declare("gauge", name, help, labels)

    def counter(self, name: str, help: str, labels: str = "") -> Metric:
        return self._declare("counter", name, help, labels)

    def histogram(self, name: str, help: str, labels: str = "") -> Metric:
        return self._declare("histogram", name, help, labels)

    def _declare(self, kind: Kind, name: str, help: str, labels: str) -> Metric:
        if name in DECLARED or (kind == "counter") != name.endswith("_total"):
            raise ValueError(f"{name} is declared twice, or its ending does not fit a {kind}")
        total = self._total if kind == "gauge" else SUM
        metric = Metric(self._collector, kind, name, help, (*self._labels, *labels.split()), total)
        DECLARED[name] = metric
        return metric


class Samples(dict[Metric, dict[Labels, float]]):
    """Series by metric and label values, so that none can be repeated. Unknown values are left out.

    Once a collector has returned it, it must not change: encodings of it are kept.
    """

    def __missing__(self, metric: Metric) -> dict[Labels, float]:
        series = self[metric] = {}
        return series

    @cached_property
    def retired(self) -> "Samples":
        """Values that have no series of their own, but count in a total over a private label.

        Without them, such a total of counters would go down when one of its series is dropped.
        """
        return Samples()

    def extended(self) -> "Samples":
        """A copy that may be given more metrics."""
        copy = Samples(self)
        copy.retired = self.retired
        return copy

    def set(self, metric: Metric, labels: Labels, value: float | None) -> None:
        if value is not None:
            self[metric][labels] = value

    def add(self, metric: Metric, labels: Labels, value: float | None) -> None:
        if value is not None:
            series = self[metric]
            series[labels] = series.get(labels, 0) + value

    @property
    def count(self) -> int:
        return sum(map(len, self.values()))


def label_text(text: str) -> str:
    """Free text as a label value: short, and valid as UTF-8."""
    text = text[:MAX_LABEL_LENGTH]
    return text if text.isascii() else text.encode(errors="replace").decode()


OMITTED = Table("always").gauge(
    "hpc_exporter_omitted",
    "The number of jobs, users, managers or other records that have no series of their own, "
    "because a limit such as --slurm.max-jobs was reached.",
    "collector",
)
