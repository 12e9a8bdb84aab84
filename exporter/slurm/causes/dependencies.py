"""Follows a waiting job's dependencies to the job that holds the whole chain."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from exporter.slurm.model import ENDED_STATES, WAITING_STATES, Job, JobId, Queue

# Slurm lists only the conditions that are not fulfilled, as in `afterok:12_*(unfulfilled)`.
_CONDITION = re.compile(
    r"([a-z]+)(?::([0-9]{1,10})(?:_(\*|[0-9]{1,7}))?)?(?:\+([0-9]{1,10}))?(\(failed)?"
)

Outlook = Literal["waits", "unsure", "stuck", "failed"]
_BEST_FIRST: tuple[Outlook, ...] = ("waits", "unsure", "stuck", "failed")


class Chain(NamedTuple):
    """The end of a chain: `dependent` waits for `target`, which is `holder` if that is listed.

    `stuck` means that the holder needs a person, and `failed` that it did not end as required.
    """

    outlook: Outlook
    dependent: Job
    condition: str  # such as `afterok`
    target: str
    holder: Job | None = None
    delay: int = 0  # seconds from the target's start, for `after`


class Dependencies:
    """`needs_action` judges a waiting job by all but its dependencies."""

    def __init__(self, queue: Queue | None, needs_action: Callable[[Job], bool | None]) -> None:
        self._queue, self._needs_action = queue, needs_action
        self._chains: dict[int, Chain | None] = {}

    def chain(self, job: Job) -> Chain | None:
        """None if it depends on nothing. Chains can be longer than Python's stack is deep."""
        stack, entered = [job], set()
        while stack:
            top = stack[-1]
            if top.id in self._chains:
                stack.pop()
            elif top.id in entered:
                self._chains[top.id] = self._end_of(stack.pop())
            else:
                entered.add(top.id)
                for condition in _conditions(top):
                    targets = self._targets(top, condition)
                    stack += (each for each in targets if each.wait and each.id not in entered)
        return self._chains[job.id]

    def awaited(self, jobs: list[Job]) -> list[Job]:
        """These jobs, and the waiting ones that they depend on, the nearest first."""
        found, seen = list(jobs), {job.id for job in jobs}
        for job in found:
            for condition in _conditions(job):
                new = [t for t in self._targets(job, condition) if t.wait and t.id not in seen]
                found += new
                seen.update(each.id for each in new)
        return found

    def _end_of(self, job: Job) -> Chain | None:
        chains = [self._follow(job, condition) for condition in _conditions(job)]
        choose = min if job.wait and "?" in job.wait.dependency else max  # `?` is "or"
        return choose(chains, key=_rank, default=None)

    def _follow(self, job: Job, condition: re.Match[str]) -> Chain:
        kind, number, task, minutes, has_failed = condition.groups("")
        target = f"{number}_{task}" if task.isdecimal() else number
        holders = self._targets(job, condition)
        chains = [self._through(job, kind, holder, 60 * int(minutes or 0)) for holder in holders]
        worst = max(chains, key=_rank, default=Chain("waits", job, kind, target))
        if has_failed and not (worst.outlook == "failed" and worst.dependent is job):
            return Chain("failed", job, kind, target, holders[0] if len(holders) == 1 else None)
        sees_all = self._queue and self._queue.is_partial is False
        return worst if holders or (sees_all and not number) else worst._replace(outlook="unsure")

    def _through(self, job: Job, kind: str, holder: Job, delay: int) -> Chain:
        outlook: Outlook = "waits"
        if holder.state in ENDED_STATES:
            succeeded = holder.state == "completed"
            is_whole = not holder.array_job_id  # one task does not decide these two for an array
            if kind == "afterok" or (kind == "aftercorr" and (is_whole or _is_one(job))):
                outlook = "waits" if succeeded else "failed"
            elif kind == "afternotok" and succeeded and is_whole:
                outlook = "failed"
        elif kind == "afternotok":
            outlook = "unsure"
        further = None
        if holder.state in WAITING_STATES:
            further, needs_action = self._chains.get(holder.id), self._needs_action(holder)
            if needs_action is not False:
                outlook = "stuck" if needs_action else "unsure"
        own = Chain(outlook, job, kind, str(JobId.of(holder)), holder, delay)
        return max(further, own, key=_rank) if further else own

    def _targets(self, job: Job, condition: re.Match[str]) -> list[Job]:
        kind, number, task, *_ = condition.groups("")
        if kind == "singleton":
            return self._namesakes.get(job.id, [])
        family = self._by_id.get(int(number or 0), [])
        if not (family and family[0].array_job_id):
            return family
        if kind == "aftercorr" and job.array_task_id.isdecimal():
            # Without a task of its own number, it needs the whole array to succeed.
            return JobId(int(number), "_", int(job.array_task_id)).select(family) or family
        return JobId(int(number), "_", int(task)).select(family) if task.isdecimal() else family

    @functools.cached_property
    def _by_id(self) -> dict[int, list[Job]]:
        """The id of an array names all of its records."""
        found = defaultdict(list)
        for job in self._queue.jobs if self._queue else ():
            found[job.id].append(job)
            if job.array_job_id and job.array_job_id != job.id:
                found[job.array_job_id].append(job)
        return found

    @functools.cached_property
    def _namesakes(self) -> dict[int, list[Job]]:
        """For each singleton, the earlier jobs of its name, back to the singleton before it."""
        earlier: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
        found = {}
        for job in sorted(self._queue.jobs if self._queue else (), key=lambda job: job.id):
            if job.wait and "singleton" in job.wait.dependency:
                found[job.id] = earlier.pop((job.user, job.name), [])
            if job.state not in ENDED_STATES:
                earlier[job.user, job.name].append(job)
        return found


def repaired(chain: Chain) -> str:
    """The dependent's new list. It replaces the old one, so it keeps all else that is awaited."""
    listed = [f"{chain.condition}:NEW_ID"]
    if chain.dependent.wait and "?" in chain.dependent.wait.dependency:
        return listed[0]
    for condition in _conditions(chain.dependent):
        kind, number, task, _, has_failed = condition.groups("")
        own = f"{number}_{task}" if task.isdecimal() else number
        if kind == chain.condition and own == chain.target:
            continue
        if kind == chain.condition and own == chain.target.partition("_")[0]:
            if not (
                kind == "aftercorr" and chain.target == f"{own}_{chain.dependent.array_task_id}"
            ):
                listed.append(f"afterany:{own}")  # the array's other tasks
        elif has_failed:
            listed.append(f"{kind}:NEW_ID_OF_{own}")
        else:
            listed.append(condition[0].replace("_*", ""))
    return ",".join(listed)


def _is_one(job: Job) -> bool:
    """It is not the record of several waiting tasks."""
    return not job.array_job_id or job.array_task_id.isdecimal()


def _conditions(job: Job) -> Iterator[re.Match[str]]:
    listed = re.split("[,?]", job.wait.dependency) if job.wait else ()
    return filter(None, map(_CONDITION.match, listed))


def _rank(chain: Chain) -> tuple[int, bool]:
    """Of chains with the same outlook, one whose holder has not ended tells more."""
    is_live = bool(chain.holder and chain.holder.state not in ENDED_STATES)
    return _BEST_FIRST.index(chain.outlook), is_live
