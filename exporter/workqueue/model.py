"""Managers and their runs, workers and factories. Times are epoch seconds; unknown text is empty.

A `Manager` is one report, as a catalog lists it or a query returns it. A `ManagerRun` is all that
is known about that run, and is what series, causes and reports are made from.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from exporter.core.settings import Address
from exporter.core.thresholds import Thresholds
from exporter.workqueue.logs.model import (
    CANCELLED,
    SUCCESS,
    App,
    Attempts,
    CategoryLog,
    RunLog,
    RunningTask,
    Tasks,
    Workflow,
)

# By CCTools' field name, in seconds and bytes. A figure that is unknown or wrong has no entry.
# Parsers fill it, and tables of series publish it. Code that judges a run reads `figures`.
Numbers = dict[str, float]
RunKey = tuple[int, str, float | None]  # port, owner and start time
State = Literal["answering", "busy", "gone", "unreachable", "refusing"]

SILENCE_SECONDS = 300
REPORT_SECONDS = 60  # between a manager's reports to a catalog
LATE_SECONDS = 110
STALL_SECONDS = 80


class Figures(Struct, frozen=True, gc=False):
    """The figures of a manager, a category, a host or a factory. None is unknown, and not 0."""

    tasks_waiting: float | None
    tasks_running: float | None
    tasks_on_workers: float | None
    tasks_with_results: float | None
    tasks_unfinished: float | None  # waiting or on workers, without libraries
    tasks_left: float | None  # that the application has announced, and not yet submitted
    tasks_submitted: float | None
    tasks_dispatched: float | None
    tasks_done: float | None  # of a manager: attempts with any result; of a category: successes
    tasks_failed: float | None  # without those that only have an exit code other than 0
    tasks_cancelled: float | None
    tasks_recovery: float | None
    tasks_total_cores: float | None  # that tasks hold, or have declared while they wait
    tasks_total_memory: float | None
    tasks_total_gpus: float | None
    attempts_of_no_task: float | None  # TaskVine's attempts that failed, and ended no task
    workers_connected: float | None
    workers_total: float | None  # with those behind foremen
    workers_able: float | None
    workers_joined: float | None
    workers_removed: float | None
    workers_lost: float | None
    workers_idled_out: float | None
    workers_released: float | None
    cores_total: float | None
    cores_inuse: float | None
    cores_largest: float | None
    memory_total: float | None
    memory_largest: float | None
    gpus_total: float | None
    gpus_largest: float | None
    bytes_sent: float | None
    bytes_received: float | None
    time_send: float | None
    time_scheduling: float | None  # a part of `time_send`
    time_receive: float | None
    time_status_msgs: float | None
    time_internal: float | None
    time_polling: float | None
    time_application: float | None
    time_workers_execute: float | None
    time_workers_execute_good: float | None
    # Of a host.
    workers: float | None
    total_tasks_running: float | None
    total_tasks_complete: float | None
    # Of a factory.
    workers_needed: float | None
    workers_submitted: float | None
    workers_requested: float | None
    workers_to_connect: float | None

    @classmethod
    def of(cls, numbers: Numbers) -> "Figures":
        return cls(*map(numbers.get, cls.__struct_fields__))


class Category(Struct, frozen=True, gc=False):
    name: str
    numbers: Numbers

    @property
    def figures(self) -> Figures:
        return Figures.of(self.numbers)


class Worker(Struct, frozen=True, gc=False):
    """One connection to a manager or, once summed, all those of one host."""

    host: str
    numbers: Numbers
    connection: str = ""

    @property
    def figures(self) -> Figures:
        return Figures.of(self.numbers)


class Manager(Struct, frozen=True, eq=False, dict=True):
    """What a manager or a foreman said about itself at `report_time`."""

    engine: str
    port: int
    report_time: float
    numbers: Numbers
    name: str = ""  # the `manager` label
    host: str = ""  # as the catalog or the settings name it
    known_as: frozenset[str] = frozenset()  # its host by every source, once they are merged
    address: str = ""  # the IP address that the catalog heard it from, or that answered us
    project: str = ""
    user: str = ""
    version: str = ""
    start_time: float | None = None
    exact_start_time: float | None = None  # to the microsecond; lean records have none
    reporting: bool = True
    is_late: bool = False  # a catalog should have had its next report by now
    tls: bool | None = None
    preferred_connection: str = ""
    parent: str | None = None  # set for a foreman; empty if its manager's address is unknown
    slurm_job_id: str = ""
    working_dir: str = ""  # private: only ever matched against, never published
    categories: tuple[Category, ...] = ()
    omitted_categories: int = 0  # those that the cap kept from being read
    worker_hosts: tuple[Worker, ...] = ()
    oldest_tasks: dict[str, RunningTask] = {}  # by category, if its tasks were listed
    foremen: tuple[Worker, ...] = ()  # those that are connected to it, each by its IP address

    @cached_property
    def figures(self) -> Figures:
        return Figures.of(self.numbers)

    @property
    def key(self) -> RunKey:
        return self.port, self.user, self.start_time

    @property
    def endpoints(self) -> list[str]:
        """Its `host:port` by name and by address, in lower case."""
        return [str(Address(each.lower(), self.port)) for each in (self.host, self.address) if each]


class Factory(Struct, frozen=True, gc=False, eq=False):
    engine: str
    key: str  # its host, and the negative number that it reports as a port
    name: str
    project: str  # a regular expression
    user: str
    version: str
    served_projects: tuple[str, ...]
    report_time: float
    numbers: Numbers
    reporting: bool = True

    @property
    def figures(self) -> Figures:
        return Figures.of(self.numbers)

    @property
    def host(self) -> str:
        return self.key.rpartition(":")[0]


class BatchJob(Struct, frozen=True, gc=False):
    """A job in the batch system that runs a worker, or a rule of a Makeflow."""

    id: int
    user: str
    phase: Literal["waiting", "running", "ended", "other"]
    state: str  # the batch system's word, in lower case
    project: str = ""  # that it declares
    reason: str = ""
    waits_its_turn: bool = False  # it will start without anybody's help
    obstacle: str = ""  # sentences on why waiting does not help
    next_step: str = ""  # what helps, if waiting does not
    is_block: bool = False  # Parsl has started it, for one of its runs
    count: int = 1  # more for the waiting tasks of an array
    submit_time: float | None = None
    start_time: float | None = None
    end_time: float | None = None
    time_limit: float | None = None
    exit_code: int | None = None


class WorkerJobs(NamedTuple):
    """The batch jobs that serve a manager, or may serve it."""

    waiting: Sequence[BatchJob] = ()
    running: Sequence[BatchJob] = ()
    ended: Sequence[BatchJob] = ()  # the newest last; the batch system may have forgotten them


class RunTotals(NamedTuple):
    """How far a run had come at one time."""

    time: float
    finished: float
    submitted: float
    lost: float = 0  # attempts that were sent and never came back
    on_workers: float = 0
    only_category: str | None = None  # the one that has all unfinished tasks, if there is one
    workers: float | None = None


class Counts(NamedTuple):
    """The tasks of a run or of a category, each counted once. Under Parsl they are its apps.

    None is unknown. Without a log, `succeeded` has tasks with any exit code.
    """

    succeeded: float | None
    failed: float | None
    cancelled: float | None
    unfinished: float | None  # the next three together
    waiting: float | None
    running: float | None
    uncollected: float | None

    @property
    def ended(self) -> float | None:
        if self.succeeded is None:
            return None
        return self.succeeded + sum(filter(None, (self.failed, self.cancelled)))

    @property
    def total(self) -> float | None:
        ended = self.ended
        return None if ended is None or self.unfinished is None else ended + self.unfinished


class ManagerRun(Manager, frozen=True, eq=False, dict=True):
    """One run of a manager, from its catalog records, its answers to queries and its logs.

    The fields of `Manager` hold the newest value of each figure. A catalog's record can be a minute
    older than a log, so `reported` and `log` keep what each source saw, with its own time.
    """

    reported: Manager | None = None  # None if only a log shows the run
    log: RunLog | None = None
    # The name of a run that this log may belong to. Totals count only that one.
    may_repeat: str = ""
    # Only a quiet log says that it goes on. A manager that was killed leaves the same log.
    may_be_dead: bool = False
    is_queried: bool = False  # else its reports come from a catalog or a file
    has_gone: bool = False  # it used to answer queries, and now nothing listens

    # What surrounds the run, and its past. `Explainer` adds these for the runs that are shown.
    factories: Sequence[Factory] = ()  # those that serve it, or did
    jobs: WorkerJobs = WorkerJobs()  # empty where the batch system is not read, or is private
    history: Sequence[RunTotals] = ()  # the oldest first; only without a transactions log
    earlier_attempts: Sequence[Attempts] = ()  # as its log had them up to 15 minutes ago
    straggler_after: float = 0  # no task is a straggler before it has run this long
    stall_after: float = STALL_SECONDS  # tasks may wait this long while nothing moves
    limits: Thresholds = Thresholds()
    runs_rules: bool = False  # of a Makeflow, which submits a new task for each try
    silent_seconds: float = 0  # from its last report until it was first seen not to report

    @property
    def tasks(self) -> Tasks | None:
        """What its transactions log tells."""
        return self.log.tasks if self.log else None

    @property
    def end_time(self) -> float | None:
        """Only a log tells it: a catalog does not record that a manager has ended."""
        return self.log.end_time if self.log else None

    @property
    def has_ended(self) -> bool:
        """A manager that ends releases its workers, and then sends a last, ordinary report."""
        if self.end_time:
            return True
        if self.log and self.log.is_alive:  # if it has gone since, the next reading tells how
            return False
        if self.has_gone or self.is_queried:
            return self.has_gone
        is_quiet = self.is_late or not self.reporting
        return self.has_released_all and (self.figures.tasks_unfinished == 0 or is_quiet)

    @property
    def has_released_all(self) -> bool:
        return bool(self.figures.workers_released) and self.figures.workers_connected == 0

    @property
    def noun(self) -> str:
        """What its `counts` count."""
        return "app" if self.apps else "task"

    @property
    def apps(self) -> Sequence[App]:
        return self.log.parsl.apps if self.log and self.log.parsl else ()

    @cached_property
    def category_counts(self) -> dict[str, Counts]:
        """From its log."""
        tasks, apps = self.tasks, {app.name: app for app in self.apps}
        if not tasks:
            return {}
        return {
            each.name: _logged_counts(each, apps.get(each.name), is_whole=tasks.is_whole)
            for each in tasks.categories
            if each.name in apps or not apps  # else its tasks are those of some app
        }

    @cached_property
    def counts(self) -> Counts:
        own, rows = self.figures, self.category_counts.values()
        if rows:
            columns = zip(*rows, strict=True)
            logged = Counts(*(None if None in each else sum(each) for each in columns))
            if logged.total is not None:
                # Only a debug log tells which of the successes were recovery tasks.
                extra = 0 if self.apps else logged.total - (own.tasks_submitted or logged.total)
                return logged._replace(succeeded=max((logged.succeeded or 0) - max(extra, 0), 0))
        failed, cancelled = own.tasks_failed, own.tasks_cancelled
        if rows:  # the log lacks its beginning
            failed = max(logged.failed or 0, failed or 0)
        unfinished, waiting, running = own.tasks_unfinished, own.tasks_waiting, own.tasks_running
        succeeded = uncollected = None
        if unfinished is not None and own.tasks_submitted is not None:
            others = sum(filter(None, (unfinished, failed, cancelled)))
            succeeded = max(own.tasks_submitted - others, 0)
        if unfinished is not None and waiting is not None and running is not None:
            # Work Queue's figure is what the workers last said, so the rest may be running too.
            uncollected = min(own.tasks_with_results or 0, unfinished - waiting)
            running = unfinished - waiting - uncollected
        return Counts(succeeded, failed, cancelled, unfinished, waiting, running, uncollected)

    @property
    def now(self) -> float:
        """The time up to which its figures hold."""
        log = self.log
        return ((log.end_time or log.read_time) if log and log.tasks else None) or self.report_time

    @property
    def age(self) -> float:
        return self.now - (self.start_time or 0)

    @property
    def oldest_running(self) -> dict[str, RunningTask]:
        """The task of each category that began first, from the log or else from a query."""
        if not self.tasks:
            return self.oldest_tasks
        return {c.name: c.oldest_running[0] for c in self.tasks.categories if c.oldest_running}

    @property
    def totals(self) -> RunTotals | None:
        """None for a lean record, and where TaskVine's libraries blur the counts."""
        own = self.figures
        if (
            own.tasks_submitted is None
            or own.tasks_unfinished is None
            or own.tasks_on_workers is None
            or own.tasks_dispatched is None
            or own.tasks_done is None
            or own.tasks_cancelled is None
        ):
            return None
        lost = own.tasks_dispatched - own.tasks_done - own.tasks_cancelled - own.tasks_on_workers
        active = [
            each.name
            for each in self.categories
            if (figures := each.figures).tasks_waiting or figures.tasks_running
        ]
        return RunTotals(
            self.report_time,
            finished=max(own.tasks_submitted - own.tasks_unfinished, 0),
            submitted=own.tasks_submitted,
            lost=max(lost, 0),
            on_workers=own.tasks_on_workers,
            only_category=active[0] if len(active) == 1 else None,
            workers=own.workers_connected,
        )


def _logged_counts(log: CategoryLog, app: App | None, *, is_whole: bool) -> Counts:
    succeeded, cancelled = log.results.get(SUCCESS, 0), log.results.get(CANCELLED, 0)
    ended = succeeded, sum(log.results.values()) - succeeded - cancelled, cancelled
    if not is_whole:
        return Counts(*ended, app.unfinished if app else None, None, None, None)
    if not app:
        unfinished = log.waiting + log.running + log.uncollected
        return Counts(*ended, unfinished, log.waiting, log.running, log.uncollected)
    # An app that waits for another has not reached the manager yet.
    running = min(log.running, app.unfinished)
    uncollected = min(log.uncollected, app.unfinished - running)
    waiting = app.unfinished - running - uncollected
    return Counts(*ended, app.unfinished, waiting, running, uncollected)


class Listing(Struct, frozen=True, eq=False):
    """What one catalog reply or saved file holds."""

    managers: list[Manager]
    factories: list[Factory]
    makeflow_users: frozenset[str]
    omitted: int = 0  # records that a catalog's reply had no room for
    cut_users: frozenset[str] = frozenset()  # their owners
    workflows: list[Workflow] = []


class Contact(Struct, frozen=True, gc=False):
    """How a manager that we query stands. `last` is its last answer, however old."""

    name: str
    address: Address
    state: State
    last: Manager | None
    is_served: bool  # whether `last` is still a reading of its source
    is_elsewhere: bool = False  # it is served at /probe, and was not asked for this scrape


class Roster(Struct, frozen=True, eq=False):
    """All that the sources show, each manager and factory once, before any filter."""

    managers: list[ManagerRun]
    factories: list[Factory]
    makeflow_users: frozenset[str]
    contacts: list[Contact]
    listings_up: bool
    omitted: int = 0
    cut_users: frozenset[str] = frozenset()
    workflows: list[Workflow] = []
