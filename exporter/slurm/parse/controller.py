"""What slurmctld tells about itself: `scontrol show config`, `scontrol ping` and sdiag."""

import re
from collections import defaultdict

from msgspec import Struct

from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster import Cycles, Requests, Statistics
from exporter.slurm.config import RateLimit, SlurmConfig, has_topology, memory_kinds, sample_seconds
from exporter.slurm.parse import records, rest, values

_SETTING = re.compile(r"^(\w+) +=(.*)$", re.MULTILINE)
_GATHERS_BY_CGROUP = re.compile(rb"\nJobAcctGatherType += jobacct_gather/cgroup")
_CGROUP_PLUGIN = re.compile(rb"\nCgroupPlugin +=.*\n")
_CONTROLLER = re.compile(r"^SlurmctldHost\[[0-9]+\] *= ([^\s(]+)", re.MULTILINE)
_RATE_OPTION = re.compile(r"rl_([a-z_]{1,20})=0*([1-9][0-9]{0,9})")


def parse_config(text: str, account: str) -> SlurmConfig:
    """ValueError if the text does not show PrivateData, which must never be guessed."""
    setting = {name: value.strip() for name, value in _SETTING.findall(text)}
    if "PrivateData" not in setting:
        raise ValueError("its output does not show PrivateData")
    privileged = account in ("root", setting.get("SlurmUser", "").partition("(")[0])
    age = re.match(r"[0-9]{1,10}", setting.get("MinJobAge", ""))
    return SlurmConfig(
        version=setting.get("SLURM_VERSION", ""),
        cluster_name=values.text(setting.get("ClusterName", "")),
        controllers=tuple(map(values.text, _CONTROLLER.findall(text))),
        private_data=frozenset(setting["PrivateData"].lower().split(",")) - {"none"},
        account=account,
        is_operator=privileged,
        is_slurm_user=privileged,
        has_accounting="slurmdbd" in setting.get("AccountingStorageType", ""),
        enforces_limits="limits" in setting.get("AccountingStorageEnforce", ""),
        has_safe_limits="safe" in setting.get("AccountingStorageEnforce", ""),
        has_fair_share="multifactor" in setting.get("PriorityType", ""),
        tracks_gpus="gres/gpu" in setting.get("AccountingStorageTRES", "").split(","),
        gathers_usage=bool(re.search("linux|cgroup", setting.get("JobAcctGatherType", ""))),
        sample_seconds=sample_seconds(setting.get("JobAcctGatherFrequency", "")),
        memory_kinds=memory_kinds(
            version=setting.get("SLURM_VERSION", ""),
            plugin=setting.get("JobAcctGatherType", ""),
            parameters=setting.get("JobAcctGatherParams", ""),
            cgroup_plugin=setting.get("CgroupPlugin", ""),
        ),
        job_defaults=records.job_defaults(
            setting.get("JobDefaults", ""),
            setting.get("DefMemPerCPU"),
            setting.get("DefMemPerNode"),
        ),
        schedules_memory="memory" in setting.get("SelectTypeParameters", "").lower(),
        has_topology=has_topology(setting.get("TopologyPlugin", "")),
        min_job_age=int(age[0]) if age else 300,
        rate_limit=None if privileged else rate_limit(setting.get("SlurmctldParameters", "")),
    )


def rate_limit(parameters: str) -> RateLimit | None:
    """From SlurmctldParameters, with Slurm's defaults."""
    if "rl_enable" not in parameters.lower():
        return None
    given = {name: int(number) for name, number in _RATE_OPTION.findall(parameters.lower())}
    per_second = given.get("refill_rate", 2) / given.get("refill_period", 1)
    return RateLimit(per_second, given.get("bucket_size", 30))


def shows_operator(assoc_mgr_users: str, account: str) -> bool:
    """From `scontrol show assoc_mgr flags=users`, which has slurmdbd's lower-case names."""
    pattern = rf"^UserName={re.escape(account)}\(.* AdminLevel=(Operator|Administrator)"
    return bool(re.search(pattern, assoc_mgr_users, re.MULTILINE | re.IGNORECASE))


def has_all_settings(start_of_output: bytearray) -> bool:
    """A blank line ends the settings of slurm.conf. Those of the plugins follow.

    Where cgroups gather usage, the settings of cgroup.conf are among them, and we need one.
    """
    if _GATHERS_BY_CGROUP.search(start_of_output):
        return bool(_CGROUP_PLUGIN.search(start_of_output))
    version = start_of_output.find(b"\nSLURM_VERSION ")
    return version >= 0 and start_of_output.find(b"\n\n", version) >= 0


def accounting_is_public(sacctmgr_config: str) -> bool | None:
    """From `sacctmgr show config`. From 26.05 it prints the client's setting as slurmdbd's."""
    client, _, daemon = sacctmgr_config.partition("SlurmDBD configuration:")
    release = re.search(r"^SLURM_VERSION += ([0-9]{1,4})\.", client, re.MULTILINE)
    words = dict(_SETTING.findall(daemon)).get("PrivateData")
    if words is None or not release or int(release[1]) >= 26:
        return None
    return "jobs" not in words.lower()


_SECTIONS = {
    "Main schedule statistics": "main",
    "Main scheduler exit": "main exits",
    "Backfilling stats": "backfill",
    "Backfill exit": "backfill exits",
    "Remote Procedure Call statistics by message type": "types",
    "Remote Procedure Call statistics by user": "users",
    "Pending RPC statistics": "outgoing",
}
_NUMBERS = {
    "": {
        "sdiag output at": "req_time",
        "Data since": "req_time_start",
        "Server thread count": "server_thread_count",
        "Agent queue size": "agent_queue_size",
        "Agent count": "agent_count",
        "Agent thread count": "agent_thread_count",
        "DBD Agent queue size": "dbd_agent_queue_size",
        "Jobs submitted": "jobs_submitted",
        "Jobs started": "jobs_started",
        "Jobs completed": "jobs_completed",
        "Jobs canceled": "jobs_canceled",
        "Jobs failed": "jobs_failed",
        "Jobs pending": "jobs_pending",
        "Jobs running": "jobs_running",
    },
    "backfill": {
        "Total backfilled jobs (since last slurm start)": "bf_backfilled_jobs",
        "Total backfilled heterogeneous job components": "bf_backfilled_het_jobs",
        "Last cycle when": "bf_when_last_cycle",
        "Last depth cycle": "bf_last_depth",
        "Last depth cycle (try sched)": "bf_last_depth_try",
        "Last table size": "bf_table_size",
    },
}
NUMBER_NAMES = tuple(name for names in _NUMBERS.values() for name in names.values())
# To the names that slurmrestd gives them.
EXITS = {
    "End of job queue": "end_job_queue",
    "Hit default_queue_depth": "default_queue_depth",
    "Hit sched_max_job_start": "max_job_start",
    "Blocked on licenses": "licenses",
    "Hit max_rpc_cnt": "max_rpc_cnt",
    "Timeout (max_sched_time)": "max_sched_time",
    "Hit bf_max_job_start": "bf_max_job_start",
    "Hit bf_max_job_test": "bf_max_job_test",
    "System state changed": "state_changed",
    "Hit table size limit (bf_node_space_size)": "bf_node_space_size",
    "Timeout (bf_max_time)": "bf_max_time",
}

MAX_STATISTICS_LENGTH = 16 << 20

_NUMBER = re.compile(r"([^:]{1,80}): *+([0-9]{1,20})")
_TIME = re.compile(r"(sdiag output at|Data since|Last cycle when)[^(]{1,80}\(([1-9][0-9]{0,18})\)")
_ROW = re.compile(
    r"(.{1,256}?)\( *+-?[0-9]++\) count:([0-9]{1,20}+)(?:.{1,64}total_time:([0-9]{1,20}))?"
)


def parse_statistics(text: str) -> Reading[Statistics]:
    """SourceError if the text is not sdiag's."""
    if len(text) > MAX_STATISTICS_LENGTH:
        raise SourceError(
            f"its output is larger than the limit of {MAX_STATISTICS_LENGTH >> 20} MiB"
        )
    found: dict[str, dict[str, int]] = defaultdict(dict)
    rows: dict[str, list[str]] = {"types": [], "users": [], "outgoing": []}
    section = ""
    for line in filter(str.strip, text.split("\n")):
        if not line[0].isspace():
            section = next((s for title, s in _SECTIONS.items() if line.startswith(title)), "")
        line = line.strip()
        if section in rows:
            if "count:" in line:
                rows[section].append(line)
        elif match := _NUMBER.fullmatch(line) or _TIME.fullmatch(line):
            found[section][match[1]] = int(match[2])
    if "Server thread count" not in found[""]:
        raise SourceError("its output does not show 'Server thread count'")
    numbers = {
        name: found[section][label]
        for section, names in _NUMBERS.items()
        for label, name in names.items()
        if label in found[section]
    }
    numbers["bf_active"] = int("Backfilling stats (WARNING" in text)
    types, users, outgoing = (records.read_each(each, _requests) for each in rows.values())
    statistics = Statistics(
        numbers=numbers,
        main=_cycles(found["main"], found["main exits"]),
        backfill=_cycles(found["backfill"], found["backfill exits"]),
        by_type=types.value,
        by_user=users.value,
        outgoing={each.name: each.count for each in outgoing.value},
    )
    return Reading(statistics, types.skipped + users.skipped + outgoing.skipped)


def _cycles(numbers: dict[str, int], exits: dict[str, int]) -> Cycles:
    return Cycles(
        count=numbers.get("Total cycles"),
        last_microseconds=numbers.get("Last cycle"),
        longest_microseconds=numbers.get("Max cycle"),
        mean_microseconds=numbers.get("Mean cycle"),
        mean_depth=numbers.get("Mean depth cycle", numbers.get("Depth Mean")),
        queue_length=numbers.get("Last queue length"),
        exits={EXITS[label]: count for label, count in exits.items() if label in EXITS},
    )


def _requests(line: str) -> Requests:
    row = _ROW.match(line)
    if not row:
        raise ValueError("a row of requests is unreadable")
    return Requests(label_text(row[1].strip()), int(row[2]), int(row[3] or 0))


Pings = dict[str, bool]  # by host, the primary first

_LINE = re.compile(r"^Slurmctld\(\w+\) at (\S+) is (UP|DOWN)$", re.MULTILINE)


class Ping(Struct):
    hostname: str = ""
    pinged: str = ""
    responding: bool = False

    @property
    def is_up(self) -> bool:
        return self.responding or self.pinged == "UP"


class _Pings(rest.Reply):
    pings: list[Ping]


def parse_pings(text: str) -> Reading[Pings]:
    found = {label_text(host): state == "UP" for host, state in _LINE.findall(text)}
    if not found:
        raise SourceError("scontrol ping named no controller")
    return Reading(found)


def parse_rest(body: rest.Body) -> Reading[Pings]:
    return Reading({label_text(p.hostname): p.is_up for p in rest.reply(body, _Pings).pings})
