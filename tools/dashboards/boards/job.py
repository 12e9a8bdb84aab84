from exporter.rules.promql import CPU_EFFICIENCY, MEMORY_EFFICIENCY, by, labelled
from tools.dashboards.board import Board
from tools.dashboards.boards.common import MAYBE_CACHE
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
    facts,
    graph,
    highest,
    stat,
    summed,
    word,
)
from tools.dashboards.tables import Column, table

_PROBED = " Some of this is there only for a job that is probed or read from a saved file."
_NOT_ZERO_IS_BAD: Levels = [(None, "text"), (1, "red")]


def _kept(name: str) -> str:
    """Slurm forgets a job soon after its end, so look over the whole time range."""
    return f"last_over_time(slurm_job_{name}[$__range])"


def _last(name: str) -> str:
    return highest(_kept(name))


def _instant(name: str) -> tuple[str, str]:
    return f"1000 * {_last(f'{name}_time_seconds')}", INSTANT


def _latest(name: str, labels: str) -> str:
    """The labels that the series has now, or else had last."""
    seen = f"max_over_time(timestamp(slurm_job_{name})[$__range:1m])"
    return f"""
        group {by("cluster", labels)} (slurm_job_{name})
        or on (cluster) topk by (cluster) (1, {highest(seen, f"cluster {labels}")})
    """


def _now(name: str) -> str:
    return highest(f"slurm_job_{name}")


_ANSWER = [
    word(
        "State",
        "The last known state. Type an id above, or pick a job at the foot of this page.",
        _latest("state", "state"),
        "state",
    ),
    word(
        "Reason",
        "Why the job waits or ended, in its last known state.",
        f"""
        {highest("slurm_job_reason_info", "reason")}
        or {highest("max_over_time(timestamp(slurm_job_reason_info)[$__range:1m])", "reason")}
        >= on () group_left () max(max_over_time(timestamp(slurm_job_state)[$__range:1m]))
        unless on () slurm_job_state
        """,
        "reason",
    ),
    stat("Run time", "How long it has run, less suspensions.", _last("runtime_seconds"), CLOCK),
    stat("Time limit", "Absent if unlimited.", _last("time_limit_seconds"), CLOCK),
    stat("Exit code", "Once it has ended.", _last("exit_code"), levels=_NOT_ZERO_IS_BAD),
    stat(
        "Signal",
        "The signal that ended it, or 0. Slurm shows lack of memory as 125.",
        _last("exit_signal"),
        levels=_NOT_ZERO_IS_BAD,
    ),
]

_IDENTITY = "name user account partition qos array_job_id array_task_id het_job_id"
_DETAILS = "group scheduler node_list batch_host dependency features licenses"
_RECORD = [
    table(
        "Identity",
        "Whose job it is. A task of an array has an id of its own.",
        "job_id",
        [Column("", _latest("info", f"job_id {_IDENTITY}"))],
        about=_IDENTITY,
        height=4,
    ),
    table(
        "Details",
        "More of what scontrol show job says." + _PROBED,
        _DETAILS,
        [Column("", _latest("detail_info", _DETAILS))],
        height=4,
    ),
    facts(
        "Times",
        "Start and end are there only once they have happened." + _PROBED,
        {
            "Submitted": _instant("submit"),
            "Eligible": _instant("eligible"),
            "Age counts from": _instant("accrue"),
            "Last considered": _instant("evaluated"),
            "Started": _instant("start"),
            "Suspended or resumed": _instant("suspend"),
            "Ended": _instant("end"),
            "Deadline": _instant("deadline"),
            "Usage sampled": _instant("usage"),
            "Details read": _instant("captured"),
        },
    ),
    facts(
        "Resources",
        "What it holds, or asks for while pending; and what it first requested." + _PROBED,
        {
            "Nodes": (_last("nodes"), COUNT),
            "CPUs": (_last("cpus"), COUNT),
            "Memory": (_last("memory_bytes"), BYTES),
            "GPUs {{gpu_type}}": (highest(_kept("gpus"), "gpu_type"), COUNT),
            "{{gres}} {{type}}": (highest(_kept("gres"), "gres type"), COUNT),
            "Billing": (_last("billing"), COUNT),
            "Requested nodes": (_last("requested_nodes"), COUNT),
            "Requested CPUs": (_last("requested_cpus"), COUNT),
            "Requested memory": (_last("requested_memory_bytes"), BYTES),
            "Requested GPUs {{gpu_type}}": (highest(_kept("requested_gpus"), "gpu_type"), COUNT),
            "Requested billing": (_last("requested_billing"), COUNT),
        },
    ),
    facts(
        "Settings and steps",
        "How it was submitted, and the worst that its steps ended with." + _PROBED,
        {
            "Priority": (_last("priority"), PLAIN),
            "Nice": (_last("nice"), PLAIN),
            "Tasks": (_last("tasks"), COUNT),
            "CPUs for each task": (_last("cpus_per_task"), COUNT),
            "Array tasks pending": (_now("array_pending_tasks"), COUNT),
            "Batch job": (_last("batch"), YES_NO),
            "May be requeued": (_last("requeue_allowed"), YES_NO),
            "Restarts": (_last("restarts"), COUNT),
            "Steps' exit code": (_last("step_exit_code"), COUNT),
            "Steps' signal": (_last("step_exit_signal"), COUNT),
        },
    ),
    table(
        "Nodes",
        "Where it ran in the time range." + _PROBED,
        "node",
        [
            Column("", _kept("node_info")),
            Column("Hardware threads", _kept("node_cpus")),
            Column("Memory", _kept("node_memory_bytes"), BYTES),
        ],
        width=12,
        height=5,
    ),
    table(
        "GPUs",
        "The GPUs that it held in the time range, by their place in the node's GRES list.",
        "node gpu_index gpu_type",
        [Column("", f"{_kept('gpu_info')} or {_kept('last_run_gpu_info')}")],
        width=12,
        height=5,
    ),
]

_OVER_TIME = [
    graph(
        "State",
        "1 while the job is in that state.",
        COUNT,
        {"{{state}}": highest("slurm_job_state", "state")},
        stacked=True,
    ),
    graph(
        "CPUs",
        "Cores kept busy between two samples, which may be minutes apart.",
        PLAIN,
        {"Used": _now("cpu_used_cores"), "Held": _now("cpus")},
    ),
    graph(
        "Memory",
        "The memory of all tasks, and the most that one task has had." + MAYBE_CACHE,
        BYTES,
        {
            "Used": _now("memory_used_bytes"),
            "Held": _now("memory_bytes"),
            "Peak of a task": _now("task_memory_peak_bytes"),
            "Virtual peak of a task": _now("task_virtual_memory_peak_bytes"),
        },
    ),
    graph(
        "Use of what it holds",
        "Memory may include the file cache. GPU use needs DCGM or Slurm's gres/gpuutil, and the "
        "recording rules.",
        RATIO,
        {
            "CPUs": highest(CPU_EFFICIENCY),
            "Memory": highest(MEMORY_EFFICIENCY),
            "GPUs": highest("slurm_job:gpu_utilization:ratio"),
        },
    ),
    graph(
        "Disk",
        "Bytes read and written so far. A step's last moments are missed.",
        BYTES,
        {"Read": _now("disk_read_bytes_total"), "Written": _now("disk_written_bytes_total")},
    ),
    graph(
        "Time",
        "Run time, and CPU time over all cores.",
        SECONDS,
        {"Run time": _now("runtime_seconds"), "CPU time": _now("cpu_seconds_total")},
    ),
    graph("Priority", "0 means held.", PLAIN, {"Priority": _now("priority")}),
    graph(
        "CPU frequency",
        "The mean, of the step that used the most CPU time. Absent where Slurm's figure is not "
        "a possible frequency.",
        "hertz",
        {"Frequency": _now("cpu_frequency_hertz")},
    ),
    graph(
        "GPU memory",
        "From Slurm's gres/gpumem, or from DCGM through the recording rules.",
        BYTES,
        {
            "By Slurm": _now("gpu_memory_used_bytes"),
            "By DCGM": summed("slurm_job_gpu:dcgm_memory_used:bytes"),
        },
    ),
]

_ANY = '{job_id!=""}'  # exempt from the variable
_PICK = table(
    "Newest jobs",
    "Click an id to open that job.",
    "job_id",
    [
        Column(
            "Submitted",
            labelled(
                f"1000 * slurm_job_submit_time_seconds{_ANY}",
                "job_id",
                "name user partition",
                f"slurm_job_info{_ANY}",
            ),
            INSTANT,
        )
    ],
    about="name user partition",
)

BOARD = Board(
    "job",
    "Job",
    "Everything about one job, over time. It goes on working after the job has ended.",
    {"": _ANSWER, "Its record": _RECORD, "Over time": _OVER_TIME, "Pick a job": [_PICK]},
    typed="job_id",
)
