"""The output of `scontrol show config`."""

import re

from exporter.slurm.config import RateLimit, SlurmConfig
from exporter.slurm.memory_kinds import memory_kinds
from exporter.slurm.parse import job_defaults, values

_SETTING = re.compile(r"^(\w+) +=(.*)$", re.MULTILINE)
_GATHERS_BY_CGROUP = re.compile(rb"\nJobAcctGatherType += jobacct_gather/cgroup")
_CGROUP_PLUGIN = re.compile(rb"\nCgroupPlugin +=.*\n")
_CONTROLLER = re.compile(r"^SlurmctldHost\[[0-9]+\] *= ([^\s(]+)", re.MULTILINE)
_RATE_OPTION = re.compile(r"rl_([a-z_]{1,20})=0*([1-9][0-9]{0,9})")


def parse(text: str, account: str) -> SlurmConfig:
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
        has_fair_share="multifactor" in setting.get("PriorityType", ""),
        tracks_gpus="gres/gpu" in setting.get("AccountingStorageTRES", "").split(","),
        gathers_usage=bool(re.search("linux|cgroup", setting.get("JobAcctGatherType", ""))),
        memory_kinds=memory_kinds(
            version=setting.get("SLURM_VERSION", ""),
            plugin=setting.get("JobAcctGatherType", ""),
            parameters=setting.get("JobAcctGatherParams", ""),
            cgroup_plugin=setting.get("CgroupPlugin", ""),
        ),
        job_defaults=job_defaults.parse(
            setting.get("JobDefaults", ""),
            setting.get("DefMemPerCPU"),
            setting.get("DefMemPerNode"),
        ),
        schedules_memory="memory" in setting.get("SelectTypeParameters", "").lower(),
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
