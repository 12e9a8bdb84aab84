"""Asks the compute nodes what running jobs use, within what the controller can spare."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec.structs import replace

from exporter.core.clock import TOLERANCE
from exporter.core.poller import Poller
from exporter.core.shares import share_out
from exporter.core.source import Sources
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.config import SlurmConfig
from exporter.slurm.gpus import largest_first
from exporter.slurm.model import Job, Queue, RunKey, Usage, run_key
from exporter.slurm.parse.sstat import StepUsage
from exporter.slurm.rate_limit import RateShare
from exporter.slurm.settings import SlurmSettings

# To find one job's steps, slurmctld walks its whole job list under a lock. Measured with sdiag.
SECONDS_A_CALL, SECONDS_A_RECORD = 1e-4, 4.5e-8
TURN_MINUTES = 20  # a followed job is asked about this often at least, so its sample never expires
YOUNG_SECONDS = 600
GPU_SHARE = 0.9

_user = attrgetter("user")


def calls_per_minute(queue: Queue, settings: SlurmSettings) -> int:
    one_call = SECONDS_A_CALL + SECONDS_A_RECORD * len(queue.jobs)
    affordable = max(1, int(settings.usage_controller_time / one_call))
    return min(affordable, settings.usage_jobs_per_minute)


def followed(largest_last: Sequence[Job], per_minute: int, now: float) -> list[Job]:
    """As many jobs as the budget can keep sampled, the largest last. Users share the places.

    If not every job can be asked about each minute, the young ones wait: many of them end soon,
    and accounting then has their figures.
    """
    if len(largest_last) <= per_minute:
        return list(largest_last)
    settled = [job for job in largest_last[::-1] if now - (job.start_time or 0) >= YOUNG_SECONDS]
    if len(settled) < per_minute:  # there are calls to spare for the largest young jobs
        young = [job for job in largest_last[::-1] if now - (job.start_time or 0) < YOUNG_SECONDS]
        return (settled + share_out(young, per_minute - len(settled), _user))[::-1]
    places = per_minute * TURN_MINUTES
    others = [job for job in settled if not job.resources.gpus]
    for_gpus = max(int(places * GPU_SHARE), places - len(others))
    chosen = share_out((job for job in settled if job.resources.gpus), for_gpus, _user)
    chosen += share_out(others, places - len(chosen), _user)
    return chosen[::-1]


# sstat gives whole seconds of CPU time, so a shorter window would be more than 7% off.
SHORTEST_WINDOW = 15
_MAX_CPU_PEAKS = 32
_COUNTERS = ("cpu_seconds", "disk_read_bytes", "disk_written_bytes")
_PEAKS = ("task_memory_peak_bytes", "task_virtual_memory_peak_bytes")


class UsageHistory:
    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._steps: dict[str, StepUsage] = {}
        self._time_error = 0.0
        self._step_counters: dict[tuple[str, str], float] = {}  # the highest of each live step
        self._of_ended_steps = dict.fromkeys(_COUNTERS, 0.0)

    def add(self, rows: Sequence[StepUsage], time: float, took: float) -> None:
        """Every running step, sampled at some moment in the `took` seconds before `time`."""
        steps = {step.name: step for step in rows if step.usage != Usage()}
        if not steps:
            return
        usages = [step.usage for step in steps.values()]
        busiest = max(usages, key=lambda usage: usage.cpu_seconds or 0)
        peaks = {name: _largest(name, filter(None, [*usages, self.usage])) for name in _PEAKS}
        usage = Usage(
            time=time - took / 2,
            memory_bytes=_total(usage.memory_bytes for usage in usages),
            cpu_frequency_hertz=busiest.cpu_frequency_hertz,
            busy_gpus=_total(usage.busy_gpus for usage in usages),
            gpu_memory_bytes=_total(usage.gpu_memory_bytes for usage in usages),
            cpu_peaks=(),
            **peaks,
            **self._count(steps),
        )
        cores = self._cores(steps, time - took / 2, took / 2)
        self.usage = replace(usage, cpu_cores=cores, cpu_peaks=self._cpu_peaks(time, cores))
        self._steps, self._time_error = steps, took / 2

    def _cpu_peaks(self, time: float, cores: float | None) -> tuple[tuple[float, float], ...]:
        """Enough to tell since when a job has used less than any number of cores."""
        if not self.usage:
            return ((time, math.inf),)  # before its first sample, it may have used any number
        if cores is None:
            return self.usage.cpu_peaks
        peaks = [*(each for each in self.usage.cpu_peaks if each[1] > cores), (time, cores)]
        if len(peaks) > _MAX_CPU_PEAKS:
            peaks[:2] = [(peaks[1][0], math.inf)]
        return tuple(peaks)

    def _count(self, steps: dict[str, StepUsage]) -> dict[str, float | None]:
        for key in [key for key in self._step_counters if key[0] not in steps]:
            self._of_ended_steps[key[1]] += self._step_counters.pop(key)
        totals: dict[str, float | None] = {}
        for counter in _COUNTERS:
            for name, step in steps.items():
                if (value := getattr(step.usage, counter)) is not None:
                    highest = self._step_counters.get((name, counter), 0)
                    self._step_counters[name, counter] = max(highest, value)
            live = [value for key, value in self._step_counters.items() if key[1] == counter]
            ended = self._of_ended_steps[counter]
            totals[counter] = ended + sum(live) if live or ended else None
        return totals

    def _cores(self, steps: dict[str, StepUsage], time: float, time_error: float) -> float | None:
        """Work done by steps or tasks that came or went is unseen, and would read as idleness."""
        window = time - self.usage.time if self.usage and self.usage.time else 0
        if window < max(SHORTEST_WINDOW - 1, 10 * (time_error + self._time_error)):
            return None
        if _tasks(steps) != _tasks(self._steps):
            return None
        pairs = [(self._steps[n].usage.cpu_seconds, s.usage.cpu_seconds) for n, s in steps.items()]
        gains = [now - then for then, now in pairs if then is not None and now is not None]
        return round(sum(gains) / window, 3) if gains and min(gains) >= 0 else None


def _tasks(steps: dict[str, StepUsage]) -> dict[str, int | None]:
    return {name: step.tasks for name, step in steps.items()}


def _total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _largest(name: str, usages: Iterable[Usage]) -> float | None:
    return max(filter(None, (getattr(usage, name) for usage in usages)), default=None)


OLDEST_SAMPLE = 1800
OVERDUE = 1320
STEADY_REST = 300  # only where the budget does not reach every job each minute
STEADY_CHANGE = 0.1
FORGOTTEN_AFTER = 3600
CALL_TIMEOUT = 20
NEWCOMER_HEAD_START = 300
LARGE_CPUS = 64

Sampled = Mapping[RunKey, Usage]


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
        self._followed: dict[RunKey, _Followed] = {}  # in the order of asking
        self._began: float | None = None

    def key(self, item: Job) -> RunKey:
        return run_key(item)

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
            if (followed := self._followed.get(run_key(job))) is None:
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
        followed = self._followed.get(run_key(item))
        return followed is None or time.monotonic() - followed.asked >= SHORTEST_WINDOW

    async def call(self, item: Job) -> None:
        key, started = run_key(item), time.monotonic()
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
