"""Which limit a reason such as `AssocGrpCpuLimit` or `QOSMaxJobsPerUserLimit` speaks of."""

import re
from collections.abc import Sequence

from exporter.core import words
from exporter.slurm.cluster import Limit
from exporter.slurm.model import Job

_SHARED = re.compile(
    r"(?:Assoc|QOS)?(?P<kind>Grp|Max)(?P<resource>Cpu|CPU|Mem(?:ory)?|Node|GRES|License|Billing"
    r"|Energy|BB|Unknown|Jobs|SubmitJobs?|Wall)(?P<time>(?:Run)?Min(?:ute)?s)?"
    r"(?P<holder>PerUser|PerAccount)?(?:Limit)?"
)
_OF_ONE_JOB = re.compile(r"(?:Assoc|QOS)Max\w+Per(?:Job|Node)(?:Limit)?|QOSMin\w+")
# The beginning of the name of the TRES, where it is not the reason's word in lower case.
_RESOURCES = {"Memory": "mem", "Unknown": "", "Wall": "time", "SubmitJob": "jobs"}
_RESOURCES["SubmitJobs"] = "jobs"


def cause_of(reason: str) -> str | None:
    """The code in the table of waits. Slurm has over a hundred such reasons."""
    if _OF_ONE_JOB.fullmatch(reason):
        return "request_over_limit"
    if reason.startswith("Assoc"):
        return "account_limit"
    return "qos_limit" if reason.startswith("QOS") or _SHARED.fullmatch(reason) else None


def evidence(job: Job, limits: Sequence[Limit]) -> str:
    """A sentence on the limit that the job does not fit into. Empty if none is seen to be full.

    The limit of an account above the job's own is not found, as limits do not tell the tree.
    """
    found = _SHARED.fullmatch(job.reason)
    if not found:
        return ""
    name = _limit_name(found)
    resource = _RESOURCES.get(found["resource"], found["resource"].lower())
    full = (
        limit
        for limit in limits
        if limit.name == name
        and limit.resource.startswith(resource)
        and _applies(limit, job)
        and (limit.used >= limit.maximum or limit.used + _need(limit, job) > limit.maximum)
        and (found["resource"] != "GRES" or _need(limit, job))
    )
    if not (limit := next(full, None)):
        return ""
    holders = (("QOS", limit.qos), ("user", limit.user), ("account", limit.account))
    whose = ", ".join(f"{kind} {holder}" for kind, holder in holders if holder)
    need = f", and the job needs {_amount(limit, n)}" if (n := _need(limit, job)) else ""
    return (
        f"The limit {limit.name} of {whose} is {_amount(limit, limit.maximum)} "
        f"({limit.resource}). Of that, {_amount(limit, limit.used)} is in use{need}."
    )


def _limit_name(found: re.Match[str]) -> str:
    what = {"Jobs": "Jobs", "SubmitJob": "SubmitJobs", "SubmitJobs": "SubmitJobs", "Wall": "Wall"}
    time = (found["time"] or "").replace("Minutes", "Mins")
    return f"{found['kind']}{what.get(found['resource'], 'TRES')}{time}{found['holder'] or ''}"


def _applies(limit: Limit, job: Job) -> bool:
    if job.reason.startswith("Assoc"):
        is_own = not limit.qos and limit.account == job.account
    else:
        is_own = limit.qos in job.qos.split(",") and limit.account in ("", job.account)
    in_partition = not limit.partition or limit.partition in job.partition.split(",")
    return bool(is_own and in_partition and limit.user in ("", job.user))


def _need(limit: Limit, job: Job) -> int:
    """What the job would add to the limit's use. 0 if that is nothing, or is not known."""
    size = job.resources
    needs = {
        "jobs": 1,
        "time": 1,
        "cpu": size.cpus,
        "mem": size.memory_bytes,
        "node": size.nodes,
        "billing": size.billing,
        "gres/gpu": size.gpu_count,
        **{f"gres/gpu:{kind}": count for kind, count in size.gpus},
        **{f"gres/{name}": count for name, _, count in size.gres},
    }
    amount = needs.get(limit.resource) or 0
    return amount * (job.time_limit or 0) if _is_over_time(limit) else amount


def _is_over_time(limit: Limit) -> bool:
    return "Mins" in limit.name or limit.resource == "time"


def _amount(limit: Limit, amount: float) -> str:
    show = words.size if limit.resource == "mem" else "{:,.0f}".format
    return f"{show(amount / 60)} minutes" if _is_over_time(limit) else show(amount)
