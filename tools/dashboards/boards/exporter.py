from exporter.core.thresholds import Thresholds
from exporter.rules.promql import labelled, once
from tools.dashboards.board import Board
from tools.dashboards.boards.common import USAGE_COVERAGE
from tools.dashboards.panels import (
    ANY_IS_BAD,
    ANY_IS_NOTABLE,
    BYTES,
    COUNT,
    RATIO,
    SECONDS,
    YES_IS_GOOD,
    YES_NO,
    at_end,
    first_ten,
    graph,
    highest,
    rate,
    stat,
)
from tools.dashboards.tables import Column, table

_SOURCE = "hpc_exporter_source_"
_NOT_MANAGERS = '{source!~"manager:.*"}'
_AGE = f"time() - {_SOURCE}last_success_time_seconds"
_STALE = [(None, "green"), (Thresholds().source_age, "red")]
_OURS = '{job=~"$scrape_job", cluster=~"$cluster"}'  # the generator knows only the exporter's names


def _highest_ten(metric: str, label: str) -> dict[str, str]:
    score = highest(at_end("avg_over_time", metric), label)
    return {f"{{{{{label}}}}}": first_ten(highest(metric, label), score, label)}


_ANSWER = [
    stat(
        "Targets down",
        "Targets that Prometheus cannot scrape.",
        "sum(up == bool 0)",
        levels=ANY_IS_BAD,
    ),
    stat(
        "Sources down",
        "Sources that some target cannot read. A manager that has exited does not count.",
        f"sum({once(f'{_SOURCE}up{_NOT_MANAGERS} == bool 0', 'source')})",
        levels=ANY_IS_BAD,
    ),
    stat(
        "Oldest reading",
        "Since the last good reading of any source. Slow-moving ones are read every 5 minutes.",
        highest(_AGE + _NOT_MANAGERS),
        SECONDS,
        _STALE,
    ),
    stat("Slowest scrape", "As Prometheus times it.", highest("scrape_duration_seconds"), SECONDS),
    stat(
        "Partial sources",
        "Sources that hide records from the exporter's account, so that totals are too low.",
        f"sum({once(f'{_SOURCE}partial', 'source')})",
        levels=ANY_IS_NOTABLE,
    ),
    stat(
        "Left out by caps",
        "Jobs, users, nodes or workers without series of their own. Totals still cover them.",
        f"sum({once('hpc_exporter_omitted', 'collector')})",
    ),
]

_SOURCES = [
    table(
        "Sources",
        "Those that are down first. The exporter's own page at / gives each one's last error.",
        "instance source",
        [
            Column("Up", f"{_SOURCE}up", YES_NO, YES_IS_GOOD),
            Column("Age", _AGE, SECONDS, _STALE),
            Column("Last reading took", f"{_SOURCE}duration_seconds", SECONDS),
            Column("Errors in range", f"increase({_SOURCE}errors_total[$__range])"),
            Column("Records skipped", "increase(hpc_exporter_records_skipped_total[$__range])"),
            Column("Partial", f"{_SOURCE}partial", YES_NO),
        ],
        lowest_first=True,
        height=11,
    ),
    table(
        "Targets",
        "Each scrape of an exporter, or of one of its probes.",
        "instance",
        [
            Column(
                "Up",
                labelled(
                    "up",
                    "",
                    "version python",
                    "hpc_exporter_build_info or on (cluster, instance) up",
                ),
                YES_NO,
                YES_IS_GOOD,
            ),
            Column("Series", "scrape_samples_scraped"),
            Column("Scrape took", "scrape_duration_seconds", SECONDS),
            Column("Collectors failing", "1 - hpc_exporter_collector_success", levels=ANY_IS_BAD),
            Column("Collectors withheld", "hpc_exporter_withheld"),
            Column("Names withheld", "hpc_exporter_names_withheld", YES_NO),
        ],
        about="version python",
        lowest_first=True,
        height=6,
    ),
]

_COST = [
    graph(
        "Reading a source",
        "How long each one's last reading took. The ten slowest over the time range.",
        SECONDS,
        _highest_ten(f"{_SOURCE}duration_seconds", "source"),
    ),
    graph(
        "Scrapes",
        "The ten slowest targets over the time range.",
        SECONDS,
        _highest_ten("scrape_duration_seconds", "instance"),
    ),
    graph(
        "Series",
        "The ten largest targets over the time range. Lower --slurm.max-jobs for fewer.",
        COUNT,
        _highest_ten("scrape_samples_scraped", "instance"),
    ),
    graph(
        "CPU",
        "The exporter's own, without Slurm's commands. 100% is one core.",
        RATIO,
        {"{{instance}}": highest(rate(f"process_cpu_seconds_total{_OURS}"), "instance")},
        width=12,
    ),
    graph(
        "Memory",
        "The exporter's resident memory.",
        BYTES,
        {"{{instance}}": highest(f"process_resident_memory_bytes{_OURS}", "instance")},
        width=12,
    ),
]

_LEFT_OUT = [
    graph(
        "Left out by caps",
        "By collector. Each cap has a flag, such as --slurm.max-jobs.",
        COUNT,
        {"{{collector}}": highest("hpc_exporter_omitted", "collector")},
        width=12,
    ),
    graph(
        "Running jobs with a usage sample",
        "If this stays low, raise --slurm.usage-jobs-per-minute, or see whether the exporter's "
        "account may run sstat on others' jobs.",
        RATIO,
        {"{{instance}}": highest(USAGE_COVERAGE, "instance")},
        width=12,
    ),
]

BOARD = Board(
    "exporter",
    "Exporter",
    "Are the sources up and fresh? What does reading them cost, and what was left out?",
    {"": _ANSWER, "Sources": _SOURCES, "Cost": _COST, "Left out": _LEFT_OUT},
)
