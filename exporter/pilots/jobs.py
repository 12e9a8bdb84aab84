"""Which Slurm jobs are workers, and in which job each manager runs.

Neither system records it, so it is worked out. A wrong answer is worse than none.
"""

import asyncio
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from exporter.core.inputs import (
    SERVING,
    Providers,
    Scrape,
    derived,
    optional,
    step,
)
from exporter.core.settings import Pattern
from exporter.slurm.jobs import DETAILED_QUEUE, PINNED
from exporter.slurm.model import ENDED_STATES, RUNNING_STATES, Job, Queue
from exporter.slurm.parse.ranges import expand_hosts
from exporter.workqueue.model import Figures, Manager, Roster
from exporter.workqueue.settings import Selection, WorkQueueSettings
from exporter.workqueue.system import ROSTER, SELECTION, SETTINGS

_STOCK_PREFIXES = ("wqWorker", "vineWorker", "makeflow", "parsl.")
_STOCK_NAME = re.compile(r"(?:wq|vine)Worker(?:[-_:.](.+))?")
# Parsl's providers name a job parsl.EXECUTOR.block-N.TIME. Early releases have no block in it.
_BLOCK_NAME = re.compile(r"parsl\..+\.(?:block-[0-9]+|[0-9]{10}\.[0-9]+)")
_FACTORY_NAME = re.compile(r"makeflow[0-9]+")


@dataclass(frozen=True, eq=False)
class Survey:
    """The one pass over the queue: which jobs may be workers, and which may hold a manager."""

    queue: Queue
    named: list[tuple[Job, str]]  # workers, each with the project that its name declares
    unsure: list[Job]  # a factory names its workers as Makeflow names its own jobs
    running: dict[str, list[Job]]  # the other running jobs, by user


def survey(queue: Queue, patterns: Sequence[Pattern]) -> Survey:
    found = Survey(queue, [], [], defaultdict(list))
    matchers = [each.fullmatch for each in patterns]
    matchers += [_STOCK_NAME.fullmatch, _BLOCK_NAME.fullmatch]
    for job in queue.jobs:
        if patterns or job.name.startswith(_STOCK_PREFIXES):
            for matcher in matchers:
                if match := matcher(job.name):
                    found.named.append((job, next(iter(match.groups("")), "")))
                    break
            if match:
                continue
            if has_factory_name(job):
                found.unsure.append(job)
                continue
        if job.state in RUNNING_STATES:
            found.running[job.user].append(job)
    return found


def has_factory_name(job: Job) -> bool:
    return bool(_FACTORY_NAME.fullmatch(job.name))


def is_parsl_block(job: Job) -> bool:
    return bool(_BLOCK_NAME.fullmatch(job.name))


def time_left(job: Job, now: float) -> float | None:
    """Seconds until a running job's time limit, as of the queue's reading."""
    if job.time_limit is None:
        return None
    if job.run_time is not None:
        return max(job.time_limit - job.run_time, 0)
    return None if job.start_time is None else max(job.start_time + job.time_limit - now, 0)


def declared(job: Job, key: str) -> str | None:
    """What `key=VALUE` says in the job's comment. It is private: compare it, never publish it."""
    found = key in job.comment and re.search(rf"(?:^|[\s,;]){key}=([^\s,;]+)", job.comment)
    return found[1] if found else None


CLOCK_SLACK = 5  # between slurmctld's host and the manager's

# A bare small number is more likely a run's than a job's.
_ID_IN_PROJECT = re.compile(r"(?:job|slurm)[-_. ]?([0-9]+)|([0-9]{5,})", re.IGNORECASE)


class Joined(NamedTuple):
    manager: Manager
    job: Job
    method: str


class _OwnJobs:
    """One user's running jobs, indexed only as far as a manager needs."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs

    @functools.cached_property
    def by_id(self) -> dict[str, Job]:
        return {str(job.id): job for job in self._jobs}

    @functools.cached_property
    def by_project(self) -> dict[str, list[Job]]:
        jobs = defaultdict(list)
        for job in self._jobs:
            if project := declared(job, "manager"):
                jobs[project].append(job)
        return jobs

    @functools.cached_property
    def _by_node(self) -> dict[str, list[Job]]:
        jobs = defaultdict(list)
        for job in self._jobs:
            try:
                for node in expand_hosts(job.node_list.lower()):
                    jobs[node].append(job)
            except ValueError:
                return {}  # that job may hold any host, so no other is the only one
        return jobs

    def on_host(self, names: Iterable[str]) -> list[Job]:
        """A catalog has the name from reverse DNS, and Slurm mostly has its first part."""
        nodes = {name if name in self._by_node else name.partition(".")[0] for name in names}
        return list({job.id: job for n in nodes for job in self._by_node.get(n, ())}.values())


def manager_jobs(
    managers: Sequence[Manager], found: Survey, directory: Pattern | None
) -> Iterator[Joined]:
    own_jobs = functools.cache(lambda user: _OwnJobs(found.running[user]))
    namesakes = Counter((each.user, each.project) for each in managers if each.reporting)
    for manager in managers:
        if manager.user in found.running:
            is_only = namesakes[manager.user, manager.project] == manager.reporting
            for method, jobs in _candidates(manager, own_jobs(manager.user), directory, is_only):
                if len(jobs) == 1:
                    yield Joined(manager, jobs[0], method)
                if jobs:
                    break


def _candidates(
    manager: Manager, own: _OwnJobs, directory: Pattern | None, is_only: bool
) -> Iterator[tuple[str, list[Job]]]:
    """The jobs that fit each method, the most trustworthy first."""

    def earlier(jobs: Sequence[Job]) -> list[Job]:
        latest = (manager.start_time or 0) + CLOCK_SLACK
        return [job for job in jobs if job.start_time is not None and job.start_time <= latest]

    def with_ids(*ids: str) -> list[Job]:
        return earlier([own.by_id[each] for each in set(ids) if each in own.by_id])

    if manager.slurm_job_id:  # if that job is not here, no other will do
        yield "declared", with_ids(manager.slurm_job_id)
        return
    yield "declared", with_ids(*map("".join, _ID_IN_PROJECT.findall(manager.project)))
    if is_only:
        yield "declared", earlier(own.by_project.get(manager.project, []))
    on_host = earlier(own.on_host(manager.known_as))
    if directory and (match := directory.fullmatch(manager.working_dir)):
        yield "working_dir", [job for job in on_host if str(job.id) == match[1]]
    yield "host", on_host


MAX_PROJECTS = 20  # of one user: job names may as well hold a serial number

Pilot = tuple[Job, str]  # a worker job and its project


def worker_jobs(found: Survey, roster: Roster, selection: Selection) -> list[Pilot]:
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
    factories: dict[str, list[Figures]] = defaultdict(list)
    for factory in roster.factories:
        if factory.reporting and factory.user not in roster.makeflow_users:
            factories[factory.user].append(factory.figures)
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


def _claimed_jobs(factory: Figures) -> float:
    """A figure that it does not report claims no job."""
    return sum(filter(None, (factory.workers_submitted, factory.workers_requested)))


PIN_WAIT = 1.0  # a slow catalog must not make the job series miss the scrape's deadline


class Found(NamedTuple):
    """Its jobs are copies that have their run time."""

    joined: list[Joined]
    pilots: list[Pilot]


def find(
    surveyed: Survey, roster: Roster | None, settings: WorkQueueSettings, selection: Selection
) -> Found:
    roster = roster or Roster([], [], frozenset(), [], listings_up=False)
    distinct = [each for each in roster.managers if not each.may_repeat]
    joined = manager_jobs(distinct, surveyed, settings.job_directory)
    selected = [each for each in joined if selection.has_manager(each.manager)]
    pilots = worker_jobs(surveyed, roster, selection)
    # One call, because each walks the whole queue.
    jobs = iter(surveyed.queue.current([*(j.job for j in selected), *(job for job, _ in pilots)]))
    return Found(
        [each._replace(job=next(jobs)) for each in selected],
        [(next(jobs), project) for _, project in pilots],
    )


def _survey(queue: Queue, settings: WorkQueueSettings) -> Survey:
    return survey(queue, settings.worker_job_name)


SURVEY = derived(_survey, DETAILED_QUEUE, SETTINGS)
FOUND = derived(find, SURVEY, ROSTER, SETTINGS, SELECTION)


def _holders(
    surveyed: Survey, roster: Roster | None, settings: WorkQueueSettings, selection: Selection
) -> frozenset[int]:
    """The jobs that hold a manager or a worker."""
    found = find(surveyed, roster, settings, selection)
    running = (job.id for job, _ in found.pilots if job.state in RUNNING_STATES)
    return frozenset([*(each.job.id for each in found.joined), *running])


class _LastRoster:
    roster: Roster | None = None

    def keep(self, read: asyncio.Task[Roster | None]) -> None:
        if not read.cancelled() and not read.exception():
            self.roster = read.result() or self.roster


async def _pinned(
    scrape: Scrape, surveyed: Survey, settings: WorkQueueSettings, selection: Selection
) -> frozenset[int]:
    last, reading = scrape.state(_LastRoster), scrape.get(ROSTER)
    reading.add_done_callback(last.keep)
    await asyncio.wait([reading], timeout=PIN_WAIT if scrape.has(SERVING) else None)
    return await scrape.build(_holders, surveyed, last.roster, settings, selection)


PROVIDERS: Providers = {PINNED: step(_pinned, SURVEY, SETTINGS, SELECTION, also=[optional(ROSTER)])}
