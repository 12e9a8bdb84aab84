"""The output of `scontrol show assoc_mgr flags=assoc,qos`, where a limit reads `maximum(used)`."""

import re
from collections.abc import Iterator

from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster_model import Limit
from exporter.slurm.parse import records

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


def parse(text: str) -> Reading[list[Limit]]:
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
