"""A clock for the ledger that does not jump when the host's clock is set."""

import logging
import threading
import time

log = logging.getLogger(__name__)

TOLERANCE = 5  # seconds by which two clocks may differ and still count as one


class SteadyClock:
    """Epoch seconds that follow the host's clock, but not its steps.

    A step does not tell whether the host's clock was wrong before it or is wrong now. So this clock
    goes on evenly, until the host's comes back or the times of new jobs show that Slurm agrees with
    the host. Threads may share it.
    """

    def __init__(self) -> None:
        self.steps = 0  # how many the host's clock has made
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._host_epoch = time.time() - self._started  # the host's time at monotonic 0
        self._lead = self._earlier_lead = 0.0  # of the host's clock over this one

    def now(self) -> float:
        with self._lock:
            return self._read_host() - self._lead

    @property
    def uptime(self) -> float:
        return time.monotonic() - self._started

    def at(self, host_time: float) -> float:
        """This clock's time for a recent time of the host's, which may be from before a step."""
        now = self.now()
        times = (host_time - self._lead, host_time - self._earlier_lead)
        return min(times, key=lambda each: abs(each - now))

    def go_back(self, seconds: float) -> None:
        """For a clock that is known to be so far ahead of slurmctld's."""
        with self._lock:
            self._lead, self._earlier_lead = self._lead + seconds, self._earlier_lead + seconds
            lead = self._lead
        if lead <= TOLERANCE:  # it had kept its own time, and now agrees with the host too
            return
        log.warning(
            "this host's clock is %d seconds ahead of slurmctld's. The counters of jobs and "
            "nodes follow slurmctld. Synchronise the two, for example with NTP",
            round(lead),
        )

    def catch_up(self, seconds: float) -> None:
        """For a clock that is known to be so far behind slurmctld's. It never passes the host's."""
        with self._lock:
            step = max(0, min(seconds, self._lead))
            self._lead, self._earlier_lead = self._lead - step, self._earlier_lead - step

    def follow_slurm(self, event: float, since: float, until: float) -> float:
        """Takes the host's last step if Slurm has. Gives the seconds by which this clock moved.

        `event` is Slurm's time of something that happened from `since` to `until` on this clock.
        """
        with self._lock:
            step = self._lead
            fits = since - TOLERANCE <= event <= until + TOLERANCE
            if fits or abs(event - until - step) >= abs(event - until):
                return 0
            self._lead, self._earlier_lead = 0, self._earlier_lead - step
        log.info("Slurm agrees with this host's clock, so the counters now follow it")
        return step

    def _read_host(self) -> float:
        before, host_time, after = time.monotonic(), time.time(), time.monotonic()
        if after - before > 1:  # the process was stopped between the readings
            return self._host_epoch + after
        step, self._host_epoch = host_time - after - self._host_epoch, host_time - after
        if abs(step) > TOLERANCE:
            self.steps += 1
            self._earlier_lead, self._lead = self._lead, self._lead + step
            if abs(self._lead) <= TOLERANCE:
                self._lead = 0
            else:
                log.warning(
                    "this host's clock was set %s by %d seconds. The counters of jobs keep their "
                    "own time until Slurm agrees with the host",
                    *("forward" if step > 0 else "back", round(abs(step))),
                )
        return host_time
