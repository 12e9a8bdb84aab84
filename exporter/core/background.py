"""Work that does not run on a scrape's own path."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class BackgroundTasks:
    """Tasks that outlive the scrape that started them. Its length counts the unfinished ones."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return sum(not task.done() for task in self._tasks)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def wait(self, deadline: float) -> None:
        """Until all have ended, or `deadline` (monotonic). Cancelling this cancels none."""
        if self:
            timeout = None if deadline == math.inf else deadline - time.monotonic()
            await asyncio.wait(self._tasks, timeout=timeout)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class SerialThread:
    """Makes calls that may never return (NFS, LDAP), one at a time.

    One that hangs takes none of the threads that build series, and does not hold up the exit.
    Cancelling `run` leaves its call running, and the next waits for it.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._last: Future[Any] | None = None

    async def run(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        def work() -> None:
            try:
                outcome.set_result(call(*arguments))
            except Exception as error:
                outcome.set_exception(error)

        async with self._lock:
            if self._last:
                with contextlib.suppress(Exception):
                    await asyncio.wrap_future(self._last)
            outcome: Future[T] = Future()
            outcome.set_running_or_notify_cancel()  # from now on it cannot be cancelled
            self._last = outcome
            threading.Thread(target=work, daemon=True).start()
            return await asyncio.wrap_future(outcome)
