"""Records of the cluster itself, in base units. None is unknown; times are epoch seconds."""

import functools
from dataclasses import dataclass

from msgspec import Struct

from exporter.core.causes import Kind
from exporter.slurm.model import Gpus, Gres


@dataclass(frozen=True, kw_only=True)
class NodeStatus(Kind):
    """What a node's state and flags come to. `code` is the value of the label `status`."""

    takes_jobs: bool = False  # a new job can start there, once there is room
    is_lost: bool = False  # it stays out of service until a person acts
    partition_state: str = ""  # its `state` in slurm_partition_state_nodes
    unavailable_state: str = ""  # its `state` in slurm_unavailable_*, if it counts there


_RESUME_DRAINED = "Fix what the reason names, and then resume it with scontrol."
# In the order in which reports show them.
NODE_STATUSES = {
    each.code: each
    for each in (
        NodeStatus(
            "allocated",
            "Jobs hold all of its CPUs.",
            "",
            "info",
            takes_jobs=True,
            partition_state="allocated",
        ),
        NodeStatus(
            "mixed", "Jobs hold a part of it.", "", "info", takes_jobs=True, partition_state="mixed"
        ),
        NodeStatus(
            "idle", "No job runs on it.", "", "info", takes_jobs=True, partition_state="idle"
        ),
        NodeStatus(
            "power_saving",
            "It is powered down, or on its way down or up. A job wakes it.",
            "",
            "info",
            takes_jobs=True,
            partition_state="powered_down",
        ),
        NodeStatus(
            "draining_to_power_down",
            "Slurm powers it down when its last job has ended.",
            "",
            "info",
            partition_state="draining",
            unavailable_state="drained",
        ),
        NodeStatus(
            "maintenance",
            "It is in a maintenance reservation, or is out of service for a reboot.",
            "",
            "info",
            partition_state="maintenance",
            unavailable_state="reserved",
        ),
        NodeStatus(
            "draining",
            "It takes no new job, and jobs still run on it.",
            _RESUME_DRAINED,
            "info",
            is_lost=True,
            partition_state="draining",
            unavailable_state="drained",
        ),
        NodeStatus(
            "drained",
            "It was drained, is marked as failing, or has an invalid registration.",
            _RESUME_DRAINED,
            "info",
            is_lost=True,
            partition_state="drained",
            unavailable_state="drained",
        ),
        NodeStatus(
            "down",
            "It is down or does not respond, whether or not it is also drained.",
            "Check the machine and its slurmd, and then resume it with scontrol.",
            "warning",
            is_lost=True,
            partition_state="down",
            unavailable_state="down",
        ),
        NodeStatus(
            "unknown",
            "It has not registered with the controller yet.",
            "",
            "info",
            partition_state="down",
            unavailable_state="down",
        ),
        NodeStatus("future", "It is not installed yet, and counts in no total.", "", "info"),
    )
}
FAULT_FLAGS = ("fail", "invalid_reg")
_ASLEEP = ("powered_down", "powering_down", "powering_up")


@functools.lru_cache(maxsize=1024)  # saves 13% of the CPU time for 5,000 nodes
def _status(state: str, flags: tuple[str, ...], has_jobs: bool) -> NodeStatus:
    def has(*wanted: str) -> bool:
        return any(flag in flags for flag in wanted)

    is_silent = has("not_responding") and not has("power_down", *_ASLEEP)
    is_down, is_drained = state in ("down", "error") or is_silent, has("drain", *FAULT_FLAGS)
    # A node that only waits for a reboot goes on taking jobs. `reboot ASAP` also drains it.
    waits_for_reboot = has("reboot_requested") and (is_down or is_drained)
    fits = {  # the first one counts
        "future": state == "future",
        "maintenance": has("maintenance", "reboot_issued") or waits_for_reboot,
        "down": is_down,
        # Slurm sets both flags for `state=power_down_asap`, and removes them itself.
        "draining_to_power_down": has("drain") and has("power_down"),
        "draining": is_drained and (has_jobs or has("completing")),
        "drained": is_drained,
        "power_saving": has("not_responding", *_ASLEEP),
        "unknown": state not in ("idle", "mixed", "allocated"),
    }
    return NODE_STATUSES[next((code for code, does in fits.items() if does), state)]


_DEAD = frozenset(
    {"down", "future", "unknown", "not_responding", "powered_down", "powering_down", "powering_up"}
)


class Node(Struct, frozen=True, gc=False):
    name: str
    state: str  # the base state; it and the flags are lower case, as scontrol spells them
    flags: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    reason: str = ""
    reason_time: int | None = None
    boot_time: int | None = None
    cpus: int | None = None  # without those kept for the system
    allocated_cpus: int | None = None
    memory_bytes: int | None = None  # likewise
    allocated_memory_bytes: int | None = None
    free_memory_bytes: int | None = None
    load: float | None = None
    gpus: Gpus = ()
    allocated_gpus: Gpus | None = None  # also those of which only a part is held
    gres: Gres = ()
    allocated_gres: Gres = ()  # without those whose use is unknown
    features: tuple[str, ...] = ()
    watts: int | None = None

    @property
    def status(self) -> NodeStatus:
        """The one status that series, rules and reports all tell."""
        return _status(self.state, self.flags, bool(self.allocated_cpus))

    @property
    def is_reporting(self) -> bool:
        """Of other nodes, Slurm goes on showing what they last reported, or 0."""
        return self.state not in _DEAD and _DEAD.isdisjoint(self.flags)


class JobDefaults(Struct, frozen=True, gc=False):
    """What a job gets where it does not say. 0 is not set."""

    cpus_per_gpu: int = 0
    memory_per_gpu: int = 0
    memory_per_cpu: int = 0
    memory_per_node: int = 0


class Admitted(Struct, frozen=True, gc=False):
    """The accounts or QOS that may use a partition. `denied` counts only if `allowed` is empty."""

    allowed: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()

    def admits(self, *names: str) -> bool:
        """Give an account together with its parents."""
        if self.allowed:
            return any(name in self.allowed for name in names)
        return not any(name in self.denied for name in names)


class Partition(Struct, frozen=True, gc=False):
    name: str
    state: str
    time_limit: int | None = None
    nodes: int | None = None  # also those that Slurm leaves out of its list of nodes
    defaults: JobDefaults = JobDefaults()
    qos: str = ""  # its limits hold for every job in the partition
    min_nodes: int | None = None  # of one job, as are the next two
    max_nodes: int | None = None
    max_cpus_per_node: int | None = None
    max_memory_per_node: int | None = None
    accounts: Admitted = Admitted()
    job_qos: Admitted = Admitted()


class Cycles(Struct, frozen=True):
    """Of the main scheduler or of backfill. Durations are microseconds, as Slurm counts them."""

    count: int | None = None
    last_microseconds: int | None = None
    longest_microseconds: int | None = None
    mean_microseconds: int | None = None
    mean_depth: int | None = None
    queue_length: int | None = None
    exits: dict[str, int] = {}


class Requests(Struct, frozen=True, gc=False):
    """The requests of one type, or from one user."""

    name: str
    count: int
    microseconds: int


class Statistics(Struct, frozen=True):
    """What sdiag tells. `numbers` has the names that slurmrestd gives them."""

    numbers: dict[str, int]
    main: Cycles
    backfill: Cycles
    by_type: list[Requests]
    by_user: list[Requests]
    outgoing: dict[str, int]


class Share(Struct, frozen=True, gc=False):
    """One association: an account's own if `user` is empty."""

    account: str
    user: str = ""
    partition: str = ""
    parent: str = ""  # of an account
    shares: int | None = None  # None where it takes its parent's
    normalized_shares: float | None = None
    usage: int | None = None
    normalized_usage: float | None = None
    effective_usage: float | None = None
    factor: float | None = None
    level_factor: float | None = None


class Limit(Struct, frozen=True, gc=False):
    """Of a QOS, or of an association if `qos` is empty."""

    qos: str
    account: str
    user: str
    partition: str
    name: str
    resource: str
    maximum: float
    used: float


class Limits(Struct, frozen=True):
    """What slurmctld's association manager holds."""

    counted: list[Limit] = []  # those that jobs share, and that so have a use
    of_one_job: list[Limit] = []
    parents: dict[str, str] = {}  # of each account; that of root is empty
    associations: frozenset[tuple[str, str, str]] = frozenset()  # account, user and partition


class Qos(Struct, frozen=True, gc=False):
    """How a QOS changes other limits. Only slurmdbd tells it."""

    name: str
    flags: tuple[str, ...] = ()  # lower case
    usage_factor: float = 1
    limit_factor: float | None = None


class License(Struct, frozen=True, gc=False):
    name: str
    node_list: str = ""  # of a hierarchical resource, which has a record for each group of nodes
    total: int | None = None
    used: int | None = None
    free: int | None = None
    reserved: int | None = None
    is_remote: bool = False
    last_consumed: int | None = None
    last_deficit: int | None = None


class Reservation(Struct, frozen=True, gc=False):
    name: str
    is_active: bool | None = None
    partition: str = ""
    flags: tuple[str, ...] = ()
    start_time: int | None = None
    end_time: int | None = None
    node_list: str = ""
    nodes: int | None = None
    cores: int | None = None
    cpus: int | None = None
    licenses: tuple[tuple[str, int], ...] = ()
