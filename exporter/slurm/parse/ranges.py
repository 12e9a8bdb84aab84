"""Slurm's compressed lists: host lists (`c[1-3],g1`) and index ranges (`1-99:2,120%4`)."""

import functools
import itertools
import math
import re
from collections.abc import Iterator

MAX_HOSTS = 100_000
MAX_HOST_NAME = 255
MAX_INDEX = 4_000_001  # Slurm's largest MaxArraySize

_HOST = re.compile(r"(?:[^,\[\]\s]++|\[[0-9,-]++\])+")
_BRACKET = re.compile(r"\[(.*?)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?::([1-9][0-9]{0,17}))?)?")


def index_ranges(text: str) -> list[range]:
    """The ranges of `0-3,8` or `1-99:2%4`. ValueError if the list is cut short or too large."""
    ranges = [_range(item) for item in text.partition("%")[0].split(",")]
    if max(sum(map(len, ranges)), *(each[-1] for each in ranges)) > MAX_INDEX:
        raise ValueError(f"a range exceeds the limit of {MAX_INDEX} indices")
    return ranges


def count_indices(text: str) -> int:
    return sum(map(len, index_ranges(text)))


def count_tasks(array_task_id: str) -> int | None:
    """The jobs that a record stands for; None if its range was cut short."""
    if array_task_id.isdecimal() and int(array_task_id) <= MAX_INDEX:
        return 1
    return None if array_task_id.endswith("...") else count_indices(array_task_id)


def array_tasks(full_id: str) -> tuple[int | None, str, int | None]:
    """From `12_3` or `12_[3-9%2]`: the array, its tasks and their count. Other ids are one job."""
    array_id, _, task_id = full_id.partition("_")
    if not task_id:
        return None, "", 1
    task_id = task_id.strip("[]")
    return int(array_id[:19]), task_id, count_tasks(task_id)


@functools.lru_cache(maxsize=4096)  # see `resources._held_on_node`
def count_hosts(text: str) -> int:
    """ValueError if the text is no host list, or names more than MAX_HOSTS."""
    hosts = _HOST.findall(text)
    if ",".join(hosts) != text:
        raise ValueError("a host list is damaged")
    total = 0
    for host in hosts:
        if len(_BRACKET.sub(_longest_number, host)) > MAX_HOST_NAME:
            raise ValueError(f"a host name is longer than the limit of {MAX_HOST_NAME}")
        sizes = (sum(len(_range(i)) for i in inner.split(",")) for inner in _BRACKET.findall(host))
        total += math.prod(sizes)
    if total > MAX_HOSTS:
        raise ValueError(f"a host list holds more than the limit of {MAX_HOSTS} names")
    return total


def expand_hosts(text: str) -> list[str]:
    """The names, in order. ValueError as for `count_hosts`, before anything is expanded."""
    count_hosts(text)
    if "[" not in text:
        return text.split(",") if text else []
    names: list[str] = []
    for host in _HOST.findall(text):
        parts = _BRACKET.split(host)  # literal text at even places, ranges at odd ones
        choices = [list(_numbers(part)) if i % 2 else [part] for i, part in enumerate(parts)]
        names.extend(map("".join, itertools.product(*choices)))
    return names


def _longest_number(bracket: re.Match[str]) -> str:
    return max(re.split("[,-]", bracket[1]), key=len)


def _numbers(ranges: str) -> Iterator[str]:
    for item in ranges.split(","):
        width = len(item.partition("-")[0])
        yield from (str(number).zfill(width) for number in _range(item))


def _range(item: str) -> range:
    found = _RANGE.fullmatch(item)
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise ValueError("a range of numbers is damaged")
    return range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
