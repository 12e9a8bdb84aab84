"""Totals over every job that has not ended."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter, itemgetter
from typing import Any, TypeVar

from exporter.core.inputs import Scrape, derived, step
from exporter.core.metrics import OMITTED, SUM, Labels, Samples, Table
from exporter.core.shares import share_out
from exporter.core.target import PUBLIC, Collector
from exporter.core.withholding import Withheld
from exporter.slurm import privacy
from exporter.slurm.causes import waits
from exporter.slurm.inputs import IS_LIVE
from exporter.slurm.jobs import QUEUE
from exporter.slurm.model import ENDED_STATES, WAITING_STATES, Job, Queue

T = TypeVar("T")

MAX_GROUPS = 20_000  # label sets
MAX_GROUPS_OF_A_USER = 250

_totals = Table("queue", "state partition account user qos", total=SUM)
JOBS = _totals.gauge(
    "slurm_queue_jobs",
    "Jobs that have not ended, by state. Each task of a pending array counts. A job that waits in "
    "several partitions counts in the first (JobState).",
)
CPUS = _totals.gauge(
    "slurm_queue_cpus", "CPUs that running jobs hold, or that pending jobs request (TRES cpu)."
)
MEMORY = _totals.gauge(
    "slurm_queue_memory_bytes",
    "Memory that running jobs hold, or that pending jobs request (TRES mem).",
)
GPUS = _totals.gauge(
    "slurm_queue_gpus",
    "GPUs that running jobs hold, or that pending jobs request (TRES gres/gpu, JOB_GRES, "
    "TresPer*).",
    "gpu_type",
)

_partition = Table("queue", "partition")
WAITING = _partition.gauge(
    "slurm_partition_waiting_jobs",
    "Pending jobs that may start in this partition, by Slurm's reason. A job counts in each of "
    "its partitions, so do not add partitions up (Reason).",
    "reason",
)
LONGEST_WAIT = Table("queue", "partition", total=max).gauge(
    "slurm_partition_longest_wait_seconds",
    "The longest time that a pending job of this partition has been eligible to start. Held jobs "
    "are left out (EligibleTime).",
)

_user = itemgetter(3)
_kind_of_job = attrgetter(
    "state", "partition", "account", "user", "qos", "reason", "resources", "tasks"
)


class QueueTotals:
    """Keeps its counts between readings, and looks only at the records that changed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: Queue | None = None
        self._kinds: Counter[Any] = Counter()
        self._eligible: Counter[tuple[str, int]] = Counter()
        self._totals = _totals_of(self._kinds)

    def build(self, queue: Queue) -> Samples:
        with self._lock:
            added, removed = queue.changes(self._last)
            self._last = queue
            if added or removed:
                _update(self._kinds, map(_kind_of_job, added), map(_kind_of_job, removed))
                _update(self._eligible, _eligible(added), _eligible(removed))
                self._totals = _totals_of(self._kinds)
            samples = Samples(self._totals)
            samples[LONGEST_WAIT] = _longest_waits(self._eligible, queue.time)
            return samples


def _update(counts: Counter[T], added: Iterable[T], removed: Iterable[T]) -> None:
    counts.update(added)
    for key, number in Counter(removed).items():
        counts[key] -= number
        if not counts[key]:
            del counts[key]


def _totals_of(kinds: Counter[Any]) -> Samples:
    samples = Samples()
    groups, cpus, memory = samples[JOBS], samples[CPUS], samples[MEMORY]
    waiting: Counter[tuple[str, str]] = Counter()
    omitted = 0
    unended = {kind: _labels(*kind[:5]) for kind in kinds if kind[0] not in ENDED_STATES}
    left_out = _past_the_limits(set(unended.values()))
    for kind, labels in unended.items():
        state, partitions, _, _, _, reason, size, tasks = kind
        records = kinds[kind]
        if tasks is None:
            omitted += records
            continue
        count = records * tasks
        if labels in left_out:
            labels = (*labels[:2], "", "", "")
            omitted += count
        groups[labels] = groups.get(labels, 0) + count
        if size.cpus is not None:
            cpus[labels] = cpus.get(labels, 0) + size.cpus * count
        if size.memory_bytes is not None:
            memory[labels] = memory.get(labels, 0) + size.memory_bytes * count
        for gpu_type, gpus in size.gpus:
            samples.add(GPUS, (*labels, gpu_type), gpus * count)
        if state in WAITING_STATES:
            waiting[partitions, reason] += count
    for (partitions, reason), count in waiting.items():
        for partition in partitions.split(","):
            samples.add(WAITING, (partition, reason), count)
    samples.set(OMITTED, ("queue",), omitted)
    return samples


def _labels(state: str, partitions: str, account: str, user: str, qos: str) -> Labels:
    return state, partitions.partition(",")[0], account, user, qos.partition(",")[0]


def _past_the_limits(groups: set[Labels]) -> set[Labels]:
    """Users share the label sets. Those of jobs that hold resources come first."""
    most = max(Counter(map(_user, groups)).values(), default=0)
    if len(groups) <= MAX_GROUPS and most <= MAX_GROUPS_OF_A_USER:
        return set()
    ranked = sorted(groups, key=lambda labels: (labels[0] in WAITING_STATES, labels))
    return groups.difference(share_out(ranked, MAX_GROUPS, _user, MAX_GROUPS_OF_A_USER))


def _eligible(jobs: Iterable[Job]) -> Iterator[tuple[str, int]]:
    return (
        (job.partition, job.eligible_time)
        for job in jobs
        if job.eligible_time
        and job.state == "pending"
        and job.priority != 0  # held, by a person or by Slurm, whatever the reason says
        and job.reason not in waits.HELD_REASONS
    )


def _longest_waits(eligible: Iterable[tuple[str, int]], now: float) -> dict[Labels, float]:
    earliest: dict[str, float] = {}
    for partitions, since in eligible:
        if since <= earliest.get(partitions, now):
            earliest[partitions] = since
    waits: dict[Labels, float] = {}
    for partitions, first in earliest.items():
        for partition in partitions.split(","):
            waits[partition,] = max(waits.get((partition,), 0), int(now - first))
    return waits


async def _count(scrape: Scrape, queue: Queue) -> Samples:
    return await scrape.update(scrape.state(QueueTotals).build, queue)


COLLECTOR = Collector("queue", step(_count, QUEUE), privacy=privacy.JOBS)


WITHHELD = Table("queue").gauge(
    "hpc_exporter_names_withheld",
    "1 if series that name a job or a user are withheld, because PrivateData hides them from users "
    "or could not be read.",
)


def build_withheld(withheld: Withheld) -> Samples:
    samples = Samples()
    samples.set(WITHHELD, (), bool(withheld.labels))
    return samples


WITHHELD_COLLECTOR = Collector(
    "queue", derived(build_withheld, privacy.JOBS, also=[IS_LIVE]), privacy=PUBLIC
)
