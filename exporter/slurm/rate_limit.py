"""Keeps the exporter within a quarter of its account's rate limit in slurmctld (`rl_enable`)."""

import math
import time

from exporter.slurm.config import RateLimit

SHARE = 0.25  # the user's own commands need the rest
READINGS_SHARE = 0.75  # of our share; background calls get what the readings leave


class RateShare:
    """A token bucket like slurmctld's own, a quarter of its size. Without a limit it allows all.

    Readings are never refused, but `shortest_interval` spaces them. `requests_a_scrape` is what a
    scrape that reads everything asks of slurmctld.
    """

    def __init__(self, requests_a_scrape: int) -> None:
        self.limit: RateLimit | None = None
        self._requests_a_scrape = requests_a_scrape
        self._owed = 0.0
        self._counted = time.monotonic()

    def shortest_interval(self) -> float:
        if not self.limit:
            return 0
        return self._requests_a_scrape / (self.limit.per_second * SHARE * READINGS_SHARE)

    def spend(self, requests: int) -> None:
        self._refill()
        self._owed += requests

    def try_spend(self, requests: int) -> bool:
        """For calls that can wait."""
        self._refill()
        most = self.limit.burst * SHARE if self.limit else math.inf
        if requests and self._owed and self._owed + requests > most:
            return False
        self._owed += requests
        return True

    def _refill(self) -> None:
        now = time.monotonic()
        if self.limit:
            self._owed = max(0, self._owed - (now - self._counted) * self.limit.per_second * SHARE)
        else:
            self._owed = min(self._owed, self._requests_a_scrape)  # until the limit is first read
        self._counted = now
