import asyncio
import subprocess
import sys
import threading

import pytest

from exporter.core.background import SerialThread


def test_a_hung_call_is_not_joined_by_more_and_the_lane_recovers():
    release, calls = threading.Event(), []

    def hang(number):
        calls.append(number)
        release.wait(60)
        return number

    async def run():
        thread = SerialThread()
        for number in range(5):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(thread.run(hang, number), 0.02)
        release.set()
        assert await thread.run(hang, 5) == 5
        with pytest.raises(ValueError, match="invalid literal"):
            await thread.run(int, "x")
        assert await thread.run(int, "7") == 7

    asyncio.run(run())
    assert calls == [0, 5]


def test_a_hung_call_does_not_hold_up_the_exit():
    script = """
import asyncio, contextlib, threading
from exporter.core.background import SerialThread
with contextlib.suppress(TimeoutError):
    asyncio.run(asyncio.wait_for(SerialThread().run(threading.Event().wait), 0.05))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
