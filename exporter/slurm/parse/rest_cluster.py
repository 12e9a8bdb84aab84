"""slurmrestd's replies about the cluster, as the records that the commands give."""

import math
import time

from msgspec import Raw, Struct, field

from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster import License, Node, Partition, Reservation, Share
from exporter.slurm.parse import cluster, records, resources, rest, values
from exporter.slurm.parse import nodes as node_text
from exporter.slurm.parse.nodes import parse_gres
from exporter.slurm.parse.rest import Number, Words, whole

_MEBIBYTE = 1 << 20
_TAKES_PARENTS_SHARES = 0x7FFFFFFF
# Slurm's own bookkeeping, which scontrol does not show.
_UNSHOWN_FLAGS = frozenset(
    {
        *("UNDRAIN", "POWER_DRAIN", "POWER_DOWN_ASAP", "POWER_DOWN_FORCE"),
        *("REOCCURRING", "SKIP", "TRES_PER_NODE"),
    }
)


class _Energy(Struct, gc=False):
    current_watts: Number = None


class _Node(Struct, gc=False):
    name: str
    state: Words
    partitions: Words = []
    reason: str = ""
    reason_changed_at: Number = None
    boot_time: Number = None
    effective_cpus: Number = None
    alloc_cpus: Number = None
    real_memory: Number = None
    specialized_memory: Number = None
    alloc_memory: Number = None
    free_mem: Number = None
    cpu_load: Number = None
    gres: str = ""
    gres_used: str = ""
    tres: str = ""
    tres_used: str | None = None
    features: Words = []
    energy: _Energy | None = None


class _Nodes(rest.Reply):
    nodes: list[Raw]


def nodes(body: rest.Body) -> Reading[list[Node]]:
    reply = rest.reply(body, _Nodes)
    return rest.read_each(reply.nodes, _Node, _node, reply.errors)


def _node(raw: _Node) -> Node:
    state, flags = node_text.state_and_flags("+".join(_shown(raw.state)))
    gres = parse_gres(raw.gres, raw.gres_used, raw.tres, raw.tres_used or "")
    memory, load = whole(raw.real_memory, _MEBIBYTE), whole(raw.cpu_load)
    return Node(
        name=label_text(raw.name),
        state=state,
        flags=flags,
        partitions=records.names(rest.words(raw.partitions)),
        reason=values.text(raw.reason.lstrip("\n").partition("\n")[0].strip()),
        reason_time=rest.instant(raw.reason_changed_at),
        features=node_text.features(",".join(rest.words(raw.features))),
        watts=(whole(raw.energy.current_watts) if raw.energy else None) or None,
        boot_time=rest.instant(raw.boot_time),
        cpus=whole(raw.effective_cpus),
        allocated_cpus=whole(raw.alloc_cpus),
        memory_bytes=memory and max(memory - (whole(raw.specialized_memory, _MEBIBYTE) or 0), 0),
        allocated_memory_bytes=whole(raw.alloc_memory, _MEBIBYTE),
        free_memory_bytes=whole(raw.free_mem, _MEBIBYTE),
        load=None if load is None else load / 100,
        **gres._asdict(),
    )


class _PartitionState(Struct):
    state: Words


class _Maximums(Struct):
    time: Number = None
    nodes: Number = None
    cpus_per_node: Number = None


class _Minimums(Struct):
    nodes: Number = None


class _Admitted(Struct):
    allowed: str = ""
    deny: str = ""
    assigned: str = ""


class _PartitionNodes(Struct):
    total: Number = None


class _Defaults(Struct):
    job: str = ""
    partition_memory_per_cpu: Number = None
    partition_memory_per_node: Number = None


class _Partition(Struct):
    name: str
    partition: _PartitionState
    maximums: _Maximums = field(default_factory=_Maximums)
    nodes: _PartitionNodes = field(default_factory=_PartitionNodes)
    defaults: _Defaults = field(default_factory=_Defaults)
    minimums: _Minimums = field(default_factory=_Minimums)
    accounts: _Admitted = field(default_factory=_Admitted)
    qos: _Admitted = field(default_factory=_Admitted)


class _Partitions(rest.Reply):
    partitions: list[Raw]


def partitions(body: rest.Body) -> Reading[list[Partition]]:
    reply = rest.reply(body, _Partitions)
    return rest.read_each(reply.partitions, _Partition, _partition, reply.errors)


def _partition(raw: _Partition) -> Partition:
    state = "".join(rest.words(raw.partition.state)[:1]).lower()
    time_limit = whole(raw.maximums.time, 60)
    memory = (raw.defaults.partition_memory_per_cpu, raw.defaults.partition_memory_per_node)
    defaults = records.job_defaults(raw.defaults.job, *map(whole, memory))
    name, total = label_text(raw.name), whole(raw.nodes.total)
    return Partition(
        *(name, label_text(state), time_limit, total, defaults),
        qos=values.text(raw.qos.assigned),
        min_nodes=whole(raw.minimums.nodes),
        max_nodes=whole(raw.maximums.nodes),
        max_cpus_per_node=whole(raw.maximums.cpus_per_node),
        accounts=cluster.admitted(raw.accounts.allowed, raw.accounts.deny),
        job_qos=cluster.admitted(raw.qos.allowed, raw.qos.deny),
    )


class _Factors(Struct):
    factor: Number = None
    level: Number = None


class _Share(Struct):
    name: str
    type: Words
    parent: str = ""
    partition: str = ""
    shares: Number = None
    shares_normalized: Number = None
    usage: Number = None
    usage_normalized: Number = None
    effective_usage: Number = None
    fairshare: _Factors = field(default_factory=_Factors)


class _ShareList(Struct):
    shares: list[Raw] = []


class _Shares(rest.Reply):
    shares: _ShareList


def shares(body: rest.Body) -> Reading[list[Share]]:
    reply = rest.reply(rest.without_bare_numbers(body), _Shares)
    return rest.read_each(reply.shares.shares, _Share, _share, reply.errors)


def _share(raw: _Share) -> Share:
    name, parent = label_text(raw.name), label_text(raw.parent)
    is_user = "USER" in rest.words(raw.type)
    has_own_shares = whole(raw.shares) != _TAKES_PARENTS_SHARES
    factor = _as_printed(raw.fairshare.factor)
    return Share(
        account=parent if is_user else name,
        user=name if is_user else "",
        partition=label_text(raw.partition),
        parent="" if is_user else parent,
        shares=whole(raw.shares) if has_own_shares else None,
        normalized_shares=_as_printed(raw.shares_normalized),
        usage=whole(raw.usage),
        normalized_usage=_as_printed(raw.usage_normalized),
        effective_usage=_as_printed(raw.effective_usage),
        factor=factor if is_user else factor or None,  # Fair Tree gives accounts none
        level_factor=_level_factor(raw.fairshare.level) if has_own_shares else None,
    )


def _level_factor(value: Number) -> float | None:
    """Where sshare prints `inf`, slurmrestd 26.05 gives the largest 64-bit number."""
    if isinstance(value, rest.Wrapped) and value.set and value.number >= 1 << 63:
        return math.inf
    return _as_printed(value)


def _as_printed(value: Number) -> float | None:
    """To sshare's six places."""
    found = rest.number(value)
    return found and round(found, 6)


class _License(Struct, rename="pascal"):
    license_name: str
    nodes: str = ""
    total: Number = None
    used: Number = None
    free: Number = None
    reserved: Number = None
    remote: bool = False
    last_consumed: Number = None
    last_deficit: Number = None


class _Licenses(rest.Reply):
    licenses: list[Raw]


def licenses(body: rest.Body) -> Reading[list[License]]:
    reply = rest.reply(body, _Licenses)
    return rest.read_each(reply.licenses, _License, _license, reply.errors)


def _license(raw: _License) -> License:
    return License(
        name=label_text(raw.license_name),
        node_list=values.text(raw.nodes),
        total=whole(raw.total),
        used=whole(raw.used),
        free=whole(raw.free),
        reserved=whole(raw.reserved),
        is_remote=raw.remote,
        last_consumed=whole(raw.last_consumed),
        last_deficit=whole(raw.last_deficit),
    )


class _Reservation(Struct):
    name: str
    partition: str = ""
    flags: Words = []
    start_time: Number = None
    end_time: Number = None
    node_list: str = ""
    node_count: Number = None
    core_count: Number = None
    licenses: str = ""
    tres: str = ""


class _Reservations(rest.Reply):
    reservations: list[Raw]


def reservations(body: rest.Body) -> Reading[list[Reservation]]:
    reply = rest.reply(body, _Reservations)
    return rest.read_each(reply.reservations, _Reservation, _reservation, reply.errors)


def _reservation(raw: _Reservation) -> Reservation:
    start, end = rest.instant(raw.start_time), rest.instant(raw.end_time)
    return Reservation(
        name=label_text(raw.name),
        is_active=start <= time.time() < end if start and end else None,
        partition=values.text(raw.partition),
        flags=cluster.reservation_flags(_shown(raw.flags)),
        start_time=start,
        end_time=end,
        node_list=raw.node_list,
        nodes=whole(raw.node_count),
        cores=whole(raw.core_count),
        cpus=resources.resources(raw.tres).cpus,
        licenses=values.license_counts(raw.licenses),
    )


def _shown(flags: Words) -> list[str]:
    return [flag for flag in rest.words(flags) if flag not in _UNSHOWN_FLAGS]
