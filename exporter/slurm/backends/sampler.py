"""Runs sstat in the background: one job a call, in turns, within a budget."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from exporter.core.background import Tasks
from exporter.core.errors import SourceError
from exporter.core.source import Reading, Sources
from exporter.slurm.backends.commands import Commands
from exporter.slurm.budget import Budget
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import Job, Usage
from exporter.slurm.parse import sstat
from exporter.slurm.selection import largest_first
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.usage_history import SHORTEST_WINDOW, UsageHistory

OLDEST_SAMPLE = 1800
FORGOTTEN_AFTER = 3600
CALL_TIMEOUT = 20
SILENT_NODE_PAUSE = 120
WORK_AFTER_SCRAPE = 60
NEWCOMER_HEAD_START = 300
UNPACED_BACKLOG = 20
LARGE_CPUS = 64

_Run = tuple[int, int | None]


@dataclass
class _Followed:
    history: UsageHistory = field(default_factory=UsageHistory)
    asked: float = 0  # monotonic
    needs_pair: bool = False  # cores take two samples, so the second should not wait a whole turn


class Sampler:
    def __init__(self, commands: Commands, sources: Sources, settings: SlurmSettings) -> None:
        self.source = sources.add("sstat", self._health)
        self.work = Tasks()  # each takes jobs in turn
        self._commands = commands
        self._budget = Budget(settings.usage_jobs_per_minute)
        self._most_workers = settings.usage_parallel_calls
        self._slots = asyncio.Semaphore(settings.usage_parallel_calls)
        self._followed: dict[_Run, _Followed] = {}
        self._turns: list[Job] = []  # the next one last
        self._calling = Tasks()
        self._calls: dict[_Run, asyncio.Task[None]] = {}
        self._busy_nodes: set[str] = set()
        self._silent_until: dict[str, float] = {}
        self._began: float | None = None
        self._work_until = self._next_call = 0.0
        self._is_paced = False
        self._fault: str | None = None

    def may_read(self, job: Job, site: SlurmConfig) -> bool:
        is_allowed = site.is_slurm_user or job.user == site.account
        return is_allowed and site.gathers_usage and job.state == "running"

    def samples(self, jobs: Iterable[Job]) -> dict[int, Usage]:
        oldest = time.time() - OLDEST_SAMPLE
        return {
            job.id: usage
            for job in jobs
            if (followed := self._followed.get((job.id, job.start_time)))
            and (usage := followed.history.usage)
            and (usage.time or 0) > oldest
        }

    def order(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs that are due, the most urgent last. A large or GPU job's wait counts double."""
        now, clock = time.monotonic(), time.time()
        self._began = began = self._began or clock
        urgency = []
        for job in sorted(jobs, key=largest_first, reverse=True):
            followed = self._followed.get((job.id, job.start_time))
            if followed is None:
                waited = clock - max(began, job.start_time or 0) + NEWCOMER_HEAD_START
            elif (waited := now - followed.asked) < SHORTEST_WINDOW:
                continue
            elif followed.needs_pair:
                waited += FORGOTTEN_AFTER
            is_large = job.resources.gpus or (job.resources.cpus or 0) >= LARGE_CPUS
            urgency.append((waited * (2 if is_large else 1), job))
        return [job for _, job in sorted(urgency, key=lambda each: each[0])]

    def follow(self, turns: list[Job], *, paced: bool) -> None:
        """Samples the result of `order`. A long backlog is spread over the minute if `paced`."""
        self._turns, self._work_until = turns, time.monotonic() + WORK_AFTER_SCRAPE
        self._is_paced = paced and len(turns) > UNPACED_BACKLOG
        for _ in range(min(len(turns), self._most_workers) - len(self.work)):
            self.work.start(self._take_turns())

    def sample(self, job: Job) -> asyncio.Task[None] | None:
        """The call that samples the job; None if its sample is fresh or the budget is spent."""
        run, now = (job.id, job.start_time), time.monotonic()
        is_due = run not in self._followed or now - self._followed[run].asked >= SHORTEST_WINDOW
        if run not in self._calls and is_due and self._budget.take():
            self._forget_old(now)
            followed = self._followed[run] = self._followed.pop(run, _Followed())
            followed.asked = now
            self._calls[run] = self._calling.start(self._call(job, followed))
            self._calls[run].add_done_callback(lambda _: self._calls.pop(run))
        return self._calls.get(run)

    async def close(self) -> None:
        await self.work.close()
        await self._calling.close()

    async def _take_turns(self) -> None:
        while time.monotonic() < self._work_until:
            if self._is_paced:
                now = time.monotonic()
                self._next_call = max(now, self._next_call) + 60 / self._budget.per_minute
                await asyncio.sleep(self._next_call - now)
            if not (job := self._next_turn()):
                return
            if call := self.sample(job):
                self._busy_nodes.add(job.node_list)
                await asyncio.wait([call])
                self._busy_nodes.discard(job.node_list)

    def _next_turn(self) -> Job | None:
        """One call to a node at a time, so that a dead one holds up one worker, once."""
        now = time.monotonic()
        for place in reversed(range(len(self._turns))):
            nodes = self._turns[place].node_list
            if self._silent_until.get(nodes, 0) > now:
                del self._turns[place]
            elif nodes not in self._busy_nodes:
                return self._turns.pop(place)
        return None

    async def _call(self, job: Job, followed: _Followed) -> None:
        options = ["--allsteps", "--parsable2", "--noheader", "--noconvert"]
        command = ["sstat", *options, f"--format={sstat.FORMAT}", f"--jobs={job.id}"]
        async with self._slots:
            started = time.monotonic()
            try:
                async with asyncio.timeout(CALL_TIMEOUT):
                    output = await self._commands.run(*command)
                # The id of an array's last task, or of a leading component, brings its kin too.
                steps = [step for step in sstat.parse(output.text) if step.job_id == job.id]
                self._fault = sstat.failure(output.stderr)
            except (SourceError, OSError, ValueError) as error:
                self._fault = str(error) or f"sstat: no answer within {CALL_TIMEOUT}s"
        now = time.monotonic()
        was_second, followed.needs_pair = followed.needs_pair, False
        if not self._fault:
            followed.history.add(steps, time.time(), now - started)
            usage = followed.history.usage
            followed.needs_pair = bool(usage and usage.cpu_cores is None and not was_second)
        elif now - started > 1:
            self._silent_until[job.node_list] = now + SILENT_NODE_PAUSE

    def _forget_old(self, now: float) -> None:
        """`_followed` is in the order of asking."""
        while self._followed:
            run, followed = next(iter(self._followed.items()))
            if followed.asked > now - FORGOTTEN_AFTER:
                break
            del self._followed[run]
        self._silent_until = {nodes: t for nodes, t in self._silent_until.items() if t > now}

    async def _health(self) -> Reading[None]:
        """Down only while calls fail and none has lately succeeded: a dead node is no failure."""
        oldest = time.time() - OLDEST_SAMPLE
        usages = (followed.history.usage for followed in reversed(self._followed.values()))
        if self._fault and not any(usage and (usage.time or 0) > oldest for usage in usages):
            raise SourceError(self._fault)
        return Reading(None)
