"""How the process of any command is set up, runs its event loop, and ends."""

import asyncio
import ctypes
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Coroutine
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

_M_ARENA_MAX = -8  # from glibc's malloc.h
_COLLECT_SECONDS = 60
_CANCEL_SECONDS = 5
_EXIT_SECONDS = 0.5


class OutputError(Exception):
    """Standard output cannot be written. The message is the system's reason."""


class ClosedPipeError(OutputError):
    """The reader has had enough, as `head` does. That needs no message."""


def tune_interpreter() -> None:
    # A reading makes records by the ten thousand, none in a cycle. Collecting less often saves
    # 12% of a first scrape's CPU time at 50,000 jobs. Old objects are left to a timer in `run`.
    gc.set_threshold(50_000)
    # glibc gives each thread a heap, and each keeps the most it ever held. With one heap, the peak
    # at 50,000 jobs is 112 MB and not 133. Other C libraries lack the call or ignore the option.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def guard_output() -> None:
    """From now on a failed write to standard output raises OutputError, whoever writes."""
    if sys.stdout is None:  # started with `>&-`: let every write fail
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w", closefd=False)  # noqa: SIM115
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_Output(os.dup(sys.stdout.fileno()), "w", closefd=False)),
        sys.stdout.encoding,
        sys.stdout.errors,
    )


class _Output(io.FileIO):
    _has_failed = False

    def write(self, data: Any) -> int:
        if self._has_failed:  # Python flushes again at the exit, and would complain again
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self._has_failed = True
            kind = ClosedPipeError if isinstance(error, BrokenPipeError) else OutputError
            raise kind(error.strerror) from None


def run(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but it does not wait for threads.

    SIGINT, SIGTERM and SIGHUP cancel the work, so that no Slurm command is left behind, and then
    raise SystemExit. The work may set handlers of its own.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    received: list[int] = []

    def interrupt(number: int) -> None:
        if not received:  # a second cancellation would cut the clean-up short
            task.cancel()
        received.append(number)

    def collect_garbage() -> None:
        gc.collect()
        loop.call_later(_COLLECT_SECONDS, collect_garbage)

    loop.call_later(_COLLECT_SECONDS, collect_garbage)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(number, interrupt, number)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        sys.exit(128 + received[0])
    finally:
        if others := asyncio.all_tasks(loop):
            for other in others:
                other.cancel()
            loop.run_until_complete(asyncio.wait(others, timeout=_CANCEL_SECONDS))
        loop.close()


def leave(status: int) -> NoReturn:
    """Exits soon. Python alone would wait for each thread that still builds or encodes series."""
    last_resort = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    last_resort.daemon = True
    last_resort.start()
    sys.exit(status)
