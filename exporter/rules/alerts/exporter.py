"""Alerts about the exporter and its sources. A source is down only if it is for every replica."""

from exporter.core.thresholds import Thresholds
from exporter.rules.model import IN_CLUSTER, Alert, Severity
from exporter.rules.promql import nested, once

JOB_LISTINGS = "squeue|slurmrestd-jobs"
_SOURCE = "Source {{ $labels.source }}" + IN_CLUSTER
_CLUSTER_NAMES = (
    '{{ range printf "group by (cluster_name) (slurm_controller_info{cluster=%q})" $labels.cluster'
    ' | query | sortByLabel "cluster_name" }} {{ label "cluster_name" . | printf "%q" }}{{ end }}'
)

# A manager that has finished is a source that is down, and no fault.
_UP = 'hpc_exporter_source_up{source!~"manager:.*"}'
# These two make no call while no job runs, or none starts.
_READ_STEADILY = 'hpc_exporter_source_up{source!~"manager:.*|sstat|scontrol-job|slurmrestd-job"}'
_DOWN = f"{once(_UP, 'source')} == 0"
_LAST_ONE_DOWN = f"""
    {once(f'hpc_exporter_source_up{{source=~"{JOB_LISTINGS}"}}', "source")} == 0
    or (
      {once('hpc_exporter_source_up{source=~"catalog:.*"}', "source")} == 0
      unless on (cluster) hpc_exporter_source_up{{source=~"(catalog|manager|log):.*"}} == 1
    )
"""


def alerts(limits: Thresholds) -> list[Alert]:
    def down(name: str, severity: Severity, summary: str, text: str, expression: str) -> Alert:
        return Alert(name, severity, summary, text, expression, lasting=limits.down_for)

    def flaw(name: str, severity: Severity, summary: str, text: str, expression: str) -> Alert:
        return Alert(name, severity, summary, text, expression, lasting=limits.flawed_view_for)

    unscraped, unread = "Prometheus cannot scrape the exporter.", "A source gives no reading."
    return [
        down(
            "HpcExporterDown",
            "critical",
            unscraped,
            f"No exporter{IN_CLUSTER} answers, or none has the job label that the rules expect.",
            f"{once('up')} == 0\nor max(absent(up))",
        ),
        down(
            "HpcExporterDown",
            "warning",
            unscraped,
            f"Target {{{{ $labels.instance }}}}{IN_CLUSTER} does not answer; another still does.",
            f"{once('up', 'instance')} == 0\nand on (cluster) up == 1",
        ),
        down(
            "HpcExporterSourceDown",
            "critical",
            unread,
            f"{_SOURCE} is down, and nothing else lists its jobs or managers.",
            _LAST_ONE_DOWN,
        ),
        down(
            "HpcExporterSourceDown",
            "warning",
            unread,
            f"{_SOURCE} is down, so its series are missing.",
            f"{_DOWN}\nunless {nested(_LAST_ONE_DOWN)}",
        ),
        down(
            "HpcExporterSourceStale",
            "warning",
            "A source's figures are old.",
            f"{_SOURCE} was last read {{{{ $value | humanizeDuration }}}} ago.",
            f"""
            min by (cluster, source) (
              time() - hpc_exporter_source_last_success_time_seconds
              and {_READ_STEADILY} == 1
            ) > {limits.source_age}
            """,
        ),
        flaw(
            "HpcExporterPartialView",
            "warning",
            "A source hides records from the exporter.",
            f"{_SOURCE} hides some records from the exporter's account, so totals are too low.",
            "min by (cluster, source) (hpc_exporter_source_partial) == 1",
        ),
        flaw(
            "HpcExporterNamesWithheld",
            "info",
            "Jobs and users have no series of their own.",
            f"The exporter{IN_CLUSTER} withholds names, so no alert about a job can fire.",
            "min by (cluster) (hpc_exporter_names_withheld) == 1",
        ),
        flaw(
            "HpcExporterSeriesWithheld",
            "info",
            "PrivateData keeps back series that alerts need.",
            f"The exporter{IN_CLUSTER} withholds series of collector {{{{ $labels.collector }}}}, "
            "so some of its alerts cannot fire.",
            'min by (cluster, collector) (hpc_exporter_withheld{collector=~"node|limit"}) == 1',
        ),
        down(
            "HpcExporterClustersMixed",
            "warning",
            "Different clusters are taken for replicas of one.",
            f"The targets{IN_CLUSTER} report {{{{ $value }}}} Slurm clusters:{_CLUSTER_NAMES}. "
            "Give each its own cluster label, or one will hide the figures and alerts of another.",
            "count by (cluster) (\n"
            'group by (cluster, cluster_name) (slurm_controller_info{cluster_name!=""})\n'
            ") > 1",
        ),
        flaw(
            "HpcExporterCollectorFailing",
            "warning",
            "A fault in the exporter costs a collector's series.",
            "Collector {{ $labels.collector }} of {{ $labels.instance }} fails.",
            f"{once('hpc_exporter_collector_success', 'instance collector')} == 0",
        ),
    ]


def manager_refuses(limits: Thresholds) -> Alert:
    """It goes with the rules of Work Queue, which a site may leave out."""
    return Alert(
        "HpcExporterManagerRefuses",
        "warning",
        "A manager refuses the exporter's queries.",
        'Manager {{ $labels.manager | printf "%q" }} does not accept the TLS or password '
        "settings, and no catalog lists it.",
        once('workqueue_manager_state{state="refusing"}', "manager")
        + "\nunless on (manager) workqueue_manager_info",
        lasting=limits.flawed_view_for,
    )
