from exporter.core.thresholds import Thresholds
from exporter.rules.promql import LIMIT, LIMIT_FULLNESS, NO_JOBS, once, total
from tools.dashboards.board import Board
from tools.dashboards.boards.common import JOBS_ARE_READ, NEAR_FULL, PENDING, RUNNING, firing_alerts
from tools.dashboards.panels import (
    ANY_IS_NOTABLE,
    BYTES,
    COUNT,
    PLAIN,
    RATIO,
    SECONDS,
    Panel,
    at_end,
    first_ten,
    graph,
    highest,
    leaders,
    stat,
    summed,
    summed_or,
)
from tools.dashboards.tables import Column, table
from tools.dashboards.totals import in_range

_CPUS, _GPUS = f"slurm_queue_cpus{RUNNING}", f"slurm_queue_gpus{RUNNING}"
_HELD = " times the time that jobs held them within the time range, as sreport counts."
_RUNNING_USERS = total('slurm_queue_jobs{state="running", user!=""}', "user")
_WITHHELD = once("hpc_exporter_names_withheld")
_AT_LIMIT = Thresholds().limit_share


def _hours(resource: str) -> str:
    return f"{in_range(f'slurm_allocated_{resource}_seconds_total')} / 3600"


def _use(label: str) -> Panel:
    return table(
        f"By {label}",
        "What running jobs hold, how many more wait, and the hours within the time range. Names "
        "that are withheld share a row.",
        label,
        [
            Column("CPUs", f"{_CPUS} or 0 * slurm_queue_jobs{PENDING}"),
            Column("GPUs", _GPUS),
            Column("Memory", f"slurm_queue_memory_bytes{RUNNING}", BYTES),
            Column("Running", f"slurm_queue_jobs{RUNNING}"),
            Column("Pending", f"slurm_queue_jobs{PENDING}"),
            Column("CPU hours", _hours("cpu"), decimals=1),
            Column("GPU hours", _hours("gpu"), decimals=1),
        ],
        keeps_all_rows=True,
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
    stat("CPUs held", "By running jobs.", summed_or(NO_JOBS, _CPUS), trend_while=JOBS_ARE_READ),
    stat("GPUs held", "By running jobs.", summed_or(NO_JOBS, _GPUS), trend_while=JOBS_ARE_READ),
    stat("CPU hours", "CPUs" + _HELD, summed(_hours("cpu")), decimals=1),
    stat("GPU hours", "GPUs" + _HELD, summed(_hours("gpu")), decimals=1),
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
    firing_alerts("Alerts that name a user.", 'user!="", user=~"$user"', "user", 24, 6),
]

_OF_ACCOUNT, _OF_USER = '{user=""}', '{user!=""}'
_FACTOR = f"slurm_share_factor{_OF_USER}"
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
        Column("Factor", _FACTOR, PLAIN),
    ),
    graph(
        "Lowest fair-share factors",
        "The ten users whose jobs got the least priority from fair share over the time range, "
        "from 0 to 1.",
        PLAIN,
        {
            "{{user}} in {{account}}": first_ten(
                highest(_FACTOR, "user account"),
                highest(at_end("avg_over_time", _FACTOR), "user account"),
                "user account",
                "bottomk",
            )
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

# Grafana replaces a value that a variable does not offer with "All", so the variables offer
# every name from which a table can link here.
_WITH_NAMES = (
    "slurm_queue_jobs",
    "slurm_allocated_cpu_seconds_total",
    "slurm_accounted_runtime_seconds_total",
    "slurm_share_assigned_ratio",
    "slurm_limit_maximum",
    "slurm_controller_user_requests_total",
    "workqueue_manager_info",
    "workqueue_factory_workers_needed",
)

BOARD = Board(
    "users",
    "Users and accounts",
    "Who uses what? What is their fair share, and how far are they from their limits?",
    {"": _ANSWER, "Use": _USE, "Limits": _LIMITS, "Fair share": _FAIR_SHARE},
    dict.fromkeys(("account", "user"), "|".join(_WITH_NAMES)),
)
