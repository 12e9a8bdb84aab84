"""Partitions, licences, reservations, limits and shares, as Slurm's commands print them."""

import re
from collections.abc import Iterable, Iterator

from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster import (
    Admitted,
    License,
    Limit,
    Limits,
    Partition,
    Qos,
    Reservation,
    Share,
)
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
    return Partition(
        *(name, state, values.seconds(field["maxtime"]), nodes, defaults),
        qos=values.text(field["qos"]),
        min_nodes=values.count(field["minnodes"]),
        max_nodes=values.count(field["maxnodes"]),
        max_cpus_per_node=values.count(field["maxcpuspernode"]),
        max_memory_per_node=values.size(field["maxmempernode"], "M"),
        accounts=admitted(field["allowaccounts"], field["denyaccounts"]),
        job_qos=admitted(field["allowqos"], field["denyqos"]),
    )


def admitted(allowed: str, denied: str) -> Admitted:
    lists = (() if text == "ALL" else text.lower().split(",") for text in (allowed, denied))
    return Admitted(*(tuple(filter(None, map(values.text, names))) for names in lists))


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
        licenses=values.license_counts(field["licenses"]),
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
_PARENT = re.compile(r"\n {4}ParentAccount=([^\n(]{1,256})\(")
_OF_ONE_JOB = re.compile(r" (MaxWallPJ|MaxTRESP[JN]|MaxTRESMinsPJ|MinTRESPJ)=(\S++)")
_SACCTMGR_NAMES = {
    "MaxWallPJ": "MaxWall",
    "MaxTRESPJ": "MaxTRESPerJob",
    "MaxTRESPN": "MaxTRESPerNode",
    "MaxTRESMinsPJ": "MaxTRESMinsPerJob",
    "MinTRESPJ": "MinTRESPerJob",
}
_ONE_JOB_NAMES = frozenset(_SACCTMGR_NAMES.values())
_MEBIBYTES = ("mem", "vmem", "gres/gpumem", "bb/")


def limits(text: str) -> Reading[Limits]:
    """The limits that are set. SourceError if the text is not assoc_mgr's."""
    if "Current Association Manager state" not in text[:1000]:
        raise SourceError("its output is not the association manager's state")
    associations, _, qos = text.partition("\nQOS Records\n")
    users: dict[str, str] = {}  # by uid, which is all that a QOS shows before 23.02
    parents: dict[str, str] = {}
    members: set[tuple[str, str, str]] = set()

    def of_association(record: str) -> list[Limit]:
        head = _ASSOCIATION.match(record)
        if not head:
            raise ValueError("an association has no Account= and UserName=")
        account, user, uid, partition = map(label_text, head.groups(""))
        body = record[head.end() :].partition("\n    Comment=")[0]
        found = _limits(body, "", account, user, partition)
        if user:
            users[uid] = user
            members.add((account, user, partition))
            return list(found)
        parent = _PARENT.search(body)
        parents[account] = label_text(parent[1]) if parent else ""
        # An account's Max limits are only defaults for each of its users.
        return [limit for limit in found if limit.name.startswith("Grp")]

    readings = (
        records.read_each(records.split(associations, "ClusterName"), of_association),
        records.read_each(records.split(qos, "QOS"), lambda record: _of_qos(record, users)),
    )
    limits = [limit for reading in readings for found in reading.value for limit in found]
    if len(limits) > MAX_LIMITS:
        raise SourceError(f"it holds more than the limit of {MAX_LIMITS} limits")
    counted = [limit for limit in limits if limit.name not in _ONE_JOB_NAMES]
    of_one_job = [limit for limit in limits if limit.name in _ONE_JOB_NAMES]
    found = Limits(counted, of_one_job, parents, frozenset(members))
    return Reading(found, sum(reading.skipped for reading in readings))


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
    for key, listed in _OF_ONE_JOB.findall(text):
        name = _SACCTMGR_NAMES[key]
        amounts = {"time": listed} if name == "MaxWall" else resources.tres(listed)
        for resource, amount in amounts.items():
            if (number := values.integer(amount)) is not None:
                maximum = number * unit_of(name, resource)
                yield Limit(qos, account, user, partition, name, label_text(resource), maximum, 0)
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
                unit = unit_of(name, resource)
                maximum, used = int(found[1]) * unit, round(float(found[2]) * unit)
                yield Limit(qos, account, user, partition, name, resource, maximum, used)


def unit_of(name: str, resource: str) -> int:
    """What 1 is worth in a limit as Slurm takes and shows it: minutes, and mebibytes."""
    unit = 60 if "Mins" in name or resource == "time" else 1
    return unit << 20 * resource.startswith(_MEBIBYTES)


QOS_FORMAT = "Name,Flags,UsageFactor,LimitFactor"


def qos(text: str) -> Reading[list[Qos]]:
    def one(line: str) -> Qos:
        name, flags, usage_factor, limit_factor = line.rsplit("|", 3)
        usage, names = _number(usage_factor), records.names(flags.lower().split(","))
        return Qos(label_text(name), names, 1 if usage is None else usage, _number(limit_factor))

    return records.read_each(filter(str.strip, text.split("\n")), one)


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
