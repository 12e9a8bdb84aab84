"""All that is known about one manager's run."""

from collections.abc import Sequence
from typing import NamedTuple

from exporter.slurm.model import Job
from exporter.workqueue.logs.model import Attempts, Tasks
from exporter.workqueue.model import Factory, Manager

# Slurm's reasons for a job that starts by itself, once it is its turn.
_IN_TURN = frozenset(
    {"", "None", "Priority", "Resources", "BeginTime", "Prolog", "Cleaning", "Licenses"}
    | {"JobArrayTaskLimit", "SchedDefer", "Reservation", "WaitingForScheduling"}
)


class Mark(NamedTuple):
    """A run's totals at one time, for runs whose log does not tell them."""

    time: float
    finished: float
    submitted: float
    lost: float = 0  # attempts that were sent and never came back
    on_workers: float = 0
    only_category: str | None = None  # the one that has all unfinished tasks, if there is one


class WorkerJobs(NamedTuple):
    """The Slurm jobs that serve a manager, or may serve it."""

    waiting: Sequence[Job] = ()
    running: Sequence[Job] = ()
    ended: Sequence[Job] = ()  # the newest last; Slurm may have forgotten them


class Evidence(NamedTuple):
    """`now` is the time up to which the manager's figures hold."""

    manager: Manager
    now: float
    factories: Sequence[Factory] = ()  # those that serve it, or did
    jobs: WorkerJobs = WorkerJobs()  # empty where Slurm is not read, or is private
    marks: Sequence[Mark] = ()  # the oldest first
    earlier_attempts: Sequence[Attempts] = ()  # as its log had them up to 15 minutes ago

    @property
    def tasks(self) -> Tasks | None:
        return self.manager.log.tasks if self.manager.log else None

    def number(self, name: str) -> float:
        """One of the manager's figures, or 0 if it is unknown."""
        return self.manager.numbers.get(name, 0)


def waits_its_turn(job: Job) -> bool:
    return job.reason in _IN_TURN
