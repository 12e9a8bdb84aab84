"""Alerts about one user's Slurm job or array task. Each has `user`.

Their texts look up the node and the cause. As labels, those would raise a second alert when
accounting adds to what the listing said.
"""

from exporter.explain.job_endings import NEXT_STEPS
from exporter.rules import links, promql
from exporter.rules.model import PERCENT, Alert, Record, Severity
from exporter.rules.promql import SAME_JOB, by, nested, of_running_job, once, total
from exporter.rules.thresholds import Thresholds
from exporter.slurm.memory_kinds import MemoryKind

_OWNER = "name user account partition"
_LABELS = f"job_id array_job_id array_task_id {_OWNER}"
_OF_USER = '({{ $labels.name | printf "%q" }}) of {{ $labels.user }}'
_JOB = f"Job {links.JOB_ID} {_OF_USER}"
_IN_PARTITION = "in partition {{ $labels.partition }}"

_FAILED = 'slurm_job_state{state="failed"}'
# ILL, TRAP, ABRT, BUS, FPE, KILL, SEGV, XFSZ and SYS, and 53 for an output file that cannot be
# opened. A shell exits with 128 plus the signal that killed its program.
_CRASHED = f"""
    (
      slurm_job_exit_signal >= 4 <= 11 != 10
      or slurm_job_exit_signal == 25 or slurm_job_exit_signal == 31 or slurm_job_exit_signal == 53
      or (slurm_job_exit_code >= 132 <= 139 != 138) - 128
    )
    and {SAME_JOB} {_FAILED}
"""
# People send the other signals themselves, with `scancel --signal` or `sbatch --signal`.
_EXITED = f"""
    {_FAILED}
    and {SAME_JOB} slurm_job_info{{array_job_id!=""}}
    unless {SAME_JOB} slurm_job_exit_signal > 0
    unless {SAME_JOB} slurm_job_exit_code > 128 <= 143 != 141
"""
_OUT_OF_MEMORY = f"""
    slurm_job_state{{state="out_of_memory"}}
    or {_FAILED} and {SAME_JOB} slurm_job_cause_info{{cause="out_of_memory"}}
"""
_KINDS = f"\nor {SAME_JOB} ".join(
    f'label_replace({once(jobs, "instance job_id")}, "ending", "{kind}", "", "")'
    for kind, jobs in {
        "out_of_memory": _OUT_OF_MEMORY,
        "node_failure": 'slurm_job_state{state=~"node_fail|boot_fail"}',
        "killed": _CRASHED,
        "error": _EXITED,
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
_CAUSES = (
    *("killed_by_signal", "nonzero_exit", "out_of_memory", "output_not_writable"),
    *("launch_failed", "node_failure", "boot_failure"),
)


def _with(series: str, job_id: str, text: str) -> str:
    """A template that gives `text` if the job has such series, which are then its dot."""
    selector = f'printf "{series}" $labels.cluster {job_id}'
    return f"{{{{ with {selector} | query }}}}{text}{{{{ end }}}}"


def _last_nodes(job_id: str) -> str:
    series = "slurm_job_last_run_info{cluster=%q, job_id=%q, node_list!=''}"
    return _with(series, job_id, ' on {{ . | first | label "node_list" }}')


def _cause(job_id: str) -> str:
    steps = (f'if eq $cause "{code}" }}}} {NEXT_STEPS[code]}' for code in _CAUSES)
    text = '{{ $cause := . | first | label "cause" }} Cause: {{ $cause }}.'
    choice = "{{ " + "{{ else ".join(steps) + "{{ end }}"
    return _with("slurm_job_cause_info{cluster=%q, job_id=%q}", job_id, text + choice)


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
    return [*_endings(limits), *_running(limits)]


def _endings(limits: Thresholds) -> list[Alert]:
    """They have no `needs`: a job stays dead while its source is down."""
    failing_arrays = f"{_FAILED_TASKS.strip()} >= {limits.array_failed_tasks}"

    def alert(name: str, summary: str, text: str, jobs: str, view: links.View) -> Alert:
        return Alert(
            name, "warning", summary, text, jobs, kept_for=limits.ending_kept_for, view=view
        )

    def ending(name: str, summary: str, how: str, jobs: str, remark: str = "") -> Alert:
        job_id = "$labels.job_id"
        text = f"{_JOB} {how}{_last_nodes(job_id)} {_IN_PARTITION}.{remark}{_cause(job_id)}"
        alone = f"""
            {jobs}
            unless on (cluster, array_job_id) {failing_arrays}
            unless on (cluster, array_job_id) {_TOLD_ARRAYS}
        """
        return alert(name, summary, text, alone, links.JOB)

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
            "A job was killed by a signal.",
            "was killed by signal {{ $value }}",
            killed,
            '{{ with $labels.gpus }} It held {{ . }} GPU{{ if ne . "1" }}s{{ end }}.{{ end }}',
        ),
        ending(
            "SlurmJobOutOfMemory",
            "A job ran out of memory.",
            "ran out of memory",
            ended_by("out_of_memory"),
        ),
        ending(
            "SlurmJobNodeFailure",
            "A job ended because its node failed.",
            "ended by a node failure",
            ended_by("node_failure"),
        ),
        alert(
            "SlurmArrayFailing",
            "Many tasks of an array failed.",
            f"At least {{{{ $value }}}} tasks of array {{{{ $labels.job_id }}}} {_OF_USER} failed."
            + _ONE_TASK,
            once(
                f'label_replace({nested(arrays)}, "job_id", "$1", "array_job_id", "(.+)")',
                f"job_id {_OWNER}",
            ),
            links.ARRAY,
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
        return Alert(name, severity, summary, text, expression, "jobs", lasting, view=links.JOB)

    near_time_limit = f"""
        {promql.JOB_TIME_LEFT} < {limits.job_time_left} > 0
        and {SAME_JOB}
        slurm_job_runtime_seconds / slurm_job_time_limit_seconds > {limits.job_time_used_share}
    """
    # A job that reads or writes much fills its memory with file cache, and is in no danger.
    need = "|".join(kind for kind in MemoryKind if kind.shows_need)
    near_memory_limit = f"""
        slurm_job:memory_efficiency:ratio > {limits.job_memory_share}
        and on (cluster) hpc_exporter_usage_memory_info{{figure="used", kind=~"{need}"}}
    """
    idle_cpus = f"""
        slurm_job:cpu_efficiency:ratio < {limits.idle_cpu_share}
        and on (cluster, job_id) slurm_job_cpus >= {limits.idle_job_cpus}
        unless on (cluster, job_id) slurm_job_gpus > 0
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
        running(
            "SlurmJobNearMemoryLimit",
            "warning",
            "A job uses nearly all of its memory.",
            f"uses {PERCENT} of the memory that it holds.",
            near_memory_limit,
            limits.job_memory_for,
        ),
        running(
            "SlurmJobGpusIdle",
            "warning",
            "A job holds GPUs that it does not use.",
            f"keeps its GPUs {PERCENT} busy.",
            f"slurm_job:gpu_utilization:ratio < {limits.idle_gpu_share}",
            limits.idle_job_for,
        ),
        running(
            "SlurmJobCpusIdle",
            "info",
            "A job holds CPUs that it does not use.",
            f"keeps its CPUs {PERCENT} busy.",
            idle_cpus,
            limits.idle_job_for,
        ),
    ]
