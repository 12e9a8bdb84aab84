"""The series of Makeflow's workflows."""

from collections.abc import Sequence

from exporter.core.metrics import Samples, Table, label_text
from exporter.core.shares import share_out
from exporter.workqueue.logs.model import Workflow
from exporter.workqueue.settings import Selection

LABELS = "workflow project user"

_table = Table("workqueue", LABELS)
INFO = _table.gauge(
    "workqueue_workflow_info",
    "Always 1, for each run of Makeflow. The label manager is the manager that runs its rules. "
    "When it has finished, outcome is completed, failed or aborted (batch_type).",
    "batch_system manager outcome",
)
RULES = _table.gauge(
    "workqueue_workflow_rules",
    "The rules of a Makeflow workflow, by state: waiting, running, completed, failed or aborted. "
    "A rule is running as soon as it is submitted to the batch system (its log or its catalog "
    "record).",
    "state",
)
REPORTING = _table.gauge(
    "workqueue_workflow_reporting",
    "1 while Makeflow runs. It is 0 when Makeflow has finished, its process has gone, or its "
    "catalog record is 5 minutes old. Its rules then keep their last counts. It is absent if "
    "only a quiet log shows the workflow, which may wait or have been killed (its log, "
    "lastheardfrom).",
)
START = _table.gauge(
    "workqueue_workflow_start_time_seconds", "When Makeflow started (log: STARTED, time_started)."
)
LAST_PROGRESS = _table.gauge(
    "workqueue_workflow_last_progress_time_seconds",
    "When a rule of the workflow last started or ended (its log).",
)


def chosen(workflows: Sequence[Workflow], selection: Selection, cap: int) -> list[Workflow]:
    """The cap is shared out by user. Those that report go first, then the newest."""
    wanted = [each for each in workflows if selection.has_run(each.user, each.project)]
    wanted.sort(key=lambda each: (not each.reporting, -each.start_time))
    return share_out(wanted, cap, lambda each: each.user)


def labels_of(workflow: Workflow) -> tuple[str, str, str]:
    return workflow.name, label_text(workflow.project), label_text(workflow.user)


def fill(samples: Samples, workflows: Sequence[Workflow], selection: Selection, cap: int) -> int:
    """Returns how many workflows were left out."""
    shown = chosen(workflows, selection, cap)
    for workflow in shown:
        labels = labels_of(workflow)
        details = label_text(workflow.batch_system), workflow.manager, workflow.outcome or ""
        samples.set(INFO, (*labels, *details), 1)
        is_unknown = workflow.reporting and workflow.may_be_dead
        samples.set(REPORTING, labels, None if is_unknown else workflow.reporting)
        samples.set(START, labels, workflow.start_time)
        samples.set(LAST_PROGRESS, labels, workflow.last_progress_time)
        for state, count in workflow.rules.items():
            samples.set(RULES, (*labels, state), count)
    return sum(selection.has_run(each.user, each.project) for each in workflows) - len(shown)
