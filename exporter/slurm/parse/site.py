"""The output of `scontrol show config`."""

import re

from exporter.slurm.config import SlurmConfig

_SETTING = re.compile(r"^(\w++) ++= *+(.*)$", re.MULTILINE)


def parse(text: str, account: str) -> SlurmConfig:
    """ValueError if the text does not show PrivateData, which must never be guessed."""
    setting = dict(_SETTING.findall(text))
    if "PrivateData" not in setting:
        raise ValueError("its output does not show PrivateData")
    privileged = account in ("root", setting.get("SlurmUser", "").partition("(")[0])
    age = re.match(r"[0-9]{1,10}", setting.get("MinJobAge", ""))
    return SlurmConfig(
        version=setting.get("SLURM_VERSION", ""),
        private_data=frozenset(setting["PrivateData"].lower().strip().split(",")) - {"none"},
        account=account,
        is_operator=privileged,
        is_slurm_user=privileged,
        has_accounting="slurmdbd" in setting.get("AccountingStorageType", ""),
        enforces_limits="limits" in setting.get("AccountingStorageEnforce", ""),
        has_fair_share="multifactor" in setting.get("PriorityType", ""),
        tracks_gpus="gres/gpu" in setting.get("AccountingStorageTRES", "").split(","),
        gathers_usage=bool(re.search("linux|cgroup", setting.get("JobAcctGatherType", ""))),
        min_job_age=int(age[0]) if age else 300,
    )


def shows_operator(assoc_mgr_users: str, account: str) -> bool:
    """From `scontrol show assoc_mgr flags=users`."""
    pattern = rf"^UserName={re.escape(account)}\(.* AdminLevel=(Operator|Administrator)"
    return bool(re.search(pattern, assoc_mgr_users, re.MULTILINE))
