"""The collector `pilot`: managers' jobs, worker jobs, and what the managers have of them."""

from collections import defaultdict
from collections.abc import Sequence

from exporter.core.inputs import derived
from exporter.core.metrics import SUM, Labels, Samples, Table, label_text
from exporter.core.target import Collector
from exporter.pilots.jobs import (
    FOUND,
    SURVEY,
    Found,
    Pilot,
    Survey,
    has_factory_name,
    is_parsl_block,
    time_left,
)
from exporter.slurm import privacy
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.lookup import OBSTACLES
from exporter.slurm.model import ENDED_STATES, RUNNING_STATES, WAITING_STATES, Job
from exporter.workqueue.collectors.manager import labels_of
from exporter.workqueue.model import Figures, Manager, Roster
from exporter.workqueue.system import ROSTER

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
PENDING_JOBS_BY_CAUSE = _workers.gauge(
    "workqueue_pilot_pending_cause_jobs",
    "Slurm jobs of workers that are pending, by their cause. needs_action is true if waiting does "
    "not help, and empty if that is not known.",
    "cause needs_action",
)
RECENTLY_ENDED_JOBS = _workers.gauge(
    "workqueue_pilot_recently_ended_jobs",
    "Slurm jobs of workers that have ended, and that Slurm still lists. It lists them for "
    "MinJobAge (JobState).",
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


def build(surveyed: Survey, roster: Roster, found: Found, obstacles: Obstacles) -> Samples:
    samples, now = Samples(), surveyed.queue.time
    for manager, job, method in found.joined:
        samples.set(MANAGER_JOB, (manager.name, str(job.id), method), 1)
        samples.set(MANAGER_TIME_LEFT, labels_of(manager), time_left(job, now))
    _fill_jobs(samples, found.pilots, now, obstacles)
    _fill_use(samples, found.pilots, roster)
    return samples


def _labels(pilot: Pilot) -> Labels:
    job, project = pilot
    return label_text(job.user), label_text(project)


def _fill_jobs(samples: Samples, pilots: Sequence[Pilot], now: float, obstacles: Obstacles) -> None:
    groups: dict[Labels, list[Job]] = defaultdict(list)
    for pilot in pilots:
        groups[_labels(pilot)].append(pilot[0])
    for labels, jobs in groups.items():
        for metric in (JOBS, CPUS):
            samples[metric].update({(*labels, "pending"): 0, (*labels, "running"): 0})
        for job in jobs:
            if job.state in ENDED_STATES:
                samples.add(RECENTLY_ENDED_JOBS, (*labels, job.state), job.tasks)
                continue
            samples.add(JOBS, (*labels, job.state), job.tasks)
            samples.add(CPUS, (*labels, job.state), _cpus(job) * (job.tasks or 0))
            if job.state in WAITING_STATES:
                samples.add(PENDING_JOBS, (*labels, label_text(job.reason)), job.tasks)
                cause = obstacles.verdict(job).labels
                samples.add(PENDING_JOBS_BY_CAUSE, (*labels, *cause), job.tasks)
        running = (job for job in jobs if job.state in RUNNING_STATES)
        limited = [(left, job) for job in running if (left := time_left(job, now)) is not None]
        samples.set(TIME_LEFT, labels, min((left for left, _ in limited), default=None))
        for within, seconds in HORIZONS.items():
            soon = [job for left, job in limited if left <= seconds]
            samples.set(EXPIRING_JOBS, (*labels, within), len(soon))
            samples.set(EXPIRING_CPUS, (*labels, within), sum(map(_cpus, soon)))


def _fill_use(samples: Samples, pilots: Sequence[Pilot], roster: Roster) -> None:
    """Compares each user's running worker jobs with all of that user's managers."""
    managers = _managers_by_user(roster)
    running: dict[str, list[Job]] = defaultdict(list)
    blocks = _blocks_of_managers(roster)
    for job, _ in pilots:
        if job.user in managers and (not is_parsl_block(job) or (job.user, str(job.id)) in blocks):
            running[job.user] += [job] if job.state == "running" else []
    awaited: dict[str, float] = defaultdict(float)
    for factory in roster.factories:
        if factory.reporting and (to_connect := factory.figures.workers_to_connect):
            awaited[factory.user] += to_connect
    for user, jobs in running.items():
        labels = (label_text(user),)
        unconnected = _unconnected(jobs, managers[user], awaited[user])
        samples.add(UNCONNECTED_JOBS, labels, unconnected)
        samples.add(IDLE_CORES, labels, _idle_cores(jobs, managers[user]))


def _blocks_of_managers(roster: Roster) -> set[tuple[str, str]]:
    """Each by its user and job id. Parsl's other blocks, such as those of HighThroughputExecutor,
    never connect to Work Queue or TaskVine."""
    logs = (run.log for run in roster.managers if run.log and run.engine != "parsl")
    return {(log.user, each.job_id) for log in logs if log.parsl for each in log.parsl.blocks}


def _managers_by_user(roster: Roster) -> dict[str, list[Manager]]:
    """Empty if a manager may be missing, since its workers would look unconnected."""
    known = {manager.name: manager for manager in roster.managers}
    runs = {manager.key for manager in roster.managers}
    hidden = [
        contact.last
        for contact in roster.contacts
        if contact.state != "gone"
        and contact.name not in known
        and not (contact.last and contact.last.key in runs)
    ]
    if not roster.listings_up or not all(hidden):
        return {}
    hidden_users = {last.user for last in hidden if last} | roster.cut_users
    managers: dict[str, list[Manager]] = defaultdict(list)
    for manager in roster.managers:
        if (
            manager.user not in hidden_users
            and not manager.may_repeat
            and manager.engine != "parsl"
        ):
            managers[manager.user].append(manager)
    return managers


def _unconnected(jobs: Sequence[Job], managers: Sequence[Manager], awaited: float) -> float | None:
    """`awaited` is how many workers the user's factories say have yet to connect."""
    reported = min((each.report_time for each in managers if each.reporting), default=None)
    # A silent manager may only be busy, and still have its workers.
    direct = [each.figures.workers_connected for each in managers]
    if reported is None or None in direct:
        return None
    # This figure has the workers of unlisted foremen too.
    behind = [each.figures.workers_total for each in managers if each.parent is None]
    connected = max(sum(filter(None, direct)), sum(filter(None, behind)))
    started = [job for job in jobs if job.start_time is not None and job.start_time < reported]
    # A job with a factory's name may still be Makeflow's, so the factory must agree.
    most = sum(not has_factory_name(job) for job in started) + awaited
    if most and connected > len(jobs):
        return None  # some workers are not these jobs', and may stand in for any of them
    return min(max(len(started) - connected, 0), most)


def _idle_cores(jobs: Sequence[Job], managers: Sequence[Manager]) -> float | None:
    reporting = [each.figures for each in managers if each.reporting and each.parent is None]
    free = [_free_cores(each) for each in reporting if not each.tasks_waiting]
    if not reporting or None in free:
        return None
    return min(sum(filter(None, free)), sum(map(_cpus, jobs)))


def _free_cores(figures: Figures) -> float | None:
    if figures.cores_total is None or figures.cores_inuse is None:
        return None
    # A TaskVine library holds cores even when no task is left.
    held = 0 if figures.tasks_unfinished == 0 else figures.cores_inuse
    return max(figures.cores_total - held, 0)


def _cpus(job: Job) -> int:
    return job.resources.cpus or 0


COLLECTOR = Collector(
    "pilot", derived(build, SURVEY, ROSTER, FOUND, OBSTACLES), privacy=privacy.JOBS
)
