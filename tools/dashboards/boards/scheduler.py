from exporter.core.thresholds import Thresholds
from exporter.rules.promql import ANSWER_SECONDS, nested
from tools.dashboards.board import Board
from tools.dashboards.panels import (
    COUNT,
    PER_MINUTE,
    PER_SECOND,
    RATIO,
    SECONDS,
    YES_IS_GOOD,
    YES_NO,
    Levels,
    Panel,
    graph,
    highest,
    leaders,
    per_minute,
    stat,
    summed,
    word,
)
from tools.dashboards.tables import Column, table
from tools.dashboards.totals import in_range

_ALERTS = Thresholds()
_MAIN, _BACKFILL = '{scheduler="main"}', '{scheduler="backfill"}'
_USER_SECONDS = "slurm_controller_user_request_seconds_total"


def _red_from(value: float) -> Levels:
    return [(None, "green"), (value / 2, "orange"), (value, "red")]


def _figure(name: str) -> str:
    return highest(f"slurm_controller_{name}")


def _cycles(title: str, description: str, scheduler: str) -> Panel:
    lines = {
        "Last": _figure(f"last_cycle_seconds{scheduler}"),
        "Mean today": _figure(f"mean_cycle_seconds{scheduler}"),
        "Longest today": _figure(f"longest_cycle_seconds{scheduler}"),
    }
    return graph(title, f"{description} Slurm's day begins at 00:00 UTC.", SECONDS, lines)


def _load(label: str, prefix: str) -> Panel:
    requests = in_range(f"slurm_controller_{prefix}requests_total")
    seconds = in_range(f"slurm_controller_{prefix}request_seconds_total")
    return table(
        f"Requests by {label}",
        "In the time range, the most costly first. The exporter's own requests are among them.",
        label,
        [
            Column("Time spent", f"{seconds} > 0", SECONDS),
            Column("Requests", requests),
            Column("Each", f"{seconds} / ({requests} > 0)", SECONDS),
        ],
        width=12,
    )


_ANSWER = [
    stat(
        "Main cycle",
        "How long the main scheduler's last cycle took. Other requests wait meanwhile.",
        _figure(f"last_cycle_seconds{_MAIN}"),
        SECONDS,
        _red_from(_ALERTS.scheduler_cycle),
    ),
    stat(
        "Backfill cycle",
        "How long the last one took. It pauses for other requests, so it may be long.",
        _figure(f"last_cycle_seconds{_BACKFILL}"),
        SECONDS,
    ),
    stat(
        "Time to answer",
        "A request's mean time over the last 5 minutes, with its wait for a free thread.",
        f"min {nested(ANSWER_SECONDS)}",
        SECONDS,
        _red_from(_ALERTS.controller_answer),
    ),
    stat(
        "Accounting backlog",
        "Messages that wait for slurmdbd.",
        _figure("accounting_queue_messages"),
        levels=_red_from(_ALERTS.accounting_backlog),
    ),
    stat(
        "Requests",
        "Over the last 5 minutes.",
        summed("rate(slurm_controller_requests_total[5m])"),
        PER_SECOND,
    ),
    word(
        "Heaviest user",
        "Whose requests took the most of slurmctld's time in the time range.",
        f"topk(1, {summed(in_range(_USER_SECONDS), 'user')})",
        "user",
    ),
]

_LOAD = [
    _load("user", "user_"),
    _load("type", ""),
    leaders(
        "Time spent, by user",
        "100% is one thread kept busy.",
        RATIO,
        _USER_SECONDS,
        "user",
        width=12,
    ),
    leaders(
        "Requests, by type",
        "Requests that slurmctld served.",
        PER_SECOND,
        "slurm_controller_requests_total",
        "type",
        width=12,
    ),
]

_CYCLES = [
    _cycles("Main scheduler", "How long a cycle takes.", _MAIN),
    _cycles("Backfill", "How long a cycle takes, with its pauses.", _BACKFILL),
    graph(
        "How far backfill gets",
        "If it looks at far fewer jobs than are queued, it stops at a limit such as "
        "bf_max_job_test or bf_max_time.",
        COUNT,
        {
            "Queued": _figure(f"last_queue_jobs{_BACKFILL}"),
            "Looked at": _figure("backfill_last_depth_jobs"),
            "Tried": _figure("backfill_last_tried_jobs"),
        },
    ),
    graph(
        "What ends a cycle",
        "Reaching the end of the queue is the good way. From Slurm 23.11.",
        PER_MINUTE,
        {
            "{{scheduler}}: {{reason}}": summed(
                per_minute("slurm_controller_cycle_exits_total"), "scheduler reason"
            )
            + " > 0"
        },
    ),
    graph(
        "Jobs",
        "By slurmctld's own counters.",
        PER_MINUTE,
        {
            "Submitted": summed(per_minute("slurm_controller_jobs_submitted_total")),
            "Started": summed(per_minute("slurm_controller_jobs_started_total")),
            "Started by backfill": summed(per_minute("slurm_controller_backfilled_jobs_total")),
            "Completed": summed(per_minute("slurm_controller_jobs_completed_total")),
        },
    ),
    graph(
        "Backlogs",
        "Each should return to near 0 after a burst.",
        COUNT,
        {
            "Threads": _figure("threads"),
            "For nodes": _figure("agent_queue_messages"),
            "For slurmdbd": _figure("accounting_queue_messages"),
        },
    ),
]

_CONTROLLERS = [
    table(
        "Controllers",
        "Each SlurmctldHost, and whether it answers scontrol ping.",
        "controller role",
        [Column("Up", "slurm_controller_up", YES_NO, YES_IS_GOOD)],
        lowest_first=True,
        width=12,
        height=5,
    ),
    table(
        "Release",
        "The cluster's name in slurm.conf, and the release of its controller.",
        "cluster_name version",
        [Column("", "slurm_controller_info")],
        width=12,
        height=5,
    ),
]

BOARD = Board(
    "scheduler",
    "Scheduler",
    "Is slurmctld struggling, and who loads it?",
    {"": _ANSWER, "Who loads it": _LOAD, "Scheduling": _CYCLES, "Controllers": _CONTROLLERS},
)
