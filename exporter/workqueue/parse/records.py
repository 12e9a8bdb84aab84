"""One decoded record to a manager, a worker or a factory. ValueError if it is malformed."""

import re
import sys

from exporter.core.metrics import label_text
from exporter.settings.values import Address
from exporter.workqueue.logs.model import RunningTask
from exporter.workqueue.model import Category, Factory, Manager, Numbers, Worker
from exporter.workqueue.parse import numbers as fields
from exporter.workqueue.parse.jx import Record, mend
from exporter.workqueue.parse.vine_tasks import separate_libraries
from exporter.workqueue.selection import Selection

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
    part: {resource: f"{part}.{resource}" for resource in fields.RESOURCES}
    for part in ("first_allocation", "max_allocation", "max_seen")
}


def manager(record: Record, read_time: float, selection: Selection) -> Manager:
    """`read_time` is the time of a direct reply, which tells none itself."""
    engine = MANAGER_TYPES[record["type"]]
    numbers = fields.read(record, fields.MANAGER)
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
    numbers = fields.read(record, fields.WORKER)
    address = text(record, "address_port") or text(record, "addrport")
    if not address:
        raise ValueError("a worker has no address")
    return Worker(text(record, "hostname"), numbers, f"{address} {numbers.pop('start_time', '')}")


def foreman(record: Record) -> Worker:
    """As its parent lists it. The port there is not the one on which it listens."""
    address = text(record, "address_port").rpartition(":")[0].strip("[]")
    return Worker(address, fields.read(record, fields.WORKER))


def running_task(record: Record, now: float) -> tuple[str, RunningTask] | None:
    """With its category. None for a library, or a task that does not run. No command is kept."""
    if record.get("state") != "RUNNING" or "provides_library" in record:
        return None
    numbers = fields.read(record, fields.TASK)
    if not (numbers.get("time_when_commit_end") and "current_time" in numbers):
        raise ValueError("a running task has no times")
    age = max(
        numbers["current_time"] - numbers["time_when_commit_end"], 0
    )  # by the manager's clock
    task_id = int(numbers.get("task_id", numbers.get("taskid", 0)))
    task = RunningTask(task_id, label_text(text(record, "host")), now - age)
    return text(record, "category") or "default", task


def factory(record: Record, read_time: float) -> Factory:
    numbers = fields.read(record, fields.FACTORY)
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
    return _instant(fields.read(record, fields.HEARD), "lastheardfrom")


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
    return sum(fields.read(row, fields.DONE).get("tasks_done", 0) for row in rows)


def _busiest(rows: list[Record], cap: int | None) -> list[Record]:
    """One category for each label. Those with unfinished tasks go first."""
    by_label: dict[str, Record] = {}
    for row in sorted(rows, key=lambda row: text(row, "category")):
        by_label.setdefault(label_text(text(row, "category")), row)
    return sorted(by_label.values(), key=_is_idle)[:cap]


def _is_idle(row: Record) -> bool:
    return not any(fields.read(row, fields.UNFINISHED).values())


def _correct(numbers: Numbers, engine: str, *, is_direct: bool, is_old: bool) -> None:
    """Folds aliases in, and removes or mends the figures that managers get wrong."""
    for alias, name in _ALIASES.items():
        if alias in numbers:
            numbers.setdefault(name, numbers.pop(alias))
    wrong: list[str] = []
    if numbers.get("tasks_done") == 0:
        wrong += fields.CAPACITIES  # placeholders until a task has been timed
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
    numbers = fields.read(row, fields.CATEGORY)
    if engine == "taskvine":
        numbers.pop("tasks_on_workers", None)  # lags one change behind
    if "tasks_successful" in numbers:  # TaskVine 7.17 counts failed attempts as done too
        numbers["tasks_done"] = numbers["tasks_successful"]
    if "first_allocation" not in row:  # builds without it count each task at the wrong step
        numbers.pop("first_allocation_count", None)
        numbers.pop("max_allocation_count", None)
    for resource, (factor, _) in fields.ALLOCATION.items():
        size = row.get(f"max_{resource}")
        if isinstance(size, str) and (found := _SIZE.fullmatch(size)):
            name = f"max_seen.{resource}" if found[1] else f"max_{resource}"
            numbers[name] = float(found[2]) * factor
    for part, names in _CATEGORY_PARTS.items():
        if isinstance(sizes := row.get(part), dict):
            for resource, value in fields.read(sizes, fields.ALLOCATION).items():
                numbers[names[resource]] = value
    return Category(text(row, "category"), numbers)
