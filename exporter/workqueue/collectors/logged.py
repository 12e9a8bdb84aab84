"""The series that only logs can give: results, limits, run times, lost work and libraries."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from exporter.core.metrics import Labels, Samples, Table
from exporter.core.shares import share_out
from exporter.workqueue.collectors.manager import LABELS, labels_of
from exporter.workqueue.logs.model import (
    NONZERO_EXIT,
    RUN_TIME_BOUNDS,
    App,
    CategoryLog,
    Tasks,
)
from exporter.workqueue.logs.parsl import ENGINE as PARSL
from exporter.workqueue.model import ManagerRun
from exporter.workqueue.settings import WorkQueueSettings

_run = Table("workqueue", LABELS)
END = _run.gauge(
    "workqueue_end_time_seconds",
    "When the manager ended, or when the exporter found that its process had gone (log: MANAGER "
    "END).",
)
DEPARTURES = _run.counter(
    "workqueue_worker_departures_total",
    "Workers that left the manager, by reason. failure is a broken connection, such as at a job's "
    "time limit, and explicit means that the manager released the worker (log: DISCONNECTION).",
    "reason",
)
LIBRARIES_RUNNING = _run.gauge(
    "workqueue_libraries_running", "TaskVine library instances that are on workers (log: LIBRARY)."
)
LIBRARIES_SENT = _run.counter(
    "workqueue_libraries_sent_total",
    "TaskVine library instances that were sent to workers (log: LIBRARY).",
)
LIBRARIES_FAILED = _run.counter(
    "workqueue_libraries_failed_total",
    "TaskVine library instances that exited while their worker stayed (log: LIBRARY).",
)
HOST_RESULTS = _run.counter(
    "workqueue_worker_task_results_total",
    "Task attempts by the worker's IP address. success is exit code 0, killed is an attempt that "
    "was killed together with its worker, and anything else is "
    "failure. Under Parsl, exit code 0 is returned, because the app may have raised an exception. "
    "The hosts with the most failures get series first (log: RETRIEVED).",
    "host outcome",
)

_category = Table("workqueue", f"{LABELS} category")
RESULTS = _category.counter(
    "workqueue_task_results_total",
    "Finished tasks, by result. Each counts once, when the application receives it. success is "
    "exit code 0, nonzero_exit is any other code, and other results are the engine's words in "
    "lower case (log: DONE). Under Parsl, success is an app that returned a result, app_failed is "
    "each try that raised an exception, and dependency_failed is an app that never ran "
    "(parsl.log).",
    "result",
)
APP_RETRIES = _category.counter(
    "workqueue_app_retries_total",
    "Tries of a Parsl app that failed, and that Parsl repeated (parsl.log).",
)
APP_FAILURES = _category.counter(
    "workqueue_app_failures_total",
    "Parsl apps whose future holds an exception that they raised, by its type (parsl.log).",
    "exception",
)
LIMITS_EXCEEDED = _category.counter(
    "workqueue_task_limits_exceeded_total",
    "Task attempts that were stopped because they exceeded a limit of this resource (log: "
    "RETRIEVED).",
    "resource",
)
RUN_TIME = _category.histogram(
    "workqueue_task_run_seconds",
    "How long successful task attempts ran on their workers. Work Queue logs that only with "
    "resource monitoring; without it, this is the time from dispatch to result (log: wall_time).",
)
OLDEST = _category.gauge(
    "workqueue_oldest_task_seconds",
    "How long the oldest running task of the category has run (log: RUNNING; or task_status).",
)
LOST_ATTEMPTS = _category.counter(
    "workqueue_task_lost_attempts_total",
    "Task attempts that had to start again because their worker left (log: DISCONNECTION).",
)
LOST_SECONDS = _category.counter(
    "workqueue_task_lost_seconds_total",
    "Wall time that was lost because workers left while tasks ran on them (log: DISCONNECTION).",
)
# The limit and the measured use of the last attempt that was stopped, by unit.
_LIMIT_AND_USE = {
    unit: (
        _category.gauge(
            f"workqueue_task_exceeded_limit_{unit}",
            f"The limit of {what} at which a task of the category was last stopped (log: "
            "RETRIEVED).",
            "resource",
        ),
        _category.gauge(
            f"workqueue_task_exceeded_use_{unit}",
            f"The measured {what} of the category's last task that was stopped at a limit (log: "
            "RETRIEVED).",
            "resource",
        ),
    )
    for unit, what in {"bytes": "memory or disk", "seconds": "time", "cores": "cores"}.items()
}
_UNIT_OF = {
    **dict.fromkeys(("memory", "virtual_memory", "swap_memory", "disk"), "bytes"),
    **dict.fromkeys(("wall_time", "cpu_time"), "seconds"),
    "cores": "cores",
}
_BUCKETS = (*(f"{bound}.0" for bound in RUN_TIME_BOUNDS), "+Inf")


class _Part(NamedTuple):
    """The series of one category, of one host, or of a run as a whole."""

    user: str
    rank: int
    series: int
    make: Callable[[], Samples]  # only those that fit are made, since all can be very many


def room_to_keep(managers: Sequence[ManagerRun], settings: WorkQueueSettings) -> int:
    """Of the cap on series. Else one user's ordinary series could take it all from the others."""
    if len({manager.user for manager in managers}) < 2:
        return 0
    parts, _ = _parts(managers, settings)
    return min(sum(part.series for part in parts), settings.max_series // 2)


def fill(samples: Samples, managers: Sequence[ManagerRun], settings: WorkQueueSettings) -> int:
    """Uses the room that is left of the cap on series. Returns how many records were left out."""
    for manager in managers:
        if manager.log:
            samples.set(END, labels_of(manager), manager.log.end_time)
    parts, over_caps = _parts(managers, settings)
    room = max(0, settings.max_series - samples.count)
    kept = share_out(parts, room, lambda part: part.user, cost=lambda part: part.series)
    for part in kept:
        for metric, series in part.make().items():
            samples[metric].update(series)
    return over_caps + len(parts) - len(kept)


def _parts(managers: Sequence[ManagerRun], settings: WorkQueueSettings) -> tuple[list[_Part], int]:
    """The most important first, and how many categories and hosts are past their own caps."""
    parts: list[_Part] = []
    over_caps = 0
    for manager in managers:
        if not manager.log:
            continue
        labels, tasks = labels_of(manager), manager.log.tasks
        if not tasks or manager.parent is not None:
            continue
        now = manager.log.read_time if manager.reporting else None
        hosts = tasks.by_host(now)
        categories = sorted(tasks.categories, key=lambda each: not (each.waiting or each.running))
        over_caps += max(0, len(categories) - settings.max_categories)
        over_caps += max(0, len(hosts) - settings.max_worker_hosts)
        parsl = manager.log.parsl
        apps = {app.name: app for app in parsl.apps} if parsl else {}
        of_run = partial(_of_run, labels, tasks, manager)
        parts.append(_Part(manager.user, 0, of_run().count, of_run))
        for category in categories[: settings.max_categories]:
            app, has_manager = apps.get(category.name), manager.engine != PARSL
            make = partial(_of_category, labels, category, now, app, has_manager=has_manager)
            parts.append(_Part(manager.user, 1, _most_series(category, app), make))
        for host, successes, failures, killed in hosts[: settings.max_worker_hosts]:
            counts = {"returned" if parsl else "success": successes, "failure": failures}
            counts |= {"killed": killed} if killed else {}
            outcomes = {(*labels, host, outcome): float(n) for outcome, n in counts.items()}
            make = partial(Samples, {HOST_RESULTS: outcomes})
            parts.append(_Part(manager.user, 2, len(outcomes), make))
    return sorted(parts, key=lambda part: part.rank), over_caps


def _of_run(labels: Labels, tasks: Tasks, manager: ManagerRun) -> Samples:
    samples = Samples()
    if manager.engine == PARSL:
        return samples
    for reason, count in ({"failure": 0} | tasks.departure_counts).items():
        samples.set(DEPARTURES, (*labels, reason), count)
    if manager.engine == "taskvine":
        samples.set(LIBRARIES_SENT, labels, tasks.libraries.sent)
        samples.set(LIBRARIES_FAILED, labels, tasks.libraries.failed)
        if manager.reporting and tasks.is_whole:
            samples.set(LIBRARIES_RUNNING, labels, tasks.libraries.running)
    return samples


def _results(category: CategoryLog) -> dict[str, int]:
    # Starting at 0 lets `increase` see the first failures.
    return category.results_of_tries or {NONZERO_EXIT: 0} | category.results


def _most_series(category: CategoryLog, app: App | None) -> int:
    others = 4 + bool(category.oldest_running) + (1 + len(app.exceptions) if app else 0)
    return len(_results(category)) + 3 * len(category.limits) + len(_BUCKETS) + others


def _of_category(
    run_labels: Labels,
    category: CategoryLog,
    now: float | None,
    app: App | None,
    *,
    has_manager: bool,
) -> Samples:
    samples, labels = Samples(), (*run_labels, category.name)
    for result, count in _results(category).items():
        samples.set(RESULTS, (*labels, result), count)
    if app:
        samples.set(APP_RETRIES, labels, sum(app.retried.values()))
        for exception, count in app.exceptions.items():
            samples.set(APP_FAILURES, (*labels, exception), count)
    if not has_manager:
        return samples
    for limit in category.limits:
        samples.set(LIMITS_EXCEEDED, (*labels, limit.resource), limit.count)
        if unit := _UNIT_OF.get(limit.resource):
            samples.set(_LIMIT_AND_USE[unit][0], (*labels, limit.resource), limit.limit)
            samples.set(_LIMIT_AND_USE[unit][1], (*labels, limit.resource), limit.measured)
    # The manager's log does not tell which run times are those of apps that raised an exception.
    if not category.results_of_tries or (app and not (app.exceptions or app.retried)):
        for bucket, count in zip(_BUCKETS, category.run_time_counts, strict=True):
            samples.set(RUN_TIME, (*labels, bucket), count)
        samples.set(RUN_TIME, (*labels, "count"), category.run_time_counts[-1])
        samples.set(RUN_TIME, (*labels, "sum"), category.run_seconds)
    samples.set(LOST_ATTEMPTS, labels, category.lost_attempts)
    samples.set(LOST_SECONDS, labels, category.lost_seconds)
    if now and category.oldest_running:
        samples.set(OLDEST, labels, max(0, now - category.oldest_running[0].start_time))
    return samples
