"""Cases for the operators' alerts."""

from tests.rules.cases.model import Case, Fires, Given

_FAILED = "slurm_jobs_ended_total state=failed account="
_UNNAMED_FAILURES = "slurm_jobs_ended_total state=failed account= partition="
_WITHHELD = "hpc_exporter_names_withheld"
_PRIMARY = "slurm_controller_up controller=head1 role=primary"
_LIMIT = "limit=GrpTRES resource=cpu user= partition="
_CYCLE = "slurm_controller_last_cycle_seconds scheduler=main"
_SDIAG = "hpc_exporter_source_duration_seconds source=sdiag"
_DOWN = "slurm_node_state state=down"
_IDLE = {_DOWN: None, "slurm_node_state state=idle": 1}
_FUTURE = {"slurm_node_state state=idle": None, "slurm_node_state state=future": 1}
_SILENT = {**_IDLE, "slurm_node_flag flag=not_responding": 1}


def _failing(**accounts: int) -> Given:
    """Failures a minute in each account."""
    return {_FAILED + name: f"0+{rate}x20" for name, rate in accounts.items()}


def _listed_failures(**users: int) -> Given:
    return {
        f"slurm_job_state state=failed account= user={user} job_id={user}{number}": 1
        for user, count in users.items()
        for number in range(count)
    }


def _nodes(state: str, numbers: range) -> Given:
    return {f"slurm_node_state state={state} node=c{number}": 1 for number in numbers}


def _flags(*flags: str, numbers: range = range(4)) -> Given:
    return {f"slurm_node_flag flag={flag} node=c{n}": 1 for flag in flags for n in numbers}


def _controller(threads: int, queued: float | str, served: float) -> Given:
    """A request waits `queued` seconds for a thread, which then needs `served` seconds."""
    return {
        "slurm_controller_threads": threads,
        _SDIAG: queued,
        "slurm_controller_requests_total type=REQUEST_JOB_INFO": "0+600x20",
        "slurm_controller_request_seconds_total type=REQUEST_JOB_INFO": f"0+{600 * served}x20",
    }


def _sending(user: str, requests: int, seconds: float) -> Given:
    """What the user sends in a minute, and the time that slurmctld needs for that."""
    return {
        f"slurm_controller_user_requests_total user={user}": f"0+{requests}x22",
        f"slurm_controller_user_request_seconds_total user={user}": f"0+{seconds}x22",
    }


CASES: list[Case] = [
    Fires(
        "SlurmUserFloodsController",
        "warning",
        22,
        {**_sending("ann", 3000, 1), **_sending("root", 9000, 3), **_sending("bob", 130, 1)},
        "sender=ann",
        "User ann keeps slurmctld{cluster} busy with 3000 requests a minute.",
        {
            "only Slurm's own daemons send much": _sending("ann", 500, 1),
            "it is one burst": {"slurm_controller_user_requests_total user=ann": "0x5 50000x17"},
            "it is the sum of all users": {**_sending("ann", 0, 0), **_sending("", 9000, 50)},
        },
    ),
    Fires(
        "SlurmUserFloodsController",
        "warning",
        22,
        {**_sending("ann", 120, 45), **_sending("root", 600, 3)},
        "sender=ann",
        "User ann keeps slurmctld{cluster} busy with 120 requests a minute.",
        {"the controller is slow for everybody": _sending("root", 600, 200)},
    ),
    Fires(
        "SlurmUserFloodsController",
        "warning",
        22,
        {
            "slurm_controller_user_requests_total user=ann instance=pod1": "0+3000x10 stale",
            "slurm_controller_user_requests_total user=ann instance=pod2": "_x12 36000+3000x10",
        },
        "sender=ann",
        "User ann keeps slurmctld{cluster} busy with 3000 requests a minute.",
    ),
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
            "two other accounts have one failure each beside that array": {
                **_failing(a=100),
                **{f"{_FAILED}{name}": "0x10 1x9" for name in "bc"},
            },
            "most accounts do well": {
                f"slurm_jobs_ended_total state=completed account={name}": "0+1x20" for name in "def"
            },
        },
    ),
    Fires(
        "SlurmFailureSurge",
        "warning",
        20,
        {**_failing(**{"": 4}), **_listed_failures(ann=5, bob=5, eve=5)},
        "partition",
        "60 jobs failed in partition a100{cluster} in 15m.",
        {"two of the three users have one failure": dict.fromkeys(_listed_failures(ann=4, bob=4))},
    ),
    Fires(
        "SlurmFailureSurge",
        "info",
        20,
        {"slurm_jobs_ended_total state=failed account= partition=": "0+4x20", _WITHHELD: 1},
        "",
        "60 jobs failed{cluster} in 15m. PrivateData hides whether they are all one user's.",
        {"names are public": {_WITHHELD: 0}},
    ),
    Fires(
        "SlurmFailureSurge",
        "info",
        20,
        {
            # 30 each. increase() extends the first by half a sample.
            f"{_UNNAMED_FAILURES} instance=pod1": "0x8 30x3 stale",
            f"{_UNNAMED_FAILURES} instance=pod2": "_x13 0x2 30x4",
            f"{_WITHHELD} instance=pod2": "_x13 1x7",
        },
        "",
        "62 jobs failed{cluster} in 15m. PrivateData hides whether they are all one user's.",
        {"the pods are replicas": {f"{_UNNAMED_FAILURES} instance=pod1": "0x15 30x4"}},
    ),
    Fires(
        "SlurmControllerDown",
        "warning",
        6,
        {_PRIMARY: 0, "slurm_controller_up controller=head2 role=backup": 1},
        "controller=head1 role=primary",
        "The primary controller head1{cluster} does not answer; another still does.",
        {
            "it restarts": {_PRIMARY: "0x3 1x3"},
            "none answers": {"slurm_controller_up controller=head2 role=backup": 0},
        },
    ),
    Fires(
        "SlurmNodeFailsJobs",
        "warning",
        2,
        {"slurm_node_failing_users": 20, "slurm_node_partition_info": 1},
        "node partition",
        "Jobs of 20 users failed quickly on node gpu010{cluster}, although their jobs succeed "
        "elsewhere. No job has succeeded there since.",
        {
            "three users made mistakes": {"slurm_node_failing_users": 3},
            "one user's array fails": {
                "slurm_node_failing_users": 1,
                "slurm_node_jobs_ended_total outcome=failed": "0+500x2",
            },
            "a job then completed there": {"slurm_node_failing_users": "20 stale"},
        },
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
            "it was set down for planned work": {
                "slurm_node_reason_info 'reason=Not responding'": None,
                "slurm_node_reason_info 'reason=OS upgrade'": 1,
            },
            "it is under maintenance": {"slurm_node_flag flag=maintenance": 1},
        },
    ),
    Fires(
        "SlurmNodeDown",
        "warning",
        11,
        _SILENT,
        "node",
        "Node gpu010{cluster} is down.",
        {
            **{
                f"it is saving power ({flag})": {f"slurm_node_flag flag={flag}": 1}
                for flag in ("power_down", "powering_down", "powered_down", "powering_up")
            },
            "it is not installed yet": _FUTURE,
        },
    ),
    Fires(
        "SlurmNodeDown",
        "warning",
        11,
        {
            _DOWN: 1,
            "slurm_node_flag flag=powered_down": 1,
            "slurm_node_reason_info 'reason=ResumeTimeout reached'": 1,
        },
        "node 'reason=ResumeTimeout reached'",
        'Node gpu010{cluster} is down: "ResumeTimeout reached".',
    ),
    Fires(
        "SlurmNodeDown",
        "warning",
        11,
        {_DOWN: 1, "slurm_node_flag flag=drain": 1, "slurm_node_flag flag=not_responding": 1},
        "node",
        "Node gpu010{cluster} is down.",
    ),
    Fires(
        "SlurmNodeDrained",
        "info",
        11,
        {
            **_IDLE,
            "slurm_node_flag flag=drain": 1,
            "slurm_node_reason_info reason=DIMM": 1,
        },
        "node reason=DIMM",
        'Node gpu010{cluster} is out of service: "DIMM".',
        {
            "Slurm refused its registration": {"slurm_node_flag flag=invalid_reg": 1},
            "it drains for a reboot": {"slurm_node_flag flag=reboot_requested": 1},
            "it drains to power down": {"slurm_node_flag flag=power_down": 1},
            "it is not installed yet": _FUTURE,
        },
    ),
    Fires(
        "SlurmManyNodesLost",
        "critical",
        11,
        {**_nodes("mixed", range(10)), **_flags("drain")},
        "",
        "4 nodes{cluster} are down or drained.",
        {
            "they drain for state=power_down_asap": _flags("power_down"),
            "they drain for reboot ASAP": _flags("reboot_requested"),
            "they are rebooting": _flags("reboot_issued", "not_responding"),
        },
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
    # Slurm 26.05 on two CPUs has 4 threads. With 40 clients, requests waited for one of them.
    Fires(
        "SlurmControllerOverloaded",
        "warning",
        20,
        _controller(threads=4, queued=3.5, served=0.5),
        "",
        "slurmctld{cluster} takes 4s to answer a request.",
        {
            "it is busy, but answers soon": _controller(threads=4, queued=0.5, served=0.5),
            "it is one burst": _controller(threads=4, queued="9x5 0.01x15", served=0.01),
            "it is down, so that sdiag times out": {
                **dict.fromkeys(_controller(0, 0, 0)),
                _SDIAG: 9,
            },
        },
    ),
    # Slurm 22.05 and 24.11 had a thread for each of those clients, which waited for a lock.
    Fires(
        "SlurmControllerOverloaded",
        "warning",
        20,
        _controller(threads=42, queued=0, served=3),
        "",
        "slurmctld{cluster} takes 3s to answer a request.",
    ),
    Fires(
        "SlurmControllerOverloaded",
        "warning",
        20,
        _controller(threads=250, queued=0, served=1),
        "",
        "slurmctld{cluster} takes 1s to answer a request.",
        {"it is one burst": {"slurm_controller_threads": "250x5 3x15"}},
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
