import asyncio
import time

import pytest

from exporter.core import source as refresh
from exporter.core.errors import SourceError
from exporter.core.settings import Duration
from exporter.core.source import Reading, RefreshSettings, Sources


class Scripted:
    """A source whose readings end when the test says so."""

    def __init__(self, **settings):
        self.calls = 0
        self.outcomes = asyncio.Queue()
        self.sources = Sources(RefreshSettings(**{k: Duration(v) for k, v in settings.items()}))
        self.source = self.sources.add("scripted", self._read)

    async def _read(self):
        self.calls += 1
        outcome = await self.outcomes.get()
        if isinstance(outcome, Exception):
            raise outcome
        return Reading(outcome)

    async def get(self, *outcomes, wait=5):
        for outcome in outcomes:
            self.outcomes.put_nowait(outcome)
        reading = await self.source.get(time.monotonic() + wait)
        return reading and reading.value


def test_a_late_reading_goes_on_and_the_next_scrape_uses_it():
    async def scenario():
        scripted = Scripted(min_interval=0)
        assert await scripted.get("first") == "first"
        assert await scripted.get(wait=0.01) == "first"
        assert await scripted.get("second") == "second"
        assert scripted.calls == 2

    asyncio.run(scenario())


def test_a_scrape_that_hangs_up_does_not_end_the_reading():
    async def scenario():
        scripted = Scripted()
        impatient = asyncio.create_task(scripted.get())
        await asyncio.sleep(0.01)
        impatient.cancel()
        assert (await scripted.get("whole"), scripted.calls) == ("whole", 1)

    asyncio.run(scenario())


@pytest.mark.parametrize("fault", [SourceError("refused"), KeyError("/home/secret")])
def test_an_error_takes_the_reading_away(fault):
    async def scenario():
        scripted = Scripted(min_interval=0)
        await scripted.get("first")
        assert await scripted.get(fault) is None
        assert "secret" not in scripted.source.error
        assert await scripted.get("again") == "again"
        assert (scripted.source.errors, scripted.source.error) == (1, None)

    asyncio.run(scenario())


def test_failures_back_off_to_a_minute(monkeypatch):
    class Clock:
        now = 1e9
        time = monotonic = staticmethod(lambda: Clock.now)

    monkeypatch.setattr(refresh, "time", Clock)

    async def scenario():
        scripted, waits = Scripted(), []
        for _ in range(5):
            scripted.outcomes.put_nowait(SourceError("down"))
            await scripted.source.get(Clock.now + 5)
            failed = Clock.now
            while not scripted.source.due:
                Clock.now += 1
            waits.append(Clock.now - failed)
        assert waits == [10, 20, 40, 60, 60]

    asyncio.run(scenario())
