"""What logs say about runs. Times are epoch seconds; unknown text is empty.

No record changes once it is made. A task is what the application submitted, and an attempt is one
run of it on a worker. Libraries are never counted as tasks. A host is an IP address, because logs
hold no host names.
"""

from collections import Counter
from typing import Literal, NamedTuple

from msgspec import Struct

SUCCESS = "success"  # exit code 0
NONZERO_EXIT = "nonzero_exit"  # any other result is the engine's own word, in lower case
APP_FAILED = "app_failed"  # a Parsl app raised an exception
DEPENDENCY_FAILED = "dependency_failed"  # a Parsl app never ran, because one that it needs failed
CANCELLED = "cancelled"  # by the application, so it is no failure
RELEASED = "explicit"  # why a worker left: the manager let it go, as it does at its end
KILL_CODES = (9, 15, 128 + 9, 128 + 15)
KILL_SECONDS = 10  # a batch system signals the tasks of a worker at most this long before it ends
RUN_TIME_BOUNDS = (1, 10, 60, 300, 1800, 3600, 14400, 86400)

Outcome = Literal["completed", "failed", "aborted"]


class Attempts(Struct, frozen=True, gc=False):
    """The attempts of one category that ended in the same way on one host, since the start."""

    category: str
    host: str
    result: str
    exit_code: int | None  # for `nonzero_exit` and a missing output, or the number of a `signal`
    count: int
    last_time: float
    is_killed: bool = False  # together with their worker, which is no fault of the host


class FailedTasks(Struct, frozen=True, gc=False):
    """The tasks of one category that the application received with the same bad result."""

    category: str
    host: str  # empty if they ended in the queue
    result: str
    exit_code: int | None  # as in `Attempts`
    count: int
    task_ids: tuple[int, ...]  # the first few


class Request(Struct, frozen=True, gc=False):
    """The tasks of one category that ask for the same resources. Those are in base units."""

    category: str
    needs: dict[str, float]
    waiting: int
    since: float  # when one last started, or when they began to wait
    given: dict[str, float]  # to the last one that started
    has_room: bool = False  # the worker of that one has as much free again


class HandedBack(Struct, frozen=True, gc=False):
    """An unfinished task that workers gave back without a result, although they stayed."""

    task_id: int
    category: str
    host: str  # the last
    count: int
    first_time: float


class ExceededLimit(Struct, frozen=True, gc=False):
    """The attempts that were stopped at one limit. Figures are the last one's, in base units."""

    resource: str  # such as memory, disk, cores or wall_time; "unknown" if the log does not say
    count: int
    last_time: float
    limit: float | None = None
    measured: float | None = None


class RunningTask(Struct, frozen=True, gc=False):
    task_id: int
    host: str
    start_time: float


class CategoryLog(Struct, frozen=True, gc=False):
    name: str
    waiting: int = 0
    running: int = 0
    uncollected: int = 0  # they have ended on a worker, and the application does not have them yet
    results: dict[str, int] = {}  # each task once, as the application received it
    # Under Parsl, `results` counts futures, and this also counts the tries that Parsl repeated.
    results_of_tries: dict[str, int] | None = None
    limits: tuple[ExceededLimit, ...] = ()
    oldest_running: tuple[RunningTask, ...] = ()  # at most 10, the oldest first
    # Of the last 200 successes, the newest last. Like an age, each counts from the dispatch.
    recent_run_seconds: tuple[float, ...] = ()
    last_success_time: float | None = None
    # Successes up to each of RUN_TIME_BOUNDS, and then all.
    run_time_counts: tuple[int, ...] = (0,) * (len(RUN_TIME_BOUNDS) + 1)
    run_seconds: float = 0  # of all successes
    # False if a run time is that from dispatch to result, since the log had no measured one.
    is_measured: bool = True
    redone: int = (
        0  # TaskVine's recovery tasks that have ended; they are in no other count of tasks
    )
    lost_attempts: int = 0  # their worker left, so they had to start again
    lost_seconds: float = 0


class LostAttempt(Struct, frozen=True, gc=False):
    task_id: int
    category: str
    seconds: float


class Connection(Struct, frozen=True, gc=False):
    """One worker's time with the manager."""

    host: str
    start_time: float | None  # None if the log begins later
    succeeded: int = 0
    failed: int = 0
    end_time: float | None = None
    reason: str = ""  # failure, idle_out, explicit, fast_abort, xfer_errors or unknown
    lost: tuple[LostAttempt, ...] = ()
    # A batch system signals a job's tasks too. These of `failed` ended by SIGTERM or SIGKILL in
    # the last seconds of the worker, and went to the application as results.
    killed: int = 0
    kill_times: tuple[float, ...] = ()  # while it is connected: of those that may yet prove so
    provides: dict[str, float] = {}  # cores, memory and disk; a log does not tell GPUs
    is_idle: bool = True  # no task or library is on it


class Libraries(Struct, frozen=True, gc=False):
    """TaskVine's library instances. `failed` ones exited while their worker stayed."""

    sent: int = 0
    started: int = 0
    running: int = 0
    failed: int = 0
    recent_failure_times: tuple[float, ...] = ()  # the last 100


class Progress(Struct, frozen=True, gc=False):
    """Totals since the start, as they stood at `time`."""

    time: float
    finished: int  # tasks with any result, or a workflow's completed rules
    submitted: int  # tasks, or all of a workflow's rules


class HostAttempts(NamedTuple):
    host: str
    succeeded: int
    failed: int
    killed: int  # together with their workers


class Tasks(Struct, frozen=True, gc=False, eq=False):
    """What only a transactions log tells."""

    categories: tuple[CategoryLog, ...] = ()
    attempts: tuple[Attempts, ...] = ()
    failures: tuple[FailedTasks, ...] = ()
    requests: tuple[Request, ...] = ()
    handed_back: tuple[HandedBack, ...] = ()  # at most 10, the most often first
    idle_since: float | None = None  # set while tasks wait, and none is on a worker
    workers: tuple[Connection, ...] = ()  # those that are connected
    departures: tuple[Connection, ...] = ()  # the last 200, the newest last
    departure_counts: dict[str, int] = {}  # by reason, since the start
    libraries: Libraries = Libraries()
    # The last 360 steps of 10 seconds in which a task finished, the newest last.
    progress: tuple[Progress, ...] = ()
    numbers: dict[str, float] = {}  # those of `RunLog.numbers` that are exact as of the last line
    # Tasks that turned up without a line for their submission; None once all such are counted.
    unannounced: int | None = 0
    # False if the log lacks its beginning. Counts are then too low, and `waiting` means nothing.
    is_whole: bool = True

    def by_host(self, now: float | None) -> list[HostAttempts]:
        """The most failures first. An attempt that was killed counts once it is known why."""
        succeeded = Counter({worker.host: 0 for worker in self.workers})
        failed, killed = Counter[str](), Counter[str]()
        for each in self.attempts:
            counts = succeeded if each.result == SUCCESS else killed if each.is_killed else failed
            counts[each.host] += each.count
        if now:
            for worker in self.workers:
                failed[worker.host] -= sum(t > now - KILL_SECONDS for t in worker.kill_times)
        hosts = sorted({*succeeded, *failed, *killed}, key=lambda host: (-failed[host], host))
        return [HostAttempts(h, succeeded[h], failed[h], killed[h]) for h in hosts]


class App(Struct, frozen=True, gc=False):
    """The calls of one Parsl app. Each has one future."""

    name: str
    unfinished: int = 0
    results: dict[str, int] = {}  # futures: SUCCESS, APP_FAILED or DEPENDENCY_FAILED
    exceptions: dict[str, int] = {}  # the futures of APP_FAILED, by the type of their exception
    retried: dict[str, int] = {}  # tries that failed and were repeated, likewise
    memoized: int = 0  # the successes that came from Parsl's cache
    task_ids: dict[str, tuple[int, ...]] = {}  # the first few for each of `exceptions`
    tracebacks: dict[str, str] = {}  # private: the end of the first one's, for some of them


class Block(Struct, frozen=True, gc=False):
    """A job that Parsl's provider started for workers. It need not be a job of Slurm."""

    name: str  # such as parsl.htex.block-0; Slurm's job has a dot and a time after that
    job_id: str
    submit_time: float


class Need(Struct, frozen=True, gc=False):
    """An executor of Parsl has tasks for its workers."""

    since: float
    blocks: Literal["running", "pending", "none"]  # Parsl asks Slurm only once a minute
    blocks_since: float


class Parsl(Struct, frozen=True, gc=False):
    """What only `parsl.log` tells."""

    apps: tuple[App, ...] = ()
    blocks: tuple[Block, ...] = ()  # the last 1000, the newest last
    # Private: the folders in which its executors' managers write logs, and when each was started.
    manager_folders: tuple[tuple[str, float], ...] = ()
    host: str = ""  # on which the application runs
    in_need: dict[str, Need] = {}  # private: by executor
    unserved: Need | None = None  # the first of those to which no worker has ever connected


class RunLog(Struct, frozen=True, gc=False):
    """One manager's run, from its transactions log, its performance log, or both.

    A run of Parsl whose executors have no such manager has the engine `parsl`.
    """

    engine: str
    start_time: float  # of the first line
    last_time: float  # of the last line
    numbers: dict[str, float]  # as in `Manager.numbers`
    tasks: Tasks | None = None  # None with a performance log alone
    first_numbers: dict[str, float] = {}  # the first row of a performance log
    last_numbers: dict[str, float] = {}  # and its last, whose figures are all of one moment
    end_time: float | None = None  # set once the run has finished, or its process has gone
    has_died: bool = False  # its process has gone, and its log does not say that it ended
    is_alive: bool = False  # its process was found on this host; False proves nothing
    reporting: bool = True  # False once it has ended, or is silent where it should write
    read_time: float | None = None  # when the log was last looked at, while it is reporting
    user: str = ""  # the file's owner
    pid: int | None = None
    ports: frozenset[int] = frozenset()  # that its process listens on, where that is known
    version: str = ""
    path: str = ""  # private: only ever matched against, never published
    # From its last line to the file's last change, which nobody can set. A copy's is longer.
    write_delay: float = 0
    parsl: Parsl | None = None  # with it, a success among `Tasks.attempts` may have raised


class Rule(Struct, frozen=True, gc=False):
    """A rule of a Makeflow that runs or has failed."""

    number: int
    job_id: str  # in the batch system; with Work Queue and TaskVine it is the task's id
    time: float  # of its submission, or of its failure
    output: str = ""  # private: the name of a file that it makes


class Workflow(Struct, frozen=True, gc=False):
    """One run of Makeflow, from its log, its catalog record, or both."""

    name: str  # the `workflow` label
    start_time: float
    report_time: float  # of the log's last line, or of the catalog's record
    rules: dict[str, int]  # waiting, running, completed, failed, aborted; empty until one starts
    project: str = ""
    user: str = ""
    batch_system: str = ""  # only the catalog tells it
    manager: str = ""  # the name of the manager that runs its rules, if that is established
    outcome: Outcome | None = None  # set once it has finished
    reporting: bool = True  # False once it has finished, or its record is stale
    # Only the log tells the rest.
    is_alive: bool = False  # as in `RunLog`
    has_died: bool = False  # likewise
    may_be_dead: bool = False  # only a quiet log says that it goes on
    pid: int | None = None  # while it is alive
    last_progress_time: float | None = None  # when a rule last started or ended
    progress: tuple[Progress, ...] = ()  # as in `Tasks`
    recent_run_seconds: tuple[float, ...] = ()  # from submission, of the last 200 completed rules
    running_rules: tuple[Rule, ...] = ()  # the oldest 100
    failed_rules: tuple[Rule, ...] = ()  # the first 100
    path: str = ""  # private


class Logs(Struct, frozen=True):
    """What one `--workqueue.log` holds."""

    runs: list[RunLog]
    workflows: list[Workflow]
    # No longer shown, but a run's performance log, given apart, must leave with it.
    expired: list[RunLog] = []
