"""Jobs, steps and nodes of the stand-in. `fields` overrides or adds a field by Slurm's name."""

from dataclasses import dataclass, field

from tests.support.stand_in.startup.sitecustomize import uid_of

UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING", "REQUEUE_HOLD")


@dataclass
class Step:
    """What sstat shows while the job runs, and sacct afterwards. `memory` is in bytes."""

    name: str = "batch"
    cpu_seconds: int = 0
    memory: int = 100 << 20
    tasks: int = 1
    more_usage: str = ""  # such as "gres/gpuutil=50,gres/gpumem=1024"
    fields: dict = field(default_factory=dict)


@dataclass
class Job:
    """One row of squeue. Times are epoch seconds, `time_limit` seconds, and `memory` MiB.

    `array` is the array's id and the tasks of this row, such as (7, "3") or (7, "4-50").
    `het` is the leader's id and the offset. `gpus` is the job's total, on its one node.
    """

    id: int
    state: str = "RUNNING"
    reason: str = "None"
    user: str = "user1"
    account: str = "account1"
    partition: str = "cpu"
    qos: str = "normal"
    name: str = "job"
    comment: str | None = None
    nodes: str = "c1"
    node_count: int = 1
    cpus: int = 1
    memory: int = 1000
    gpus: int = 0
    tres: str | None = None  # in place of the one that follows from the four above
    submit: int | None = None
    eligible: int | None = None
    start: int | None = None
    end: int | None = None
    time_limit: int = 3600
    priority: int = 1
    restarts: int = 0
    exit_code: str = "0:0"
    array: tuple[int, str] | None = None
    het: tuple[int, int] | None = None
    allocation: list[str] | None = None  # scontrol's lines "Nodes=g1 CPU_IDs=0 Mem=1 GRES=..."
    steps: list[Step] = field(default_factory=list)
    fields: dict = field(default_factory=dict)

    @property
    def uid(self):
        return int(self.user) if self.user.isdecimal() else uid_of(self.user)

    @property
    def full_id(self):
        if self.array:
            array_id, tasks = self.array
            return f"{array_id}_{tasks}" if str(tasks).isdecimal() else f"{array_id}_[{tasks}]"
        return "{}+{}".format(*self.het) if self.het else str(self.id)

    @property
    def resources(self):
        own = f"cpu={self.cpus},mem={self.memory}M,node={self.node_count},billing={self.cpus}"
        return self.tres or own + (f",gres/gpu={self.gpus}" if self.gpus else "")

    def elapsed(self, now):
        return (self.end or now) - self.start if self.start and self.state != "PENDING" else 0

    @property
    def selectors(self):
        """The plain id of an array or of a heterogeneous job names all of its records."""
        leader = (self.array or self.het or (self.id,))[0]
        return {str(self.id), self.full_id, str(leader)}


def node(name, **fields):
    """A node's record, by the names that `scontrol show node` prints."""
    return {
        "NodeName": name,
        "Arch": "x86_64",
        "CoresPerSocket": 64,
        "CPUAlloc": 0,
        "CPUEfctv": 128,
        "CPUTot": 128,
        "CPULoad": "0.00",
        "AvailableFeatures": "(null)",
        "ActiveFeatures": "(null)",
        "Gres": "(null)",
        "NodeAddr": name,
        "NodeHostName": name,
        "Version": "26.05.3",
        "RealMemory": 512000,
        "AllocMem": 0,
        "FreeMem": 500000,
        "Sockets": 2,
        "Boards": 1,
        "State": "IDLE",
        "ThreadsPerCore": 1,
        "TmpDisk": 0,
        "Weight": 1,
        "Partitions": "cpu,all",
        "BootTime": 1700000000,
        "SlurmdStartTime": 1700000000,
        "LastBusyTime": 1700000000,
        "CfgTRES": "cpu=128,mem=500G,billing=128",
        "AllocTRES": "",
        "CurrentWatts": 0,
        "AveWatts": 0,
    } | fields
