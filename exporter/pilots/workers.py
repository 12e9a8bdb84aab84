"""Worker jobs: whose they are, how they stand, and what the managers have of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from exporter.core.metrics import Labels, Samples, label_text
from exporter.pilots import metrics
from exporter.pilots.survey import Survey, declared, has_factory_name, time_left
from exporter.slurm.model import ENDED_STATES, RUNNING_STATES, WAITING_STATES, Job
from exporter.workqueue.model import Figures, Manager, Numbers, Roster
from exporter.workqueue.selection import Selection

MAX_PROJECTS = 20  # of one user: job names may as well hold a serial number

Pilot = tuple[Job, str]  # a worker job and its project


def find(found: Survey, roster: Roster, selection: Selection) -> list[Pilot]:
    factory_users = _users_with_only_factory_jobs(found.unsure, roster)
    pilots = [*found.named, *((job, "") for job in found.unsure if job.user in factory_users)]
    # With a catalog down, a part of such a user's jobs would pass for the whole.
    unknown = {
        job.user for job in found.unsure if not roster.listings_up or job.user in roster.cut_users
    }
    projects = {(each.user, each.project) for each in roster.managers}

    def commented(job: Job) -> str:
        project = declared(job, "project") or job.comment
        return project if (job.user, project) in projects else ""

    shown: dict[str, set[str]] = defaultdict(set)

    def capped(user: str, project: str) -> str:
        if len(shown[user]) < MAX_PROJECTS:
            shown[user].add(project)
        return project if project in shown[user] else ""

    return [
        (job, capped(job.user, project or commented(job)))
        for job, project in pilots
        if job.user not in unknown and selection.has_user(job.user)
    ]


def _users_with_only_factory_jobs(jobs: Sequence[Job], roster: Roster) -> set[str]:
    """Makeflow names its jobs as a factory does, and need not be in the catalog.

    So the jobs are workers only if the user's factories say that they have submitted as many, and
    if no name occurs more often than there are factories: each submitter counts from makeflow0.
    """
    factories: dict[str, list[Numbers]] = defaultdict(list)
    for factory in roster.factories:
        if factory.reporting and factory.user not in roster.makeflow_users:
            factories[factory.user].append(factory.numbers)
    names: dict[str, Counter[str]] = defaultdict(Counter)
    for job in jobs:
        if job.state not in ENDED_STATES and job.state != "completing":
            names[job.user][job.name] += 1
    return {
        user
        for user, own in factories.items()
        if names[user].total() <= sum(map(_claimed_jobs, own))
        and max(names[user].values(), default=0) <= len(own)
    }


def _claimed_jobs(factory: Numbers) -> float:
    return factory.get("workers_submitted", 0) + factory.get("workers_requested", 0)


def labels_of(pilot: Pilot) -> Labels:
    job, project = pilot
    return label_text(job.user), label_text(project)


def fill_jobs(samples: Samples, pilots: Sequence[Pilot], now: float) -> None:
    groups: dict[Labels, list[Job]] = defaultdict(list)
    for pilot in pilots:
        groups[labels_of(pilot)].append(pilot[0])
    for labels, jobs in groups.items():
        for metric in (metrics.JOBS, metrics.CPUS):
            samples[metric].update({(*labels, "pending"): 0, (*labels, "running"): 0})
        for job in jobs:
            if job.state in ENDED_STATES:
                samples.add(metrics.RECENTLY_ENDED_JOBS, (*labels, job.state), job.tasks)
                continue
            samples.add(metrics.JOBS, (*labels, job.state), job.tasks)
            samples.add(metrics.CPUS, (*labels, job.state), _cpus(job) * (job.tasks or 0))
            if job.state in WAITING_STATES:
                samples.add(metrics.PENDING_JOBS, (*labels, label_text(job.reason)), job.tasks)
        running = (job for job in jobs if job.state in RUNNING_STATES)
        limited = [(left, job) for job in running if (left := time_left(job, now)) is not None]
        samples.set(metrics.TIME_LEFT, labels, min((left for left, _ in limited), default=None))
        for within, seconds in metrics.HORIZONS.items():
            soon = [job for left, job in limited if left <= seconds]
            samples.set(metrics.EXPIRING_JOBS, (*labels, within), len(soon))
            samples.set(metrics.EXPIRING_CPUS, (*labels, within), sum(map(_cpus, soon)))


def fill_use(samples: Samples, pilots: Sequence[Pilot], roster: Roster) -> None:
    """Compares each user's running worker jobs with all of that user's managers."""
    managers = _managers_by_user(roster)
    running: dict[str, list[Job]] = defaultdict(list)
    for job, _ in pilots:
        if job.user in managers:
            running[job.user] += [job] if job.state == "running" else []
    awaited: dict[str, float] = defaultdict(float)
    for factory in roster.factories:
        if factory.reporting:
            awaited[factory.user] += factory.numbers.get("workers_to_connect", 0)
    for user, jobs in running.items():
        labels = (label_text(user),)
        unconnected = _unconnected(jobs, managers[user], awaited[user])
        samples.add(metrics.UNCONNECTED_JOBS, labels, unconnected)
        samples.add(metrics.IDLE_CORES, labels, _idle_cores(jobs, managers[user]))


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
        if manager.user not in hidden_users and not manager.may_repeat:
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
