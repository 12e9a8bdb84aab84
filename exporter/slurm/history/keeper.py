"""Decides when the ledger's position is stored."""

import asyncio
import contextlib
import time

from exporter.core.background import Lane, Tasks
from exporter.core.scrape import Scrape
from exporter.slurm.history.ledger import Ledger
from exporter.slurm.history.state_file import StateFile

SENDING_SECONDS = 0.5
LONGEST_DELAY = 5.0
LAST_SAVE_TIMEOUT = 5.0


class Keeper:
    """Saves just after each scrape that changed the ledger, and at the end.

    The position takes built series for served. If it were stored before they are sent, a crash
    would lose their runs.
    """

    def __init__(self, ledger: Ledger, file: StateFile) -> None:
        self._ledger, self._file = ledger, file
        self._tasks, self._lane = Tasks(), Lane()
        self._open_scrapes = 0
        self._is_saving = False
        self._saved_revision, self._saved_at = ledger.revision, time.monotonic()

    def follow(self, scrape: Scrape) -> None:
        self._open_scrapes += 1
        self._tasks.start(self._save_after(scrape))

    async def close(self) -> None:
        await self._tasks.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._lane.run(self._save), LAST_SAVE_TIMEOUT)
            self._file.close()

    async def _save_after(self, scrape: Scrape) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(scrape.answered.wait(), scrape.deadline - time.monotonic())
        await asyncio.sleep(SENDING_SECONDS)
        self._open_scrapes -= 1
        is_overdue = time.monotonic() > self._saved_at + LONGEST_DELAY
        if not self._is_saving and (is_overdue or not self._open_scrapes):
            self._is_saving = True
            await self._lane.run(self._save)

    def _save(self) -> None:
        try:
            if (revision := self._ledger.revision) != self._saved_revision:
                self._file.save(self._ledger.position())
            self._saved_revision, self._saved_at = revision, time.monotonic()
        finally:
            self._is_saving = False
