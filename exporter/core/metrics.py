"""How a metric is declared, and how a collector hands over its series."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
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
    `total` is that of its gauges; counters and histograms add up.

    A counter with `has_total=False` is left out while a label of it is private. That is for one
    that a source keeps: it goes on meanwhile, and `increase()` would count the same steps in the
    total and again when its own series is back.
    """

    def __init__(self, collector: str, labels: str = "", total: Combine | None = None) -> None:
        self._collector, self._total = collector, total
        self._labels = labels.split()

    def gauge(self, name: str, help: str, labels: str = "") -> Metric:
        return self._declare("gauge", name, help, labels, self._total)

    def counter(self, name: str, help: str, labels: str = "", *, has_total: bool = True) -> Metric:
        return self._declare("counter", name, help, labels, SUM if has_total else None)

    def histogram(self, name: str, help: str, labels: str = "") -> Metric:
        return self._declare("histogram", name, help, labels, SUM)

    def _declare(
        self, kind: Kind, name: str, help: str, labels: str, total: Combine | None
    ) -> Metric:
        if name in DECLARED or (kind == "counter") != name.endswith("_total"):
            raise ValueError(f"{name} is declared twice, or its ending does not fit a {kind}")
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
