"""slurmrestd's replies about slurmctld itself: `diag`, `conf` and `ping`."""

from msgspec import Raw, Struct, defstruct, field

from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster import Cycles, JobDefaults, Requests, Statistics
from exporter.slurm.config import (
    UNREADABLE,
    SlurmConfig,
    has_topology,
    memory_kinds,
    sample_seconds,
)
from exporter.slurm.parse import controller, records, rest
from exporter.slurm.parse.controller import Ping
from exporter.slurm.parse.rest import Number, Words, whole

# In the order of the fields of Cycles.
_MAIN = (
    *("schedule_cycle_total", "schedule_cycle_last", "schedule_cycle_max", "schedule_cycle_mean"),
    *("schedule_cycle_mean_depth", "schedule_queue_length"),
)
_BACKFILL = (
    *("bf_cycle_counter", "bf_cycle_last", "bf_cycle_max", "bf_cycle_mean", "bf_depth_mean"),
    "bf_queue_len",
)


class _Requests(Struct):
    count: Number
    total_time: Number = 0
    message_type: str = ""
    user: str = ""
    user_id: Number = None


class _Tables(Struct):
    bf_active: bool = False
    schedule_exit: dict[str, Number] = {}
    bf_exit: dict[str, Number] = {}
    rpcs_by_message_type: list[Raw] = []
    rpcs_by_user: list[Raw] = []
    pending_rpcs: list[Raw] = []


_Statistics = defstruct(
    "_Statistics",
    [(name, Number, None) for name in (*controller.NUMBER_NAMES, *_MAIN, *_BACKFILL)],
    bases=(_Tables,),
)


class _Diag(rest.Reply):
    statistics: Raw


def statistics(body: rest.Body) -> Reading[Statistics]:
    raw = rest.reply(str(rest.reply(body, _Diag).statistics, errors="replace"), _Statistics)
    assert isinstance(raw, _Tables)
    numbers = {name: whole(getattr(raw, name)) for name in controller.NUMBER_NAMES}
    if numbers["server_thread_count"] is None:
        raise SourceError("slurmrestd's statistics do not show server_thread_count")
    for instant in ("req_time", "req_time_start", "bf_when_last_cycle"):
        numbers[instant] = numbers[instant] or None
    numbers["bf_active"] = int(raw.bf_active)
    tables = (raw.rpcs_by_message_type, raw.rpcs_by_user, raw.pending_rpcs)
    types, users, outgoing = (rest.read_each(table, _Requests, _requests) for table in tables)
    found = Statistics(
        numbers=_known(numbers),
        main=_cycles(raw, _MAIN, raw.schedule_exit),
        backfill=_cycles(raw, _BACKFILL, raw.bf_exit),
        by_type=types.value,
        by_user=users.value,
        outgoing={each.name: each.count for each in outgoing.value},
    )
    return Reading(found, types.skipped + users.skipped + outgoing.skipped)


def _cycles(raw: _Tables, names: tuple[str, ...], exits: dict[str, Number]) -> Cycles:
    count, last, longest, mean, depth, queued = (whole(getattr(raw, name)) for name in names)
    ended = _known({name: whole(exits.get(name)) for name in controller.EXITS.values()})
    return Cycles(count, last, longest, mean, depth, queued, ended)


def _known(numbers: dict[str, int | None]) -> dict[str, int]:
    return {name: value for name, value in numbers.items() if value is not None}


def _requests(raw: _Requests) -> Requests:
    count, microseconds = whole(raw.count), whole(raw.total_time)
    if count is None or microseconds is None:
        raise ValueError("a row of requests is unreadable")
    name = raw.message_type or raw.user or str(whole(raw.user_id))
    return Requests(label_text(name), count, microseconds)


class _Plugin(Struct):
    accounting_storage: str = ""


class _Release(Struct):
    release: str = ""
    cluster: str = ""


class _Client(Struct):
    user: str = ""


class _Meta(Struct):
    plugin: _Plugin = field(default_factory=_Plugin)
    slurm: _Release = field(default_factory=_Release)
    client: _Client = field(default_factory=_Client)


class _Pings(rest.Reply):
    pings: list[Ping]
    meta: _Meta


def config_by_ping(body: rest.Body, token_user: str) -> SlurmConfig:
    """The little that is known before v0.0.45. SourceError if no controller answered."""
    found = rest.reply(body, _Pings)
    if not any(ping.is_up for ping in found.pings):
        raise SourceError("slurmctld does not answer slurmrestd: it is down, or refuses the token")
    account = token_user or found.meta.client.user
    return SlurmConfig(
        version=label_text(found.meta.slurm.release),
        cluster_name=label_text(found.meta.slurm.cluster),
        controllers=tuple(label_text(ping.hostname) for ping in found.pings),
        private_data=frozenset({UNREADABLE}),
        account=account,
        is_operator=account == "root",
        is_slurm_user=account == "root",
        has_accounting="slurmdbd" in found.meta.plugin.accounting_storage,
        enforces_limits=None,
        has_fair_share=True,  # if it has none, its shares say so
    )


class _Controller(Struct):
    machine: str = ""


class _JobDefault(Struct):
    type: Words = []
    value: Number = None


class _Settings(Struct, rename="pascal"):
    private_data: Words
    slurm_user: str = ""
    accounting_storage_type: str = ""
    accounting_storage_enforce: Words = []
    tres: Words = field(default_factory=list, name="AccountingStorageTRES")
    job_acct_gather_type: str = ""
    job_acct_gather_params: Words = []
    frequency: Words = field(default_factory=list, name="JobAcctGatherFrequency")
    priority_type: str = ""
    cluster_name: str = ""
    controllers: list[_Controller] = field(default_factory=list, name="controllers")
    job_defaults: list[_JobDefault] = []
    memory_per_cpu: Number = field(default=None, name="DefMemPerCPU")
    select_type_parameters: Words = []
    topology_plugin: str = ""
    min_job_age: Number = 300
    slurmctld_parameters: Words = []


class _Conf(rest.Reply):
    slurm_conf: _Settings
    meta: _Meta


def config_by_conf(body: rest.Body, token_user: str) -> SlurmConfig:
    found = rest.reply(body, _Conf)
    conf, account = found.slurm_conf, token_user or found.meta.client.user
    privileged = account in ("root", conf.slurm_user or "root")
    return SlurmConfig(
        version=label_text(found.meta.slurm.release),
        cluster_name=label_text(conf.cluster_name),
        controllers=tuple(label_text(each.machine) for each in conf.controllers),
        job_defaults=_job_defaults(conf),
        schedules_memory="MEMORY" in "".join(rest.words(conf.select_type_parameters)),
        private_data=frozenset(map(str.lower, rest.words(conf.private_data))) - {"", "none"},
        account=account,
        is_operator=privileged,
        is_slurm_user=privileged,
        has_accounting="slurmdbd" in conf.accounting_storage_type,
        enforces_limits=not {"limits", "all"}.isdisjoint(
            rest.words(conf.accounting_storage_enforce)
        ),
        has_fair_share="multifactor" in conf.priority_type,
        tracks_gpus="gres/gpu" in rest.words(conf.tres),
        sample_seconds=sample_seconds(",".join(rest.words(conf.frequency))),
        memory_kinds=memory_kinds(
            version=found.meta.slurm.release,
            plugin=conf.job_acct_gather_type,
            parameters=",".join(rest.words(conf.job_acct_gather_params)),
            cgroup_plugin="",
        ),
        gathers_usage=conf.job_acct_gather_type not in ("", "jobacct_gather/none"),
        has_topology=has_topology(conf.topology_plugin),
        min_job_age=whole(conf.min_job_age) or 0,
        rate_limit=None
        if privileged
        else controller.rate_limit(",".join(rest.words(conf.slurmctld_parameters))),
    )


def _job_defaults(conf: _Settings) -> JobDefaults | None:
    """The reply lacks DefMemPerNode, so they are known only where DefMemPerCPU is set."""
    per_cpu = whole(conf.memory_per_cpu)
    per_gpu = (
        f"{''.join(rest.words(each.type))}={whole(each.value)}" for each in conf.job_defaults
    )
    return records.job_defaults(",".join(per_gpu), per_cpu, None) if per_cpu else None


class _User(Struct):
    administrator_level: Words = []


class _Users(rest.Reply):
    users: list[_User]


def shows_operator(body: rest.Body) -> bool:
    """From slurmdb's reply about one user."""
    users = rest.reply(body, _Users).users
    levels = {level for user in users for level in rest.words(user.administrator_level)}
    return not levels.isdisjoint(("Operator", "Administrator"))
