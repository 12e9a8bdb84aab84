"""Counts the runs of worker jobs as they end."""

import threading
from collections.abc import Sequence

from msgspec.structs import replace

from exporter.core.metrics import Labels, Samples
from exporter.core.sums import Series, Sums
from exporter.pilots.metrics import ENDED
from exporter.pilots.survey import Survey
from exporter.pilots.workers import Pilot, labels_of
from exporter.slurm.collectors.endings import MAX_LABEL_SETS, STATES
from exporter.slurm.config import SlurmConfig
from exporter.slurm.ledger import Ledger
from exporter.slurm.model import Accounted, Job


class PilotEndings:
    """A tally with a ledger of its own, which sees only the jobs that may be workers."""

    def __init__(self, began: float, hold: float) -> None:
        self._ledger, self._sums, self._lock = Ledger(began, self), Sums(hold), threading.Lock()
        self._labels: dict[int, Labels] = {}  # by job, or by array

    def update(self, found: Survey, pilots: Sequence[Pilot], site: SlurmConfig) -> Samples:
        jobs = [*(job for job, _ in found.named), *found.unsure]
        with self._lock:
            # A factory's job stays a worker when the factory goes, and for one listing after it.
            self._labels |= {_key(pilot[0]): labels_of(pilot) for pilot in pilots}
            queue = replace(found.queue, jobs=jobs, clocks=None)
            samples = self._ledger.update(queue, replace(site, has_accounting=False))
            listed = set(map(_key, jobs))
            self._labels = {key: labels for key, labels in self._labels.items() if key in listed}
        return samples

    def meet(self, jobs: Sequence[Job], has_accounting: bool) -> None:
        for labels in set(self._labels.values()):
            self._group(labels)

    def started(self, job: Job) -> None:
        """Starts are not counted."""

    def ended(self, job: Job, state: str, runs: int) -> None:
        if known := self._labels.get(_key(job)):
            labels, sums = self._group(known)
            sums[ENDED, (*labels, state if state in STATES else "unknown")] += runs

    def accounted(self, run: Accounted) -> None:
        """Accounting does not know which jobs were workers."""

    def build(self) -> Samples:
        return self._sums.build()

    def _group(self, labels: Labels) -> tuple[Labels, dict[Series, float]]:
        if labels not in self._sums and len(self._sums) >= MAX_LABEL_SETS:
            labels = (labels[0], "")
        return labels, self._sums.group(labels, ((ENDED, (*labels, state)) for state in STATES))


def _key(job: Job) -> int:
    return job.array_job_id or job.id
