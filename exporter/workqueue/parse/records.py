"""One decoded record to a manager, a worker or a factory. ValueError if it is malformed."""

import re
import sys

from exporter.core.metrics import label_text
from exporter.core.settings import Address
from exporter.workqueue.logs.model import RunningTask
from exporter.workqueue.model import Category, Factory, Manager, Numbers, Worker
from exporter.workqueue.parse import jx
from exporter.workqueue.parse.jx import Record, mend
from exporter.workqueue.settings import Selection

# The user's own tasks, out of a TaskVine manager's counts.
#
# TaskVine runs a library as a task that nobody submitted. It counts among the tasks on workers
# while it lives, and among the failed ones when it ends. `tasks_failed` also changes its meaning
# from release to release. But every submitted task is waiting, on a worker, successful, cancelled
# or failed, and neither the submitted, the waiting nor the successful tasks include a library.
#
# TaskVine also submits recovery tasks by itself, to make lost files again. It counts them among the
# submitted tasks, and from 7.16.4 also apart.


_NEEDED = ("submitted", "done", "failed", "cancelled", "waiting", "on_workers")


def separate_libraries(numbers: Numbers, category_successes: float | None) -> None:
    """Corrects the submitted, failed, unfinished and running tasks, or removes those that it
    cannot tell. Adds `attempts_of_no_task`."""
    if not all(f"tasks_{name}" in numbers for name in _NEEDED):
        numbers.pop("tasks_failed", None)
        return
    submitted, done, failed, cancelled, waiting, on_workers = (
        numbers[f"tasks_{name}"] for name in _NEEDED
    )
    retried = numbers.get("tasks_exhausted_attempts", 0)
    successful = numbers.get("tasks_successful")
    if successful is not None:
        most_given_up = done - successful + cancelled
        has_libraries = waiting + on_workers > submitted - done - cancelled + retried
    else:  # before 7.17, tasks_failed counts each task and library that ended without success
        successful = (
            max(done - max(failed - cancelled, 0), 0)
            if category_successes is None
            else category_successes
        )
        most_given_up = min(done - successful + cancelled, failed)
        has_libraries = waiting + on_workers > submitted - successful - failed
    not_successful = submitted - successful

    numbers["tasks_submitted"] = max(submitted - numbers.get("tasks_recovery", 0), 0)
    # Exact while no library is on a worker. Each one that is can hide one failure until it ends.
    numbers["tasks_failed"] = max(not_successful - waiting - on_workers - cancelled, 0)
    numbers["attempts_of_no_task"] = max(done - submitted + waiting - retried, 0)
    if has_libraries and on_workers:
        most = min(waiting + on_workers, not_successful)
        least = max(waiting, not_successful - most_given_up)
        if least >= most:
            numbers["tasks_unfinished"] = max(most, waiting)
            libraries = waiting + on_workers - numbers["tasks_unfinished"]
            if "tasks_running" in numbers:
                numbers["tasks_running"] = max(numbers["tasks_running"] - libraries, 0)
        else:
            del numbers["tasks_unfinished"]
            numbers.pop("tasks_running", None)


MANAGER_TYPES = {"wq_master": "workqueue", "vine_manager": "taskvine"}
FACTORY_TYPES = {"wq_factory": "workqueue", "vine_factory": "taskvine"}
MAX_TEXT_LENGTH = 4096
MAX_ITEMS = 10_000

_HOST = re.compile(r"[\w.:%-]{0,255}", re.ASCII)
_SIZE = re.compile(r"(~?)([0-9]{1,15}(?:\.[0-9]+)?)")
_NO_PARENT = "127.0.0.1:-1"  # work_queue_status reads it so
_LATEST_TIME = 10**11
_ALIASES = {
    "tasks_complete": "tasks_done",
    "workers": "workers_connected",
    "workers_fast_aborted": "workers_slow",
}
_CATEGORY_PARTS = {
    part: {resource: f"{part}.{resource}" for resource in jx.RESOURCES}
    for part in ("first_allocation", "max_allocation", "max_seen")
}


def manager(record: Record, read_time: float, selection: Selection) -> Manager:
    """`read_time` is the time of a direct reply, which tells none itself."""
    engine = MANAGER_TYPES[record["type"]]
    numbers = jx.read(record, jx.MANAGER)
    port = numbers.pop("port", 0)
    if not 0 < port < 65536 or port % 1:
        raise ValueError("port is missing, or is not a port number")
    heard = heard_time(record)
    rows = _items(record, "categories")
    totals = [row for row in rows if _is_old_total(row)]
    _correct(numbers, engine, is_direct=heard is None, is_old=bool(totals))
    rows = [row for row in rows if not _is_old_total(row)]
    if engine == "taskvine":
        separate_libraries(numbers, _successes(rows) if "categories" in record else None)
    project, user = text(record, "project"), text(record, "owner")
    kept = _busiest(rows, selection.max_categories) if selection.has_run(user, project) else []
    if "workers_busy" in numbers:  # a full record has this list only once a host was blocked
        blocked = record.get("workers_blocked") or record.get("workers_blacklisted")
        numbers["workers_blocked"] = len(blocked) if isinstance(blocked, list) else 0
    address = _host(record, "address")
    host = _host(record, "name") or address
    parent = text(record, "my_manager") or text(record, "my_master")
    tls = record.get("ssl")
    return Manager(
        engine=engine,
        port=int(port),
        report_time=read_time if heard is None else heard,
        start_time=_instant(numbers, "starttime"),
        exact_start_time=numbers.pop("time_when_started", None),
        numbers=numbers,
        name=sys.intern(str(Address(host, int(port)))),
        host=host,
        address=address,
        project=project,
        user=user,
        version=text(record, "version"),
        tls=tls if isinstance(tls, bool) else None,
        preferred_connection=text(record, "manager_preferred_connection"),
        parent=None if parent in ("", _NO_PARENT) else parent,
        slurm_job_id=text(record, "slurm_job_id"),
        working_dir=text(record, "working_dir"),
        categories=tuple(_category(row, engine) for row in kept),
        omitted_categories=len(rows) - len(kept),
    )


def worker(record: Record) -> Worker | None:
    """None for a foreman, whose figures are those of the workers behind it."""
    if record.get("os") == "foreman":
        return None
    numbers = jx.read(record, jx.WORKER)
    address = text(record, "address_port") or text(record, "addrport")
    if not address:
        raise ValueError("a worker has no address")
    return Worker(text(record, "hostname"), numbers, f"{address} {numbers.pop('start_time', '')}")


def foreman(record: Record) -> Worker:
    """As its parent lists it. The port there is not the one on which it listens."""
    address = text(record, "address_port").rpartition(":")[0].strip("[]")
    return Worker(address, jx.read(record, jx.WORKER))


def running_task(record: Record, now: float) -> tuple[str, RunningTask] | None:
    """With its category. None for a library, or a task that does not run. No command is kept."""
    if record.get("state") != "RUNNING" or "provides_library" in record:
        return None
    numbers = jx.read(record, jx.TASK)
    if not (numbers.get("time_when_commit_end") and "current_time" in numbers):
        raise ValueError("a running task has no times")
    age = max(
        numbers["current_time"] - numbers["time_when_commit_end"], 0
    )  # by the manager's clock
    task_id = int(numbers.get("task_id", numbers.get("taskid", 0)))
    task = RunningTask(task_id, label_text(text(record, "host")), now - age)
    return text(record, "category") or "default", task


def factory(record: Record, read_time: float) -> Factory:
    numbers = jx.read(record, jx.FACTORY)
    port = int(numbers.pop("port", 0))
    served = _items(record, "managers")
    if "managers" in record:
        numbers["managers"] = len(served)
    return Factory(
        engine=FACTORY_TYPES[record["type"]],
        key=str(Address(_host(record, "name") or _host(record, "address"), port)),
        name=text(record, "factory_name"),
        project=text(record, "project_regex"),
        user=text(record, "owner"),
        version=text(record, "version"),
        served_projects=tuple(text(each, "project") for each in served),
        report_time=heard_time(record) or read_time,
        numbers=numbers,
    )


def heard_time(record: Record) -> float | None:
    """When a catalog last heard of the record. A manager's own reply has no such time."""
    return _instant(jx.read(record, jx.HEARD), "lastheardfrom")


def text(record: Record, name: str) -> str:
    value = record.get(name)
    if value is None:
        return ""
    if type(value) not in (str, int):
        raise ValueError(f"{name} is not text")
    # Interned: most text repeats from record to record, and from reading to reading.
    return sys.intern(mend(str(value))[:MAX_TEXT_LENGTH])


def _instant(numbers: Numbers, name: str) -> float | None:
    if numbers.get(name, 0) > _LATEST_TIME:
        raise ValueError(f"{name} is not a time in seconds")
    return numbers.pop(name, None)


def _host(record: Record, name: str) -> str:
    if not _HOST.fullmatch(host := text(record, name).strip()):
        raise ValueError(f"{name} is not a host's name or address")
    return host


def _items(record: Record, name: str) -> list[Record]:
    items = record.get(name, [])
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"{name} is not a list of records")
    if len(items) > MAX_ITEMS:
        raise ValueError(f"{name} has more than the limit of {MAX_ITEMS} items")
    return items


def _is_old_total(row: Record) -> bool:
    """Builds of 2021 add a row that sums the others."""
    return row.get("category") == "whole queue" and "first_allocation" not in row


def _successes(rows: list[Record]) -> float:
    return sum(jx.read(row, jx.DONE).get("tasks_done", 0) for row in rows)


def _busiest(rows: list[Record], cap: int | None) -> list[Record]:
    """One category for each label. Those with unfinished tasks go first."""
    by_label: dict[str, Record] = {}
    for row in sorted(rows, key=lambda row: text(row, "category")):
        by_label.setdefault(label_text(text(row, "category")), row)
    return sorted(by_label.values(), key=_is_idle)[:cap]


def _is_idle(row: Record) -> bool:
    return not any(jx.read(row, jx.UNFINISHED).values())


def _correct(numbers: Numbers, engine: str, *, is_direct: bool, is_old: bool) -> None:
    """Folds aliases in, and removes or mends the figures that managers get wrong."""
    for alias, name in _ALIASES.items():
        if alias in numbers:
            numbers.setdefault(name, numbers.pop(alias))
    wrong: list[str] = []
    if numbers.get("tasks_done") == 0:
        wrong += jx.CAPACITIES  # placeholders until a task has been timed
    if is_old:
        wrong.append("tasks_total_gpus")
    if engine == "workqueue":
        wrong.append("workers_init")  # never counted
    elif is_direct and numbers.get("workers_init"):
        numbers["workers_init"] -= 1  # the connection that asked
    for name in wrong:
        numbers.pop(name, None)
    if "tasks_waiting" in numbers and "tasks_on_workers" in numbers:
        numbers["tasks_unfinished"] = numbers["tasks_waiting"] + numbers["tasks_on_workers"]


def _category(row: Record, engine: str) -> Category:
    numbers = jx.read(row, jx.CATEGORY)
    if engine == "taskvine":
        numbers.pop("tasks_on_workers", None)  # lags one change behind
    if "tasks_successful" in numbers:  # TaskVine 7.17 counts failed attempts as done too
        numbers["tasks_done"] = numbers["tasks_successful"]
    if "first_allocation" not in row:  # builds without it count each task at the wrong step
        numbers.pop("first_allocation_count", None)
        numbers.pop("max_allocation_count", None)
    for resource, (factor, _) in jx.ALLOCATION.items():
        size = row.get(f"max_{resource}")
        if isinstance(size, str) and (found := _SIZE.fullmatch(size)):
            name = f"max_seen.{resource}" if found[1] else f"max_{resource}"
            numbers[name] = float(found[2]) * factor
    for part, names in _CATEGORY_PARTS.items():
        if isinstance(sizes := row.get(part), dict):
            for resource, value in jx.read(sizes, jx.ALLOCATION).items():
                numbers[names[resource]] = value
    return Category(text(row, "category"), numbers)
