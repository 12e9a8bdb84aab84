"""Partitions, licences, reservations, limits and shares, as Slurm's commands print them."""

import re
from collections.abc import Iterable, Iterator

from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster import License, Limit, Partition, Reservation, Share
from exporter.slurm.parse import records, resources, values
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
    defaults = records.job_defaults(field["jobdefaults"], *memory)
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


MAX_LIMITS = 1_000_000

_ASSOCIATION = re.compile(
    r"[^\n]{0,256}? Account=([^\n]{1,256}?) UserName=(?:([^\n]{1,256}?)\(([0-9]++)\))? "
    r"Partition=(\S*+)"
)
_QOS = re.compile(r"([^\n]{1,256})\([0-9]++\)\n")
_HOLDER = re.compile(r"\n {6}(\S[^\n]*+)(?=\n {8}MaxJobsP([AU])=)")
_USER = re.compile(r"(?:(.+)\()?(-?[0-9]+)\)?")
# The maximum is N where no limit is set.
_SET = re.compile(r"=([0-9]{1,20}+)\(([0-9]{1,20}+(?:\.[0-9]++)?)\)")
_NAME = re.compile(r"(?:Grp|Max)[A-Za-z]{3,24}")
_SUFFIXES = {"PA": "PerAccount", "PU": "PerUser"}
_MEBIBYTES = ("mem", "vmem", "gres/gpumem", "bb/")


def limits(text: str) -> Reading[list[Limit]]:
    """The limits that are set and have a use. SourceError if the text is not assoc_mgr's."""
    if "Current Association Manager state" not in text[:1000]:
        raise SourceError("its output is not the association manager's state")
    associations, _, qos = text.partition("\nQOS Records\n")
    users: dict[str, str] = {}  # by uid, which is all that a QOS shows before 23.02
    readings = (
        records.read_each(records.split(associations, "ClusterName"), lambda r: _own(r, users)),
        records.read_each(records.split(qos, "QOS"), lambda record: _of_qos(record, users)),
    )
    limits = [limit for reading in readings for found in reading.value for limit in found]
    if len(limits) > MAX_LIMITS:
        raise SourceError(f"it holds more than the limit of {MAX_LIMITS} limits")
    return Reading(limits, sum(reading.skipped for reading in readings))


def _own(record: str, users: dict[str, str]) -> list[Limit]:
    head = _ASSOCIATION.match(record)
    if not head:
        raise ValueError("an association has no Account= and UserName=")
    account, user, uid, partition = map(label_text, head.groups(""))
    users[uid] = user
    body = record[head.end() :].partition("\n    Comment=")[0]
    found = _limits(body, "", account, user, partition)
    # An account's Max limits are only defaults for each of its users.
    return [limit for limit in found if user or limit.name.startswith("Grp")]


def _of_qos(record: str, users: dict[str, str]) -> list[Limit]:
    head = _QOS.match(record)
    if not head:
        raise ValueError("a QOS has no name")
    qos = label_text(head[1])
    whole, *parts = _HOLDER.split(record[head.end() :])
    limits = list(_limits(whole, qos))
    for holder, kind, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if kind == "A":
            limits += _limits(body, qos, account=label_text(holder))
        elif who := _USER.fullmatch(holder[:300]):
            limits += _limits(body, qos, user=label_text(who[1] or users.get(who[2], who[2])))
    return limits


def _limits(
    text: str, qos: str, account: str = "", user: str = "", partition: str = ""
) -> Iterator[Limit]:
    for word in text.split() if _SET.search(text) else ():
        if not _SET.search(word):
            continue
        name, _, rest = word.partition("=")
        if not _NAME.fullmatch(name):
            continue
        if name[-2:] in _SUFFIXES:
            name = name[:-2] + _SUFFIXES[name[-2:]]
        if "TRES" not in name:
            rest = f"{'time' if name == 'GrpWall' else 'jobs'}={rest}"
        for item in rest.split(","):
            if found := _SET.search(item):
                resource = label_text(item[: found.start()])
                unit = 60 if "Mins" in name or name == "GrpWall" else 1
                unit <<= 20 * resource.startswith(_MEBIBYTES)
                maximum, used = int(found[1]) * unit, round(float(found[2]) * unit)
                yield Limit(qos, account, user, partition, name, resource, maximum, used)


SHARE_FORMAT = (
    "Account,User,Partition,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS"
)

_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,30})?|inf")


def shares(text: str, format: str = SHARE_FORMAT) -> Reading[list[Share]]:
    """`format` names the columns. SourceError if no row has them."""
    columns = format.split(",")
    above: list[tuple[int, str]] = []  # the accounts above this row, with their depths

    def share(line: str) -> Share:
        cells = line.split("|", len(columns))
        if len(cells) != len(columns):
            raise ValueError(f"a row does not have {len(columns)} columns")
        cell = dict.fromkeys(SHARE_FORMAT.split(","), "") | dict(zip(columns, cells, strict=True))
        account = cell["Account"].lstrip(" ")
        depth = len(cell["Account"]) - len(account)
        parent = ""
        if not cell["User"]:
            while above and above[-1][0] >= depth:
                above.pop()
            parent = above[-1][1] if above and above[-1][0] == depth - 1 else ""
            above.append((depth, account))
        return Share(
            account=label_text(account),
            user=label_text(cell["User"]),
            partition=label_text(cell["Partition"]),
            parent=label_text(parent),
            shares=values.count(cell["RawShares"]),
            normalized_shares=_number(cell["NormShares"]),
            usage=values.size(cell["RawUsage"]),
            normalized_usage=_number(cell["NormUsage"]),
            effective_usage=_number(cell["EffectvUsage"]),
            factor=_number(cell["FairShare"]),
            level_factor=_number(cell["LevelFS"]),
        )

    return records.read_each(filter(str.strip, text.split("\n")), share)


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None
