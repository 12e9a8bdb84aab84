"""Records of jobs, in base units. None is unknown; times are epoch seconds."""

from msgspec import Struct

Gpus = tuple[tuple[str, int], ...]  # (type, count); the type is empty where unknown
Gres = tuple[tuple[str, str, int], ...]  # (name, type, count) of each GRES but `gpu`
GpuIndices = tuple[tuple[str, int], ...]  # (type, index)

SHARED_GRES = frozenset({"shard", "mps"})  # parts of a GPU

ENDED_STATES = frozenset(
    {
        *("completed", "cancelled", "failed", "timeout", "node_fail", "preempted"),
        *("boot_fail", "deadline", "out_of_memory", "revoked"),
    }
)
BAD_ENDINGS = ENDED_STATES - {"completed", "cancelled", "revoked"}
# Slurm shows these flags in place of the base state, which under them is pending.
WAITING_STATES = frozenset(
    {
        *("pending", "requeued", "requeue_fed", "requeue_hold", "special_exit"),
        *("resv_del_hold", "expediting"),
    }
)
# A job in one of these has stopped running, and its ending is not shown yet.
CLOSING_STATES = frozenset({"completing", "stage_out"})
RUNNING_STATES = frozenset(
    {"running", "configuring", "suspended", "stopped", "resizing", "signaling"}
)
_MAY_NEVER_HAVE_RUN = ("cancelled", "deadline", "revoked")


class Resources(Struct, frozen=True, gc=False, cache_hash=True):
    cpus: int | None = None
    memory_bytes: int | None = None
    nodes: int | None = None
    billing: int | None = None
    gpus: Gpus = ()  # whole ones
    gres: Gres = ()

    @property
    def shares_gpus(self) -> bool:
        return any(name in SHARED_GRES for name, _, _ in self.gres)

    @property
    def gpu_count(self) -> int:
        return sum(count for _, count in self.gpus)


class Allocation(Struct, frozen=True, gc=False):
    """What a job holds on each of the nodes in `node_list`."""

    node_list: str
    cpus: int | None = None  # hardware threads
    memory_bytes: int | None = None
    gpus: GpuIndices = ()
    shared_gpus: GpuIndices = ()  # those of which it holds shards, or an MPS share
    gres: Gres = ()


class Usage(Struct, frozen=True, gc=False):
    """A sample of what a job, or one step of it, uses."""

    time: float | None = None
    cpu_seconds: float | None = None
    cpu_cores: float | None = None
    memory_bytes: float | None = None
    task_memory_peak_bytes: float | None = None
    task_virtual_memory_peak_bytes: float | None = None
    disk_read_bytes: float | None = None
    disk_written_bytes: float | None = None
    task_mean_disk_read_bytes: float | None = None  # only a job page has these two
    task_mean_disk_written_bytes: float | None = None
    cpu_frequency_hertz: float | None = None
    busy_gpus: float | None = None  # utilization summed over GPUs: 1 is one GPU fully used
    gpu_memory_bytes: float | None = None


class Details(Struct, frozen=True, gc=False):
    """What only `scontrol show job` tells: saved text and probes have it, a listing does not."""

    group: str = ""
    scheduler: str = ""
    batch_host: str = ""
    dependency: str = ""
    features: str = ""
    licenses: str = ""
    is_batch: bool | None = None
    can_requeue: bool | None = None
    nice: int | None = None
    tasks: int | None = None
    cpus_per_task: int | None = None
    step_exit_code: int | None = None
    step_exit_signal: int | None = None
    accrue_time: int | None = None
    deadline_time: int | None = None
    suspend_time: int | None = None
    evaluated_time: int | None = None
    captured_time: float | None = None
    requested: Resources | None = None


class Wait(Struct, frozen=True, gc=False):
    """More about a waiting job. squeue's listing lacks the last three."""

    expected_start: int | None = None  # Slurm's forecast
    is_for_maintenance: bool = False  # by Slurm's own word, which it does not always give
    unavailable_nodes: str = ""
    dependency: str = ""
    required_nodes: str = ""
    reservation: str = ""


class Job(Struct, gc=False):
    """One record of the queue. Readings share the records that did not change: never alter one.

    In squeue's listing, `run_time` and `priority` are beside the record: see `Queue.current`.
    """

    id: int
    state: str  # lower case
    reason: str = ""  # Slurm's code, without its details
    user: str = ""
    account: str = ""
    partition: str = ""  # a pending job may have several, joined by commas
    qos: str = ""
    resources: Resources = Resources()  # allocated, else requested; of one task of an array
    restarts: int | None = None
    array_task_id: str = ""  # one index, or the range that the record stands for
    tasks: int | None = 1  # the jobs that the record stands for; None if the range was cut short
    array_job_id: int | None = None
    submit_time: int | None = None
    eligible_time: int | None = None
    start_time: int | None = None  # only once it has happened
    end_time: int | None = None  # likewise
    name: str = ""
    het_job_id: int | None = None
    priority: int | None = None
    time_limit: int | None = None
    run_time: int | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    node_list: str = ""
    comment: str = ""  # private: only ever matched against, never published
    allocations: tuple[Allocation, ...] = ()
    details: Details | None = None
    usage: Usage | None = None
    wait: Wait | None = None
    cut_exit_code: int | None = None  # in place of `exit_code`: see `exit_codes`
    failed_node: str = ""  # the node whose failure ended the run; squeue does not tell it

    def drop_forecasts(self) -> None:
        """Leaves a start and an end only where they have happened. For parsers."""
        if self.state in WAITING_STATES:
            self.start_time = self.end_time = self.run_time = None
        elif self.state not in ENDED_STATES:
            self.end_time = None
        elif self.state in _MAY_NEVER_HAVE_RUN and not (self.run_time or self.node_list):
            # Slurm gives such a job its end as a start.
            self.start_time = self.run_time = None
