"""The jobs' part of the status."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from exporter.core import words
from exporter.core.causes import Cause
from exporter.core.withholding import Withheld
from exporter.reports import cells, job_cells
from exporter.reports.job_cells import count_of, id_of, link_to
from exporter.reports.model import Field, Finding, Listing, Part, Row, Section, Table
from exporter.slurm.accounting import Accounted
from exporter.slurm.causes import jobs as job_causes
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.model import ENDED_STATES, RUNNING_STATES, WAITING_STATES, Job, Queue
from exporter.slurm.story import Surroundings

MAX_FINDINGS = 8  # beyond it, jobs with the same cause are one finding, whoever owns them
MAX_LINKS = 8
MAX_USERS = 10


class Group(NamedTuple):
    """Jobs that have the same cause, the newest first. The sentences are about the first."""

    cause: Cause
    jobs: Sequence[Job]


def totals(queue: Queue, withheld: Withheld) -> Part:
    notes = [f"Jobs are not named, because {withheld.reason}."] if withheld.labels else []
    if queue.is_partial:
        notes.append("Slurm shows this account only its own jobs (PrivateData).")
    own = " of this account" if queue.is_partial else ""
    row = {}
    for name, states in (("running", RUNNING_STATES), ("waiting", WAITING_STATES)):
        title = f"{name.title()} jobs{own}"
        jobs = [job for job in queue.jobs if job.state in states]
        count = cells.number(cells.total(job.tasks for job in jobs))
        if queue.has_details and not withheld.labels:
            count = cells.leading_to(job_cells.listing(name, title, jobs, queue.current), count)
        row[Field(f"{name}_jobs", title)] = count
    return Part(totals=row, notes=notes)


def part(queue: Queue, runs: Mapping[int, Accounted], around: Surroundings) -> Part:
    """For a reader who may see the jobs."""
    waiting = [job for job in queue.jobs if job.state in WAITING_STATES]
    ended = [job for job in queue.jobs if job.state in ENDED_STATES]
    obstacles = Obstacles(around)
    waits, endings = by_cause(waiting, runs, obstacles), by_cause(ended, runs, obstacles)
    faults = [each for each in (*endings, *waits) if each.cause.severity != "info"]
    by_user = [
        group
        for each in faults
        for own in _by_user(each.jobs)[: MAX_FINDINGS + 1]
        for group in by_cause(own, runs, obstacles)
    ]
    told = sorted(by_user if len(by_user) <= MAX_FINDINGS else faults, key=_most_time_lost_first)
    findings = [finding(each) for each in told]
    sections: list[Section] = [_waits(waits, queue.time)]
    users = _by_user(job for job in queue.jobs if job.state not in ENDED_STATES)
    if len(users) > 1:
        sections.append(_users(users))
    if len(users) <= 1 or len(queue.jobs) <= MAX_USERS:
        sections.append(_jobs(queue))
    return Part(findings, sections)


def _jobs(queue: Queue) -> Table:
    jobs, most = sorted(queue.jobs, key=_running_first), job_cells.MAX_JOBS
    more = job_cells.listing("jobs", "Jobs", jobs[most:], queue.current)
    shown = job_cells.table("jobs", "Jobs", queue.current(jobs[:most]))
    return replace(shown, omitted=more.count, more=more)


def by_cause(
    jobs: Iterable[Job], runs: Mapping[int, Accounted], obstacles: Obstacles
) -> list[Group]:
    """Without the jobs that have no cause. The largest group is first."""
    alike = defaultdict(list)
    for job in jobs:
        for code in job_causes.codes(job, runs.get(job.id), obstacles)[:1]:
            alike[code].append(job)
    groups = []
    for members in alike.values():
        members.sort(key=lambda job: (job.end_time or 0, job.id), reverse=True)
        causes = job_causes.listed_causes(members[0], runs.get(members[0].id), obstacles)
        groups.append(Group(causes[0], members))
    return sorted(groups, key=lambda group: -count_of(group.jobs))


def finding(group: Group, noun: str = "job") -> Finding:
    first, count = group.jobs[0], count_of(group.jobs)
    users = {job.user for job in group.jobs}
    owner = f" of {first.user if len(users) == 1 else words.count(len(users), 'user')}"
    who = f"{noun.title()} {id_of(first)}" if count == 1 else words.count(count, noun)
    cause = group.cause
    if count > 1 and len(group.jobs) > 1:
        evidence = f"For example, {noun} {id_of(first)}: {cause.evidence}"
        cause = replace(cause, evidence=evidence)
    title = f"{who}{owner if noun == 'job' else ''}: {words.label(cause.code)}"
    links = list(dict.fromkeys(map(link_to, group.jobs[:MAX_LINKS])))
    is_alone = count == 1 and noun == "job"
    key = f"{cause.code}-{first.user if len(users) == 1 else 'all'}"
    summary = job_cells.summary(first) if is_alone else ""
    return with_lists(Finding(title, cause, links, summary), key, group.jobs)


def with_lists(found: Finding, key: str, jobs: Sequence[Job], lost: int = 0) -> Finding:
    """Makes it lead to all of its jobs. `lost` more were only counted."""
    if len(jobs) == 1:
        return found
    return replace(
        found,
        every=Listing.of(key, found.title, jobs, job_cells.row, lost),
        more=Listing.of(f"more-{key}", found.title, jobs[MAX_LINKS:], job_cells.row, lost),
    )


def needs_action(jobs: Iterable[Job], obstacles: Obstacles) -> dict[str, bool | None]:
    """Whether any of those that wait needs a person. Empty if none waits."""
    found = {obstacles.verdict(job).needs_action for job in jobs if job.state in WAITING_STATES}
    return {"needs_action": max(found, key=[False, None, True].index)} if found else {}


def outlook(job: Job, obstacles: Obstacles) -> Row:
    """When it may start, and which job it waits for."""
    is_waiting = job.state in WAITING_STATES
    can_start = is_waiting and not obstacles.verdict(job).needs_action
    position = obstacles.around.position if can_start else None
    holder = obstacles.holder(job) if is_waiting else None
    link = cells.link(link_to(holder)) if holder else cells.UNKNOWN
    return {
        Field("expected_start_time", "Expected start"): cells.instant(
            obstacles.expected_start(job)
        ),
        Field("queue_position", "Place in the queue"): cells.number(position),
        Field("waits_for_job_id", "Waits for job"): link,
    }


def _by_user(jobs: Iterable[Job]) -> list[list[Job]]:
    own = defaultdict(list)
    for job in jobs:
        own[job.user].append(job)
    return list(own.values())


def _most_time_lost_first(group: Group) -> int:
    return -sum(job.run_time or 0 for job in group.jobs)


def _running_first(job: Job) -> tuple[bool, bool, int]:
    return job.state in ENDED_STATES, job.state in WAITING_STATES, -job.id


def _waits(groups: Sequence[Group], now: float) -> Table:
    rows = []
    for cause, jobs in groups:
        oldest = min(jobs, key=lambda job: job.submit_time or now)
        title = f"Jobs that wait: {words.label(cause.code)}"
        every = Listing.of(f"waiting-{cause.code}", title, jobs, job_cells.row)
        rows.append(
            {
                Field("cause", "Cause"): cells.state(cause.code),
                Field("jobs", "Jobs"): cells.leading_to(every, cells.number(count_of(jobs))),
                Field("users", "Users"): cells.number(len({job.user for job in jobs})),
                Field("oldest_job_id", "Oldest job"): cells.link(link_to(oldest)),
                Field("oldest_submit_time", "Submitted"): cells.instant(oldest.submit_time),
            }
        )
    return Table("waiting", "Why jobs wait", rows)


def _users(users: Sequence[Sequence[Job]]) -> Table:
    def running(jobs: Sequence[Job]) -> Iterator[Job]:
        return (job for job in jobs if job.state in RUNNING_STATES)

    def cpus(jobs: Sequence[Job]) -> float | None:
        return cells.total(job.resources.cpus for job in running(jobs))

    def row(jobs: Sequence[Job]) -> Row:
        waiting = (job.tasks for job in jobs if job.state in WAITING_STATES)
        gpus = sum(job.resources.gpu_count for job in running(jobs))
        return {
            Field("user", "User"): cells.named("user", jobs[0].user),
            Field("running_jobs", "Running"): cells.number(len(list(running(jobs)))),
            Field("waiting_jobs", "Waiting"): cells.number(cells.total(waiting)),
            Field("cpus", "CPUs held"): cells.number(cpus(jobs)),
            Field("gpus", "GPUs held"): cells.number(gpus),
        }

    largest = sorted(users, key=lambda jobs: (cpus(jobs) or 0, len(jobs)), reverse=True)
    return Table.of("users", "Users who hold the most CPUs", largest, row, MAX_USERS)
