"""A manager that the exporter queries itself: one query at a time, however long it takes."""

import asyncio
import concurrent.futures
import contextlib
import functools
import math
import ssl
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from exporter.core.errors import SettingsError, SourceError
from exporter.core.metrics import label_text
from exporter.core.scrape import Scrape
from exporter.core.source import DEFAULT_INTERVAL, Policy, Reading, Sources
from exporter.workqueue.model import SILENCE_SECONDS, Contact, Manager, RunKey, State, Worker
from exporter.workqueue.parse.numbers import WORKER_COUNTERS
from exporter.workqueue.parse.replies import (
    parse_foremen,
    parse_manager,
    parse_oldest_tasks,
    parse_workers,
)
from exporter.workqueue.settings import ManagerSettings, WorkQueueSettings
from exporter.workqueue.sources.connection import Line, PasswordError, QueryError

PAUSE_FACTOR = 50
LONGEST_PAUSE = 60.0
PATIENCE = 3.0  # a scrape waits this long for a query; after that the manager is busy
PAUSE_AFTER_HARM = 300.0
MAX_PASSWORD_BYTES = 1024
MAX_REMEMBERED_HOSTS = 10_000

_SHORT_WAIT, _LONG_WAIT = 0.1, 1.0


class _Harm(NamedTuple):
    error: QueryError
    password: bytes | None
    until: float


def interval(waited: float, took: float) -> float:
    """From one reading's start to the next. An answer `took` longer if earlier readings gave up."""
    return max(DEFAULT_INTERVAL, waited + min(PAUSE_FACTOR * took, LONGEST_PAUSE))


class HostLedger:
    """Sums a manager's workers by host. A host's counters keep those of workers that left."""

    def __init__(self) -> None:
        self._run: RunKey | None = None
        self._connected: dict[str, Worker] = {}
        self._left: dict[str, Counter[str]] = {}

    def sum_by_host(self, run: RunKey, workers: list[Worker]) -> tuple[Worker, ...]:
        if run != self._run:
            self._run, self._connected, self._left = run, {}, {}
        before, self._connected = self._connected, {each.connection: each for each in workers}
        for connection, worker in before.items():
            if connection not in self._connected:
                host = label_text(worker.host)
                totals = self._left[host] = self._left.pop(host, Counter())
                totals.update({k: v for k, v in worker.numbers.items() if k in WORKER_COUNTERS})
        for host in list(self._left)[:-MAX_REMEMBERED_HOSTS]:
            del self._left[host]
        hosts: dict[str, Counter[str]] = defaultdict(Counter)
        for worker in self._connected.values():
            hosts[label_text(worker.host)].update({**worker.numbers, "workers": 1})
        for host, totals in hosts.items():
            totals.update(self._left.get(host, {}))
        return tuple(Worker(host, dict(hosts[host])) for host in sorted(hosts))


class DirectManager:
    """Giving up a reading, at --refresh.timeout, leaves its query waiting for the next one.

    After a refusal that the manager notices, it is left alone until its password file changes, or
    for 5 minutes. One that a catalog has `listed` is not asked again during that run.
    """

    def __init__(
        self,
        settings: ManagerSettings,
        sources: Sources,
        limits: WorkQueueSettings,
        *,
        listed: Manager | None = None,
    ) -> None:
        self.settings, self.listed = settings, listed
        self.name = listed.name if listed else str(settings.address)
        self.last: Manager | None = None
        self.source = sources.add(
            f"manager:{settings.address}",
            self._read,
            Policy(
                pace=lambda waited: interval(waited, self._duration), wait_until=self._wait_until
            ),
        )
        is_tls = settings.tls or settings.ca_file
        self._line = Line(settings.address, _tls_context(settings.ca_file) if is_tls else None)
        self._ledger = HostLedger() if limits.max_worker_hosts else None
        self._most_listed = limits.max_listed_tasks
        self._query: concurrent.futures.Future[Reading[Manager]] | None = None
        self._answered = asyncio.Event()
        self._outcome: State = "unreachable"
        self._asked = self._duration = 0.0
        self._harm: _Harm | None = None
        self._last_password: bytes | None = None
        try:
            self._password()
        except SourceError as error:
            raise SettingsError(str(error)) from None

    async def contact(self, scrape: Scrape) -> Contact:
        """Reads the manager if it is due. One that is away does not hold up every scrape."""
        reading = await scrape.read(self.source)
        state = self._outcome
        # A query that has only just begun, perhaps for another scrape, says nothing yet.
        allowed = min(_LONG_WAIT, max(scrape.deadline - self._asked, _SHORT_WAIT))
        if self._is_waiting and time.monotonic() - self._asked >= allowed:
            state = "busy" if self._line.is_connected else "unreachable"
        last = reading or self.last
        return Contact(self.name, self.settings.address, state, last, reading is not None)

    def last_contact(self) -> Contact:
        """What other scrapes have learnt. Nothing is asked."""
        last = self.last
        is_served = bool(
            last and self.source.reading and last.report_time > time.time() - SILENCE_SECONDS
        )
        return Contact(self.name, self.settings.address, self._outcome, last, is_served, True)

    def close(self) -> None:
        self._line.hang_up()

    @property
    def _is_waiting(self) -> bool:
        return self._query is not None and not self._query.done()

    def _wait_until(self) -> float:
        return (self._asked if self._is_waiting else self.source.started) + PATIENCE

    async def _read(self) -> Reading[Manager]:
        is_stale = time.monotonic() > self._asked + self._duration + LONGEST_PAUSE
        if self._query is None or (self._query.done() and is_stale):
            self._query = self._start()
        await self._answered.wait()
        query, self._query = self._query, None
        return query.result()

    def _start(self) -> concurrent.futures.Future[Reading[Manager]]:
        loop, answered = asyncio.get_running_loop(), asyncio.Event()

        def tell() -> None:
            answered.set()
            if self._query is query and not self.source.busy:
                self.source.expire()  # the reading was given up, and its back-off can end

        def work() -> None:
            self._work(query)
            with contextlib.suppress(RuntimeError):  # the exporter has stopped
                loop.call_soon_threadsafe(tell)

        query: concurrent.futures.Future[Reading[Manager]] = concurrent.futures.Future()
        self._answered, self._asked = answered, time.monotonic()
        threading.Thread(target=work, daemon=True).start()
        return query

    def _work(self, query: concurrent.futures.Future[Reading[Manager]]) -> None:
        try:
            reading = self._exchange()
        except Exception as error:
            self._duration = time.monotonic() - self._asked
            self._outcome = error.state if isinstance(error, QueryError) else "refusing"
            if isinstance(error, QueryError) and error.is_costly:
                pause = math.inf if self.listed else PAUSE_AFTER_HARM
                self._harm = _Harm(error, self._last_password, time.monotonic() + pause)
            query.set_exception(error)
        else:
            self._duration = time.monotonic() - self._asked
            self._outcome, self.last = "answering", reading.value
            query.set_result(reading)

    def _exchange(self) -> Reading[Manager]:
        password = self._last_password = self._password()
        if (harm := self._harm) and harm.password == password and time.monotonic() < harm.until:
            raise QueryError(harm.error.state, *harm.error.args)
        try:
            reply = self._line.ask("resources_status", password)
        except QueryError as error:
            is_prompt = time.monotonic() - self._asked < _LONG_WAIT
            if error.state != "refusing" or is_prompt or isinstance(error, PasswordError):
                raise
            # A manager that ends also hangs up on those who wait. Asking again tells which it is.
            reply = self._line.ask("resources_status", password)
        manager = replace(
            parse_manager(reply, time.time()),
            name=self.name,
            host=self.settings.address.host,
            address=self._line.peer,
            parent="" if self.settings.foreman else None,
        )
        workers = self._with_workers(manager, password)
        tasks = self._with_tasks(workers.value, password)
        return Reading(tasks.value, workers.skipped + tasks.skipped)

    def _with_tasks(self, manager: Manager, password: bytes | None) -> Reading[Manager]:
        """The list holds the manager up for about 30 ms for each 1,000 tasks.

        A manager that was slow to answer is seldom in `wait`, and would delay the reading again.
        """
        on_workers, waiting = manager.figures.tasks_on_workers, manager.figures.tasks_waiting
        is_small = on_workers and waiting is not None and on_workers + waiting <= self._most_listed
        if not (is_small and time.monotonic() - self._asked < PATIENCE):
            return Reading(manager)
        try:
            oldest = parse_oldest_tasks(self._line.ask("task_status", password), time.time())
        except SourceError:
            return Reading(manager, skipped=1)
        return Reading(replace(manager, oldest_tasks=oldest.value), oldest.skipped)

    def _with_workers(self, manager: Manager, password: bytes | None) -> Reading[Manager]:
        if not self._ledger:
            return Reading(manager)
        try:
            has_workers = manager.figures.workers_connected
            reply = self._line.ask("worker_status", password) if has_workers else "[]"
            workers, foremen = parse_workers(reply), parse_foremen(reply)
        except SourceError:
            return Reading(manager, skipped=1)
        hosts = self._ledger.sum_by_host(manager.key, workers.value)
        return Reading(replace(manager, worker_hosts=hosts, foremen=foremen), workers.skipped)

    def _password(self) -> bytes | None:
        if not (path := self.settings.password_file):
            return None
        try:
            with path.open("rb") as file:
                password = file.read(MAX_PASSWORD_BYTES + 1)
        except OSError as error:
            raise SourceError(f"cannot read the password in {path}: {error.strerror}") from None
        if not 0 < len(password) <= MAX_PASSWORD_BYTES:
            raise SourceError(f"{path} must hold a password of 1 to {MAX_PASSWORD_BYTES} bytes")
        return password


@functools.cache
def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Managers make up their certificates unless given one, so workers check none either."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not ca_file:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise SettingsError(f"cannot read certificates from {ca_file}: {error.strerror}") from None
    return context
