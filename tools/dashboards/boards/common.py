"""Expressions and panels that several dashboards have."""

from exporter.rules import promql
from exporter.rules.promql import labelled
from tools.dashboards.panels import CLOCK, RATIO, Levels, Panel, stat, summed_or
from tools.dashboards.tables import MOST_ROWS, Column, table

RUNNING, PENDING = '{state="running"}', '{state="pending"}'
JOB_FILTERS = dict.fromkeys(("partition", "account", "user"), "slurm_queue_jobs")
NEAR_FULL: Levels = [(None, "text"), (0.8, "orange"), (0.95, "red")]
LOW_USE: Levels = [(None, "red"), (0.25, "orange"), (0.6, "green")]
PROGRESS: Levels = [(None, "blue")]
JOBS_ARE_READ = 'hpc_exporter_omitted{collector="queue"}'

# A probe reports the coverage of its one job.
USAGE_COVERAGE = """
    hpc_exporter_usage_coverage_ratio unless on (cluster, instance) hpc_exporter_probe_job_found
"""
MAYBE_CACHE = (
    " On many sites this includes the file cache, so a high figure does not show that a job "
    "needs the memory."
)
RAN_FOR = Column("Ran for", "slurm_job_runtime_seconds", CLOCK)
FIRST_JOBS = f" The first {MOST_ROWS} among the jobs that have series of their own."


def named_jobs(expression: str, matchers: str = "") -> str:
    """Adds each job's name and owner, by which the variables also narrow it."""
    info = f"slurm_job_info{{{matchers}}}"
    return labelled(expression, "job_id", "name user account partition", info)


def jobs_pending() -> Panel:
    description = "Pending jobs, held ones included. An array counts as its tasks."
    pending = summed_or(promql.NO_JOBS, f"slurm_queue_jobs{PENDING}")
    return stat("Jobs pending", description, pending, trend_while=JOBS_ARE_READ)


def share_column(title: str, part: str, whole: str, keys: str, levels: Levels = LOW_USE) -> Column:
    """The ratio of two sums. A sum of ratios would be wrong wherever a row has several series."""
    grouped = f"sum {promql.by('cluster instance', keys)}"
    return Column(title, f"{grouped} ({part})\n/ ({grouped} ({whole}) > 0)", RATIO, levels)


def firing_alerts(description: str, matchers: str, keys: str, width: int, height: int = 8) -> Panel:
    ours = 'alertname=~"(Slurm|WorkQueue|HpcExporter).*", cluster=~"$cluster"'
    return table(
        "Firing alerts",
        f"{description} It needs the alert rules, and does not know Alertmanager's silences.",
        f"alertname severity {keys}",
        [Column("Count", f'ALERTS{{alertstate="firing", {ours}, {matchers}}}')],
        when_empty="None, or the rules are not loaded",
        width=width,
        height=height,
    )
