"""The numeric fields of each kind of record, and their units."""

import re
from collections.abc import Iterable

from exporter.workqueue.model import Numbers
from exporter.workqueue.parse.jx import Record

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
