"""Reservations: when, what for, and on which nodes. Whom they are for is never published."""

import contextlib
from collections.abc import Sequence

from exporter.core.inputs import derived
from exporter.core.metrics import OMITTED, Samples, Table, label_text
from exporter.core.target import Collector
from exporter.slurm import privacy
from exporter.slurm.cluster import Reservation
from exporter.slurm.inputs import SHOW, Command, Query, RestPath
from exporter.slurm.parse import cluster, rest_cluster
from exporter.slurm.parse.ranges import count_hosts, expand_hosts

MAX_NODE_SERIES = 20_000

_reserved = Table("reservation", "reservation")
INFO = _reserved.gauge(
    "slurm_reserved_info",
    "Always 1, for each reservation. The label partition is empty if it has none (PartitionName).",
    "partition",
)
ACTIVE = _reserved.gauge(
    "slurm_reserved_active", "1 if the reservation was active when it was last read (State)."
)
FLAG = _reserved.gauge(
    "slurm_reserved_flag", "1 for each flag of the reservation, such as maint (Flags).", "flag"
)
START = _reserved.gauge(
    "slurm_reserved_start_time_seconds", "When the reservation begins (StartTime)."
)
END = _reserved.gauge("slurm_reserved_end_time_seconds", "When the reservation ends (EndTime).")
NODES = _reserved.gauge(
    "slurm_reserved_nodes",
    "The number of nodes in the reservation. Reservations may overlap (NodeCnt).",
)
CORES = _reserved.gauge(
    "slurm_reserved_cores", "Cores in the reservation. Reservations may overlap (CoreCnt)."
)
CPUS = _reserved.gauge(
    "slurm_reserved_cpus", "CPUs in the reservation. Reservations may overlap (TRES cpu)."
)
NODE = _reserved.gauge(
    "slurm_reserved_node_info",
    f"Always 1, for each node in the reservation. There are at most {MAX_NODE_SERIES} series, and "
    "the earliest reservations come first (Nodes).",
    "node",
)


def build(reservations: Sequence[Reservation]) -> Samples:
    samples = Samples()
    omitted = 0
    for each in sorted(reservations, key=lambda each: (each.start_time or 0, each.name)):
        own = (each.name,)
        samples.set(INFO, (each.name, each.partition), 1)
        samples.set(ACTIVE, own, each.is_active)
        for flag in each.flags:
            samples.set(FLAG, (each.name, flag), 1)
        samples.set(START, own, each.start_time)
        samples.set(END, own, each.end_time)
        samples.set(NODES, own, each.nodes)
        samples.set(CORES, own, each.cores)
        samples.set(CPUS, own, each.cpus)
        fits = False
        with contextlib.suppress(ValueError):  # a host list past its limit
            fits = len(samples[NODE]) + count_hosts(each.node_list) <= MAX_NODE_SERIES
        omitted += not fits
        for node in expand_hosts(each.node_list) if fits else ():
            samples[NODE][each.name, label_text(node)] = 1
    if reservations:
        samples.set(OMITTED, ("reservation",), omitted)
    return samples


RESERVATIONS = Query(
    Command("scontrol-reservation", (*SHOW, "reservation"), cluster.reservations),
    RestPath("reservations", rest_cluster.reservations),
    recording="reservations.txt",
    is_slow=True,
    hidden_by="reservations",
)
COLLECTOR = Collector(
    "reservation",
    derived(build, RESERVATIONS),
    privacy=privacy.RESERVATIONS,
)
