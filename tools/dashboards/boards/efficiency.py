from exporter.rules import promql
from exporter.rules.promql import JOB_GPUS, SAME_JOB, nested, of_running_job
from tools.dashboards.board import Board
from tools.dashboards.boards.common import (
    JOB_FILTERS,
    LOW_USE,
    MAYBE_CACHE,
    RAN_FOR,
    RUNNING,
    USAGE_COVERAGE,
    named_jobs,
)
from tools.dashboards.panels import (
    BYTES,
    COUNT,
    PLAIN,
    RATIO,
    graph,
    highest,
    leaders,
    stat,
    summed,
    word,
)
from tools.dashboards.tables import Column, table

_SAMPLED = " Of running jobs that have a usage sample."
_MEASURED = " Needs DCGM or Slurm's gres/gpuutil, and the recording rules."

_GPU_USE = "slurm_job:gpu_utilization:ratio"
_BUSY_GPUS = f"{JOB_GPUS} * on (cluster, job_id) group_left () {promql.once(_GPU_USE, 'job_id')}"
_GPU_MEMORY = """
    slurm_job_gpu:dcgm_memory_used:bytes or on (cluster, job_id) slurm_job_gpu_memory_used_bytes
"""
_USED_AND_HELD = {
    "CPUs": ("slurm_job_cpu_used_cores", "slurm_job_cpus"),
    "Memory": ("slurm_job_memory_used_bytes", "slurm_job_memory_bytes"),
    "GPUs": (_BUSY_GPUS, JOB_GPUS),
}


def _share(resource: str) -> str:
    """Only jobs with both figures count, on either side."""
    used, held = map(nested, _USED_AND_HELD[resource])
    above = summed(of_running_job(f"{used} and {SAME_JOB} {held} > 0"))
    below = summed(of_running_job(f"{held} > 0 and {SAME_JOB} {used}"))
    return f"{above}\n/ {below}"


def _unused(resource: str) -> str:
    used, held = map(nested, _USED_AND_HELD[resource])
    return f"clamp_min(({held} > 0) - {SAME_JOB} {used}, 0)"


_ANSWER = [
    stat("CPUs used", "Of the CPUs held." + _SAMPLED, _share("CPUs"), RATIO, LOW_USE),
    stat(
        "Memory used",
        "Of the memory held." + _SAMPLED + MAYBE_CACHE,
        _share("Memory"),
        RATIO,
        LOW_USE,
    ),
    stat("GPUs used", "Mean utilization of GPUs held." + _MEASURED, _share("GPUs"), RATIO, LOW_USE),
    stat("Idle CPUs", "Held and not used." + _SAMPLED, summed(of_running_job(_unused("CPUs")))),
    stat("Idle GPUs", "Held and not used." + _MEASURED, summed(of_running_job(_unused("GPUs")))),
    stat(
        "Jobs sampled",
        "The share of running jobs that these figures cover. The variables do not apply.",
        f"min({promql.once(USAGE_COVERAGE)})",
        RATIO,
    ),
]

_CPUS_AND_MEMORY = [
    *(
        word(
            f"Memory of {jobs} jobs is measured as",
            "With the file cache (with_cache, maybe_with_cache), a figure is only an upper bound "
            "of what a job needs. The variables do not apply.",
            highest(info, "kind"),
            "kind",
            width=12,
        )
        for jobs, info in (
            ("running", 'hpc_exporter_usage_memory_info{figure="used"}'),
            ("ended", "hpc_exporter_accounted_memory_info"),
        )
    ),
    table(
        "Jobs with idle CPUs",
        "The most CPUs held and not used first." + _SAMPLED,
        "job_id",
        [
            Column("Idle CPUs", named_jobs(_unused("CPUs"))),
            Column("Held", "slurm_job_cpus"),
            Column("Used", promql.CPU_EFFICIENCY, RATIO, LOW_USE),
            RAN_FOR,
        ],
        about="name user partition",
    ),
    table(
        "Jobs with unused memory",
        "The most memory held and not used first. A job may need more at its peak."
        + _SAMPLED
        + MAYBE_CACHE,
        "job_id",
        [
            Column("Unused", named_jobs(_unused("Memory")), BYTES),
            Column("Held", "slurm_job_memory_bytes", BYTES),
            Column("Used", promql.MEMORY_EFFICIENCY, RATIO, LOW_USE),
            RAN_FOR,
        ],
        about="name user partition",
    ),
    graph(
        "Use of what is held",
        "Over all running jobs that have a sample.",
        RATIO,
        {resource: _share(resource) for resource in _USED_AND_HELD},
    ),
    leaders("Idle CPUs by user", _SAMPLED.strip(), PLAIN, of_running_job(_unused("CPUs")), "user"),
    table(
        "Ended jobs by account",
        "From accounting, of runs that ended in the time range. Memory is the peak over what was "
        "held." + MAYBE_CACHE + " Only the account variable applies.",
        "account",
        [
            Column("CPUs used", promql.account_efficiency("cpu", "$__range"), RATIO, LOW_USE),
            Column("Memory used", promql.account_efficiency("memory", "$__range"), RATIO, LOW_USE),
        ],
        lowest_first=True,
        width=8,
    ),
]

_GPUS = [
    table(
        "Jobs that hold GPUs",
        "Where nothing measures the GPUs, a job that keeps no core busy is likely to leave them "
        "idle too. GPU use and power need the recording rules.",
        "job_id",
        [
            Column("GPUs", named_jobs(of_running_job(JOB_GPUS))),
            Column("GPUs used", _GPU_USE, RATIO, LOW_USE),
            Column("GPU memory", _GPU_MEMORY, BYTES),
            Column("Power", "slurm_job_gpu:dcgm_power:watts", "watt"),
            Column("Busy cores", "slurm_job_cpu_used_cores", PLAIN),
            RAN_FOR,
        ],
        about="name user partition",
    ),
    graph(
        "GPUs by type",
        "Held by running jobs, beside all that are installed.",
        COUNT,
        {
            "Held {{gpu_type}}": summed(f"slurm_queue_gpus{RUNNING}", "gpu_type"),
            "Installed {{gpu_type}}": summed("slurm_node_capacity_gpus", "gpu_type"),
        },
        width=12,
    ),
    graph(
        "Least used GPUs",
        "The ten jobs with the lowest utilization at each moment." + _MEASURED,
        RATIO,
        {"Job {{job_id}} of {{user}}": f"bottomk(10, {highest(_GPU_USE, 'job_id user')})"},
        width=12,
    ),
]

BOARD = Board(
    "efficiency",
    "Efficiency and GPUs",
    "Which jobs hold CPUs, memory or GPUs that they do not use?",
    {"": _ANSWER, "CPUs and memory": _CPUS_AND_MEMORY, "GPUs": _GPUS},
    JOB_FILTERS,
)
