"""Alerts about one user's Slurm job or array task. Each has `user`.

Their texts look up the node and the cause. As labels, those would raise a second alert when
accounting adds to what the listing said.
"""

from dataclasses import replace

from exporter.core.causes import Kind
from exporter.core.thresholds import Thresholds
from exporter.rules import model, promql
from exporter.rules.model import PERCENT, Alert, Record, Severity
from exporter.rules.promql import SAME_JOB, by, nested, of_running_job, once, total
from exporter.slurm.caps import is_told
from exporter.slurm.causes import endings, waits, waste
from exporter.slurm.config import MemoryKind
from exporter.slurm.model import WAITING_STATES

_OWNER = "name user account partition"
_LABELS = f"job_id array_job_id array_task_id {_OWNER}"
_OF_USER = '({{ $labels.name | printf "%q" }}) of {{ $labels.user }}'
_JOB = f"Job {model.JOB_ID} {_OF_USER}"
_IN_PARTITION = "in partition {{ $labels.partition }}"


def _failed_by(alert: str) -> str:
    """A requeued job has the cause of its last run too, so the state is needed."""
    codes = "|".join(each.code for each in endings.ENDINGS if each.alert == alert)
    return f"""
        slurm_job_cause_info{{cause=~"{codes}"}}
        and {SAME_JOB} slurm_job_state{{{promql.FAILED}}}
    """


_CRASH_SIGNAL = 'slurm_job_fatal_signal{kind="crash"}'
_KINDS = f"\nor {SAME_JOB} ".join(
    f'label_replace({once(jobs, "instance job_id")}, "ending", "{kind}", "", "")'
    for kind, jobs in {
        "out_of_memory": _failed_by("out_of_memory"),
        "node_failure": _failed_by("node_failure"),
        "killed": f"{_CRASH_SIGNAL} and {SAME_JOB} {nested(_failed_by('killed'))}",
        "error": f'{_failed_by("error")} and {SAME_JOB} slurm_job_info{{array_job_id!=""}}',
    }.items()
)
_ENDING = "slurm_job:bad_ending:info"
RECORDS = [
    Record(
        _ENDING,
        once(
            f"slurm_job_info * {SAME_JOB} group_left (ending) {nested(_KINDS)}", f"{_LABELS} ending"
        ),
        f"{_LABELS} ending",
    )
]

# Slurm lists a task for only 5 minutes, so those that raised an alert earlier count too.
_FAILED_TASKS = f"""
    count by (cluster, array_job_id) (
      group by (cluster, array_job_id, job_id) (
        {_ENDING}{{array_job_id!=""}}
        or ALERTS{{alertname=~"SlurmJob(Killed|OutOfMemory|NodeFailure)", array_job_id!=""}}
      )
    )
"""
_TOLD_ARRAYS = (
    'label_replace(ALERTS{alertname="SlurmArrayFailing"}, "array_job_id", "$1", "job_id", "(.+)")'
)
_NEEDED_MEMORY = "|".join(kind for kind in MemoryKind if kind.shows_need)
# The figures of `waste`, for running jobs. Here the use of GPUs can also come from DCGM.
_FIGURES: dict[waste.Figure, str] = {
    "cpus": "slurm_job_cpus",
    "gpus": f"({promql.JOB_GPUS} or {SAME_JOB} 0 * slurm_job_cpus)",
    "cpu_share": "slurm_job:cpu_efficiency:ratio",
    "gpu_share": "slurm_job:gpu_utilization:ratio",
    "memory_share": f"""(
        slurm_job:memory_efficiency:ratio
        and on (cluster) hpc_exporter_usage_memory_info{{figure="used", kind=~"{_NEEDED_MEMORY}"}}
    )""",
}


def _with(series: str, job_id: str, text: str) -> str:
    """A template that gives `text` if the job has such series, which are then its dot."""
    selector = f'printf "{series}" $labels.cluster {job_id}'
    return f"{{{{ with {selector} | query }}}}{text}{{{{ end }}}}"


def _last_nodes(job_id: str) -> str:
    series = "slurm_job_last_run_info{cluster=%q, job_id=%q, node_list!=''}"
    return _with(series, job_id, ' on {{ . | first | label "node_list" }}')


def _cause(job_id: str) -> str:
    told = (each for each in endings.ENDINGS if each.alert)
    steps = (f'if eq $cause "{each.code}" }}}} {each.next_step}' for each in told)
    text = '{{ $cause := . | first | label "cause" }} Cause: {{ $cause }}.'
    choice = "{{ " + "{{ else ".join(steps) + "{{ end }}"
    node = ' The node that failed is {{ . | first | label "node" }}.'
    failed = _with("slurm_job_failed_node_info{cluster=%q, job_id=%q}", job_id, node)
    return failed + _with("slurm_job_cause_info{cluster=%q, job_id=%q}", job_id, text + choice)


_ON_NODES = _with(
    "group by (node) (slurm_job_node_info{cluster=%q, job_id=%q})",
    "$labels.job_id",
    ' on {{ if eq (len .) 1 }}{{ . | first | label "node" }}{{ else }}{{ len . }} nodes{{ end }}',
)
_ONE_TASK = _with(
    _ENDING + "{cluster=%q, array_job_id=%q}",
    "$labels.job_id",
    '{{ $task := . | sortByLabel "job_id" | first }}{{ $id := label "job_id" $task }}'
    ' One is {{ $labels.job_id }}_{{ label "array_task_id" $task }}'
    f"{_last_nodes('$id')}.{_cause('$id')}",
)


def alerts(limits: Thresholds) -> list[Alert]:
    every = (*_endings(limits), *_running(limits), _cannot_start(limits))
    return [replace(each, has_partition=True) for each in every]


def _cannot_start(limits: Thresholds) -> Alert:
    """`cause` is a label here, since a new one needs a new step."""
    told = [each for each in waits.WAITS if is_told(each)]
    steps = (
        f'if eq $labels.cause "{each.code}" }}}}{each.meaning} '
        + each.next_step.format(id=model.JOB_ID)
        for each in told
    )
    stuck = f"""
        slurm_job_cause_info{{cause=~"{"|".join(each.code for each in told)}"}}
        and {SAME_JOB} slurm_job_state{{state=~"{"|".join(sorted(WAITING_STATES))}"}}
    """
    named = promql.labelled(stuck, "job_id", _LABELS.removeprefix("job_id"), "slurm_job_info")
    return Alert(
        "SlurmJobCannotStart",
        "warning",
        "A job will not start until somebody acts.",
        f"{_JOB} cannot start {_IN_PARTITION}. " + "{{ " + "{{ else ".join(steps) + "{{ end }}",
        once(named, f"{_LABELS} cause"),
        "jobs",
        limits.cannot_start_for,
        view=model.JOB,
    )


def _endings(limits: Thresholds) -> list[Alert]:
    """They have no `needs`: a job stays dead while its source is down."""
    failing_arrays = f"{_FAILED_TASKS.strip()} >= {limits.array_failed_tasks}"

    def alert(name: str, cause: Kind, text: str, jobs: str, view: model.View) -> Alert:
        kept_for = limits.ending_kept_for
        return Alert(name, cause.severity, cause.meaning, text, jobs, kept_for=kept_for, view=view)

    def ending(name: str, code: str, how: str, jobs: str, remark: str = "") -> Alert:
        job_id = "$labels.job_id"
        text = f"{_JOB} {how}{_last_nodes(job_id)} {_IN_PARTITION}.{remark}{_cause(job_id)}"
        alone = f"""
            {jobs}
            unless on (cluster, array_job_id) {failing_arrays}
            unless on (cluster, array_job_id) {_TOLD_ARRAYS}
        """
        return alert(name, endings.BY_CODE[code], text, alone, model.JOB)

    def ended_by(kind: str) -> str:
        return once(f'{_ENDING}{{ending="{kind}"}}', _LABELS)

    killed = f"""
        {ended_by("killed")}
        * on (cluster, job_id) group_left (gpus) (
          count_values by (cluster, job_id) ("gpus", {total("slurm_job_gpus", "job_id")})
          or on (cluster, job_id) group by (cluster, job_id) ({_ENDING})
        )
    """
    arrays = f"""
        group {by("cluster array_job_id", _OWNER)} ({_ENDING})
        * on (cluster, array_job_id) group_left () {nested(failing_arrays)}
    """
    return [
        ending(
            "SlurmJobKilled",
            "killed_by_signal",
            "was killed by signal {{ $value }}",
            killed,
            '{{ with $labels.gpus }} It held {{ . }} GPU{{ if ne . "1" }}s{{ end }}.{{ end }}',
        ),
        ending(
            "SlurmJobOutOfMemory",
            "out_of_memory",
            "ran out of memory",
            ended_by("out_of_memory"),
        ),
        ending(
            "SlurmJobNodeFailure",
            "node_failure",
            "ended by a node failure",
            ended_by("node_failure"),
        ),
        alert(
            "SlurmArrayFailing",
            replace(endings.BY_CODE["nonzero_exit"], meaning="Many tasks of an array failed."),
            f"At least {{{{ $value }}}} tasks of array {{{{ $labels.job_id }}}} {_OF_USER} failed."
            + _ONE_TASK,
            once(
                f'label_replace({nested(arrays)}, "job_id", "$1", "array_job_id", "(.+)")',
                f"job_id {_OWNER}",
            ),
            model.ARRAY,
        ),
    ]


def _named(jobs: str) -> str:
    """Adds the job's identity."""
    return f"slurm_job_info * on (cluster, job_id) group_left () {once(jobs, 'job_id')}"


def _running(limits: Thresholds) -> list[Alert]:
    def running(
        name: str, severity: Severity, summary: str, description: str, jobs: str, lasting: int
    ) -> Alert:
        text = f"{_JOB}{_ON_NODES} {description}"
        expression = once(_named(jobs), _LABELS)
        return Alert(name, severity, summary, text, expression, "jobs", lasting, view=model.JOB)

    def wasteful(name: str, code: str, description: str, lasting: int) -> Alert:
        """Its value is the figure of the first condition."""
        kind = waste.BY_CODE[code]
        jobs = "\nand on (cluster, job_id) ".join(
            f"{_FIGURES[each.figure]} {each.comparison} {each.limit}"
            for each in kind.conditions(limits)
        )
        return running(name, kind.severity, kind.meaning, description, jobs, lasting)

    near_time_limit = f"""
        {promql.JOB_TIME_LEFT} < {limits.job_time_left} > 0
        and {SAME_JOB}
        slurm_job_runtime_seconds / slurm_job_time_limit_seconds > {limits.job_time_used_share}
    """
    return [
        running(
            "SlurmJobNearTimeLimit",
            "info",
            "A job is about to reach its time limit.",
            "reaches its time limit in {{ $value | humanizeDuration }}.",
            of_running_job(near_time_limit),
            0,
        ),
        wasteful(
            "SlurmJobNearMemoryLimit",
            "near_memory_limit",
            f"uses {PERCENT} of the memory that it holds.",
            limits.job_memory_for,
        ),
        wasteful(
            "SlurmJobGpusIdle", "idle_gpus", f"keeps its GPUs {PERCENT} busy.", limits.idle_job_for
        ),
        wasteful(
            "SlurmJobCpusIdle", "idle_cpus", f"keeps its CPUs {PERCENT} busy.", limits.idle_job_for
        ),
    ]
