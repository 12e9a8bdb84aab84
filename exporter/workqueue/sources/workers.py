"""Sums a manager's workers by host."""

from collections import Counter, defaultdict

from exporter.core.metrics import label_text
from exporter.workqueue.model import RunKey, Worker
from exporter.workqueue.parse.numbers import WORKER_COUNTERS

MAX_REMEMBERED_HOSTS = 10_000


class HostLedger:
    """A worker counts from its connection on. A host's counters keep those of workers that left."""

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
