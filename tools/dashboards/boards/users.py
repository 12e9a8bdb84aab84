from exporter.rules.promql import LIMIT, LIMIT_FULLNESS, NO_JOBS, once, total
from exporter.rules.thresholds import Thresholds
from tools.dashboards.board import Board
from tools.dashboards.boards.common import NEAR_FULL, PENDING, RUNNING
from tools.dashboards.panels import (
    ANY_IS_NOTABLE,
    BYTES,
    COUNT,
    PLAIN,
    RATIO,
    SECONDS,
    Panel,
    graph,
    highest,
    in_range,
    leaders,
    stat,
    summed,
    summed_or,
)
from tools.dashboards.tables import Column, table

_CPUS, _GPUS = f"slurm_queue_cpus{RUNNING}", f"slurm_queue_gpus{RUNNING}"
_ENDED = " of runs that ended in the time range. The user variable does not apply."
_RUNNING_USERS = total('slurm_queue_jobs{state="running", user!=""}', "user")
_WITHHELD = once("hpc_exporter_names_withheld")
_AT_LIMIT = Thresholds().limit_share


def _hours(resource: str) -> str:
    return f"{in_range(f'slurm_ended_job_allocated_{resource}_seconds_total')} / 3600"


def _use(label: str) -> Panel:
    return table(
        f"By {label}",
        "What running jobs hold, and how many more wait.",
        label,
        [
            Column("CPUs", f"{_CPUS} or 0 * slurm_queue_jobs{PENDING}"),
            Column("GPUs", _GPUS),
            Column("Memory", f"slurm_queue_memory_bytes{RUNNING}", BYTES),
            Column("Running", f"slurm_queue_jobs{RUNNING}"),
            Column("Pending", f"slurm_queue_jobs{PENDING}"),
        ],
        width=12,
    )


def _shares(title: str, keys: str, whose: str, last: Column) -> Panel:
    return table(
        title,
        "From sshare. Use above the share lowers the priority of pending jobs.",
        keys,
        [
            Column("Use", f"slurm_share_effective_usage_ratio{whose}", RATIO),
            Column("Share", f"slurm_share_assigned_ratio{whose}", RATIO),
            last,
        ],
        width=12,
    )


_ANSWER = [
    stat(
        "Users running jobs",
        "Users with a running job. Absent where names are withheld.",
        f"sum(count by (cluster) ({_RUNNING_USERS})\nor {NO_JOBS} unless {_WITHHELD} == 1)",
    ),
    stat("CPUs held", "By running jobs.", summed_or(NO_JOBS, _CPUS)),
    stat("GPUs held", "By running jobs.", summed_or(NO_JOBS, _GPUS)),
    stat("CPU hours", "CPUs times run time" + _ENDED, summed(_hours("cpu"))),
    stat("GPU hours", "GPUs times run time" + _ENDED, summed(_hours("gpu"))),
    stat(
        "Limits reached",
        f"Limits of which {_AT_LIMIT:.0%} or more is used.",
        f"sum({total(LIMIT_FULLNESS, LIMIT)} >= bool {_AT_LIMIT})",
        levels=ANY_IS_NOTABLE,
    ),
]

_USE = [
    _use("user"),
    _use("account"),
    leaders("CPUs by user", "Held by running jobs.", COUNT, _CPUS, "user"),
    leaders("GPUs by user", "Held by running jobs.", COUNT, _GPUS, "user"),
    leaders("CPUs by account", "Held by running jobs.", COUNT, _CPUS, "account"),
]

_OF_ACCOUNT, _OF_USER = '{user=""}', '{user!=""}'
_FAIR_SHARE = [
    _shares(
        "Accounts",
        "account",
        _OF_ACCOUNT,
        Column("Decayed usage", f"slurm_share_usage_seconds{_OF_ACCOUNT}", SECONDS),
    ),
    _shares(
        "Users",
        "user account partition",
        _OF_USER,
        Column("Factor", f"slurm_share_factor{_OF_USER}", PLAIN),
    ),
    graph(
        "Lowest fair-share factors",
        "The ten users whose jobs get the least priority from fair share, from 0 to 1.",
        PLAIN,
        {
            "{{user}} in {{account}}": "bottomk(10, "
            f"{highest(f'slurm_share_factor{_OF_USER}', 'user account')})"
        },
        width=24,
    ),
]

_LIMITS = [
    table(
        "Distance to limits",
        "Limits of QOS and associations, the fullest first. Memory is in bytes and time in "
        "seconds. Choosing a user hides the limits of whole accounts.",
        LIMIT,
        [
            Column("Full", LIMIT_FULLNESS, RATIO, NEAR_FULL),
            Column("Used", "slurm_limit_used"),
            Column("Maximum", "slurm_limit_maximum"),
        ],
    )
]

BOARD = Board(
    "users",
    "Users and accounts",
    "Who uses what? What is their fair share, and how far are they from their limits?",
    {"": _ANSWER, "Use": _USE, "Limits": _LIMITS, "Fair share": _FAIR_SHARE},
    dict.fromkeys(("account", "user"), "slurm_queue_jobs"),
)
