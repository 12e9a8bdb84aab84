from exporter.rules.promql import ENDED_BADLY, FAILED, NO_JOBS, SAME_JOB, labelled
from tools.dashboards.board import Board
from tools.dashboards.boards.common import (
    FIRST_JOBS,
    JOB_FILTERS,
    PENDING,
    RAN_FOR,
    RUNNING,
    jobs_pending,
    named_jobs,
)
from tools.dashboards.panels import (
    BYTES,
    COUNT,
    INSTANT,
    PER_MINUTE,
    RATIO,
    SECONDS,
    graph,
    highest,
    per_minute,
    quantile,
    short_waits,
    split,
    stat,
    summed,
    summed_or,
)
from tools.dashboards.tables import Column, table
from tools.dashboards.totals import in_range

_BY_PARTITION = " Of the variables, only the partition applies."
_NOT_BY_USER = " The user variable does not apply."

_ENDED = in_range("slurm_jobs_ended_total")
_FAILED = in_range(f"slurm_jobs_ended_total{{{FAILED}}}")
_SUBMITTED = f"1000 * slurm_job_submit_time_seconds and {SAME_JOB} slurm_job_state{PENDING}"
_REASONS = f"slurm_job_reason_info or {SAME_JOB} slurm_job_state{PENDING}"
_BAD = f"slurm_job_state{{{ENDED_BADLY}}}"
_ENDED_BADLY_AT = labelled("1000 * slurm_job_end_time_seconds", "job_id", "state", _BAD)
_CAUSES = f"slurm_job_cause_info or {SAME_JOB} {_BAD}"


def _spread(histogram: str) -> dict[str, str]:
    buckets = f"increase({histogram}_bucket[1h])"
    return {"Median": quantile(0.5, buckets), "90%": quantile(0.9, buckets)}


_ANSWER = [
    jobs_pending(),
    stat(
        "GPUs wanted",
        "GPUs that pending jobs ask for.",
        summed_or(NO_JOBS, f"slurm_queue_gpus{PENDING}"),
    ),
    stat(
        "Longest wait",
        "How long the oldest pending job has been eligible to start." + _BY_PARTITION,
        highest("slurm_partition_longest_wait_seconds"),
        SECONDS,
    ),
    stat(
        "Median wait",
        "From eligibility to start, of jobs that started in the time range; estimated from "
        "buckets." + _BY_PARTITION,
        quantile(0.5, in_range("slurm_queue_wait_seconds_bucket")),
        SECONDS,
    ).mappings(short_waits()),
    stat("Jobs ended", "Runs that ended in the time range." + _NOT_BY_USER, summed(_ENDED)),
    stat(
        "Of those, failed",
        "By an exit code, a signal, lack of memory or a node's failure." + _NOT_BY_USER,
        f"{summed(_FAILED)} / ({summed(_ENDED)} > 0)",
        RATIO,
        [(None, "green"), (0.2, "orange"), (0.5, "red")],
    ),
]

_WAITING = [
    table(
        "Who waits",
        "What each user's pending jobs ask for.",
        "user account partition",
        [
            Column("Pending", f"slurm_queue_jobs{PENDING}"),
            Column("CPUs", f"slurm_queue_cpus{PENDING}"),
            Column("Memory", f"slurm_queue_memory_bytes{PENDING}", BYTES),
            Column("GPUs", f"slurm_queue_gpus{PENDING}"),
            Column("Running", f"slurm_queue_jobs{RUNNING}"),
        ],
        width=15,
    ),
    split(
        "For what",
        "Slurm's reasons. A job counts once in each partition that it could start in."
        + _BY_PARTITION,
        COUNT,
        "slurm_partition_waiting_jobs",
        "reason",
        width=9,
    ),
    table(
        "Oldest pending jobs",
        "By time of submission. The place is by priority in the job's partition, and the start is "
        "Slurm's forecast." + FIRST_JOBS,
        "job_id",
        [
            Column(
                "Submitted",
                labelled(named_jobs(_SUBMITTED), "job_id", "reason", _REASONS),
                INSTANT,
            ),
            Column("Array tasks", "slurm_job_array_pending_tasks"),
            Column("CPUs", "slurm_job_cpus"),
            Column("Place", "slurm_job_queue_position"),
            Column("Expected start", "1000 * slurm_job_expected_start_time_seconds", INSTANT),
        ],
        about="name user partition reason",
        lowest_first=True,
        is_cut=True,
    ),
    graph(
        "Longest wait",
        "How long each partition's oldest pending job has been eligible." + _BY_PARTITION,
        SECONDS,
        {"{{partition}}": highest("slurm_partition_longest_wait_seconds", "partition")},
        width=12,
    ),
    graph(
        "Wait of jobs that started",
        "Over the hour before each point; estimated from buckets." + _BY_PARTITION,
        SECONDS,
        _spread("slurm_queue_wait_seconds"),
        width=12,
    ),
]

_ENDINGS = [
    split(
        "Endings",
        "Runs that end, by their last state." + _NOT_BY_USER,
        PER_MINUTE,
        per_minute("slurm_jobs_ended_total"),
        "state",
        width=12,
    ),
    graph(
        "Run time of jobs that ended",
        "Over the hour before each point; estimated from buckets." + _BY_PARTITION,
        SECONDS,
        _spread("slurm_ended_job_runtime_seconds"),
        width=12,
    ),
    table(
        "Jobs that have just ended badly",
        "Slurm lists an ended job for MinJobAge, 5 minutes by default. To look further back, move "
        "the end of the time range.",
        "job_id",
        [
            Column(
                "Ended",
                labelled(named_jobs(_ENDED_BADLY_AT), "job_id", "cause", _CAUSES),
                INSTANT,
            ),
            RAN_FOR,
            Column("Exit code", "slurm_job_exit_code"),
            Column("Signal", "slurm_job_exit_signal"),
        ],
        about="name user partition state cause",
    ),
]

BOARD = Board(
    "queue",
    "Queue",
    "Who waits, for what, and how long? What ends, and how?",
    {"": _ANSWER, "Waiting": _WAITING, "Ending": _ENDINGS},
    JOB_FILTERS | {"partition": "slurm_queue_jobs|slurm_node_partition_info"},
)
