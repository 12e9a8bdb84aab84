"""Every value that decides whether something is a problem, for alerts and reports alike.

A site can change each by its name, in the file of `--rules.config`.
"""

from dataclasses import dataclass
from typing import Annotated, get_type_hints

from exporter.core import threshold_kinds as kinds
from exporter.core.scrape import Input

Count = Annotated[int, kinds.Count]
Share = Annotated[float, kinds.Share]
Time = Annotated[int, kinds.Time]
Window = Annotated[int, kinds.Window]
Latency = Annotated[float, kinds.Latency]
Words = Annotated[str, kinds.Words]

MINUTE = 60
HOUR = 3600
DAY = 86400


@dataclass(frozen=True)
class Thresholds:
    """Times are in seconds. `*_for` is how long a state must last.

    The Helm chart fills these into generated rules, so a rule does its arithmetic on them in
    PromQL. Only `//` on a time may be done in Python.
    """

    # One user's jobs.
    ending_kept_for: Time = 9 * HOUR  # longer than the time between two digests
    array_failed_tasks: Count = 10  # over --slurm.max-jobs, no more than 10 of an array are listed
    job_time_left: Time = 30 * MINUTE
    job_time_used_share: Share = 0.9
    job_memory_share: Share = 0.95
    job_memory_for: Time = 10 * MINUTE
    idle_gpu_share: Share = 0.02
    idle_cpu_share: Share = 0.1
    idle_job_cpus: Count = 8
    idle_job_for: Time = HOUR

    # The cluster.
    surge_window: Window = 15 * MINUTE
    surge_failures: Count = 50
    surge_share: Share = 0.5
    surge_accounts: Count = 3
    surge_account_failures: Count = 5
    long_wait: Time = 2 * DAY
    long_wait_for: Time = 15 * MINUTE
    node_for: Time = 10 * MINUTE
    lost_nodes: Count = 3
    lost_node_share: Share = 0.25
    lost_capacity_share: Share = 0.5
    failing_users: Count = 4  # whose jobs failed quickly on one node, with no success there since
    failing_users_for: Time = MINUTE
    # Words in a node's reason: those of health checks, and Slurm's own reasons.
    fault_reasons: Words = (
        "nhc|health|fail|error|fault|bad|unexpected|timed out|xid|ecc|duplicate job|slurmdspool"
    )
    planned_reasons: Words = (
        "maint|planned|scheduled|upgrad|updat|patch|firmware|reboot|reinstall|reimag|decommission"
    )
    limit_share: Share = 0.95
    limit_for: Time = 30 * MINUTE
    scheduler_cycle: Latency = 1  # by default slurmctld breaks a cycle off at 2 seconds
    controller_answer: Latency = 2  # by default Slurm's commands give up at 10 seconds
    controller_threads: Count = 200  # of 256 up to Slurm 24.05; later releases have far fewer
    accounting_backlog: Count = 5000  # slurmctld drops records at MaxDBDMsgs, 10,000 or more
    controller_for: Time = 15 * MINUTE

    # Managers. The figures of one that has exited stand for 5 minutes, so wait longer than that.
    no_workers_for: Window = 10 * MINUTE
    cause_for: Time = 6 * MINUTE  # for the alerts that are raised by one cause
    no_fit_for: Time = 10 * MINUTE
    no_progress_window: Window = HOUR
    no_progress_for: Window = 10 * MINUTE
    silent_for: Time = 5 * MINUTE
    task_failure_window: Window = 15 * MINUTE
    task_failures: Count = 10
    task_failure_share: Share = 0.25
    task_failure_for: Time = 5 * MINUTE
    idle_workers: Count = 5
    idle_worker_share: Share = 0.5
    idle_workers_for: Time = 30 * MINUTE
    unconnected_for: Time = 15 * MINUTE
    manager_time_left: Time = HOUR
    manager_time_used_share: Share = 0.8
    manager_time_for: Time = 6 * MINUTE

    # The exporter.
    down_for: Time = 5 * MINUTE
    source_age: Time = 30 * MINUTE
    flawed_view_for: Time = 15 * MINUTE


THRESHOLDS: Input[Thresholds] = Input()  # the site's own

KINDS = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Thresholds, include_extras=True).items()
}
