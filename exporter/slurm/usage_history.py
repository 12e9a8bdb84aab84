"""Turns the samples of one run's steps into the usage of the run."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from exporter.slurm.model import Usage
from exporter.slurm.parse.sstat import Step

# sstat gives whole seconds of CPU time, so a shorter window would be more than 7% off.
SHORTEST_WINDOW = 15
_COUNTERS = ("cpu_seconds", "disk_read_bytes", "disk_written_bytes")
_PEAKS = ("task_memory_peak_bytes", "task_virtual_memory_peak_bytes")


class UsageHistory:
    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._steps: dict[str, Step] = {}
        self._doubt = 0.0
        self._step_counters: dict[tuple[str, str], float] = {}  # the highest of each live step
        self._of_ended_steps = dict.fromkeys(_COUNTERS, 0.0)

    def add(self, rows: Sequence[Step], time: float, took: float) -> None:
        """Every running step, sampled at some moment in the `took` seconds before `time`."""
        steps = {step.name: step for step in rows if step.usage != Usage()}
        if not steps:
            return
        usages = [step.usage for step in steps.values()]
        busiest = max(usages, key=lambda usage: usage.cpu_seconds or 0)
        peaks = {name: _largest(name, filter(None, [*usages, self.usage])) for name in _PEAKS}
        usage = Usage(
            time=time - took / 2,
            memory_bytes=_total(usage.memory_bytes for usage in usages),
            cpu_frequency_hertz=busiest.cpu_frequency_hertz,
            busy_gpus=_total(usage.busy_gpus for usage in usages),
            gpu_memory_bytes=_total(usage.gpu_memory_bytes for usage in usages),
            **peaks,
            **self._count(steps),
        )
        self.usage = replace(usage, cpu_cores=self._cores(steps, time - took / 2, took / 2))
        self._steps, self._doubt = steps, took / 2

    def _count(self, steps: dict[str, Step]) -> dict[str, float | None]:
        for key in [key for key in self._step_counters if key[0] not in steps]:
            self._of_ended_steps[key[1]] += self._step_counters.pop(key)
        totals: dict[str, float | None] = {}
        for counter in _COUNTERS:
            for name, step in steps.items():
                if (value := getattr(step.usage, counter)) is not None:
                    highest = self._step_counters.get((name, counter), 0)
                    self._step_counters[name, counter] = max(highest, value)
            live = [value for key, value in self._step_counters.items() if key[1] == counter]
            ended = self._of_ended_steps[counter]
            totals[counter] = ended + sum(live) if live or ended else None
        return totals

    def _cores(self, steps: dict[str, Step], time: float, doubt: float) -> float | None:
        """Work done by steps or tasks that came or went is unseen, and would read as idleness."""
        window = time - self.usage.time if self.usage and self.usage.time else 0
        if window < max(SHORTEST_WINDOW - 1, 10 * (doubt + self._doubt)):
            return None
        if _tasks(steps) != _tasks(self._steps):
            return None
        pairs = [(self._steps[n].usage.cpu_seconds, s.usage.cpu_seconds) for n, s in steps.items()]
        gains = [now - then for then, now in pairs if then is not None and now is not None]
        return round(sum(gains) / window, 3) if gains and min(gains) >= 0 else None


def _tasks(steps: dict[str, Step]) -> dict[str, int | None]:
    return {name: step.tasks for name, step in steps.items()}


def _total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _largest(name: str, usages: Iterable[Usage]) -> float | None:
    return max(filter(None, (getattr(usage, name) for usage in usages)), default=None)
