"""Limits of QOS and associations, each beside what counts against it."""

import math

from exporter.core.inputs import derived
from exporter.core.metrics import OMITTED, Samples, Table
from exporter.core.target import Collector
from exporter.slurm import caps, privacy
from exporter.slurm.cluster import Limit, Limits
from exporter.slurm.inputs import SETTINGS, SHOW, Command, Query
from exporter.slurm.parse import cluster
from exporter.slurm.settings import SlurmSettings

_limit = Table("limit", "qos account user partition limit resource")
MAXIMUM = _limit.gauge(
    "slurm_limit_maximum",
    "The value of a limit of a QOS or, if qos is empty, of an association. The label limit is "
    "sacctmgr's name, such as GrpTRES, and resource is a TRES, jobs or time. Memory is in bytes, "
    "and time in seconds. --slurm.max-users keeps the users who are nearest to a limit (scontrol "
    "show assoc_mgr).",
)
USED = _limit.gauge(
    "slurm_limit_used",
    "The use that counts against a limit. It has the labels and the unit of slurm_limit_maximum "
    "(scontrol show assoc_mgr).",
)


def build(limits: Limits, settings: SlurmSettings) -> Samples:
    samples = Samples()
    chosen, omitted = caps.choose_users(
        ((each.user, _fullness(each)) for each in limits.counted), settings.max_users
    )
    for each in limits.counted:
        if each.user in chosen:
            labels = (each.qos, each.account, each.user, each.partition, each.name, each.resource)
            samples[MAXIMUM][labels] = each.maximum
            samples[USED][labels] = each.used
    samples.set(OMITTED, ("limit",), omitted)
    return samples


def _fullness(limit: Limit) -> float:
    if not limit.used:
        return 0
    return limit.used / limit.maximum if limit.maximum else math.inf


LIMITS = Query(
    Command("scontrol-assoc-mgr", (*SHOW, "assoc_mgr", "flags=assoc,qos"), cluster.limits),
    recording="limits.txt",
    is_slow=True,
    # Otherwise Slurm would answer with a use of 0 that it never counted.
    exists=lambda config: config.has_accounting and bool(config.enforces_limits),
    hidden_by="usage",
)
COLLECTOR = Collector(
    "limit",
    derived(build, LIMITS, SETTINGS),
    privacy=privacy.ASSOCIATIONS,
)
