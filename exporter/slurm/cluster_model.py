"""Records of the cluster itself, in base units. None is unknown; times are epoch seconds."""

from msgspec import Struct

from exporter.slurm.model import Gpus, Gres

_IN_SERVICE = frozenset({"idle", "mixed", "allocated"})
_OUT_OF_SERVICE = frozenset(
    {"drain", "fail", "invalid_reg", "maintenance", "not_responding", "reboot_issued"}
)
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
    def is_in_service(self) -> bool:
        """Whether a new job can start on it."""
        return self.state in _IN_SERVICE and _OUT_OF_SERVICE.isdisjoint(self.flags)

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


class Partition(Struct, frozen=True, gc=False):
    name: str
    state: str
    time_limit: int | None = None
    nodes: int | None = None  # also those that Slurm leaves out of its list of nodes
    defaults: JobDefaults = JobDefaults()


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
