"""Totals come from the exporter's sums by user. Only tables, at one instant, read each job."""

from exporter.rules import promql
from exporter.rules.promql import JOB_GPUS, SAME_JOB, of_running_job
from tools.dashboards.board import Board, Collapsed
from tools.dashboards.boards.common import (
    FIRST_JOBS,
    JOB_FILTERS,
    LOW_USE,
    MAYBE_CACHE,
    RAN_FOR,
    RUNNING,
    USAGE_COVERAGE,
    named_jobs,
    share_column,
)
from tools.dashboards.panels import (
    BYTES,
    COUNT,
    PLAIN,
    RATIO,
    Panel,
    at_end,
    first_ten,
    graph,
    highest,
    named,
    stat,
    summed,
    word,
)
from tools.dashboards.tables import Column, table
from tools.dashboards.totals import in_range

_SAMPLED = " Of running jobs that have a usage sample."
_BY_SLURM = " Needs Slurm's gres/gpuutil, and the recording rules."
_RESOURCES = {"CPUs": "cpus", "Memory": "memory_bytes", "GPUs": "gpus"}

_GPU_USE = "slurm_job:gpu_utilization:ratio"
_GPU_MEMORY = """
    slurm_job_gpu:dcgm_memory_used:bytes or on (cluster, job_id) slurm_job_gpu_memory_used_bytes
"""
# DCGM's targets need no cluster label.
_BUSY_BY_DCGM = """
    sum(
      max by (node, gpu_index) (node_gpu:dcgm_utilization:ratio{cluster=~"$cluster|"})
      and on (node) slurm_node_capacity_gpus
    )
"""
# Where the driver cannot measure the GPUs, Slurm reports 0 for every job.
_GPUS_ARE_MEASURED = "max_over_time(slurm_gpu_type:utilization:max[1d]) > 0"


def _used(resource: str) -> str:
    if resource == "gpus":
        return f"(slurm_sampled_used_gpus and on (cluster) {_GPUS_ARE_MEASURED})"
    return f"slurm_sampled_used_{resource}"


def _held(resource: str) -> str:
    return f"slurm_sampled_allocated_{resource}"


def _share(resource: str) -> str:
    return f"{summed(_used(resource))}\n/ {summed(_held(resource))}"


def _idle(resource: str) -> str:
    return f"clamp_min({_held(resource)} - {_used(resource)}, 0)"


def _share_now(name: str, more: str) -> Panel:
    resource, description = _RESOURCES[name], f"Of what is held.{_SAMPLED}{more}"
    gate = f"slurm_sampled_used_{resource}"
    return stat(f"{name} used", description, _share(resource), RATIO, LOW_USE, trend_while=gate)


def _idle_by_user(name: str) -> Panel:
    resource = _RESOURCES[name]
    held, used = (
        at_end("sum_over_time", f"slurm_sampled_{each}_{resource}")
        for each in ("allocated", "used")
    )
    lines = first_ten(summed(_idle(resource), "user"), summed(f"{held} - {used}", "user"), "user")
    description = f"The ten with the most over the time range.{_SAMPLED}"
    return graph(f"Idle {name} by user", description, PLAIN, {"{{user}}": named(lines, "user")})


def _ended_share(title: str, used: str, held: str) -> Column:
    part, whole = (in_range(f"slurm_accounted_{each}_seconds_total") for each in (used, held))
    return share_column(title, part, whole, "account")


_ANSWER = [
    _share_now("CPUs", ""),
    _share_now("Memory", MAYBE_CACHE),
    _share_now("GPUs", _BY_SLURM),
    stat("Idle CPUs", "Held and not used." + _SAMPLED, summed(_idle("cpus"))),
    stat("Idle GPUs", "Held and not used." + _SAMPLED + _BY_SLURM, summed(_idle("gpus"))),
    stat(
        "Jobs sampled",
        "The share of running jobs that these figures cover. The variables do not apply.",
        f"min({promql.once(USAGE_COVERAGE)})",
        RATIO,
    ),
    table(
        "By user",
        "The most idle CPUs first. Names that are withheld share a row." + _SAMPLED + MAYBE_CACHE,
        "user",
        [
            Column("Idle CPUs", _idle("cpus"), PLAIN),
            Column("Idle GPUs", _idle("gpus"), PLAIN),
            Column("Jobs", "slurm_sampled_jobs"),
            *(
                share_column(f"{name} used", _used(resource), _held(resource), "user")
                for name, resource in _RESOURCES.items()
            ),
        ],
        keeps_all_rows=True,
    ),
    graph(
        "Use of what is held",
        "Over all running jobs that have a sample.",
        RATIO,
        {name: _share(resource) for name, resource in _RESOURCES.items()},
    ),
    _idle_by_user("CPUs"),
    _idle_by_user("GPUs"),
]

_GPUS = [
    table(
        "Jobs with idle GPUs",
        "The most GPUs held and not used first. Needs DCGM or Slurm's gres/gpuutil, and the "
        "recording rules. Every job with such a figure is listed.",
        "job_id",
        [
            Column(
                "Idle GPUs",
                named_jobs(
                    f"{JOB_GPUS} * on (cluster, job_id) group_left () "
                    f"(1 - {promql.once(_GPU_USE, 'job_id')})"
                ),
                PLAIN,
            ),
            Column("GPUs", "slurm_job_gpus"),
            Column("Used", _GPU_USE, RATIO, LOW_USE),
            Column("GPU memory", _GPU_MEMORY, BYTES),
            Column("Power", "slurm_job_gpu:dcgm_power:watts", "watt"),
            RAN_FOR,
        ],
        about="name user partition",
    ),
    table(
        "GPU jobs that nothing measures",
        "A job that keeps no core busy is likely to leave its GPUs idle too.",
        "job_id",
        [
            Column(
                "GPUs",
                named_jobs(of_running_job(f"{JOB_GPUS} unless on (cluster, job_id) {_GPU_USE}")),
            ),
            Column("Busy cores", "slurm_job_cpu_used_cores", PLAIN),
        ],
        about="name user",
        width=14,
    ),
    graph(
        "GPUs by type",
        "Held by running jobs, beside all that are installed. DCGM's figure is of the whole "
        "cluster, and needs the recording rules.",
        COUNT,
        {
            "Held {{gpu_type}}": summed(f"slurm_queue_gpus{RUNNING}", "gpu_type"),
            "Installed {{gpu_type}}": summed("slurm_node_capacity_gpus", "gpu_type"),
            "Busy, by DCGM": _BUSY_BY_DCGM,
        },
        width=10,
    ),
]

_IDLE_CPUS = [
    table(
        "Jobs with idle CPUs",
        "The most CPUs held and not used first." + FIRST_JOBS,
        "job_id",
        [
            Column(
                "Idle CPUs",
                named_jobs(f"slurm_job_cpus - {SAME_JOB} slurm_job_cpu_used_cores > 0"),
                PLAIN,
            ),
            Column("Used", promql.CPU_EFFICIENCY, RATIO, LOW_USE),
            RAN_FOR,
        ],
        about="name user partition",
        is_cut=True,
    ),
]

_MEMORY = [
    table(
        "Jobs with unused memory",
        "The most memory held and not used first. A job may need more at its peak."
        + FIRST_JOBS
        + MAYBE_CACHE,
        "job_id",
        [
            Column(
                "Unused",
                named_jobs(f"slurm_job_memory_bytes - {SAME_JOB} slurm_job_memory_used_bytes > 0"),
                BYTES,
            ),
            Column("Used", promql.MEMORY_EFFICIENCY, RATIO, LOW_USE),
            RAN_FOR,
        ],
        about="name user partition",
        is_cut=True,
    ),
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
]

_ENDED = [
    table(
        "Ended jobs by account",
        "From accounting, of runs that ended in the time range. Memory and GPUs are the peak over "
        "what was held." + MAYBE_CACHE + " The partition variable does not apply.",
        "account",
        [
            _ended_share("CPUs used", "cpu_used", "cpu_allocated"),
            _ended_share("Memory used", "memory_peak_byte", "memory_allocated_byte"),
            _ended_share("GPUs used", "gpu_peak", "gpu_allocated"),
            _ended_share("Time limit used", "runtime", "time_limit"),
        ],
        lowest_first=True,
        keeps_all_rows=True,
    ),
]

BOARD = Board(
    "efficiency",
    "Efficiency and GPUs",
    "Which jobs hold CPUs, memory or GPUs that they do not use?",
    {
        "": _ANSWER,
        "GPUs": _GPUS,
        "CPUs": _IDLE_CPUS,
        "Ended jobs": _ENDED,
        "Memory": Collapsed(_MEMORY),
    },
    JOB_FILTERS,
)
