"""Makes the recorded cluster seem at work, since rates and reports need counters that grow.

The recorded jobs stay as they are. Those that run get a made-up usage, and hold their resources
as time passes. In each round, a copy of every job that has started runs and ends. One more job
waits for GPUs, since none of the recorded ones is eligible to start.
"""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from exporter.core.inputs import SERVING, Input, Providers, Scrape, constant, derived, step
from exporter.slurm.accounting import Accounted, Amounts, RunPart, size_of
from exporter.slurm.cluster import Requests, Statistics
from exporter.slurm.collectors import hours
from exporter.slurm.inputs import LISTING, NODES, STATISTIC_RECORDS, STATISTICS, WHOLE_CLUSTER
from exporter.slurm.ledger.history import HISTORY, LEDGER, History
from exporter.slurm.ledger.ledger import Ledger
from exporter.slurm.ledger.state_file import Position
from exporter.slurm.ledger.tally import CounterLimits, Tally
from exporter.slurm.ledger.wiring import MakeTally
from exporter.slurm.model import ENDED_STATES, Job, Queue, Resources, Usage, timed

ROUND = 10  # seconds
_SHARES_USED = (0.55, 0.95, 0.8, 0.05)  # by job id
_WAITS = (5, 40, 200, 1500, 9000)
_WATTS_A_NODE = 900
_RECORDED_SPAN = 10  # the seconds in which slurmctld serves its recorded requests once more

_RECORDED_LISTING: Input[Queue] = Input()
_AGE: Input[int] = Input()


def providers(recorded: Providers, tallies: Iterable[MakeTally]) -> Providers:
    activity = _Activity([make(CounterLimits(hold=0, groups=1000)) for make in tallies])
    return {
        _RECORDED_LISTING: recorded[LISTING],
        LISTING: derived(_livelier, _RECORDED_LISTING),
        STATISTICS: derived(_with_more_requests, STATISTIC_RECORDS, _AGE, also=[WHOLE_CLUSTER]),
        _AGE: activity.age,
        HISTORY: step(activity.advance, also=[SERVING]),
        LEDGER: constant(activity.ledger),
    }


class _Activity:
    """Tells the ledger's tallies what has happened since the last scrape."""

    def __init__(self, tallies: list[Tally]) -> None:
        self._kinds, self._began = list(map(type, tallies)), time.monotonic()
        self._told_until = -ROUND  # the first scrape has every series
        self.ledger = Ledger(Position.at(time.time()), tallies)

    async def age(self, scrape: Scrape) -> int:
        return int(time.monotonic() - self._began)

    async def advance(self, scrape: Scrape) -> History | None:
        queue, now = await scrape.get(LISTING), await self.age(scrape)
        if queue is None:
            return None
        since, self._told_until = self._told_until, now
        if hours.AccountedUsage in self._kinds and (nodes := await scrape.get(NODES)):
            self.ledger.use(
                hours.AccountedUsage, lambda tally: tally.nodes_passed(nodes, since, now)
            )
        for kind in self._kinds:
            self.ledger.use(kind, lambda tally: _tell(tally, queue.placed, since, now))
        return History(queue.time, {})


def _tell(tally: Tally, jobs: list[Job], since: int, until: int) -> None:
    rounds = min(until // ROUND - since // ROUND, 10)
    for job in jobs:
        size = size_of(job.resources)
        is_at_work = job.usage is not None and job.usage.cpu_cores is not None
        if is_at_work:
            tally.held(job, Amounts(*(amount * (until - since) for amount in size)))
        for _ in range(rounds):
            tally.started(replace(job, eligible_time=1, start_time=1 + _WAITS[job.id % 5]))
            tally.ended(job, job.state if job.state in ENDED_STATES else "completed", 1)
            if is_at_work:
                tally.measured(_one_round_of(job, size))


def _one_round_of(job: Job, size: Amounts) -> Accounted:
    usage = _usage(job)
    return Accounted(
        timed(replace(job, run_time=ROUND, time_limit=2 * ROUND)),
        parts=(RunPart(0, ROUND, ROUND, size),),
        cpu_seconds=ROUND * (usage.cpu_cores or 0),
        memory_peak_bytes=int(usage.memory_bytes or 0),
        busy_gpus=usage.busy_gpus,
        energy_joules=ROUND * _WATTS_A_NODE * (job.resources.nodes or 1),
    )


def _usage(job: Job) -> Usage:
    share, size = _SHARES_USED[job.id % 4], size_of(job.resources)
    return Usage(
        cpu_cores=share * size.cpus,
        memory_bytes=round(0.7 * share * size.memory_bytes),
        task_memory_peak_bytes=round(0.8 * share * size.memory_bytes),
        busy_gpus=share * size.gpus if size.gpus else None,
    )


def _livelier(queue: Queue) -> Queue:
    jobs = [
        replace(job, usage=_usage(job)) if job.state == "running" and not job.usage else job
        for job in queue.jobs
    ]
    submitted = int(queue.time) - 1500
    waiting = Job(
        20,
        "pending",
        reason="Resources",
        user="user5",
        account="account5",
        partition="gpu",
        resources=Resources(cpus=8, memory_bytes=64 << 30, nodes=1, gpus=(("a100", 4),)),
        name="train",
        priority=1,
        time_limit=7200,
        submit_time=submitted,
        eligible_time=submitted,
    )
    return replace(queue, jobs=[*jobs, waiting])


def _with_more_requests(statistics: Statistics, age: int) -> Statistics:
    def grown(requests: list[Requests]) -> list[Requests]:
        factor = 1 + age / _RECORDED_SPAN
        return [
            replace(
                each, count=int(each.count * factor), microseconds=int(each.microseconds * factor)
            )
            for each in requests
        ]

    return replace(statistics, by_type=grown(statistics.by_type), by_user=grown(statistics.by_user))
