"""The signs of what makes a run slow: its transfers, its application, or half-empty workers."""

from collections.abc import Iterator

from exporter.core import words
from exporter.workqueue.causes import Sign
from exporter.workqueue.causes.tasks import FEWEST_PEERS
from exporter.workqueue.logs.model import Request, Tasks
from exporter.workqueue.model import Figures, ManagerRun

FEWEST_SECONDS = 20
MOST_OF_THE_TIME = 0.5
FEWEST_BYTES = 1 << 20  # else the time went into sending the tasks themselves
BUSY_SHARE = 0.8  # cores that work more than this do not wait for the application
TIMES_NEEDED = 4  # a task holds this many times the cores that it asks for


def transfer_bound(run: ManagerRun) -> Iterator[Sign]:
    own, total = _phases(run)
    if total < FEWEST_SECONDS or own.time_send is None or own.time_receive is None:
        return
    sending = own.time_send - (own.time_scheduling or 0)  # only TaskVine tells that part
    seconds = sending + own.time_receive
    size = sum(filter(None, (own.bytes_sent, own.bytes_received)))
    if seconds >= MOST_OF_THE_TIME * total and size >= FEWEST_BYTES:
        verb = "sending" if sending > own.time_receive else "fetching"
        yield Sign(
            f"The manager spent {words.duration(seconds)} of {words.duration(total)} on "
            f"transfers, mostly {verb} files. It moved {words.size(size)}, at "
            f"{words.size(size / seconds)} a second."
        )


def application_bound(run: ManagerRun) -> Iterator[Sign]:
    """An application may well do other work, as long as its workers have enough to do."""
    own, total = _phases(run)
    away, worked, done = own.time_application, own.time_workers_execute, own.tasks_done
    if total < FEWEST_SECONDS or not (away and done and done >= FEWEST_PEERS) or worked is None:
        return
    gone = run.tasks.departures[-1:] if run.tasks else ()
    cores = own.cores_total or sum(each.provides.get("cores", 1) for each in gone) or 1
    if away >= MOST_OF_THE_TIME * total and worked < BUSY_SHARE * cores * total:
        yield Sign(
            f"The application spent {words.duration(away)} of {words.duration(total)} outside "
            "wait, where the manager can neither send nor fetch tasks."
        )


def _phases(run: ManagerRun) -> tuple[Figures, float]:
    """The newer of its performance log's last row and its report, and the time that they cover."""

    def total(own: Figures) -> float:
        moving = own.time_send, own.time_receive, own.time_status_msgs
        rest = own.time_internal, own.time_polling, own.time_application
        return 0 if None in (*moving, *rest) else sum(filter(None, (*moving, *rest)))

    logged = Figures.of(run.log.last_numbers if run.log else {})
    newer = max(logged, run.reported.figures if run.reported else logged, key=total)
    return newer, total(newer)


def workers_underused(run: ManagerRun) -> Iterator[Sign]:
    return _oversized(run, run.tasks) if run.tasks else _one_task_each(run.figures)


def _oversized(run: ManagerRun, tasks: Tasks) -> Iterator[Sign]:
    had_queue = (run.counts.total or 0) > 2 * (run.figures.workers_joined or 0)
    wasteful = {
        each.category: each
        for each in tasks.requests
        if each.waiting or (run.has_ended and had_queue)
        if each.given.get("cores", 0) >= TIMES_NEEDED * max(each.needs.get("cores", 1), 1)
    }
    for name, request in wasteful.items():
        holds = f'Each task of category "{name}" holds {request.given["cores"]:g} cores'
        yield Sign(f"{holds}, {_why(request)}.", name)


def _why(request: Request) -> str:
    if cores := request.needs.get("cores"):
        return f"and asks for {cores:g}. Its memory or disk takes that share of a worker"
    return "because it does not say how many it needs"


def _one_task_each(own: Figures) -> Iterator[Sign]:
    workers, cores = own.workers_connected, own.cores_total
    if not (own.tasks_waiting and workers and cores and cores >= TIMES_NEEDED * workers):
        return
    declares_none = own.tasks_total_cores == own.cores_inuse == cores
    if declares_none and own.tasks_running == own.tasks_on_workers == workers:
        yield Sign(
            f"Each task holds a whole worker, of {cores / workers:.0f} cores on average, because "
            "it does not say how many it needs."
        )
