"""Feeds the ledger from sacct, in bounded windows that overlap."""

import asyncio
import itertools
import time
from collections.abc import Sequence

from exporter.core.source import Policy, Reading, Sources, usual_pace
from exporter.slurm.backends.base import Backend
from exporter.slurm.ledger import Ledger
from exporter.slurm.model import Accounted, Job

INTERVAL = 60
WINDOW = 3600
WINDOWS_A_READING = 6
LONGEST_GAP = 86400
JOBS_A_CALL = 1000
JOBS_A_WINDOW = 20_000
_ENDINGS = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RV,TO"


class Accounting:
    def __init__(
        self, backend: Backend, sources: Sources, ledger: Ledger, user: str | None
    ) -> None:
        self._backend, self._ledger, self._user = backend, ledger, user
        policy = Policy(pace=lambda took: max(INTERVAL, usual_pace(took)))
        self.source = sources.add("sacct", self._read, policy)

    async def _read(self) -> Reading[float]:
        """Gives the time up to which the ledger now knows."""
        now = int(time.time())
        start = max(int(self._ledger.accounting_from), now - LONGEST_GAP)
        skipped = 0
        for begin in range(min(start, now - 1), now, WINDOW)[:WINDOWS_A_READING]:
            end = min(begin + WINDOW, now)
            ended = await self._ask(begin, end, "--allocations", f"--state={_ENDINGS}")
            wanted = await asyncio.to_thread(self._ledger.account, ended.value, end)
            skipped += ended.skipped
            await self._measure(wanted[:JOBS_A_WINDOW], now)
        return Reading(self._ledger.accounted_until, skipped)

    async def _measure(self, jobs: Sequence[Job], now: int) -> None:
        """sacct lists only steps in its window, so this one reaches back to each run's start."""
        remaining = iter(jobs)
        while batch := list(itertools.islice(remaining, JOBS_A_CALL)):
            earliest = min(job.start_time or now for job in batch)
            ids = ",".join({str(job.id) for job in batch})
            runs = await self._ask(earliest - 1, now + 1, f"--jobs={ids}")
            await asyncio.to_thread(self._ledger.measure, runs.value, batch, now)

    async def _ask(self, begin: int, end: int, *filters: str) -> Reading[list[Accounted]]:
        return await self._backend.ended_runs(begin, end, self._user, *filters)
