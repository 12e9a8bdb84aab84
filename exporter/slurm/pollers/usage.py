"""Asks the compute nodes, one job a call, what running jobs use."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from exporter.core.poller import Poller
from exporter.core.source import Sources
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.config import SlurmConfig
from exporter.slurm.history.clock import TOLERANCE
from exporter.slurm.model import Job, Usage
from exporter.slurm.rate_share import RateShare
from exporter.slurm.selection import largest_first
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.usage_history import SHORTEST_WINDOW, UsageHistory

OLDEST_SAMPLE = 1800
OVERDUE = 1320
STEADY_REST = 300  # only where the budget does not reach every job each minute
STEADY_CHANGE = 0.1
FORGOTTEN_AFTER = 3600
CALL_TIMEOUT = 20
NEWCOMER_HEAD_START = 300
LARGE_CPUS = 64

SampleKey = tuple[int, int | None]
Sampled = Mapping[SampleKey, Usage]


def sample_key(job: Job) -> SampleKey:
    return job.id, job.start_time


def readable(jobs: Sequence[Job], config: SlurmConfig) -> list[Job]:
    """The jobs whose usage this account may read, the largest last."""
    reads_all = config.is_slurm_user or config.has_sstat_helper
    allowed = (
        job
        for job in (jobs if config.gathers_usage else ())
        if job.state == "running" and (reads_all or job.user == config.account)
    )
    return sorted(allowed, key=largest_first, reverse=True)


def _is_steady(job: Job, earlier: Usage | None, later: Usage | None) -> bool:
    """Whether its use has changed little, as a share of what it holds."""
    if not (earlier and later) or earlier.cpu_cores is None or later.cpu_cores is None:
        return False
    size = job.resources
    return all(
        abs((after or 0) - (before or 0)) <= STEADY_CHANGE * (held or before or 0)
        for before, after, held in (
            (earlier.cpu_cores, later.cpu_cores, size.cpus),
            (earlier.memory_bytes, later.memory_bytes, size.memory_bytes),
            (earlier.busy_gpus, later.busy_gpus, size.gpu_count),
        )
    )


@dataclass
class _Followed:
    history: UsageHistory = field(default_factory=UsageHistory)
    asked: float = 0  # monotonic
    epoch: float = 0  # the host's time at monotonic 0, when it was last sampled
    needs_pair: bool = False  # cores take two samples, so the second should not wait a whole turn
    is_steady: bool = False


class UsagePoller(Poller[Job, Usage]):
    """Samples the job that has waited longest, but first those whose sample is about to expire.

    A large or GPU job's wait counts double, and that of a job whose use is steady counts half.
    """

    unpaced_backlog = 20

    def __init__(
        self, backend: Backend, sources: Sources, rate: RateShare, settings: SlurmSettings
    ) -> None:
        per_minute, parallel = settings.usage_jobs_per_minute, settings.usage_parallel_calls
        super().__init__("sstat", sources, rate, per_minute, parallel, CALL_TIMEOUT)
        self._backend = backend
        self._followed: dict[SampleKey, _Followed] = {}  # in the order of asking
        self._began: float | None = None

    def key(self, item: Job) -> SampleKey:
        return sample_key(item)

    def peer(self, item: Job) -> str:
        return item.node_list

    def requests(self, item: Job) -> int:
        names_steps = item.id == item.array_job_id  # with squeue, and then one by one
        if Ability.USAGE_BY_HELPER in self._backend.abilities:  # sstat's requests are SlurmUser's
            return 2 if names_steps else 0
        return 6 if names_steps else 2

    def due(self, wanted: Sequence[Job]) -> list[Job]:
        now, clock = time.monotonic(), time.time()
        self._began = began = self._began or clock
        steady_rest = STEADY_REST if len(wanted) > self._budget.per_minute else SHORTEST_WINDOW
        urgency = []
        for job in wanted:
            has_gpus = bool(job.resources.gpus)
            weight = 2.0 if has_gpus or (job.resources.cpus or 0) >= LARGE_CPUS else 1.0
            if (followed := self._followed.get(sample_key(job))) is None:
                waited = clock - max(began, job.start_time or 0) + NEWCOMER_HEAD_START
                urgency.append(((has_gpus, False, False, waited * weight), job))
                continue
            waited = now - followed.asked
            if waited >= (steady_rest if followed.is_steady else SHORTEST_WINDOW):
                expires, weight = waited > OVERDUE, weight / 2 if followed.is_steady else weight
                order = (expires and has_gpus, expires, followed.needs_pair, waited * weight)
                urgency.append((order, job))
        return [job for _, job in sorted(urgency, key=lambda each: each[0])]

    def is_due(self, item: Job) -> bool:
        followed = self._followed.get(sample_key(item))
        return followed is None or time.monotonic() - followed.asked >= SHORTEST_WINDOW

    async def call(self, item: Job) -> None:
        key, started = sample_key(item), time.monotonic()
        self._forget_old(started)
        followed = self._followed[key] = self._followed.pop(key, _Followed())
        followed.asked = started
        was_second, followed.needs_pair = followed.needs_pair, False
        steps = await self._backend.steps(item)
        epoch = time.time() - time.monotonic()
        if abs(epoch - followed.epoch) > TOLERANCE:  # a rate across a step of the clock is wrong
            followed.history = UsageHistory()
        earlier, followed.epoch = followed.history.usage, epoch
        followed.history.add(steps, time.time(), time.monotonic() - started)
        usage = followed.history.usage
        followed.needs_pair = bool(usage and usage.cpu_cores is None and not was_second)
        followed.is_steady = not steps or _is_steady(item, earlier, usage)

    def snapshot(self) -> Sampled:
        oldest = time.time() - OLDEST_SAMPLE
        return {
            key: usage
            for key, followed in self._followed.items()
            if (usage := followed.history.usage) and (usage.time or 0) > oldest
        }

    def _forget_old(self, now: float) -> None:
        while self._followed:
            key, followed = next(iter(self._followed.items()))
            if followed.asked > now - FORGOTTEN_AFTER:
                break
            del self._followed[key]
