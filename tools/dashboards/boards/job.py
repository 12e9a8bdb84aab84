from exporter.rules.promql import by, labelled, nested
from tools.dashboards.board import Board, Collapsed
from tools.dashboards.boards import job_choice
from tools.dashboards.boards.common import FIRST_JOBS, MAYBE_CACHE, PROGRESS, firing_alerts
from tools.dashboards.boards.job_choice import ANY_JOB
from tools.dashboards.panels import (
    BYTES,
    CLOCK,
    COUNT,
    INSTANT,
    PLAIN,
    RATIO,
    SECONDS,
    YES_NO,
    Levels,
    Panel,
    facts,
    graph,
    highest,
    stat,
    word,
)
from tools.dashboards.pictures import bars, timeline
from tools.dashboards.tables import Column, table

_PROBED = " Only of a job that is probed or read from a saved file."
_NOT_ZERO_IS_BAD: Levels = [(None, "text"), (1, "red")]
_GPU_USE = "slurm_job:gpu_utilization:ratio"


def _kept(name: str) -> str:
    """Slurm forgets a job soon after its end, so look over the whole time range."""
    return f"last_over_time(slurm_job_{name}[$__range])"


def _last(name: str, labels: str = "") -> str:
    return highest(_kept(name), labels)


def _seen(name: str, labels: str = "") -> str:
    """When the series was last there."""
    return highest(f"max_over_time(timestamp(slurm_job_{name})[$__range:1m])", labels)


def _current(name: str, labels: str = "") -> str:
    """As of the job's last known state. A requeue takes away the earlier run's exit code."""
    return nested(f"""
        {highest(f"slurm_job_{name}", labels)}
        or (
          {_last(name, labels)}
          and ({_seen(name, labels)} >= on () group_left () {_seen("state")})
          unless on () slurm_job_state
        )
    """)


def _instant(name: str) -> tuple[str, str]:
    return f"1000 * {_last(f'{name}_time_seconds')}", INSTANT


def _current_instant(name: str) -> tuple[str, str]:
    return f"1000 * {_current(f'{name}_time_seconds')}", INSTANT


def _latest(name: str, labels: str) -> str:
    """The labels that the series has now, or else had last."""
    return f"""
        group {by("cluster", labels)} (slurm_job_{name})
        or on (cluster) topk by (cluster) (1, {_seen(name, f"cluster {labels}")})
    """


def _peak(metric: str) -> str:
    """The highest value since the point before, so that a job shorter than a step still shows."""
    return highest(f"max_over_time({metric}[$__interval])")


def _graph(title: str, description: str, unit: str, width: int = 8, **names: str) -> Panel:
    lines = {legend: _peak(f"slurm_job_{name}") for name, legend in names.items()}
    return graph(title, description, unit, lines, width, step="1m")


def _mean_share(used: str, held: str) -> str:
    return f"{highest(f'avg_over_time(slurm_job_{used}[$__range])')} / ({_last(held)} > 0)"


_ANSWER = [
    table(
        "Pick a job",
        "Click an id, or type one above. Until then, the page shows a running job as an "
        "example. The newest are first." + FIRST_JOBS,
        "job_id",
        [
            Column(
                "Submitted",
                labelled(
                    labelled(
                        f"1000 * slurm_job_submit_time_seconds{{{ANY_JOB}}}",
                        "job_id",
                        "name user partition",
                        f"slurm_job_info{{{ANY_JOB}}}",
                    ),
                    "job_id",
                    "state",
                    f"slurm_job_state{{{ANY_JOB}}}",
                ),
                INSTANT,
            )
        ],
        about="name user partition state",
        is_cut=True,
        height=6,
    ),
    word(
        "Job",
        "The job's own id, which a task of an array has too.",
        _last("state", "job_id"),
        "job_id",
        3,
    ),
    word("State", "The last known state.", _latest("state", "state"), "state"),
    word(
        "Cause",
        "Why the job waits, ended badly or was requeued.",
        _current("cause_info", "cause"),
        "cause",
    ),
    word("Reason", "Slurm's own word for that.", _current("reason_info", "reason"), "reason"),
    stat("Run time", "Less suspensions.", _current("runtime_seconds"), CLOCK, width=3),
    stat("Exit code", "Once it has ended.", _current("exit_code"), COUNT, _NOT_ZERO_IS_BAD, 3),
    stat(
        "Signal",
        "The signal that ended it, or 0. Slurm shows lack of memory as 125.",
        _current("exit_signal"),
        levels=_NOT_ZERO_IS_BAD,
        width=3,
    ),
    bars(
        "Use of what it holds",
        "CPUs and GPUs on average, and memory at its highest, over the time range." + MAYBE_CACHE,
        {
            "CPUs": _mean_share("cpu_used_cores", "cpus"),
            "Memory": f"{highest('max_over_time(slurm_job_memory_used_bytes[$__range])')}"
            f" / ({_last('memory_bytes')} > 0)",
            "GPUs": highest(f"avg_over_time({_GPU_USE}[$__range])"),
            "Time limit": f"{_current('runtime_seconds')} / ({_last('time_limit_seconds')} > 0)",
        },
        PROGRESS,
        width=6,
        height=8,
    ),
    _graph(
        "CPUs",
        "Cores kept busy between two samples, which may be minutes apart.",
        PLAIN,
        6,
        cpu_used_cores="Used",
        cpus="Held",
    ),
    _graph(
        "Memory",
        "The memory of all tasks, and the most that one task has had." + MAYBE_CACHE,
        BYTES,
        6,
        memory_used_bytes="Used",
        memory_bytes="Held",
        task_memory_peak_bytes="Peak of a task",
    ),
    graph(
        "GPUs",
        "Their utilization. Needs DCGM or Slurm's gres/gpuutil, and the recording rules.",
        RATIO,
        {"Used": _peak(_GPU_USE)},
        width=6,
        step="1m",
    ),
    timeline(
        "States",
        "When the job was in each state.",
        "{{state}}",
        highest("max_over_time(slurm_job_state[$__interval])", "state"),
        height=5,
    ),
]

_IDENTITY = "name user account partition qos array_job_id array_task_id het_job_id"
_RECORD = [
    table(
        "Identity",
        "Whose job it is.",
        "job_id",
        [Column("", _latest("info", f"job_id {_IDENTITY}"))],
        about=_IDENTITY,
        height=4,
    ),
    facts(
        "Times and place in the queue",
        "Start and end are there only once they have happened.",
        {
            "Submitted": _instant("submit"),
            "Expected start": _current_instant("expected_start"),
            "Started": _current_instant("start"),
            "Ended": _current_instant("end"),
            "Usage sampled": _instant("usage"),
            "Time limit": (_last("time_limit_seconds"), CLOCK),
            "Place in the queue": (_current("queue_position"), COUNT),
            "Priority": (_last("priority"), PLAIN),
            "Array tasks pending": (_current("array_pending_tasks"), COUNT),
            "Restarts": (_last("restarts"), COUNT),
        },
    ),
    facts(
        "Resources",
        "What it holds, or asks for while pending.",
        {
            "Nodes": (_last("nodes"), COUNT),
            "CPUs": (_last("cpus"), COUNT),
            "Memory": (_last("memory_bytes"), BYTES),
            "GPUs {{gpu_type}}": (_last("gpus", "gpu_type"), COUNT),
            "{{gres}} {{type}}": (_last("gres", "gres type"), COUNT),
            "Billing": (_last("billing"), COUNT),
        },
    ),
    facts(
        "Final figures",
        "From accounting, of the last run that finished. A requeued job may be running again.",
        {
            "CPU time": (_last("final_cpu_seconds"), SECONDS),
            "CPUs used": (_last("final_cpu_efficiency_ratio"), RATIO),
            "Memory peak": (_last("final_memory_peak_bytes"), BYTES),
            "Memory used": (_last("final_memory_efficiency_ratio"), RATIO),
            "GPU peak": (_last("final_gpu_peak_utilization_ratio"), RATIO),
            "GPU memory peak": (_last("final_gpu_memory_peak_bytes"), BYTES),
            "Time limit used": (_last("final_time_limit_ratio"), RATIO),
            "Energy": (_last("final_energy_joules"), "joule"),
            "Ended by signal": (_last("fatal_signal"), COUNT),
            "Failed node {{node}}": (_last("failed_node_info", "node"), COUNT),
        },
    ),
    table(
        "Last finished run",
        "How and where it ended.",
        "state node_list",
        [Column("", _latest("last_run_info", "state node_list"))],
        width=8,
        height=5,
    ),
    table(
        "Its failed steps",
        "The first 3 steps of that run that failed.",
        "step state exit_code exit_signal",
        [Column("", _current("failed_step_info", "cluster step state exit_code exit_signal"))],
        width=11,
        height=5,
    ),
    table(
        "Cancelled by",
        "Who cancelled that run.",
        "cancelled_by",
        [Column("", _kept("cancelled_by_info"))],
        width=5,
        height=5,
    ),
    table(
        "Nodes",
        "Where it ran in the time range. Threads and memory are known for a probed or saved job.",
        "node",
        [
            Column("", _kept("node_info")),
            Column("Threads", _kept("node_cpus")),
            Column("Memory", _kept("node_memory_bytes"), BYTES),
        ],
        width=8,
        height=5,
    ),
    table(
        "GPUs held",
        "Within the time range, by their place in the node's GRES list.",
        "node gpu_index gpu_type",
        [Column("", f"{_kept('gpu_info')} or {_kept('last_run_gpu_info')}")],
        width=8,
        height=5,
    ),
    firing_alerts("Alerts about this job.", 'job_id="$id"', "", 8, 5),
]

_MORE_USAGE = [
    _graph(
        "Disk",
        "Bytes read and written so far. A step's last moments are missed.",
        BYTES,
        disk_read_bytes_total="Read",
        disk_written_bytes_total="Written",
        task_mean_disk_read_bytes="Read by a task, on average",
        task_mean_disk_written_bytes="Written by a task, on average",
    ),
    _graph(
        "Time",
        "Run time, and CPU time over all cores.",
        SECONDS,
        runtime_seconds="Run time",
        cpu_seconds_total="CPU time",
    ),
    _graph("Priority", "0 means held.", PLAIN, priority="Priority"),
    _graph(
        "Virtual memory",
        "The most that one task has had.",
        BYTES,
        task_virtual_memory_peak_bytes="Peak of a task",
    ),
    _graph(
        "CPU frequency",
        "The mean, of the step that used the most CPU time. Absent where Slurm's figure is not "
        "a possible frequency.",
        "hertz",
        cpu_frequency_hertz="Frequency",
    ),
    graph(
        "GPU memory",
        "From Slurm's gres/gpumem, or from DCGM through the recording rules.",
        BYTES,
        {
            "By Slurm": _peak("slurm_job_gpu_memory_used_bytes"),
            "By DCGM": "sum(max_over_time(slurm_job_gpu:dcgm_memory_used:bytes[$__interval]))",
        },
        step="1m",
    ),
]

_DETAILS = "group scheduler node_list batch_host dependency features licenses"
_FROM_A_PROBE = [
    table(
        "Details",
        "More of what scontrol show job says." + _PROBED,
        _DETAILS,
        [Column("", _latest("detail_info", _DETAILS))],
        height=4,
    ),
    facts(
        "More times",
        "Each is there only once it has happened or is set." + _PROBED,
        {
            "Eligible": _instant("eligible"),
            "Age counts from": _instant("accrue"),
            "Last considered": _instant("evaluated"),
            "Suspended or resumed": _instant("suspend"),
            "Deadline": _instant("deadline"),
            "Details read": _instant("captured"),
        },
        width=6,
    ),
    facts(
        "Request",
        "What it first asked for." + _PROBED,
        {
            "Nodes": (_last("requested_nodes"), COUNT),
            "CPUs": (_last("requested_cpus"), COUNT),
            "Memory": (_last("requested_memory_bytes"), BYTES),
            "GPUs {{gpu_type}}": (_last("requested_gpus", "gpu_type"), COUNT),
            "Billing": (_last("requested_billing"), COUNT),
            "Tasks": (_last("tasks"), COUNT),
            "CPUs for each task": (_last("cpus_per_task"), COUNT),
        },
        width=6,
    ),
    facts(
        "Settings and steps",
        "How it was submitted, and the worst that its steps ended with." + _PROBED,
        {
            "Nice": (_last("nice"), PLAIN),
            "Batch job": (_last("batch"), YES_NO),
            "May be requeued": (_last("requeue_allowed"), YES_NO),
            "Steps' exit code": (_current("step_exit_code"), COUNT),
            "Steps' signal": (_current("step_exit_signal"), COUNT),
        },
        width=6,
    ),
    facts(
        "Parts of its priority",
        "The points that each factor added while it waited. Only of a job that is probed.",
        {"{{factor}}": (_last("priority_factor", "factor"), COUNT)},
        width=6,
    ),
    table(
        "Runs",
        "Each finished run; run 1 is the oldest. Only of a job that is probed.",
        "run",
        [
            Column("", _kept("run_info")),
            Column("Started", f"1000 * {_kept('run_start_time_seconds')}", INSTANT),
            Column("Ended", f"1000 * {_kept('run_end_time_seconds')}", INSTANT),
        ],
        about="state node_list",
        height=5,
    ),
]

BOARD = Board(
    "job",
    "Job",
    "Everything about one job, over time. It goes on working after the job has ended.",
    {
        "": _ANSWER,
        "Its record": _RECORD,
        "More usage": Collapsed(_MORE_USAGE),
        "What only a probe gives": Collapsed(_FROM_A_PROBE),
    },
    fixed={"job_id": "$id"},
    variables=job_choice.VARIABLES,
)
