"""Which Slurm job each manager runs in. A wrong answer is worse than none."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from exporter.pilots.survey import Survey, declared
from exporter.settings.values import Pattern
from exporter.slurm.model import Job
from exporter.slurm.parse.ranges import expand_hosts
from exporter.workqueue.model import Manager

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


def join(managers: Sequence[Manager], found: Survey, directory: Pattern | None) -> Iterator[Joined]:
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
