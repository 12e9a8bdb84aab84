"""What is read from a cluster. `system` gives each of these inputs its source."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from exporter.core.inputs import Input, derived
from exporter.core.source import Reading
from exporter.slurm.cluster import Node, Statistics
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import Queue
from exporter.slurm.parse import cluster, controller, nodes, rest_cluster, rest_controller
from exporter.slurm.settings import SlurmSettings

T = TypeVar("T")

SHOW = ("scontrol", "--all", "--local", "--details", "show")


class Command(NamedTuple, Generic[T]):
    source_name: str
    arguments: Sequence[str]
    parse: Callable[[str], Reading[T]]
    max_bytes: int | None = None  # where it is below that of all commands


class RestPath(NamedTuple, Generic[T]):
    path: str
    parse: Callable[[bytearray], Reading[T]]
    options: str = ""  # such as "?flags=ALL"


class Query(Input[T]):
    """Records of the cluster. Each backend that can give them makes a source of this.

    `recording` names the command's output in the demo. A query that `is_slow` is read at most
    every --slurm.slow-interval, and only where `exists` holds. `hidden_by` is the word of
    PrivateData that makes Slurm silently leave out some records. With --slurm.user, only queries
    that are `needed_for_jobs` are read. A command also reads the others `as_evidence` for its
    verdicts. `requests` is what one reading asks of slurmctld.
    """

    def __init__(
        self,
        command: Command[T],
        rest: RestPath[T] | None = None,
        *,
        recording: str = "",
        is_slow: bool = False,
        exists: Callable[[SlurmConfig], bool] = lambda _: True,
        hidden_by: str = "",
        needed_for_jobs: bool = False,
        requests: int = 1,
    ) -> None:
        super().__init__()
        self.command, self.rest, self.recording = command, rest, recording
        self.is_slow, self.exists, self.hidden_by = is_slow, exists, hidden_by
        self.needed_for_jobs, self.requests = needed_for_jobs, requests
        self.as_evidence: Input[T] = derived(lambda records: records, self)


SETTINGS: Input[SlurmSettings] = Input()
WHOLE_CLUSTER: Input[bool] = Input()  # there is none with --slurm.user
IS_LIVE: Input[bool] = Input()  # saved files have none
CONFIG: Input[SlurmConfig] = Input()  # nor this
LISTING: Input[Queue] = Input()  # as Slurm gave it; collectors use `jobs.QUEUE`

NODE_RECORDS = Query(
    Command("scontrol-node", (SHOW[0], "--future", *SHOW[1:], "node"), nodes.parse_live),
    # Any flag replaces the three that are the default.
    RestPath("nodes", rest_cluster.nodes, "?flags=ALL&flags=DETAIL&flags=MIXED&flags=FUTURE"),
    recording="nodes.txt",
    needed_for_jobs=True,
    requests=2,
)
PARTITIONS = Query(
    Command("scontrol-partition", (*SHOW, "partition"), cluster.partitions),
    RestPath("partitions", rest_cluster.partitions),
    recording="partitions.txt",
)
STATISTIC_RECORDS = Query(
    Command("sdiag", ("sdiag",), controller.parse_statistics, controller.MAX_STATISTICS_LENGTH),
    RestPath("diag", rest_controller.statistics),
    recording="sdiag.txt",
    needed_for_jobs=True,
)

# With --slurm.user these records are read for the user's jobs, but are not published.
NODES: Input[list[Node]] = Input(NODE_RECORDS)
STATISTICS: Input[Statistics] = Input(STATISTIC_RECORDS)
