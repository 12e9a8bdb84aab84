"""Cases for the operators' alerts."""

from tests.rules.cases.model import Case, Fires, Given

_LIMIT = "limit=GrpTRES resource=cpu user= partition="
_CYCLE = "slurm_controller_last_cycle_seconds scheduler=main"
_DOWN = "slurm_node_state state=down"
_IDLE = {_DOWN: None, "slurm_node_state state=idle": 1}
_SILENT = {**_IDLE, "slurm_node_flag flag=not_responding": 1}


def _failing(**accounts: int) -> Given:
    """Failures a minute in each account."""
    ended = "slurm_jobs_ended_total state=failed account="
    return {ended + name: f"0+{rate}x20" for name, rate in accounts.items()}


def _nodes(state: str, numbers: range) -> Given:
    return {f"slurm_node_state state={state} node=c{number}": 1 for number in numbers}


CASES: list[Case] = [
    Fires(
        "SlurmFailureSurge",
        "warning",
        20,
        {**_failing(a=2, b=2, c=2), "slurm_jobs_ended_total state=completed": "0+1x20"},
        "partition",
        "90 jobs failed in partition a100{cluster} in 15m.",
        {
            "most jobs complete": {"slurm_jobs_ended_total state=completed": "0+7x20"},
            "few fail": _failing(a=1, b=1, c=1),
            "it is one account's array": _failing(a=100, b=0, c=0),
        },
    ),
    Fires(
        "SlurmFailureSurge",
        "warning",
        20,
        _failing(**{"": 4}),
        "partition",
        "60 jobs failed in partition a100{cluster} in 15m.",
        {"other jobs have accounts": _failing(a=0)},
    ),
    Fires(
        "SlurmLongWait",
        "info",
        16,
        {"slurm_partition_longest_wait_seconds": 3 * 86400},
        "partition",
        "A job has been eligible for 3d 0h 0m 0s in partition a100{cluster}.",
        {"it has waited 47 hours": {"slurm_partition_longest_wait_seconds": 47 * 3600}},
    ),
    Fires(
        "SlurmAccountAtLimit",
        "info",
        31,
        {f"slurm_limit_used {_LIMIT}": 512, f"slurm_limit_maximum {_LIMIT}": 512},
        f"account {_LIMIT}",
        "Account physics{cluster} is at 100% of its limit GrpTRES on cpu.",
        {
            "it is at 94%": {f"slurm_limit_used {_LIMIT}": 480},
            "the limit is 0, which forbids": {f"slurm_limit_maximum {_LIMIT}": 0},
        },
    ),
    Fires(
        "SlurmNodeDown",
        "warning",
        11,
        {_DOWN: 1, "slurm_node_reason_info 'reason=Not responding'": 1},
        "node 'reason=Not responding'",
        'Node gpu010{cluster} is down: "Not responding".',
        {
            "it returns": {_DOWN: "1x8 stale"},
            "it is rebooting": {"slurm_node_flag flag=reboot_issued": 1},
            "it is under maintenance": {"slurm_node_flag flag=maintenance": 1},
            "somebody has drained it": {"slurm_node_flag flag=drain": 1},
        },
    ),
    Fires(
        "SlurmNodeDown",
        "warning",
        11,
        _SILENT,
        "node",
        "Node gpu010{cluster} is down.",
        {"it is saving power": {"slurm_node_flag flag=powered_down": 1}},
    ),
    Fires(
        "SlurmNodeDrained",
        "info",
        11,
        {
            **_IDLE,
            "slurm_node_flag flag=drain": 1,
            "slurm_node_flag flag=invalid_reg": 1,
            "slurm_node_reason_info reason=DIMM": 1,
        },
        "node reason=DIMM",
        'Node gpu010{cluster} is drained: "DIMM".',
        {"it drains for a reboot": {"slurm_node_flag flag=reboot_requested": 1}},
    ),
    Fires(
        "SlurmManyNodesLost",
        "critical",
        11,
        {
            **_nodes("down", range(2)),
            **_nodes("idle", range(2, 12)),
            "slurm_node_flag flag=drain node=c2": 1,
        },
        "",
        "3 nodes{cluster} are down or drained.",
        {
            "the cluster is larger": _nodes("idle", range(12, 13)),
            "one is under maintenance": {"slurm_node_flag flag=maintenance node=c0": 1},
        },
    ),
    Fires(
        "SlurmSchedulerSlow",
        "warning",
        16,
        {_CYCLE: 2},
        "",
        "slurmctld{cluster} takes 2s for a scheduling cycle, and answers nobody meanwhile.",
        {
            "only backfill is long": {_CYCLE: 0.9, _CYCLE.replace("main", "backfill"): 30},
            "one burst is long": {_CYCLE: "2x3 0.01x13"},
        },
    ),
    Fires(
        "SlurmControllerOverloaded",
        "warning",
        16,
        {"slurm_controller_threads": 250},
        "",
        "slurmctld{cluster} is serving 250 requests at once.",
        {"it is one burst": {"slurm_controller_threads": "250x5 3x11"}},
    ),
    Fires(
        "SlurmAccountingBacklog",
        "warning",
        16,
        {"slurm_controller_accounting_queue_messages": 8000},
        "",
        "slurmctld{cluster} holds 8000 messages for slurmdbd.",
        {"it drains": {"slurm_controller_accounting_queue_messages": "8000-400x16"}},
    ),
]
