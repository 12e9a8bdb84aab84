"""Alerts that one cause raises, and the text with which other alerts quote a manager's causes.

The exporter works the causes out. These rules only decide when to notify.
"""

from collections.abc import Sequence

from exporter.core.causes import Kind
from exporter.core.thresholds import Thresholds
from exporter.rules.model import Alert
from exporter.rules.promql import once
from exporter.workqueue.causes import table

_OWNER = '(project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }}'
MANAGER = 'Manager {{ $labels.manager | printf "%q" }} ' + _OWNER
_WORKFLOW = 'Workflow {{ $labels.workflow | printf "%q" }} ' + _OWNER
_SUBJECT = '{{ $labels.subject | printf "%q" }}'
UNFIT_CATEGORY = (
    'label_replace(workqueue_manager_cause_subject_info{cause="no_worker_fits"}, '
    '"category", "$1", "subject", "(.*)")'
)

# Each alert's name, its cause, and how its text goes on after the manager's name.
_OF_MANAGERS = (
    ("WorkQueueBadHost", "bad_host", f"has tasks that fail on host {_SUBJECT}."),
    ("WorkQueueNonzeroExits", "nonzero_exits", f"has failing tasks in category {_SUBJECT}."),
    ("WorkQueueTasksOutlastWorkers", "tasks_outlast_workers", "keeps losing work."),
    ("WorkQueueFactorySilent", "factory_silent", "has tasks waiting."),
    ("WorkQueueStraggler", "straggler", f"waits for a task of category {_SUBJECT}."),
    ("WorkQueueLibraryFailing", "library_failing", "has function calls that do not run."),
)


def _sentences(kind: Kind) -> str:
    return f" Cause {kind.code}: {kind.meaning} {kind.next_step}"


def _choice(causes: Sequence[Kind], label: str) -> str:
    branches = (f'if eq {label} "{each.code}" }}}}{_sentences(each)}' for each in causes)
    return "{{ " + "{{ else ".join(branches) + "{{ end }}"


def quoted(symptom: table.Symptom) -> str:
    """Those of the symptom's causes that the alert's manager has now.

    The text looks them up. As labels they would restart the alert whenever a cause changed.
    """
    selector = "workqueue_manager_cause_info{manager=%q, user=%q}"
    query = f'printf "group by (cause) ({selector})" $labels.manager $labels.user | query'
    each_cause = _choice(table.explaining(symptom, table.OF_MANAGERS), ".Labels.cause")
    return "{{ range " + query + ' | sortByLabel "cause" }}' + each_cause + "{{ end }}"


def alerts(limits: Thresholds) -> list[Alert]:
    found = []
    for name, code, text in _OF_MANAGERS:
        kind = table.BY_CODE[code]
        has_subject = _SUBJECT in text
        series = "cause_subject_info" if has_subject else "cause_info"
        labels = "manager project user cause" + (" subject" if has_subject else "")
        expression = once(f'workqueue_manager_{series}{{cause="{kind.code}"}}', labels)
        description = f"{MANAGER} {text}{_sentences(kind)}"
        found.append(
            Alert(
                name,
                kind.severity,
                kind.meaning,
                description,
                expression,
                "managers",
                limits.cause_for,
            )
        )
    return [*found, _stuck_workflow(limits)]


def _stuck_workflow(limits: Thresholds) -> Alert:
    kinds = table.explaining("no progress", table.OF_WORKFLOWS)
    codes = "|".join(each.code for each in kinds)
    return Alert(
        "WorkQueueWorkflowStuck",
        "warning",
        "A Makeflow does not get on.",
        f"{_WORKFLOW} is stuck.{_choice(kinds, '$labels.cause')}",
        once(f'workqueue_workflow_cause_info{{cause=~"{codes}"}}', "workflow project user cause"),
        "managers",
        limits.cause_for,
    )
