"""JSON as CCTools prints it, and the numeric fields of each kind of record."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from exporter.core.errors import SourceError
from exporter.workqueue.model import Numbers

MAX_REPLY_BYTES = 64 << 20
MAX_VALUES = 2_000_000

Record = dict[str, Any]

_ESCAPE = re.compile(r"\\(')|(\\.)")
_SIGNED_BYTE = re.compile("\uffffff([89a-f][0-9a-f])")
_GAP = re.compile(r"[\s,]*")
_LINE = re.compile(r"\S[^\n]*")
# Indented JSON can hold a record on one line too, but it opens its first on a line alone.
_OPENING_LINE = re.compile(r"\s*+\[[ \t\r]*+\n(?!\s*+\{[ \t\r]*+\n)")
_RECORD_LINE = re.compile(r'^[ \t]*\{"[^\n]*\},?[ \t\r]*$', re.MULTILINE)


def _first_of_each(pairs: list[tuple[str, Any]]) -> Record:
    """Of a repeated key CCTools reads the first, and there a catalog puts what it knows itself.

    A TaskVine property is text, and does not hide the number whose name it takes.
    """
    record = dict(reversed(pairs))
    if len(record) < len(pairs):
        record.update((key, value) for key, value in reversed(pairs) if type(value) is int)
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_first_of_each, strict=False)


def records(text: str, start: int = 0) -> Iterator[object]:
    """The items of the arrays, or the objects, from `start` on; None for an unreadable line.

    A catalog prints one record a line, so that a broken one costs only itself. SourceError if
    the text is cut short or, being of any other shape, is not JSON.
    """
    opening = _OPENING_LINE.match(text, start)
    if not opening or not _RECORD_LINE.search(text, opening.end()):
        try:
            found = values(text[start:])
        except ValueError as error:
            raise SourceError(f"not JSON, or cut short: {error}") from None
        for value in found:
            yield from value if isinstance(value, list) else [value]
        return
    last = ""
    for line in _LINE.finditer(text, opening.end()):
        if (last := line[0].rstrip()) not in ("[", "]"):  # one saved listing may follow another
            try:
                yield from values(last)
            except ValueError:
                yield None
    if last != "]":
        raise SourceError("the listing is cut short: its last line is not ]")


def values(text: str) -> list[Any]:
    """The JSON values that follow one another in the text. ValueError if there is anything else."""
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise ValueError(f"more than the limit of {MAX_VALUES} values")
    if "\\'" in text:
        text = _ESCAPE.sub(r"\1\2", text)
    found: list[Any] = []
    at = 0
    while (gap := _GAP.match(text, at)) and gap.end() < len(text):
        try:
            value, at = _DECODER.raw_decode(text, gap.end())
        except RecursionError:
            raise ValueError("nested too deeply") from None
        if not isinstance(value, list | dict):
            raise ValueError("a value outside any record")
        found.append(value)
    return found


def mend(text: str) -> str:
    """CCTools escapes each byte of UTF-8 by itself, with its sign on x86: this undoes that."""
    if text.isascii():
        return text
    unsigned, signed = _SIGNED_BYTE.subn(lambda byte: chr(int(byte[1], 16)), text)
    try:
        return unsigned.encode("latin-1").decode(errors="replace" if signed else "strict")
    except UnicodeError:
        return text


RESOURCES = ("cores", "memory", "disk", "gpus")

Units = dict[str, tuple[int, int]]  # what to multiply and divide by

_DIGITS = re.compile(r"-?[0-9]{1,19}")
_LARGEST = 1 << 63
_SIGNED = ("priority", "port")
_SATURATED = (1 << 31) - 1  # what an overflowed capacity is on Arm; on x86 it is negative


def _units(*groups: str | Iterable[str]) -> Units:
    names = [name for g in groups for name in (g.split() if isinstance(g, str) else g)]
    return {
        name: (
            1 << 20 if {"memory", "disk", "cache"} & set(name.split("_")) else 1,
            1_000_000 if "time" in name.split("_") else 1,
        )
        for name in names
    }


def _each_resource(*patterns: str) -> list[str]:
    return [pattern.format(resource) for pattern in patterns for resource in RESOURCES]


HEARD = _units("lastheardfrom")
CAPACITIES = _units(
    "capacity_tasks capacity_instantaneous capacity_weighted", _each_resource("capacity_{}")
)
MANAGER_COUNTERS = _units(
    "tasks_submitted tasks_dispatched tasks_done tasks_failed tasks_cancelled tasks_successful",
    "tasks_exhausted_attempts tasks_recovery bytes_sent bytes_received",
    "workers_joined workers_removed workers_lost workers_idled_out workers_released workers_slow",
    "time_send time_receive time_status_msgs time_internal time_polling time_application",
    "time_scheduling time_receive_good",
    "time_workers_execute time_workers_execute_good time_workers_execute_exhaustion",
)
MANAGER = _units(
    MANAGER_COUNTERS,
    CAPACITIES,
    "port starttime time_when_started priority inuse_cache",
    "tasks_waiting tasks_on_workers tasks_running tasks_with_results tasks_left tasks_complete",
    "workers workers_connected workers_idle workers_busy workers_init workers_able",
    "workers_total workers_largest workers_fast_aborted",
    _each_resource("{}_total", "{}_inuse", "{}_largest", "tasks_total_{}"),
)
CATEGORY = _units(
    "tasks_waiting tasks_running tasks_on_workers tasks_done tasks_failed tasks_successful",
    "workers_able first_allocation_count max_allocation_count",
)
DONE = _units("tasks_done")
UNFINISHED = _units("tasks_waiting tasks_running")
ALLOCATION = _units(RESOURCES)
WORKER_COUNTERS = _units("total_tasks_complete total_bytes_transferred total_transfer_time")
WORKER = _units(
    WORKER_COUNTERS, "total_tasks_running start_time", _each_resource("{}_total", "{}_inuse")
)
TASK = _units("taskid task_id time_when_commit_end current_time")
FACTORY = _units(
    "port max_workers workers_submitted workers_needed workers_requested",
    "workers_to_connect",
)


def read(record: Record, units: Units) -> Numbers:
    """The record's numbers in base units. ValueError if one is no number.

    A negative one has overflowed or means unknown, and is left out.
    """
    numbers: Numbers = {}
    for name, (factor, divisor) in units.items():
        value = record.get(name)
        if value is None:
            continue
        if type(value) is str and _DIGITS.fullmatch(value):
            value = int(value)
        if type(value) not in (int, float) or not -_LARGEST <= value <= _LARGEST:
            raise ValueError(f"{name} is not a number")
        if (value >= 0 or name in _SIGNED) and (value != _SATURATED or name not in CAPACITIES):
            numbers[name] = value * factor if divisor == 1 else value / divisor
    return numbers
