"""The exporter's series about itself and its sources."""

import platform
from collections.abc import Mapping
from typing import Any

from exporter import __version__
from exporter.core.metrics import Samples, Table
from exporter.core.source import Reading, Source

_own = Table("always")
BUILD_INFO = _own.gauge("hpc_exporter_build_info", "The exporter's version.", "version python")
COLLECTOR_SUCCESS = _own.gauge(
    "hpc_exporter_collector_success",
    "0 if a fault in the exporter itself cost this collector's series.",
    "collector",
)

_source = Table("always", "source")
UP = _source.gauge(
    "hpc_exporter_source_up", "1 if the source's series are served; 0 if it gave no reading."
)
LAST_SUCCESS = _source.gauge(
    "hpc_exporter_source_last_success_time_seconds", "When the last good reading ended."
)
DURATION = _source.gauge("hpc_exporter_source_duration_seconds", "How long the last reading took.")
ERRORS = _source.counter("hpc_exporter_source_errors_total", "Readings that failed.")
PARTIAL = _source.gauge(
    "hpc_exporter_source_partial",
    "1 if the source hides some records from the exporter's account, so that totals are too low.",
)
SKIPPED = _source.counter(
    "hpc_exporter_records_skipped_total",
    "Records that could not be read or trusted, counted again in each reading.",
)


def build(
    readings: Mapping[Source[Any], Reading[Any] | None], collectors: Mapping[str, bool]
) -> Samples:
    samples = Samples()
    samples.set(BUILD_INFO, (__version__, platform.python_version()), 1)
    for name, succeeded in collectors.items():
        samples.set(COLLECTOR_SUCCESS, (name,), succeeded)
    for source, reading in readings.items():
        labels = (source.name,)
        samples.set(UP, labels, reading is not None)
        samples.set(LAST_SUCCESS, labels, source.last_success_time)
        samples.set(DURATION, labels, source.duration)
        samples.set(ERRORS, labels, source.errors)
        samples.set(PARTIAL, labels, reading.partial if reading else None)
        samples.set(SKIPPED, labels, source.skipped)
    return samples
