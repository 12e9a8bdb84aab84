"""The Job dashboard's variables, which turn what was typed into the job's own id."""

from grafana_foundation_sdk.builders import dashboard

from exporter.rules.promql import SAME_JOB
from tools.dashboards.board import computed, unfiltered

ANY_JOB = unfiltered("job_id")


def _constant(label: str, value: str) -> str:
    return f'label_replace(vector(1), "{label}", "{value}", "", "")'


# With the suffix, an id that is no task's still gives a task to look for, which no job has.
_WITH_SUFFIX = _constant("typed", "${job_id}_none")
_TASK = f"""
    topk(1, last_over_time(
      slurm_job_info{{array_job_id="$array", array_task_id="$task", {ANY_JOB}}}[$__range]
    ))
"""
_RUN_TIME = f"slurm_job_runtime_seconds{{{ANY_JOB}}}"
_IF_NOTHING_IS_TYPED = f"""
    (
      topk(1, {_RUN_TIME} and {SAME_JOB} slurm_job_gpu_utilization_ratio{{{ANY_JOB}}})
      or on () topk(1, {_RUN_TIME} and {SAME_JOB} slurm_job_cpu_used_cores{{{ANY_JOB}}})
      or on () topk(1, {_RUN_TIME})
    )
    and on () ({_constant("typed", "$job_id")} and on (typed) vector(1))
"""
# Text that is no id gives 0, which no job has. An empty id would make Prometheus read every job's.
_OWN = f"""
    label_replace(
      label_replace({_constant("typed", "$job_id")}, "job_id", "0", "", ""),
      "job_id", "$1", "typed", " *([0-9]+) *"
    )
"""

VARIABLES = [
    dashboard.TextBoxVariable("job_id").label("Job id, such as 1234 or 1234_5").default_value(""),
    computed("array", _WITH_SUFFIX, 'typed=" *([0-9]+)_'),
    computed("task", _WITH_SUFFIX, "_([0-9]+|none)"),
    computed(
        "id",
        f"group by (job_id) ({_TASK} or on () ({_IF_NOTHING_IS_TYPED}) or on () {_OWN})",
        'job_id="([0-9]+)"',
    ),
]
