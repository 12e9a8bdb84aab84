"""A Prometheus that holds the history of a generated site, scraped every 30 s."""

import contextlib
import gc
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import history_site as site
from benchmarks.history_blocks import write_block
from benchmarks.history_site import DAY, END, HOUR
from tests.lab.prometheus import Prometheus

REPORT_DAYS = 30


class History(NamedTuple):
    prometheus: Prometheus
    start: int
    end: int


def generate(folder: Path, days: int) -> None:
    """A block a day, and one for the last 3 hours, which a running Prometheus has in memory.

    The series that the rules record for reports go back for a month.
    """
    midnights = range(END - REPORT_DAYS * DAY, END, DAY)
    gc.disable()  # it would walk millions of tuples again and again
    for start, end in itertools.pairwise([*midnights, END - 3 * HOUR, END]):
        scraped = site.scraped(start, end) if start >= END - days * DAY else ()
        write_block(folder, start, end, [*scraped, *site.recorded_for_reports(start, end)])
    gc.enable()


def generate_old_reports(folder: Path) -> None:
    """A month of what the rules of 0.2.0 recorded for reports."""
    for start in range(END - REPORT_DAYS * DAY, END, DAY):
        write_block(folder, start, start + DAY, site.recorded_by_old_rules(start, start + DAY))


def serve(folder: Path, release: int = 3) -> Prometheus:
    # Blocks of at most 2 hours: none of ours is compacted.
    limits = ["--storage.tsdb.retention.time=100y", "--storage.tsdb.max-block-duration=2h"]
    return Prometheus(flags=limits, release=release, data=folder)


@contextlib.contextmanager
def history(days: int = 1) -> Iterator[History]:
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), days)
        with serve(Path(folder)) as prometheus:
            yield History(prometheus, END - days * DAY, END - site.SCRAPE)
