"""What scontrol's listings of nodes, partitions, licences and reservations have in common."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.cluster import JobDefaults
from exporter.slurm.parse import values
from exporter.slurm.parse.scontrol_job import Fields

Raw = TypeVar("Raw")
T = TypeVar("T")

MAX_RECORDS = 200_000
MAX_RECORD_LENGTH = 1 << 20
MAX_NAMES = 256

# scontrol indents the further lines of a reason by this much.
_CONTINUATION = 10


def split(text: str, key: str) -> Iterator[str]:
    """What follows each `key=` that begins a line, up to the next."""
    start = first_indent = None
    for head in re.finditer(rf"\n([^\S\n]*+){key}=", "\n" + text, re.IGNORECASE):
        if first_indent is None:
            first_indent = len(head[1])
        if len(head[1]) < first_indent + _CONTINUATION:
            if start is not None:
                yield text[start : head.start()]
            start = head.end() - 1
    if start is not None:
        yield text[start:]


def fields(text: str) -> Fields:
    """The `Key=value` words. ValueError if the text is past MAX_RECORD_LENGTH."""
    if len(text) > MAX_RECORD_LENGTH:
        raise ValueError(f"a record is longer than the limit of {MAX_RECORD_LENGTH} characters")
    words = [word.partition("=") for word in reversed(text.split())]  # the first value wins
    return Fields({key.lower(): value for key, _, value in words})


def read_each(raw: Iterable[Raw], parse: Callable[[Raw], T]) -> Reading[list[T]]:
    """One for which `parse` raises ValueError is skipped. SourceError if all are, or too many."""
    records: list[T] = []
    skipped, fault = 0, ""
    for each in raw:
        if len(records) + skipped == MAX_RECORDS:
            raise SourceError(f"it holds more than the limit of {MAX_RECORDS} records")
        try:
            records.append(parse(each))
        except ValueError as error:
            skipped, fault = skipped + 1, fault or str(error)
    if skipped and not records:
        raise SourceError(f"none of its {skipped} records could be read: {fault}")
    return Reading(records, skipped, faults=left_out(skipped, fault))


def left_out(skipped: int, cause: str) -> tuple[str, ...]:
    """The faults of a reading that skipped some records. `cause` is the first one's."""
    if skipped > 1:
        return (f"{skipped:,} records could not be read, the first because {cause}",)
    return (f"a record could not be read, because {cause}",) if skipped else ()


def read_listing(text: str, key: str, parse: Callable[[str], T]) -> Reading[list[T]]:
    """As `read_each`. SourceError too if there is no record, and the text does not say so."""
    reading = read_each(split(text, key), parse)
    if not reading.value and not re.search(r"(?im)^[^\S\n]*+No \w++ (?:in|configured) ", text):
        raise SourceError(f"it holds no '{key}=' record of scontrol in UTF-8")
    return reading


def names(items: Iterable[str]) -> tuple[str, ...]:
    """As label values, each once. ValueError past MAX_NAMES."""
    found = tuple(filter(None, dict.fromkeys(map(values.text, items))))
    if len(found) > MAX_NAMES:
        raise ValueError(f"a list holds more than the limit of {MAX_NAMES} names")
    return found


_MEBIBYTE = 1 << 20


def job_defaults(
    per_gpu: str, mebibytes_per_cpu: object, mebibytes_per_node: object
) -> JobDefaults:
    """`per_gpu` is JobDefaults, such as `DefCpuPerGPU=8,DefMemPerGPU=64000`."""
    given = dict(item.partition("=")[::2] for item in per_gpu.lower().split(","))
    return JobDefaults(
        cpus_per_gpu=_number(given.get("defcpupergpu")),
        memory_per_gpu=_number(given.get("defmempergpu")) * _MEBIBYTE,
        memory_per_cpu=_number(mebibytes_per_cpu) * _MEBIBYTE,
        memory_per_node=_number(mebibytes_per_node) * _MEBIBYTE,
    )


def _number(value: object) -> int:
    return values.count(str(value)) or 0
