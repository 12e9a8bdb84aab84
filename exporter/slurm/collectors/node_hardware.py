"""Each node's features and power."""

from collections.abc import Sequence

from exporter.core.collector import Collector
from exporter.core.metrics import OMITTED, SUM, Samples, Table
from exporter.slurm import privacy
from exporter.slurm.cluster_model import Node
from exporter.slurm.inputs import NODES

MAX_FEATURE_SERIES = 20_000

FEATURE = Table("node", "node").gauge(
    "slurm_node_feature_info",
    "Always 1, for each feature of the node that jobs can ask for with --constraint. There are at "
    f"most {MAX_FEATURE_SERIES} series, in the order of the nodes (AvailableFeatures).",
    "feature",
)
POWER = Table("node", "node", total=SUM).gauge(
    "slurm_node_power_watts",
    "The power that the node draws, if Slurm gathers it. It is absent while the node is down, not "
    "responding or powered off (CurrentWatts).",
)


def build(nodes: Sequence[Node]) -> Samples:
    samples, omitted = Samples(), 0
    features = samples[FEATURE]
    for node in nodes:
        if len(features) + len(node.features) > MAX_FEATURE_SERIES:
            omitted += 1
        else:
            features.update({(node.name, feature): 1 for feature in node.features})
        if node.is_reporting:
            samples.set(POWER, (node.name,), node.watts)
    if features:
        samples.set(OMITTED, ("node",), omitted)
    return samples


COLLECTOR = Collector("node", inputs=[NODES], privacy=privacy.NODES, build=build)
