"""The output of `scontrol show node`, live or saved, on one line or many."""

import functools
import re

from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster_model import Node
from exporter.slurm.model import Gpus
from exporter.slurm.parse import records, resources, values

MAX_GRES_LENGTH = 1 << 14

# Administrators' free text comes after all of Slurm's own fields.
_FREE_TEXT = re.compile(r"\s(?:(Reason)|Comment|Extra)=", re.IGNORECASE)
_STAMP = re.compile(r" \[[^\[\]]{1,256}@([^\[\]@]{1,64})\](?=\s?$|\s\s|\s\w{1,32}=)")
_AFTER_REASON = re.compile(
    r"\s(?:Comment|Extra|Instance\w++|ReservationName|TLSCert\w++|Topology|Parameters)=",
    re.IGNORECASE,
)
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


def parse(text: str, saved_time: float = 0) -> Reading[list[Node]]:
    """Every record, in order. SourceError if the text is no such listing."""
    return records.read_listing(text, "NodeName", _node)


@functools.lru_cache(maxsize=1024)
def state_and_flags(text: str) -> tuple[str, tuple[str, ...]]:
    """From `IDLE+DRAIN` or `DOWN*`. ValueError if it cannot be a node's state."""
    words: list[str] = []
    for part in text.lower().split("+"):
        found = _STATE.fullmatch(part)
        if not found:
            raise ValueError("State= is missing or unreadable")
        words += found[1], _SIGNS.get(found[2], "")
    return words[0], records.names(words[1:])


@functools.lru_cache(maxsize=1024)
def gpus(gres: str, gres_used: str, tres: str, tres_used: str) -> tuple[Gpus, Gpus | None]:
    """The installed GPUs, and the allocated ones if those are known, with 0 for each idle type."""
    if max(map(len, (gres, gres_used, tres, tres_used))) > MAX_GRES_LENGTH:
        raise ValueError(f"a GRES list is longer than the limit of {MAX_GRES_LENGTH} characters")
    tracked = resources.tres_gpus(resources.tres(tres))
    installed = resources.gpus(gres) or tracked
    if resources.gpu_items(gres_used):
        held = dict(resources.gpus(gres_used))
    elif tracked:
        held = dict(resources.tres_gpus(resources.tres(tres_used)))
    else:
        return installed, None
    types = [gpu_type for gpu_type, _ in installed]
    if len(types) == 1:
        return installed, ((types[0], sum(held.values())),)
    if "" in held and "" not in types:  # some of them are in use, and nothing tells which
        return installed, tuple(held.items())
    return installed, tuple((dict.fromkeys(types, 0) | held).items())


def _node(record: str) -> Node:
    free_text = _FREE_TEXT.search(record)
    field = records.fields("NodeName=" + (record[: free_text.start()] if free_text else record))
    if "alloctres" not in field or not field["nodename"]:
        raise ValueError("a record must run from NodeName= to AllocTRES=")
    state, flags = state_and_flags(field["state"])
    reason, since = _reason(record[free_text.end() :]) if free_text and free_text[1] else ("", None)
    tres, tres_used = field["cfgtres"], field["alloctres"]
    # Only a node with GPUs has a reason to take room in the cache.
    installed, held = gpus(field["gres"], field["gresused"], tres, tres_used * ("gpu" in tres))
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
        reason=reason,
        reason_time=since,
        boot_time=values.instant(field["boottime"]),
        cpus=cpus,
        allocated_cpus=held_cpus,
        memory_bytes=memory and max(memory - kept_memory, 0),
        allocated_memory_bytes=held_memory,
        free_memory_bytes=values.size(field["freemem"], "M"),
        load=float(field["cpuload"]) if _LOAD.fullmatch(field["cpuload"]) else None,
        gpus=installed,
        allocated_gpus=held,
    )


def _reason(text: str) -> tuple[str, int | None]:
    """The first line of `text [user@time]`."""
    line = _AFTER_REASON.split(text.partition("\n")[0], 1)[0]
    if stamp := _STAMP.search(line):
        return values.text(line[: stamp.start()].strip()), values.instant(stamp[1])
    return values.text(line.strip()), None


@functools.lru_cache(maxsize=256)
def _partitions(text: str) -> tuple[str, ...]:
    return records.names(text.split(","))
