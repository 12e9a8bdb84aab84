"""Every number that decides whether an alert fires. After a change, run `make generate`."""

from dataclasses import dataclass

SCRAPE_JOB = "hpc-exporter"

MINUTE = 60
HOUR = 3600
DAY = 86400


@dataclass(frozen=True)
class Thresholds:
    """Times are in seconds, and shares between 0 and 1. `*_for` is how long a state must last."""

    # One user's jobs.
    ending_kept_for: int = 30 * MINUTE  # joins an array's waves of failures into one alert
    array_failed_tasks: int = 10  # over --slurm.max-jobs, no more than 10 of an array are listed
    job_time_left: int = 30 * MINUTE
    job_time_used_share: float = 0.9
    job_memory_share: float = 0.95
    job_memory_for: int = 10 * MINUTE
    idle_gpu_share: float = 0.02
    idle_cpu_share: float = 0.1
    idle_job_cpus: int = 8
    idle_job_for: int = HOUR

    # The cluster.
    surge_window: int = 15 * MINUTE
    surge_failures: int = 50
    surge_share: float = 0.5
    surge_accounts: int = 3
    long_wait: int = 2 * DAY
    long_wait_for: int = 15 * MINUTE
    node_for: int = 10 * MINUTE
    lost_nodes: int = 3
    lost_node_share: float = 0.25
    limit_share: float = 0.95
    limit_for: int = 30 * MINUTE
    scheduler_cycle: float = 1  # by default slurmctld breaks a cycle off at 2 seconds
    controller_answer: float = 2  # by default Slurm's commands give up at 10 seconds
    controller_threads: int = 200  # of 256 up to Slurm 24.05; later releases have far fewer
    accounting_backlog: int = 5000  # slurmctld drops records at MaxDBDMsgs, 10,000 or more
    controller_for: int = 15 * MINUTE

    # Managers. The figures of one that has exited stand for 5 minutes, so wait longer than that.
    no_workers_for: int = 10 * MINUTE
    cause_for: int = 6 * MINUTE  # for the alerts that are raised by one cause
    no_fit_for: int = 10 * MINUTE
    no_progress_window: int = HOUR
    no_progress_for: int = 10 * MINUTE
    silent_for: int = 5 * MINUTE
    task_failure_window: int = 15 * MINUTE
    task_failures: int = 10
    task_failure_share: float = 0.25
    task_failure_for: int = 5 * MINUTE
    idle_workers: int = 5
    idle_worker_share: float = 0.5
    idle_workers_for: int = 30 * MINUTE
    unconnected_for: int = 15 * MINUTE
    manager_time_left: int = HOUR
    manager_time_used_share: float = 0.8
    manager_time_for: int = 6 * MINUTE

    # The exporter.
    down_for: int = 5 * MINUTE
    source_age: int = 30 * MINUTE
    flawed_view_for: int = 15 * MINUTE
