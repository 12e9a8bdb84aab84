"""The last accounted run of each job that the controller still lists."""

import itertools
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from exporter.slurm.history.runs import Accounted
from exporter.slurm.model import Job

FAILED_STEPS = 5


class LastRuns:
    """Gives the series of an ended or requeued job their figures from accounting."""

    def __init__(self) -> None:
        self._listed: dict[int, Job] = {}  # only those that can have had a run
        self._runs: dict[int, Accounted] = {}
        self._lacking: dict[int, Job] = {}
        self._snapshot: Mapping[int, Accounted] | None = None

    def see(self, added: Iterable[Job], removed: Iterable[Job]) -> None:
        """Takes the changes of a listing."""
        went = [job.id for job in removed if self._listed.pop(job.id, None)]
        self._listed.update({job.id: job for job in added if job.start_time or job.restarts})
        for job_id in went:
            if job_id not in self._listed:
                self._lacking.pop(job_id, None)
                if self._runs.pop(job_id, None):
                    self._snapshot = None

    def follow(self, came: Iterable[Job]) -> None:
        """These listed jobs are new, or in a new state."""
        for job in came:
            if job.id in self._runs:
                self._snapshot = None
            elif job.restarts or (job.end_time and job.start_time):
                self._lacking[job.id] = job

    def add(self, run: Accounted, listed_until: int) -> None:
        """A run that ended after the newest listing is kept, since the next may have its job."""
        job, known = run.job, self._runs.get(run.job.id)
        is_wanted = job.id in self._listed or (job.end_time or 0) >= listed_until
        if is_wanted and (not known or (known.job.submit_time or 0) <= (job.submit_time or 0)):
            failed = (step for step in run.steps if step.state != "completed")
            self._runs[job.id] = replace(run, steps=tuple(itertools.islice(failed, FAILED_STEPS)))
            self._lacking.pop(job.id, None)
            self._snapshot = None

    def take_lacking(self, limit: int) -> list[Job]:
        """Listed jobs that have a finished run of which nothing is known. Each is given once."""
        return [self._lacking.pop(each) for each in list(itertools.islice(self._lacking, limit))]

    def forget_unlisted(self) -> None:
        self._runs = {each: run for each, run in self._runs.items() if each in self._listed}

    def snapshot(self) -> Mapping[int, Accounted]:
        """The same object until something changes."""
        if self._snapshot is None:
            self._snapshot = {
                each: run
                for each, run in self._runs.items()
                if each in self._listed and _is_run_of(run.job, self._listed[each])
            }
        return self._snapshot


def _is_run_of(run: Job, listed: Job) -> bool:
    """Job ids are used again."""
    was_requeued = bool(listed.restarts) and run.user == listed.user
    return was_requeued or run.submit_time == listed.submit_time
