"""Single values as Slurm prints them. A no-value word, or anything unreadable, gives None."""

import functools
import re
import secrets
import sys
from datetime import datetime

from exporter.core.metrics import label_text
from exporter.slurm.model import Licenses, Needs, Wait

NO_VALUES = frozenset(
    {"", "(null)", "N/A", "n/a", "n/s", "None", "NONE", "Unknown", "NOT_SET", "None assigned"}
)
# Slurm's 64-bit "no value" and "infinite", and what arithmetic on them leaves, are above this.
OVERFLOWED = 1 << 62
_LONGEST_SECONDS = OVERFLOWED // 1000

_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)([KMGTP]?)", re.IGNORECASE)
_DURATION = re.compile(r"(?:([0-9]{1,15})-)?(?:([0-9]{1,9}):)?([0-9]{1,9}):([0-9]{1,2})(\.[0-9]+)?")
_DATE = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})[T _-]([0-9].*)")

# Some reasons reach us only as the sentence that slurmctld put in place of the code.
_REASON_SENTENCES = {
    "Nodes required for job are DOWN": "Resources",
    "job requeued in (held|special exit) state": "JobHeldUser",
    "launch failed requeued held|user env retrieval failed": "JobLaunchFailure",
    "launch failure limit exceeded": "JobHoldMaxRequeue",
    "Job is at or exceeds|Reservation .* has ended": "TimeLimit",
    "Job's QOS not": "QOSNotAllowed",
    "Job's account not": "AccountNotAllowed",
    "uid ": "PartitionConfig",
    "Reservation .* was deleted": "ReservationDeleted",
    "Reservation .* is invalid": "ReservationInvalid",
    "Required nodes (lack|do not fit)|(No|Insufficient|Weight|Exceeded|Requested).* topology": (
        "Topology"
    ),
    "Memory resize to ": "SystemFailure",
    "burst buffer/|Burst buffer |(Could not find|Error managing) .*burst buffer": (
        "BurstBufferOperation"
    ),
}


def new_separator() -> str:
    """Text that no user can guess. It begins with a letter, lest squeue read it as a width."""
    return "S" + secrets.token_urlsafe(6)


def text(value: str) -> str:
    return "" if value in NO_VALUES else label_text(value)


@functools.lru_cache(maxsize=1024)  # saves 11% of a first scrape's CPU time with 5,000 users
def name_list(value: str) -> str:
    """Partitions or QOS joined by commas, each once."""
    return ",".join(dict.fromkeys(map(text, value.split(",", 255)[:255])))


def job_name(value: str) -> str:
    """Only the first line: more are there by accident, or to pass for another record."""
    return label_text(value).partition("\n")[0]


@functools.lru_cache(maxsize=1 << 10)  # saves 10% of the CPU time for sacct's rows
def integer(value: str) -> int | None:
    digits = value.removeprefix("-")
    return int(value) if digits.isascii() and digits.isdigit() and len(digits) < 20 else None


def count(value: str) -> int | None:
    """A 32-bit count, whose two largest values mean "none" and "infinite"."""
    number = integer(value)
    return number if number is not None and 0 <= number < 0xFFFFFFFE else None


def size(value: str, unit: str = "", base: int = 1024) -> int | None:
    """`62.50G` as a number. `unit` is the suffix that a bare number has."""
    found = _SIZE.fullmatch(value)
    if not found:
        return None
    factor: int = base ** " KMGTP".index(found[2].upper() or unit or " ")
    amount = round(float(found[1]) * factor) if "." in found[1] else int(found[1]) * factor
    return amount if amount < OVERFLOWED else None


def duration(value: str) -> float | None:
    """`[D-][HH:]MM:SS[.mmm]` in seconds; an int unless there is a fraction."""
    found = _DURATION.fullmatch(value)
    if not found:
        return None
    days, hours, minutes, seconds, fraction = found.groups("")
    whole = ((int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes)) * 60 + int(seconds)
    if whole >= _LONGEST_SECONDS:
        return None
    return whole + float(fraction) if fraction else whole


def seconds(value: str) -> int | None:
    parsed = duration(value)
    return None if parsed is None else int(parsed)


def instant(value: str) -> int | None:
    """As `instants`, and None too if the value can mean two."""
    if value.isdecimal():
        return integer(value) or None
    found = instants(value)
    return found[0] if len(found) == 1 else None


def instants(value: str) -> tuple[int, ...]:
    """Epoch seconds, or a date with the year first; in this process's zone unless it has one.

    A time in the hour that is repeated when clocks go back gives two, the earlier first.
    """
    if value.isdecimal():
        return tuple(filter(None, [integer(value)]))
    found = _DATE.fullmatch(value)
    if not found:
        return ()
    try:
        moment = datetime.fromisoformat(f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}T{found[4]}")
        first, second = (int(moment.replace(fold=fold).timestamp()) for fold in (0, 1))
    except (ValueError, OverflowError):
        return ()
    return (first, second) if first < second else (first,)


def frequency(value: str) -> int | None:
    """AveCPUFreq in hertz. Slurm takes it for kHz, but it is MHz on nodes without cpufreq."""
    hertz = size(value, base=1000) or 0
    return next((each for each in (hertz, hertz * 1000) if 1e8 <= each <= 1e10), None)


def exit_status(value: str) -> tuple[int | None, int | None]:
    """The code and the signal, from `3:0` or from the raw wait status of squeue 22.05."""
    code, colon, signal = value.partition(":")
    if colon:
        return integer(code), integer(signal)
    status = integer(value)
    if status is None or status < 0:
        return None, None
    return (0, status & 0x7F) if status & 0x7F else (status >> 8 & 0xFF, 0)


def state(value: str) -> str:
    """`CANCELLED by 1234` gives `cancelled`. ValueError if it cannot be a state."""
    word = value.partition(" ")[0].lower()
    if not re.fullmatch(r"[a-z_]{3,24}", word):
        raise ValueError("a job's state is missing or unreadable")
    return sys.intern(word)


@functools.lru_cache(maxsize=1 << 10)  # saves 28% of a first scrape's CPU time with 5,000 users
def reason(value: str) -> str:
    """The code alone: no nodes, signal, user or script output."""
    spaced = value.replace("_", " ")
    for sentence, code in _REASON_SENTENCES.items():
        if re.match(sentence, spaced):
            return code
    found = re.match(r"[A-Z][A-Za-z]*", value)
    if value in NO_VALUES:
        return ""
    return text(found[0]) if found else "Other"


MAX_TEXT = 4096

# scontrol turns the spaces of a reason into `_`.
_UNAVAILABLE = re.compile(r"ReqNodeNotAvail,[ _]UnavailableNodes:(\S*)")
_LICENSE = re.compile(r"([^,;:*=]+)(?:[:*=]([0-9]{1,10}))?")
_ADDED_REASON = re.compile(r",([A-Z][A-Za-z]+)(?=,|$)")
_MAINTENANCE = re.compile(r"ReqNodeNotAvail,[ _]Reserved[ _]for[ _]maintenance")


def wait(reason: str, expected_start: int | None, dependency: str, needs: Needs) -> Wait:
    unavailable = _UNAVAILABLE.match(reason)
    return Wait(
        expected_start=expected_start,
        is_for_maintenance=bool(_MAINTENANCE.match(reason)),
        unavailable_nodes=_whole(unavailable[1]) if unavailable else "",
        dependency=_whole(dependency),
        needs=needs,
        other_reasons=tuple(_ADDED_REASON.findall(reason[-MAX_TEXT:])),
    )


def license_counts(listed: str) -> Licenses:
    """`a:2,b` is two of `a` and one of `b`."""
    found = _LICENSE.findall(_whole(listed))
    return tuple((label_text(name), int(count or 1)) for name, count in found)


def needs(
    required_nodes: str,
    excluded_nodes: str,
    reservation: str,
    features: str,
    licenses: str,
    shortest_time: int | None,
    most_nodes: int,
) -> Needs:
    """`licenses` is `a:2,b` for both, or `a:2|b` for either."""
    choices = tuple(map(license_counts, filter(None, _whole(licenses).split("|"))))
    return Needs(
        *(_whole(required_nodes), _whole(excluded_nodes), text(reservation), _whole(features)),
        *(choices, shortest_time or None, most_nodes),
    )


def _whole(text: str) -> str:
    """A list that was cut could name other nodes or jobs, so a long one is left out."""
    return "" if text in NO_VALUES or len(text) > MAX_TEXT else text
