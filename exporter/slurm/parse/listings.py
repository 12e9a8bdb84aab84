"""The output of `scontrol show partition`, `show licenses` and `show reservation`."""

import re
from collections.abc import Iterable

from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster_model import License, Partition, Reservation
from exporter.slurm.parse import job_defaults, records, resources, values
from exporter.slurm.parse.scontrol_job import Fields

_COMMENT = re.compile(r"\sComment=")
# Relative times have spaces in them, and no year.
_RESERVATION_TIMES = re.compile(r"\sStartTime=(.{1,64}?)\sEndTime=(.{1,64}?)\sDuration=")


def partitions(text: str) -> Reading[list[Partition]]:
    return records.read_listing(text, "PartitionName", _partition)


def licenses(text: str) -> Reading[list[License]]:
    return records.read_listing(text, "LicenseName", _license)


def reservations(text: str) -> Reading[list[Reservation]]:
    return records.read_listing(text, "ReservationName", _reservation)


def reservation_flags(flags: Iterable[str]) -> tuple[str, ...]:
    """`PURGE_COMP=00:05:00` gives `purge_comp`."""
    return records.names(flag.partition("=")[0].lower() for flag in flags)


def _named(record: str, last_key: str) -> tuple[str, Fields]:
    field = records.fields(f"Name={record}")
    if not field["name"] or last_key.lower() not in field:
        raise ValueError(f"a record has no name or no {last_key}=")
    return label_text(field["name"]), field


def _partition(record: str) -> Partition:
    name, field = _named(record, "TotalNodes")
    state, nodes = values.text(field["state"]).lower(), values.count(field["totalnodes"])
    memory = (field["defmempercpu"], field["defmempernode"])
    defaults = job_defaults.parse(field["jobdefaults"], *memory)
    return Partition(name, state, values.seconds(field["maxtime"]), nodes, defaults)


def _license(record: str) -> License:
    name, field = _named(record, "Remote")
    return License(
        name=name,
        node_list=values.text(field["nodes"]),
        total=values.count(field["total"]),
        used=values.count(field["used"]),
        free=values.count(field["free"]),
        reserved=values.count(field["reserved"]),
        is_remote=field["remote"] == "yes",
        last_consumed=values.count(field["lastconsumed"]),
        last_deficit=values.count(field["lastdeficit"]),
    )


def _reservation(record: str) -> Reservation:
    times = _RESERVATION_TIMES.search(record)
    if not times:
        raise ValueError("a record has no StartTime= and EndTime=")
    field = records.fields(_COMMENT.split(record[times.end() :], 1)[0])
    if "state" not in field:
        raise ValueError("a record has no State=")
    return Reservation(
        name=label_text(record[: times.start()]),
        is_active=field["state"] == "ACTIVE",
        partition=values.text(field["partitionname"]),
        flags=reservation_flags(field["flags"].split(",")),
        start_time=values.instant(times[1]),
        end_time=values.instant(times[2]),
        node_list="" if field["nodes"] in values.NO_VALUES else field["nodes"],
        nodes=values.count(field["nodecnt"]),
        cores=values.count(field["corecnt"]),
        cpus=resources.resources(field["tres"]).cpus,
    )
