"""A whole reply, or a saved file, to records. SourceError if it is not one, or passes a limit."""

import contextlib
import itertools
import re
from collections.abc import Iterable

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.workqueue.logs.makeflow import listed_workflow
from exporter.workqueue.logs.model import RunningTask, Workflow
from exporter.workqueue.model import SILENCE_SECONDS, Factory, Listing, Manager, Worker
from exporter.workqueue.parse import intake, jx, records, table
from exporter.workqueue.selection import Selection

LIMITS = {"records": intake.MAX_RECORDS, "categories": 200_000, "series": 2_000_000}
EVERYTHING = Selection()

_JSON_START = re.compile(r'^[ \t]*+(?:\[\s*+(?:\]|\{\s*+")|\{\s*+")', re.MULTILINE)
_STATUS_LINE = re.compile(r"HTTP/\S+ ([0-9]{3})\b")


def parse_catalog(reply: str, now: float, selection: Selection = EVERYTHING) -> Reading[Listing]:
    """`reply` is the HTTP response, which `Intake` has brought within its limits."""
    if not (status := _STATUS_LINE.match(reply)):
        raise SourceError("the reply is not HTTP: is this a catalog's port?")
    if status[1] != "200":
        raise SourceError(f"the catalog answered HTTP {status[1]}")
    end_of_headers = re.search(r"\n\r?\n\s*+(?=\[)", reply)
    if not end_of_headers:
        raise SourceError("the reply holds no listing: is this a catalog's port?")
    return _listing(jx.records(reply, end_of_headers.end()), now, selection, is_saved=False)


def parse_saved(
    text: str, modified: float, selection: Selection = EVERYTHING
) -> Reading[list[Listing]]:
    """Silence is judged as of the file's newest record, not as of today."""
    if "\0" in text:
        raise SourceError("not UTF-8 text: save it as UTF-8")
    if start := _JSON_START.search(text):  # a title, or HTTP headers, may stand above
        found: Iterable[object] = jx.records(text.rstrip().removesuffix("```"), start.start())
    elif first := next(rest := table.records(text), None):
        found = itertools.chain([first], rest)
    else:
        raise SourceError("neither a reply in JSON nor a catalog's table of fields and values")
    reading = _listing(found, modified, selection, is_saved=True)
    return Reading([reading.value], reading.skipped)


def parse_manager(reply: str, now: float, selection: Selection = EVERYTHING) -> Manager:
    managers = _listing(jx.records(reply), now, selection, is_saved=True).value.managers
    if len(managers) != 1:
        raise SourceError("the reply is not one manager's record")
    return managers[0]


def parse_workers(reply: str) -> Reading[list[Worker]]:
    if not reply.startswith("["):
        raise SourceError("the reply is not a list of workers")
    workers, skipped = [], 0
    for count, record in enumerate(jx.records(reply), 1):
        _check_limits(records=count)
        try:
            if worker := records.worker(_checked(record)):
                workers.append(worker)
        except ValueError:
            skipped += 1
    return Reading(workers, skipped)


def parse_foremen(reply: str) -> tuple[Worker, ...]:
    """The foremen in a reply to `worker_status`."""
    foremen = []
    for record in jx.records(reply) if '"foreman"' in reply else ():
        with contextlib.suppress(ValueError):
            if _checked(record).get("os") == "foreman":
                foremen.append(records.foreman(_checked(record)))
    return tuple(foremen)


def parse_oldest_tasks(reply: str, now: float) -> Reading[dict[str, RunningTask]]:
    """The running task of each category that began first, from a reply to `task_status`."""
    oldest: dict[str, RunningTask] = {}
    skipped = 0
    for count, record in enumerate(jx.records(reply), 1):
        _check_limits(records=count)
        try:
            if found := records.running_task(_checked(record), now):
                category, task = found
                if category not in oldest or task.start_time < oldest[category].start_time:
                    oldest[category] = task
        except ValueError:
            skipped += 1
    return Reading(oldest, skipped)


def _listing(
    found: Iterable[object], read_time: float, selection: Selection, *, is_saved: bool
) -> Reading[Listing]:
    managers: list[Manager] = []
    factories: list[Factory] = []
    makeflow_users: set[str] = set()
    workflows: list[Workflow] = []
    faults: list[str] = []
    heard_times: list[float] = []
    figures = categories = count = 0
    for count, item in enumerate(found, 1):
        try:
            record = _checked(item)
            kind = records.text(record, "type")
            heard_times.append(records.heard_time(record) or 0)
            if kind in records.MANAGER_TYPES:
                managers.append(manager := records.manager(record, read_time, selection))
                categories += len(manager.categories)
                figures += len(manager.numbers) + sum(len(c.numbers) for c in manager.categories)
            elif kind in records.FACTORY_TYPES:
                factories.append(records.factory(record, read_time))
            elif kind == "makeflow":
                makeflow_users.add(records.text(record, "owner"))
                workflows.append(listed_workflow(record, read_time))
            elif not kind:
                raise ValueError("it has no type, such as wq_master or vine_manager")
        except ValueError as error:
            faults.append(str(error))
        _check_limits(records=count)
        if is_saved:
            _check_limits(categories=categories, series=figures)
    if faults and len(faults) == count and is_saved:
        raise SourceError(f"no record can be read: {faults[0]}")
    oldest = (max(heard_times, default=0) if is_saved else read_time) - SILENCE_SECONDS
    listing = Listing(
        [replace(each, reporting=each.report_time > oldest) for each in managers],
        [replace(each, reporting=each.report_time > oldest) for each in factories],
        frozenset(makeflow_users),
        workflows=[replace(w, reporting=w.reporting and w.report_time > oldest) for w in workflows],
    )
    return Reading(listing, len(faults))


def _checked(record: object) -> jx.Record:
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def _check_limits(**counts: int) -> None:
    for what, count in counts.items():
        if count > LIMITS[what]:
            raise SourceError(f"more than the limit of {LIMITS[what]} {what}")
