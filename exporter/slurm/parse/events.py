"""What `sacctmgr show event` prints: each size of the cluster, and each outage of a node."""

import contextlib
from typing import NamedTuple

from exporter.slurm.cluster import Node
from exporter.slurm.model import Resources
from exporter.slurm.parse import values
from exporter.slurm.parse.resources import resources

FORMAT = "NodeName,Start,End,StateRaw,TRES,State,User,Reason"

# StateRaw, as slurm.h has it: a base state in the lowest four bits, and flags above them.
_STATES = {1: "down", 4: "error", 6: "future"}
_FLAGS = {
    "drain": 1 << 9,
    "not_responding": 1 << 11,
    "powered_down": 1 << 12,
    "fail": 1 << 13,
    "maintenance": 1 << 15,
    "reboot_requested": 1 << 16,
    "powering_down": 1 << 18,
    "reboot_issued": 1 << 20,
    "invalid_reg": 1 << 22,
    "power_down": 1 << 23,
}


class NodeEvent(NamedTuple):
    """A time for which a node was down or drained. `end_time` is None while it lasts."""

    node: Node  # with the state and the reason that it had then
    start_time: int
    end_time: int | None
    size: Resources
    state: str  # sacctmgr's short word in lower case, such as `down`, `drain` or `down*`
    set_by: str


class ClusterSize(NamedTuple):
    start_time: int
    end_time: int | None
    size: Resources


class Events(NamedTuple):
    of_nodes: list[NodeEvent]
    sizes: list[ClusterSize]


def parse(text: str) -> Events:
    """A reason may hold a `|` or a newline. Only its first line is kept."""
    events = Events([], [])
    for line in text.split("\n"):
        with contextlib.suppress(ValueError):
            name, start, end, raw, tres, state, user, reason = line.split("|", 7)
            when_and_size = int(start), values.instant(end), resources(tres)
            if not name:
                events.sizes.append(ClusterSize(*when_and_size))
                continue
            node = _node(values.text(name), int(raw), values.text(reason))
            word, set_by = values.text(state).lower(), values.text(user.partition("(")[0])
            events.of_nodes.append(NodeEvent(node, *when_and_size, word, set_by))
    return events


def _node(name: str, state: int, reason: str) -> Node:
    flags = tuple(flag for flag, bit in _FLAGS.items() if state & bit)
    return Node(name, _STATES.get(state & 0xF, "idle"), flags, reason=reason)
