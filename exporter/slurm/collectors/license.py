"""Licences that Slurm hands out."""

from collections.abc import Sequence

from exporter.core.inputs import derived
from exporter.core.metrics import Samples, Table
from exporter.core.target import PUBLIC, Collector
from exporter.slurm.cluster import License
from exporter.slurm.inputs import SHOW, Command, Query, RestPath
from exporter.slurm.parse import cluster, rest_cluster

_license = Table("license", "license nodes")
TOTAL = _license.gauge(
    "slurm_licenses_capacity",
    "Licences that this cluster has. The label nodes is set only for a hierarchical resource "
    "(Total).",
)
USED = _license.gauge("slurm_licenses_allocated", "Licences that jobs hold (Used).")
FREE = _license.gauge(
    "slurm_licenses_available",
    "Licences that are free. This can be less than capacity minus allocated, if they are also "
    "used outside this cluster (Free).",
)
RESERVED = _license.gauge("slurm_licenses_reserved", "Licences in reservations (Reserved).")
CONSUMED = _license.gauge(
    "slurm_licenses_server_consumed",
    "Remote licences that their licence server last reported as in use, by anyone (LastConsumed).",
)
DEFICIT = _license.gauge(
    "slurm_licenses_deficit",
    "Remote licences that belong to this cluster, but are in use outside it (LastDeficit).",
)


def build(licenses: Sequence[License]) -> Samples:
    samples = Samples()
    for each in licenses:
        own = (each.name, each.node_list)
        samples.set(TOTAL, own, each.total)
        samples.set(USED, own, each.used)
        samples.set(FREE, own, each.free)
        samples.set(RESERVED, own, each.reserved)
        if each.is_remote:
            samples.set(CONSUMED, own, each.last_consumed)
            samples.set(DEFICIT, own, each.last_deficit)
    return samples


LICENSES = Query(
    Command("scontrol-license", (*SHOW, "licenses"), cluster.licenses),
    RestPath("licenses", rest_cluster.licenses),
    recording="licenses.txt",
    is_slow=True,
)
COLLECTOR = Collector("license", derived(build, LICENSES), privacy=PUBLIC)
