"""The exporter's series about itself and its sources."""

import platform
from collections.abc import Iterable
from typing import NamedTuple

from exporter import __version__
from exporter.core.metrics import Combine, Metric, Samples, Table
from exporter.core.source import Status

_own = Table("always")
BUILD_INFO = _own.gauge(
    "hpc_exporter_build_info",
    "Always 1. The labels give the versions of the exporter and of Python.",
    "version python",
)

_collector = Table("always", "collector")
COLLECTOR_SUCCESS = _collector.gauge(
    "hpc_exporter_collector_success",
    "0 if this collector's series are missing because of a fault in the exporter itself, or "
    "because they were not built before the scrape's deadline.",
)
COLLECTOR_DURATION = _collector.gauge(
    "hpc_exporter_collector_duration_seconds",
    "How long the collector took, including the wait for its sources, in the last scrape that "
    "gave it new data.",
)
WITHHELD = _collector.gauge(
    "hpc_exporter_withheld",
    "1 if some series of this collector are not published, because Slurm's PrivateData hides "
    "their data from users. To publish them, require a password with --web.config.file, or give "
    "--slurm.publish-private.",
)

_source = Table("always", "source")
UP = _source.gauge(
    "hpc_exporter_source_up",
    "1 if this source was read, and 0 if it could not be read. 'hpc-exporter check' shows the "
    "cause.",
)
LAST_SUCCESS = _source.gauge(
    "hpc_exporter_source_last_success_time_seconds", "When this source was last read successfully."
)
DURATION = _source.gauge(
    "hpc_exporter_source_duration_seconds",
    "How long the last reading of this source took. For sstat and scontrol-job, a reading is one "
    "call.",
)
ERRORS = _source.counter("hpc_exporter_source_errors_total", "Readings of this source that failed.")
PARTIAL = _source.gauge(
    "hpc_exporter_source_partial",
    "1 if the reading of this source is incomplete, so that totals are too low. For example, "
    "PrivateData hides other users' jobs from the exporter's account.",
)
SKIPPED = _source.counter(
    "hpc_exporter_records_skipped_total",
    "Records of this source that were skipped, because they could not be read or trusted. The "
    "same record counts again in each reading.",
)


class Outcome(NamedTuple):
    """How one collector did in one scrape. `withheld` is None if nothing of it can be private."""

    collector: str
    samples: Samples | None = None
    succeeded: bool = True
    duration: float | None = None
    withheld: str | None = None  # why series were kept back; empty if none were


def build(statuses: Iterable[Status], outcomes: Iterable[Outcome]) -> Samples:
    samples = Samples()
    samples.set(BUILD_INFO, (__version__, platform.python_version()), 1)

    def worst(metric: Metric, name: str, value: float | None, pick: Combine) -> None:
        """Several files can share a collector's name."""
        if value is not None:
            samples[metric][name,] = pick(value, samples[metric].get((name,), value))

    for each in outcomes:
        is_withheld = None if each.withheld is None else bool(each.withheld)
        worst(COLLECTOR_SUCCESS, each.collector, each.succeeded, min)
        worst(COLLECTOR_DURATION, each.collector, each.duration, max)
        worst(WITHHELD, each.collector, is_withheld, max)
    for source in statuses:
        labels, reading = (source.name,), source.reading
        samples.set(UP, labels, reading is not None)
        samples.set(LAST_SUCCESS, labels, source.last_success_time)
        samples.set(DURATION, labels, source.duration)
        samples.set(ERRORS, labels, source.errors)
        samples.set(PARTIAL, labels, reading.partial if reading else None)
        samples.set(SKIPPED, labels, source.skipped)
    return samples
