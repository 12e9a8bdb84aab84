"""Writes blocks of Prometheus's storage. promtool would take hours for a week of a large site.

The format is that of tsdb/docs/format in Prometheus's source: index version 2, XOR chunks.
"""

import functools
import json
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from google_crc32c import value as crc32c

_CHUNK_SAMPLES = 120  # as Prometheus cuts them
_STALE = 0x7FF0000000000002


class Line(NamedTuple):
    """A sample every `step` seconds from `start` to before `end`, which grows by `slope` a second.

    With `is_last`, the series is marked as gone at `end`, as a scrape that lacks it does.
    """

    start: int
    end: int
    value: float
    slope: float = 0
    is_last: bool = False
    step: int = 30


Series = tuple[tuple[tuple[str, str], ...], tuple[Line, ...]]  # its sorted labels, and its samples


def stored_labels(labels: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """Prometheus stores labels in order, and an empty one not at all."""
    return tuple(sorted(pair for pair in labels.items() if pair[1]))


def write_block(folder: Path, start: int, end: int, series: Iterable[Series]) -> int:
    """Keeps what lies from `start` to before `end`. Returns the number of series in the block."""
    chunks = _Chunks(start, end)
    listed = sorted((labels, places) for labels, lines in series if (places := chunks[lines]))
    name = f"{start:026d}"
    (folder / name / "chunks").mkdir(parents=True)
    (folder / name / "chunks/000001").write_bytes(chunks.file)
    (folder / name / "index").write_bytes(_index(listed))
    meta = {"ulid": name, "minTime": 1000 * start, "maxTime": 1000 * end, "version": 1}
    meta["compaction"] = {"level": 1, "sources": [name]}
    (folder / name / "meta.json").write_text(json.dumps(meta))
    return len(listed)


class _Chunks(dict[tuple[Line, ...], bytes]):
    """Maps samples to their entry in the index. Series with equal samples share their chunks."""

    def __init__(self, start: int, end: int) -> None:
        self.file = bytearray(b"\x85\xbd\x40\xdd\x01\0\0\0")
        self._start, self._end = start, end

    def __missing__(self, lines: tuple[Line, ...]) -> bytes:
        entries, earlier_time, earlier_place = [], 0, 0
        for start, end, value, slope, is_last, step in lines:
            stop = end + step if is_last else end
            times = range(max(start, self._start), min(stop, self._end), step)
            for index in range(0, len(times), _CHUNK_SAMPLES):
                part, place = times[index : index + _CHUNK_SAMPLES], len(self.file)
                first, last = 1000 * part[0], 1000 * part[-1]
                begins_at = value + slope * (part[0] - start)
                rest = _samples(len(part), step, begins_at, slope, part[-1] == end)
                chunk = struct.pack(">BH", 1, len(part)) + _signed(first) + rest
                self.file += _varint(len(chunk) - 1) + _checked(chunk)
                if entries:
                    gap, distance = _varint(first - earlier_time), _signed(place - earlier_place)
                else:
                    gap, distance = _signed(first), _varint(place)
                entries.append(gap + _varint(last - first) + distance)
                earlier_time, earlier_place = last, place
        self[lines] = _varint(len(entries)) + b"".join(entries) if entries else b""
        return self[lines]


@functools.cache
def _samples(count: int, step: int, value: float, slope: float, ends_stale: bool) -> bytes:
    """A chunk after its first time."""
    floats = array("d", (value + slope * step * n for n in range(count)))
    values = array("Q", floats.tobytes())
    if ends_stale:
        values[-1] = _STALE
    bits = [f"{values[0]:064b}"]
    for n in range(1, count):
        bits.append("".join(f"{byte:08b}" for byte in _varint(1000 * step)) if n == 1 else "0")
        if changed := values[n] ^ values[n - 1]:
            leading = min(64 - changed.bit_length(), 31)
            middle = f"{changed:064b}"[leading:].rstrip("0")
            bits.append(f"11{leading:05b}{len(middle) % 64:06b}{middle}")
        else:
            bits.append("0")
    text = "".join(bits)
    size = len(text) // 8 + 1
    return int(text.ljust(8 * size, "0"), 2).to_bytes(size)


def _index(listed: list[tuple[tuple[tuple[str, str], ...], bytes]]) -> bytearray:
    pairs = sorted({pair for labels, _ in listed for pair in labels})
    symbols = sorted({text for pair in pairs for text in pair})
    numbers = {text: _varint(number) for number, text in enumerate(symbols)}
    codes = {pair: numbers[pair[0]] + numbers[pair[1]] for pair in pairs}
    file = bytearray(b"\xba\xaa\xd7\x00\x02") + _table(len(symbols), b"".join(map(_text, symbols)))

    series_at, postings = len(file), defaultdict(list)
    for labels, places in listed:
        file += bytes(-len(file) % 16)
        number = len(file) // 16
        for pair in (("", ""), *labels):
            postings[pair].append(number)
        entry = bytes([len(labels)]) + b"".join(map(codes.__getitem__, labels)) + places
        file += _varint(len(entry)) + _checked(entry)

    file += bytes(-len(file) % 4)
    postings_at, offsets = len(file), []
    for (name, value), members in sorted(postings.items()):
        offsets.append(b"\x02" + _text(name) + _text(value) + _varint(len(file)))
        file += _table(len(members), struct.pack(f">{len(members)}I", *members))
    offsets_at = len(file)
    file += _table(len(offsets), b"".join(offsets))
    contents = (5, series_at, postings_at, offsets_at, postings_at, offsets_at)
    return file + _checked(struct.pack(">6Q", *contents))


def _table(count: int, entries: bytes) -> bytes:
    return (len(entries) + 4).to_bytes(4) + _checked(count.to_bytes(4) + entries)


def _checked(content: bytes) -> bytes:
    return content + crc32c(content).to_bytes(4)


def _text(text: str) -> bytes:
    return _varint(len(text.encode())) + text.encode()


def _signed(number: int) -> bytes:
    return _varint(2 * number)  # none is negative


@functools.lru_cache(1 << 16)
def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
