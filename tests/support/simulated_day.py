"""A site's generated jobs go through the real choice, sampling order and per-job collectors.

Only the clock and Slurm are replaced, so a day takes seconds.
"""

import asyncio
import heapq
import math
import random
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

from msgspec.structs import replace

from exporter.core.source import RefreshSettings, Sources
from exporter.slurm import usage
from exporter.slurm.accounting import Accounted, RunPart, size_of
from exporter.slurm.caps import Admission
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.collectors import job, placement
from exporter.slurm.collectors import usage as collectors_usage
from exporter.slurm.model import BAD_ENDINGS, Allocation, Job, Queue, Resources, Usage, Wait
from exporter.slurm.parse.sstat import StepUsage
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.story import Surroundings

DAY, WARM_UP, MIN_JOB_AGE = 86400, 2 * 3600, 300
BEGIN = 1_800_000_000
_LONGEST = 4 * DAY
_ENDINGS = {"completed": 87, "cancelled": 5, "failed": 5, "timeout": 2, "out_of_memory": 1}
_CONFIG = SimpleNamespace(is_slurm_user=True, gathers_usage=True)


@dataclass(frozen=True)
class Site:
    """A few users own most jobs. Most jobs are short, and one in twenty holds GPUs."""

    jobs_a_day: int
    running: int
    pending: int
    users: int


@dataclass
class Day:
    new_series: int = 0
    new_jobs: int = 0
    returns: int = 0  # jobs that lost their series, and got them again in the same state
    series: list[int] = field(default_factory=list)  # of each hour
    calls: int = 0
    held: Counter[str] = field(default_factory=Counter)  # summed over the scrapes
    bad_endings: set[int] = field(default_factory=set)
    bad_endings_shown: set[int] = field(default_factory=set)

    @property
    def gpu_coverage(self):
        """Of the GPUs of jobs that have run for 30 minutes."""
        return self.held["sampled GPUs"] / self.held["GPUs"]


def simulate(site, settings=None, step=300, seconds=DAY):
    clock = SimpleNamespace(now=BEGIN)
    clock.time = clock.monotonic = lambda: clock.now
    with mock.patch.object(usage, "time", clock):
        return asyncio.run(_simulate(site, settings or SlurmSettings(), clock, step, seconds))


async def _simulate(site, settings, clock, step, seconds):
    async def steps(running):
        busy = (clock.now - running.start_time) * running.resources.cpus
        gpus = running.resources.gpu_count or None
        return [StepUsage(running.id, "batch", 1, Usage(None, busy, None, *[1e9] * 6, gpus, gpus))]

    backend, admission = SimpleNamespace(steps=steps), Admission()
    poller = usage.UsagePoller(backend, Sources(RefreshSettings()), None, settings)
    day, seen, last_shown, last_shapes = Day(), set(), {}, {}
    for queue in _listings(site, step, WARM_UP + seconds):
        if queue.time == BEGIN + WARM_UP:
            day = Day()
        clock.now = queue.time
        chosen = admission.choose(queue, settings, frozenset())
        snapshot = poller.snapshot()
        sampled = {each.id: u for each in chosen if (u := snapshot.get(usage.run_key(each)))}
        shapes = {id(each): _shape(sampled.get(each.id)) for each in chosen}
        changed = [each for each in chosen if shapes[id(each)] != last_shapes.get(id(each))]
        _count_new_series(day, seen, _series(queue, changed, sampled, settings))
        if (queue.time - BEGIN) % 3600 == 0:
            day.series.append(sum(part.count for part in _series(queue, chosen, sampled, settings)))
        last_shapes = shapes
        _count_jobs(day, last_shown, queue, chosen, sampled, step)
        per_minute = usage.calls_per_minute(queue, settings)
        poller.allow(per_minute)
        wanted = usage.followed(usage.readable(chosen, _CONFIG), per_minute, queue.time)
        for minute in range(0, step, 60):
            for place, turn in enumerate(poller.due(wanted)[::-1][:per_minute]):
                clock.now = queue.time + minute + place * 60 / per_minute
                await poller.call(turn)
                day.calls += 1
            clock.now = queue.time + minute + 60
    return day


def _shape(sample):
    """A record's series are new only when the record is, or when its sample gains a figure."""
    return sample is None, sample is None or sample.cpu_cores is None


def _count_new_series(day, seen, parts):
    before = len(seen)
    for part in parts:
        for metric, series in part.items():
            seen.update(hash((metric.name, labels)) for labels in series)
    day.new_series += len(seen) - before


def _count_jobs(day, last_shown, queue, chosen, sampled, step):
    for each in chosen:
        state, when = last_shown.get(each.id, (None, None))
        day.new_jobs += state is None
        day.returns += state == each.state and when < queue.time - step
        last_shown[each.id] = each.state, queue.time
    day.bad_endings_shown.update(each.id for each in chosen if each.state in BAD_ENDINGS)
    for each in queue.placed:
        if each.state in BAD_ENDINGS:
            day.bad_endings.add(each.id)
        elif each.resources.gpus and not each.end_time and queue.time - each.start_time > 1800:
            day.held["GPUs"] += each.resources.gpu_count
            day.held["sampled GPUs"] += each.resources.gpu_count if each.id in sampled else 0


def _series(queue, chosen, sampled, settings):
    runs = {each.id: _accounted(each) for each in chosen if each.end_time}
    places = {each.id: 1 for each in chosen if each.state == "pending"}
    return [
        job.build(chosen, 0),
        job.build_causes(chosen, runs, Obstacles(Surroundings(queue.time, (), ())), places),
        job.build_last_runs(chosen, runs),
        placement.build([each for each in chosen if not each.end_time], settings.max_job_nodes),
        collectors_usage.build(chosen, sampled, ()),
    ]


def _accounted(ended):
    part = RunPart(ended.start_time, ended.end_time, ended.run_time, size_of(ended.resources))
    gpus = ended.resources.gpu_count or None
    return Accounted(ended, (part,), (), ended.run_time, 1 << 29, gpus, gpus)


def _listings(site, step, seconds):
    changes, listed = _changes(site, seconds), {}
    for now in range(BEGIN, BEGIN + seconds, step):
        while changes and changes[0][0] <= now:
            _, job_id, _, record = heapq.heappop(changes)
            if record:
                listed[job_id] = record
            else:
                del listed[job_id]
        yield Queue(list(listed.values()), now)


def _changes(site, seconds):
    """A heap of each job's records with their times, and then None for its purge."""
    dice, rate, changes = random.Random(1), site.jobs_a_day / DAY, []

    def spread(mean, sigma):
        return 1 + int(min(_LONGEST, dice.lognormvariate(math.log(mean) - sigma**2 / 2, sigma)))

    for number in range(1, int((2 * _LONGEST + seconds) * rate)):
        submit = BEGIN - 2 * _LONGEST + int(number / rate)
        start = submit + spread(site.pending / rate, 1)
        end = start + spread(site.running / rate, 1.6)
        if end + MIN_JOB_AGE > BEGIN:
            records = (*_records(number, submit, start, end, site.users, dice), None)
            times = (submit, start, end, end + MIN_JOB_AGE)
            changes += zip(times, [number] * 4, range(4), records, strict=True)
    heapq.heapify(changes)
    return changes


def _records(number, submit, start, end, users, dice):
    gpus = dice.choice([1, 1, 1, 2, 4]) if dice.random() < 0.05 else 0
    cpus = dice.choice([1, 1, 1, 2, 4, 4, 8, 16, 64])
    user = int((users // 10 + 1 if gpus else users) * dice.random() ** 3)
    size = Resources(cpus, cpus << 30, 1, cpus, (("a100", gpus),) if gpus else ())
    pending = Job(number, "pending", "Priority", f"user{user}", f"account{user % 40}", "cpu")
    pending = replace(pending, resources=size, restarts=0, submit_time=submit, name=f"job{number}")
    pending = replace(pending, priority=1, time_limit=_LONGEST, wait=Wait(expected_start=start))
    node = f"c{number % 300}"
    held = (Allocation(node, gpus=tuple(("a100", n) for n in range(gpus))),) if gpus else ()
    running = replace(pending, state="running", reason="", wait=None, start_time=start)
    running = replace(running, run_time=0, node_list=node, allocations=held)
    [state] = dice.choices(list(_ENDINGS), list(_ENDINGS.values()))
    ended = replace(running, state=state, end_time=end, run_time=end - start, allocations=())
    return pending, running, replace(ended, exit_code=int(state == "failed"), exit_signal=0)
