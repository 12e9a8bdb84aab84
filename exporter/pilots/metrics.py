"""The metrics of the collector `pilot`."""

from exporter.core.metrics import SUM, Table

HORIZONS = {"15m": 900, "1h": 3600, "6h": 21600}

_joined = Table("pilot", "manager")
MANAGER_JOB = _joined.gauge(
    "workqueue_manager_slurm_job_info",
    "The running Slurm job that the manager is in. `method` is declared, working_dir or host. "
    "Absent where more than one job fits.",
    "job_id method",
)
MANAGER_TIME_LEFT = _joined.gauge(
    "workqueue_manager_time_left_seconds",
    "How long until the manager's Slurm job reaches its time limit (TimeLimit, RunTime).",
    "project user",
)

_workers = Table("pilot", "user project", total=SUM)
JOBS = _workers.gauge(
    "workqueue_pilot_jobs",
    "Worker jobs that have not ended. A pending array counts as its tasks. `project` is empty "
    "unless the job declares it (JobName, JobState).",
    "state",
)
CPUS = _workers.gauge(
    "workqueue_pilot_cpus", "CPUs that those jobs hold or ask for (NumCPUs).", "state"
)
PENDING_JOBS = _workers.gauge(
    "workqueue_pilot_pending_jobs", "Worker jobs that wait, by Slurm's reason (Reason).", "reason"
)
RECENTLY_ENDED_JOBS = _workers.gauge(
    "workqueue_pilot_recently_ended_jobs",
    "Worker jobs that have ended and that Slurm still lists, for MinJobAge (JobState).",
    "state",
)
ENDED = _workers.counter(
    "workqueue_pilot_jobs_ended_total",
    "Worker jobs seen to end since the exporter started, each run once (JobState).",
    "state",
)
TIME_LEFT = Table("pilot", "user project", total=min).gauge(
    "workqueue_pilot_time_left_seconds",
    "How long until the first running worker job reaches its time limit (TimeLimit, RunTime).",
)
EXPIRING_JOBS = _workers.gauge(
    "workqueue_pilot_expiring_jobs",
    "Running worker jobs that reach their time limit within 15m, 1h or 6h. Each span includes "
    "the shorter ones (TimeLimit, RunTime).",
    "within",
)
EXPIRING_CPUS = _workers.gauge(
    "workqueue_pilot_expiring_cpus", "CPUs that those jobs hold (NumCPUs).", "within"
)

_users = Table("pilot", "user", total=SUM)
UNCONNECTED_JOBS = _users.gauge(
    "workqueue_pilot_unconnected_jobs",
    "Worker jobs that were running when the user's managers last reported, less the workers "
    "that those managers have. Absent if the user has no manager, or one cannot be seen "
    "(workers_connected).",
)
IDLE_CORES = _users.gauge(
    "workqueue_pilot_idle_cores",
    "Cores without a task at the user's managers that have no task waiting; at most the CPUs "
    "of the user's running worker jobs (cores_total, cores_inuse).",
)
