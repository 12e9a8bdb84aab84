"""Every cause of a manager or a workflow: what it means, and what to do. Alerts quote these."""

from typing import NamedTuple

from exporter.explain.cause import Cause, Severity

MOST_SUBJECTS = 5  # hosts or categories that one cause names


class Kind(NamedTuple):
    code: str
    meaning: str
    next_step: str
    severity: Severity = "warning"

    def because(self, evidence: str, subject: str = "") -> Cause:
        return Cause(self.code, evidence, self.next_step, self.severity, subject)


WORKERS_TIMED_OUT = Kind(
    "workers_timed_out",
    "Its worker jobs reached their time limit.",
    "Submit new workers, or let a factory replace them.",
)
WORKERS_PREEMPTED = Kind(
    "workers_preempted",
    "Its worker jobs were preempted.",
    "Submit them with --requeue, or to a partition without preemption.",
)
WORKERS_CANCELLED = Kind(
    "workers_cancelled",
    "Its worker jobs were cancelled.",
    "Submit new workers. sacct shows who cancelled the old ones.",
)
WORKER_JOBS_FAILED = Kind(
    "worker_jobs_failed",
    "Its worker jobs failed.",
    "Read the output of one of them before you submit more.",
)
WORKERS_IDLED_OUT = Kind(
    "workers_idled_out",
    "Its workers left because they got no task.",
    "Submit new workers with a longer --timeout, and check that the tasks fit them.",
)
WORKER_JOBS_PENDING = Kind(
    "worker_jobs_pending",
    "Its worker jobs cannot start: they are held, or pass a limit.",
    "Look up their reason with squeue, then release them or change their request.",
)
WORKER_JOBS_QUEUED = Kind(
    "worker_jobs_queued",
    "Its worker jobs wait their turn in Slurm.",
    "Wait, or submit smaller or shorter worker jobs.",
    "info",
)
WORKER_JOBS_NOT_CONNECTING = Kind(
    "worker_jobs_not_connecting",
    "Worker jobs run, but do not connect.",
    "Check their project name, port and password, and any firewall on the way.",
)
FACTORY_SILENT = Kind(
    "factory_silent",
    "Its factory has stopped reporting, so no worker is replaced.",
    "Start the factory again, where a logout cannot end it.",
)
WORKERS_LOST = Kind(
    "workers_lost",
    "Its workers broke off their connections, as they do when a batch system ends them.",
    "Look up how the worker jobs ended, and submit new ones.",
)
WORKERS_LEFT = Kind("workers_left", "Its workers have left.", "Submit new workers.")
NO_WORKER_YET = Kind(
    "no_worker_yet",
    "No worker has ever connected.",
    "Submit workers, or check their project name, port and password.",
)
NO_WORKER_FITS = Kind(
    "no_worker_fits",
    "No worker is large enough for a category.",
    "Start larger workers, or lower the limits of the category.",
)
TASKS_OUTLAST_WORKERS = Kind(
    "tasks_outlast_workers",
    "Workers keep ending before their tasks do, so the same work is done again.",
    "Give the worker jobs a longer time limit, or split the tasks.",
)
STRAGGLER = Kind(
    "straggler",
    "A task has run far longer than the others.",
    "Look at it on its host. If it hangs, end its worker, and give tasks a time limit.",
)
BAD_HOST = Kind(
    "bad_host",
    "Tasks fail on one host, and succeed elsewhere.",
    "Block the host in the manager, or exclude it from the worker jobs. Then rerun those tasks.",
)
NONZERO_EXITS = Kind(
    "nonzero_exits",
    "Many tasks exit with a code other than 0, which the manager counts as success.",
    "Read the output of one of them.",
)
TASKS_FAILING = Kind(
    "tasks_failing",
    "Many tasks end without success.",
    "Check their input and output files, and read the output of one of them.",
)
LIMIT_EXCEEDED = Kind(
    "limit_exceeded",
    "Many attempts are stopped at a resource limit.",
    "Raise that limit for the category.",
)
LIBRARY_FAILING = Kind(
    "library_failing",
    "A library keeps exiting, so its functions cannot run.",
    "Set the tuning option watch-library-logfiles to 1, and read the log of the library.",
)

WORKFLOW_STUCK = Kind(
    "workflow_stuck",
    "No rule has started or ended for far longer than its rules take.",
    "Look at the rules that still run. Makeflow continues where it stopped if you restart it.",
)
RULE_JOB_ENDED = Kind(
    "rule_job_ended",
    "The Slurm job of a rule has ended, but Makeflow still waits for it.",
    "Restart Makeflow, which then runs the rule again.",
)
RULE_JOB_PENDING = Kind(
    "rule_job_pending",
    "The Slurm job of a rule cannot start: it is held, or passes a limit.",
    "Look up its reason with squeue, then release it or change its request.",
)
RULES_FAILED = Kind(
    "rules_failed",
    "Rules have failed, so the workflow cannot complete.",
    "Read the output of Makeflow, fix those rules, and run it again.",
)

OF_MISSING_WORKERS = (
    *(WORKERS_TIMED_OUT, WORKERS_PREEMPTED, WORKERS_CANCELLED, WORKER_JOBS_FAILED),
    *(WORKERS_IDLED_OUT, WORKER_JOBS_PENDING, WORKER_JOBS_QUEUED, WORKER_JOBS_NOT_CONNECTING),
    *(FACTORY_SILENT, WORKERS_LOST, WORKERS_LEFT, NO_WORKER_YET, TASKS_OUTLAST_WORKERS),
)
OF_NO_PROGRESS = (NO_WORKER_FITS, TASKS_OUTLAST_WORKERS, STRAGGLER, LIBRARY_FAILING)
OF_FAILURES = (BAD_HOST, NONZERO_EXITS, TASKS_FAILING, LIMIT_EXCEEDED, LIBRARY_FAILING)
OF_STUCK_WORKFLOWS = (WORKFLOW_STUCK, RULE_JOB_ENDED, RULE_JOB_PENDING)
