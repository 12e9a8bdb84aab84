"""The inputs that several of Slurm's collectors share. `system` gives them their providers."""

from exporter.core.inputs import Derived, OnlyIf
from exporter.core.scrape import Input
from exporter.slurm.config import SlurmConfig
from exporter.slurm.parse import distinct_nodes, listings, rest_cluster, rest_controller, sdiag
from exporter.slurm.query import SHOW, Command, Query, RestPath
from exporter.slurm.queue import Queue
from exporter.slurm.settings import SlurmSettings

SETTINGS: Input[SlurmSettings] = Input()
MAX_USERS: Input[int] = Derived(lambda settings: settings.max_users, SETTINGS, is_cheap=True)
WHOLE_CLUSTER: Input[bool] = Input()  # there is none with --slurm.user
IS_LIVE: Input[bool] = Input()  # saved files have none
CONFIG: Input[SlurmConfig] = Input()  # nor this
HAS_ACCOUNTING: Input[bool] = Derived(lambda config: config.has_accounting, CONFIG, is_cheap=True)
LISTING: Input[Queue] = Input()  # as Slurm gave it; collectors use `job_inputs.QUEUE`

NODE_RECORDS = Query(
    Command("scontrol-node", (SHOW[0], "--future", *SHOW[1:], "node"), distinct_nodes.parse),
    # Any flag replaces the three that are the default.
    RestPath("nodes", rest_cluster.nodes, "?flags=ALL&flags=DETAIL&flags=MIXED&flags=FUTURE"),
    recording="nodes.txt",
    needed_for_jobs=True,
    requests=2,
)
NODES = OnlyIf(WHOLE_CLUSTER, NODE_RECORDS)
PARTITIONS = Query(
    Command("scontrol-partition", (*SHOW, "partition"), listings.partitions),
    RestPath("partitions", rest_cluster.partitions),
    recording="partitions.txt",
)
STATISTIC_RECORDS = Query(
    Command("sdiag", ("sdiag",), sdiag.parse, sdiag.MAX_LENGTH),
    RestPath("diag", rest_controller.statistics),
    recording="sdiag.txt",
    needed_for_jobs=True,
)
STATISTICS = OnlyIf(WHOLE_CLUSTER, STATISTIC_RECORDS)
