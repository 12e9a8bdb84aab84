"""The one pass over the queue: which jobs may be workers, and which may hold a manager."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from exporter.settings.values import Pattern
from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.queue import Queue

_STOCK_PREFIXES = ("wqWorker", "vineWorker", "makeflow")
_STOCK_NAME = re.compile(r"(?:wq|vine)Worker(?:[-_:.](.+))?")
_FACTORY_NAME = re.compile(r"makeflow[0-9]+")


@dataclass(frozen=True, eq=False)
class Survey:
    queue: Queue
    named: list[tuple[Job, str]]  # workers, each with the project that its name declares
    unsure: list[Job]  # a factory names its workers as Makeflow names its own jobs
    running: dict[str, list[Job]]  # the other running jobs, by user


def survey(queue: Queue, patterns: Sequence[Pattern]) -> Survey:
    found = Survey(queue, [], [], defaultdict(list))
    matchers = [*(pattern.fullmatch for pattern in patterns), _STOCK_NAME.fullmatch]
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
