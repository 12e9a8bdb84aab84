"""What a job asked for, which can differ from what it was given.

The controller tells most of it. Accounting has no field for some options, such as --mem-per-cpu,
but keeps the command line. The `#SBATCH` lines of a script are not in that, so an option that is
missing there may still have been given.
"""

import operator
import re

from msgspec.structs import asdict, replace

from exporter.slurm.model import MEMORY_OPTIONS, Details, Job, Resources
from exporter.slurm.parse import values

_SHORT = {"c": "cpus-per-task", "n": "ntasks", "o": "output", "e": "error", "t": "time"}
_IS_BATCH = {"sbatch": True, "salloc": False, "srun": False}
_WITHOUT_VALUE = frozenset(
    {
        *("contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill"),
        *("no-requeue", "overcommit", "oversubscribe", "parsable", "pty", "quiet", "reboot"),
        *("requeue", "spread-job", "unbuffered", "use-min-nodes", "verbose", "wait"),
        *"HkOQsvW",
    }
)
_OPTION = re.compile(r"--([\w-]+)(?:=(.*))?|-(\w)(.+)?")
_TIME = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")
_MAX_WORDS = 200
_THREADS_OF_A_CORE = 2
_USUAL_WARNING_SECONDS = 60


def options(line: str) -> dict[str, str]:
    """By long name, up to the script. Slurm drops quotes, so a value with a space ends them too."""
    found = {}
    rest = iter(line.split(maxsplit=_MAX_WORDS)[1:_MAX_WORDS])
    while (option := _OPTION.fullmatch(next(rest, ""))) and option[1] != "wrap":
        name, value = option[1] or option[3], option[2] or option[4]
        found[_SHORT.get(name, name)] = value or ("" if name in _WITHOUT_VALUE else next(rest, ""))
    return found


def of_accounting(line: str, requested: Resources, reservation: str | None) -> Details:
    """`reservation` is the one that accounting names. It is empty if that has only its number."""
    given = options(line)
    lead = values.count(given.get("signal", "").partition("@")[2])
    lead = _USUAL_WARNING_SECONDS if lead is None else lead
    return Details(
        is_batch=_IS_BATCH.get(line.partition(" ")[0].rpartition("/")[2]),
        requested=requested,
        time_limit=_seconds(given.get("time", "")),
        may_get_less_time="time-min" in given or None,
        tasks=values.count(given.get("ntasks", "")),
        cpus_per_task=values.count(given.get("cpus-per-task", "")),
        can_requeue=True if "requeue" in given else False if "no-requeue" in given else None,
        memory_option=next((each for each in MEMORY_OPTIONS if each in given), ""),
        is_exclusive=given.get("exclusive") == "" or None,
        warning_seconds=lead if "signal" in given else None,
        used_reservation=reservation or values.text(given.get("reservation", "")) or reservation,
    )


def _seconds(text: str) -> int | None:
    """As --time takes it: `90` is minutes, `1:30` is minutes and seconds, `1-2` days and hours."""
    if not (found := _TIME.fullmatch(text)):
        return None
    parts = found[2].split(":")
    units = (3600, 60, 1) if found[1] or len(parts) > 2 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(map(operator.mul, map(int, parts), units))


def merged(listed: Details | None, accounted: Details | None) -> Details:
    """The controller's word counts where it has one."""
    if not (listed and accounted):
        return listed or accounted or Details()
    known = {name: value for name, value in asdict(listed).items() if value not in (None, "")}
    return replace(accounted, **known)


def asked_cpus(request: Details) -> int | None:
    if request.tasks and request.cpus_per_task:
        return request.tasks * request.cpus_per_task
    return request.requested.cpus if request.requested else None


def has_whole_nodes(job: Job, request: Details) -> bool:
    """Whether it holds more CPUs than it asked for, beyond the other threads of its cores."""
    asked, held = asked_cpus(request), job.resources.cpus or 0
    return bool(asked and held > asked * (1 if request.is_exclusive else _THREADS_OF_A_CORE))


def usable_cpus(job: Job, request: Details) -> int | None:
    """Slurm gives whole cores. A job that asked for one thread of each does not waste the other."""
    asked, held = asked_cpus(request), job.resources.cpus
    return held if not (asked and held) or has_whole_nodes(job, request) else min(asked, held)
