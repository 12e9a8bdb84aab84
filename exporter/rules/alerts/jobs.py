"""Alerts about one user's Slurm job. Each has `user`; an array's tasks share their array's id."""

from exporter.rules import links, promql
from exporter.rules.model import PERCENT, Alert, Severity
from exporter.rules.promql import JOB_GPUS, SAME_JOB, by, nested, of_running_job, once
from exporter.rules.thresholds import Thresholds
from exporter.slurm.memory_kinds import MemoryKind

_LABELS = "job_id name user account partition"
_JOB = 'Job {{ $labels.job_id }} ({{ $labels.name | printf "%q" }}) of {{ $labels.user }}'
_IN_PARTITION = "in partition {{ $labels.partition }}"

# 1 and 2 are a person leaving an interactive job, and 125 is Slurm's mark for memory. A shell
# exits with 128 plus the signal that killed its program: here ABRT, BUS, FPE, KILL or SEGV.
_SIGNAL = f"""
    (
      slurm_job_exit_signal > 2 != 125
      or (slurm_job_exit_code >= 134 <= 139 != 138) - 128
    )
    and {SAME_JOB} slurm_job_state{{state="failed"}}
"""
_SIGNALLED = f"""
    slurm_job_info
    * {SAME_JOB} group_left () {nested(_SIGNAL)}
    * {SAME_JOB} group_left (gpus) (
      count_values by (cluster, instance, job_id) ("gpus", {JOB_GPUS})
      or {SAME_JOB} group by (cluster, instance, job_id) (slurm_job_state{{state="failed"}})
    )
"""


def _as_array(expression: str) -> str:
    return f'label_replace(\n{expression.strip()},\n"job_id", "$1", "array_job_id", "(.+)"\n)'


def _named(expression: str, keys: str = "instance job_id") -> str:
    """Adds the job's identity, with the array's id in place of a task's."""
    on = ", ".join(["cluster", *keys.split()])
    return _as_array(f"slurm_job_info * on ({on}) group_left () {once(expression, keys)}")


def _named_record(expression: str) -> str:
    return once(_named(expression, "job_id"), _LABELS)


def alerts(limits: Thresholds) -> list[Alert]:
    def ending(name: str, summary: str, description: str, expression: str) -> Alert:
        kept_for = limits.ending_kept_for
        return Alert(
            name, "warning", summary, description, expression, "jobs", 0, kept_for, links.JOB
        )

    def running(
        name: str, severity: Severity, summary: str, description: str, expression: str, lasting: int
    ) -> Alert:
        return Alert(
            name,
            severity,
            summary,
            f"{_JOB} {description}",
            expression,
            "jobs",
            lasting,
            view=links.JOB,
        )

    exited = f"""
        slurm_job_state{{state="failed"}}
        and {SAME_JOB} slurm_job_info{{array_job_id!=""}}
        unless {SAME_JOB} {nested(_SIGNAL)}
    """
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
        ending(
            "SlurmJobKilled",
            "A job was killed by a signal.",
            f"{_JOB} was killed by signal {{{{ $value }}}} {_IN_PARTITION}."
            '{{ with $labels.gpus }} It held {{ . }} GPU{{ if ne . "1" }}s{{ end }}.{{ end }}',
            once(_as_array(_SIGNALLED), f"{_LABELS} gpus"),
        ),
        ending(
            "SlurmJobOutOfMemory",
            "A job ran out of memory.",
            f"{_JOB} ran out of memory {_IN_PARTITION}.",
            once(_named('slurm_job_state{state="out_of_memory"}'), _LABELS),
        ),
        ending(
            "SlurmJobNodeFailure",
            "A job ended because its node failed.",
            f"{_JOB} ended because a node failed {_IN_PARTITION}.",
            once(_named('slurm_job_state{state=~"node_fail|boot_fail"}'), _LABELS),
        ),
        ending(
            "SlurmArrayFailing",
            "Many tasks of an array failed.",
            f"{_JOB} is an array, of which at least {{{{ $value }}}} tasks exited with an error.",
            f"{promql.total(_named(exited), _LABELS)} >= {limits.array_failed_tasks}",
        ),
        running(
            "SlurmJobNearTimeLimit",
            "info",
            "A job is about to reach its time limit.",
            "reaches its time limit in {{ $value | humanizeDuration }}.",
            f"min {by('cluster', _LABELS)} {nested(_named(of_running_job(near_time_limit)))}",
            0,
        ),
        running(
            "SlurmJobNearMemoryLimit",
            "warning",
            "A job uses nearly all of its memory.",
            f"uses {PERCENT} of the memory that it holds.",
            _named_record(near_memory_limit),
            limits.job_memory_for,
        ),
        running(
            "SlurmJobGpusIdle",
            "warning",
            "A job holds GPUs that it does not use.",
            f"keeps its GPUs {PERCENT} busy.",
            _named_record(f"slurm_job:gpu_utilization:ratio < {limits.idle_gpu_share}"),
            limits.idle_job_for,
        ),
        running(
            "SlurmJobCpusIdle",
            "info",
            "A job holds CPUs that it does not use.",
            f"keeps its CPUs {PERCENT} busy.",
            _named_record(idle_cpus),
            limits.idle_job_for,
        ),
    ]
