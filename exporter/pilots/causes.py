"""Why a run or a workflow does not get on, and when it will finish."""

from exporter.core.inputs import derived
from exporter.core.metrics import Samples, Table, label_text
from exporter.core.target import PUBLIC, Collector
from exporter.pilots.runs import RUN_REPORTS, RunReports
from exporter.workqueue.causes import table
from exporter.workqueue.causes.diagnosis import Diagnosis, WorkflowDiagnosis
from exporter.workqueue.collectors import manager, workflow
from exporter.workqueue.model import Roster
from exporter.workqueue.system import ROSTER

_run = Table("workqueue", manager.LABELS)
CAUSE = _run.gauge(
    "workqueue_manager_cause_info",
    "Always 1, for each cause that makes the run stall, fail, waste work or go slowly, such "
    "as workers_timed_out or bad_host. A run that has ended keeps its causes.",
    "cause",
)
SUBJECT = _run.gauge(
    "workqueue_manager_cause_subject_info",
    "Always 1. The label subject is the host or the category that a cause of the run is about. "
    "Each cause has at most five.",
    "cause subject",
)
TIME_TO_FINISH = _run.gauge(
    "workqueue_time_to_finish_seconds",
    "The estimated time until the run finishes, from its recent pace. It is absent if the run has "
    "a problem, if its pace is not steady, or if its total number of tasks is unknown.",
)

_workflow = Table("workqueue", workflow.LABELS)
WORKFLOW_CAUSE = _workflow.gauge(
    "workqueue_workflow_cause_info",
    "Always 1, for each cause that keeps a Makeflow workflow from completing, such as "
    "workflow_stuck.",
    "cause",
)
WORKFLOW_TIME_TO_FINISH = _workflow.gauge(
    "workqueue_workflow_time_to_finish_seconds",
    "The estimated time until all rules of the workflow finish. It is absent if the workflow has "
    "a problem, or if its pace is not steady.",
)


def build(reports: RunReports, roster: Roster) -> Samples:
    samples = Samples()
    elsewhere = {contact.name for contact in roster.contacts if contact.is_elsewhere}
    with_series = {each.name for each in roster.managers}
    for report in reports.managers:
        if report.run.name in with_series:
            _fill_manager(samples, report, is_probed=report.run.name in elsewhere)
    for flow in reports.workflows:
        _fill_workflow(samples, flow)
    return samples


def _fill_manager(samples: Samples, report: Diagnosis, *, is_probed: bool) -> None:
    labels = manager.labels_of(report.run)
    # /metrics adds only what Slurm, a catalog or a log can tell.
    at_probe = ("always",) if report.run.log else ("always", "without log")
    for cause in report.causes:
        if not (is_probed and table.BY_CODE[cause.code].at_probe in at_probe):
            samples.set(CAUSE, (*labels, cause.code), 1)
            if cause.subject:
                samples.set(SUBJECT, (*labels, cause.code, label_text(cause.subject)), 1)
    if not is_probed:
        samples.set(TIME_TO_FINISH, labels, report.seconds_to_finish)


def _fill_workflow(samples: Samples, report: WorkflowDiagnosis) -> None:
    labels = workflow.labels_of(report.workflow)
    for cause in report.causes:
        samples.set(WORKFLOW_CAUSE, (*labels, cause.code), 1)
    samples.set(WORKFLOW_TIME_TO_FINISH, labels, report.seconds_to_finish)


COLLECTOR = Collector(
    "workqueue",
    derived(build, RUN_REPORTS, ROSTER),
    privacy=PUBLIC,  # Slurm's jobs are evidence only where they may be named
)
