"""The metrics of the collector `pilot`."""

from exporter.core.metrics import SUM, Table

HORIZONS = {"15m": 900, "1h": 3600, "6h": 21600}

_joined = Table("pilot", "manager")
MANAGER_JOB = _joined.gauge(
    "workqueue_manager_slurm_job_info",
    "Always 1. The label job_id is the Slurm job in which the manager runs, and method says how "
    "it was found: declared, working_dir or host. It is absent if more than one job fits.",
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
    "Slurm jobs of workers that have not ended. Each task of a pending array counts. The label "
    "project is empty unless the job declares one (JobName, JobState).",
    "state",
)
CPUS = _workers.gauge(
    "workqueue_pilot_cpus",
    "CPUs that Slurm jobs of workers hold, or request while they wait (NumCPUs).",
    "state",
)
PENDING_JOBS = _workers.gauge(
    "workqueue_pilot_pending_jobs",
    "Slurm jobs of workers that are pending, by Slurm's reason (Reason).",
    "reason",
)
RECENTLY_ENDED_JOBS = _workers.gauge(
    "workqueue_pilot_recently_ended_jobs",
    "Slurm jobs of workers that have ended, and that Slurm still lists. It lists them for "
    "MinJobAge (JobState).",
    "state",
)
ENDED = _workers.counter(
    "workqueue_pilot_jobs_ended_total",
    "Slurm jobs of workers that ended, by final state. A requeued job counts once for each run "
    "(JobState).",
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
    "workqueue_pilot_expiring_cpus",
    "CPUs of the running worker jobs that reach their time limit within 15m, 1h or 6h. Each span "
    "includes the shorter ones (NumCPUs).",
    "within",
)

_users = Table("pilot", "user", total=SUM)
UNCONNECTED_JOBS = _users.gauge(
    "workqueue_pilot_unconnected_jobs",
    "The user's running worker jobs minus the workers that are connected to the user's managers, "
    "as of the managers' last report. It is absent if the user has no manager, if one cannot be "
    "read, or if more workers are connected than jobs run (workers_connected).",
)
IDLE_CORES = _users.gauge(
    "workqueue_pilot_idle_cores",
    "Cores without a task, at those of the user's managers where no task waits. It is at most the "
    "number of CPUs of the user's running worker jobs (cores_total, cores_inuse).",
)
