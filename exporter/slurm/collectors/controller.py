"""The cluster's name and version, and whether each of its controllers answers."""

from exporter.core.collector import PUBLIC, Collector
from exporter.core.inputs import Maybe
from exporter.core.metrics import Samples, Table
from exporter.slurm import inputs
from exporter.slurm.config import SlurmConfig
from exporter.slurm.parse.pings import Pings
from exporter.slurm.pings import PINGS

_controller = Table("scheduler")
INFO = _controller.gauge(
    "slurm_controller_info",
    "Always 1. The labels give the cluster's name and the Slurm version of its controller "
    "(ClusterName, SLURM_VERSION).",
    "cluster_name version",
)
UP = _controller.gauge(
    "slurm_controller_up",
    "1 if this controller answers a ping. There is one series for each SlurmctldHost, with the "
    "role primary or backup (scontrol ping).",
    "controller role",
)


def build(config: SlurmConfig | None, answers: Pings | None) -> Samples:
    samples = Samples()
    if config:
        samples[INFO][config.cluster_name, config.version] = 1
    for place, (host, is_up) in enumerate((answers or {}).items()):
        samples[UP][host, "backup" if place else "primary"] = is_up
    return samples


COLLECTOR = Collector(
    "scheduler",
    inputs=[Maybe(inputs.CONFIG), Maybe(PINGS), inputs.IS_LIVE, inputs.WHOLE_CLUSTER],
    privacy=PUBLIC,
    build=lambda config, answers, *_: build(config, answers),
)
