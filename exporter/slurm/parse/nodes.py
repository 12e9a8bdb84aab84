"""The output of `scontrol show node`, live or saved, on one line or many."""

import functools
import itertools
import re
from collections import Counter
from typing import NamedTuple

from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster import Node
from exporter.slurm.model import SHARED_GRES, Gpus, Gres
from exporter.slurm.parse import records, resources, saved_text, values
from exporter.slurm.parse.resources import (
    Amounts,
    GresItem,
    gres_items,
    other_gres,
    sum_items,
    tres,
    tres_gres,
)

MAX_GRES_LENGTH = 1 << 14


class NodeGres(NamedTuple):
    """The fields of `Node` that have these names."""

    gpus: Gpus
    allocated_gpus: Gpus | None
    gres: Gres
    allocated_gres: Gres


def parse_gres(gres: str, gres_used: str, tres_list: str, tres_used: str) -> NodeGres:
    """What is allocated has 0 for each idle type. ValueError past MAX_GRES_LENGTH."""
    if max(map(len, (gres, gres_used, tres_list, tres_used))) > MAX_GRES_LENGTH:
        raise ValueError(f"a GRES list is longer than the limit of {MAX_GRES_LENGTH} characters")
    # The TRES in use differ from node to node, so they stay out of the cache where they can.
    return _parse(gres, gres_used, tres_list, tres_used if "gres/" in tres_list else "")


@functools.lru_cache(maxsize=1024)  # saves 23% of the CPU time for 5,000 nodes
def _parse(gres: str, gres_used: str, tres_list: str, tres_used: str) -> NodeGres:
    tracked = tres_gres(tres(tres_list))
    installed = tracked | sum_items(gres_items(gres))
    used = gres_items(gres_used)
    by_tres, by_gres = tres_gres(tres(tres_used)), sum_items(used)
    listed = {item.name for item in used} - {item.name for item in used if _counts_gpus(item)}
    held: Amounts = {name: by_tres.get(name, ()) for name in tracked}
    held |= {name: by_gres.get(name, ()) for name in listed}
    if "gpu" in held:
        partly = _partly_held_gpus(installed, held, used)
        if partly is None:
            del held["gpu"]
        else:
            held["gpu"] = tuple((Counter(dict(held["gpu"])) + partly).items())
    allocated = {name: _by_type(installed[name], held[name]) for name in installed if name in held}
    return NodeGres(
        installed.get("gpu", ()), allocated.get("gpu"), other_gres(installed), other_gres(allocated)
    )


def _counts_gpus(item: GresItem) -> bool:
    """In Slurm 22.05, `shard:a100:2(IDX:0-1)` is two GPUs with any number of shards in use."""
    return item.name in SHARED_GRES and bool(item.indices) and not item.has_shares


def _partly_held_gpus(
    installed: Amounts, held: Amounts, used: list[GresItem]
) -> Counter[str] | None:
    """By type. None if shards or MPS may be in use, and nothing tells on how many GPUs."""
    whole = {index for item in used if item.name == "gpu" for index in item.indices}
    partly: Counter[str] = Counter()
    for name in SHARED_GRES.intersection(installed):
        busy = [item for item in used if item.name == name and item.amount]
        is_idle = held.get(name) == ()
        if not is_idle and not (busy and all(item.indices for item in busy)):
            return None
        for item in busy:
            # Shares are listed type by type, so their places are not the node's indices.
            partly[item.type] += len(item.indices if item.has_shares else {*item.indices} - whole)
    return partly


def _by_type(installed: Gpus, held: Gpus) -> Gpus:
    types, counts = [kind for kind, _ in installed], dict(held)
    if len(types) == 1:
        return ((types[0], sum(counts.values())),)
    if "" in counts and "" not in types:  # some of them are in use, and nothing tells which
        return held
    return tuple((dict.fromkeys(types, 0) | counts).items())


# Administrators' free text comes after all of Slurm's own fields.
_FREE_TEXT = re.compile(r"\s(?:(Reason)|Comment|Extra)=", re.IGNORECASE)
_STAMP = re.compile(r"\[[^\[\]]{1,256}@([^\[\]@]{1,64})\](?=\s?$|\s\s|\s\w{1,32}=)")
_AFTER_REASON = re.compile(
    r"\s(?:Comment|Extra|Instance\w++|ReservationName|TLSCert\w++|Topology|Parameters)=",
    re.IGNORECASE,
)
# One file can hold the output of several commands.
_OTHER_RECORD = re.compile(r"\n(?=(?:JobId|PartitionName|LicenseName)=)", re.IGNORECASE)
_SYSTEM = re.compile(r"(?<=\sOS=)[^=]*(?=\s\w+=)", re.IGNORECASE)  # several words
_LATE_FIELD = re.compile(r"\s(?:AllocTRES|CurrentWatts)=", re.IGNORECASE)
_MOST_WRAPPED_LINES = 6
_LINE_OF_KEYS = re.compile(r"^[^\S\n]*+\w++=", re.MULTILINE)
_LOAD = re.compile(r"[0-9]{1,7}(?:\.[0-9]{1,9})?")
_STATE = re.compile(r"([a-z_]{2,24})(\W?)")
# Before 21.08 these flags were a sign after the state.
_SIGNS = {
    "*": "not_responding",
    "~": "powered_down",
    "#": "powering_up",
    "%": "powering_down",
    "!": "power_down",
    "$": "maintenance",
    "@": "reboot_requested",
    "^": "reboot_issued",
    "-": "planned",
}
_RENAMED = {"power": "powered_down"}


def parse(text: str) -> Reading[list[Node]]:
    """Every record, in order. SourceError if the text is no such listing."""
    return records.read_listing(text, "NodeName", _node)


def parse_saved(text: str, saved_time: float) -> Reading[list[Node]]:
    """As `parse`, for text that a person may have copied."""
    text = saved_text.restore(text)
    # In a user guide every record lacks its last lines. In a half-written file only one does.
    are_shortened = not _LATE_FIELD.search(text)
    return records.read_listing(text, "NodeName", lambda each: _saved_node(each, are_shortened))


def state_and_flags(text: str) -> tuple[str, tuple[str, ...]]:
    """From `IDLE+DRAIN` or `DOWN*`. ValueError if it cannot be a node's state."""
    words: list[str] = []
    for part in text.lower().split("+"):
        found = _STATE.fullmatch(part)
        if not found:
            raise ValueError("State= is missing or unreadable")
        words += _RENAMED.get(found[1], found[1]), _SIGNS.get(found[2], "")
    return words[0], records.names(words[1:])


def _saved_node(record: str, may_be_short: bool) -> Node:
    record = _OTHER_RECORD.split(record, 1)[0]
    own = _SYSTEM.sub("", _FREE_TEXT.split(record, 1)[0], 1)
    ends = [found.end() for found in (_LINE_OF_KEYS if may_be_short else _LATE_FIELD).finditer(own)]
    saved_text.refuse_broken_lines(own[: max(ends, default=len(own))].rstrip())
    return _node(record, may_be_short and "=" not in record.rpartition("\n")[2])


def _node(record: str, may_be_short: bool = False) -> Node:
    free_text = _FREE_TEXT.search(record)
    field = records.fields("NodeName=" + (record[: free_text.start()] if free_text else record))
    # Before 17.02 a record has no TRES in use, and ends with its watts.
    is_plain = (may_be_short or "currentwatts" in field) and "cputot" in field
    if not (field["nodename"] and ("alloctres" in field or is_plain)):
        raise ValueError("a record must run from NodeName= to AllocTRES=")
    state, flags = state_and_flags(field["state"])
    reason, since = _reason(record[free_text.end() :]) if free_text and free_text[1] else ("", None)
    tres, tres_used = field["cfgtres"], field["alloctres"]
    if "cputot" in field:
        cpus = values.count(field["cpuefctv"] or field["cputot"])
        held_cpus = values.count(field["cpualloc"])
        memory = values.size(field["realmemory"], "M")
        held_memory = values.size(field["allocmem"], "M")
    else:  # someone kept only the TRES
        whole, used = resources.resources(tres), resources.resources(tres_used)
        cpus, memory = whole.cpus, whole.memory_bytes
        held_cpus, held_memory = used.cpus or 0, used.memory_bytes or 0
    kept_memory = values.size(field["memspeclimit"], "M") or 0
    return Node(
        name=label_text(field["nodename"]),
        state=state,
        flags=flags,
        partitions=_partitions(field["partitions"]),
        features=features(field["availablefeatures"] or field["features"]),
        watts=values.count(field["currentwatts"]) or None,  # 0 where the site gathers none
        reason=reason,
        reason_time=since,
        boot_time=values.instant(field["boottime"]),
        cpus=cpus,
        allocated_cpus=held_cpus,
        memory_bytes=memory and max(memory - kept_memory, 0),
        allocated_memory_bytes=held_memory,
        free_memory_bytes=values.size(field["freemem"], "M"),
        load=float(field["cpuload"]) if _LOAD.fullmatch(field["cpuload"]) else None,
        **parse_gres(field["gres"], field["gresused"], tres, tres_used)._asdict(),
    )


def _reason(text: str) -> tuple[str, int | None]:
    """The first line of `text [user@time]`."""
    first, *below = _AFTER_REASON.split(text, 1)[0].split("\n", _MOST_WRAPPED_LINES)
    # The stamp ends the first line: where it is further down, that line was wrapped.
    longer = itertools.accumulate(below[: _MOST_WRAPPED_LINES - 1], _join, initial=first)
    line = next(filter(_STAMP.search, longer), first)
    if stamp := _STAMP.search(line):
        return values.text(line[: stamp.start()].strip()), values.instant(stamp[1])
    return values.text(line.strip()), None


def _join(line: str, below: str) -> str:
    return f"{line.rstrip()} {below.lstrip()}"


def features(text: str) -> tuple[str, ...]:
    return records.names(text.split(",")[: records.MAX_NAMES])


def _partitions(text: str) -> tuple[str, ...]:
    return records.names(text.split(","))


def parse_live(text: str) -> Reading[list[Node]]:
    """A name that comes twice was imitated by a node's comment, so neither record is trusted."""
    reading = parse(text)
    by_name: dict[str, Node | None] = {}
    for node in reading.value:
        by_name[node.name] = None if node.name in by_name else node
    distinct = list(filter(None, by_name.values()))
    repeated = len(reading.value) - len(distinct)
    faults = records.left_out(repeated, "a node's comment imitates that node's record")
    return Reading(distinct, reading.skipped + repeated, faults=reading.faults + faults)
