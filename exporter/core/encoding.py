"""Series to bytes, by prometheus-client, which escapes each set of labels once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from isal import igzip
from prometheus_client import Metric as Family
from prometheus_client.exposition import choose_encoder, generate_latest
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from exporter.core.metrics import Labels, Metric, Samples

_OPENMETRICS_END = b"# EOF\n"
_KEPT_BODIES = 8

_Series = dict[Labels, float]


class _Registry(NamedTuple):
    family: Family

    def collect(self) -> Iterable[Family]:
        return (self.family,)


class Body(NamedTuple):
    content: bytes
    content_type: str


class Encoder:
    """Encodes the scrapes of one target. Safe to call from several threads.

    A line reads the same in both formats, so a family's lines are kept while its series stay the
    same, and the text of a set of labels while it is in use.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks: dict[Metric, tuple[_Series, bytes]] = {}
        self._texts: dict[Labels, _LabelTexts] = defaultdict(_LabelTexts)  # by the labels' names
        self._parts: Sequence[Samples] = ()
        self._bodies: dict[tuple[str, bool], bytes] = {}  # of those parts

    def encode(self, parts: Sequence[Samples], accept: str = "", gzip: bool = False) -> Body:
        """The parts as one exposition, in the format that the Accept header prefers."""
        encode_family, content_type = choose_encoder(accept)
        with self._lock:
            if parts != self._parts or len(self._bodies) > _KEPT_BODIES:
                self._bodies.clear()
            self._parts = parts
            if (content_type, gzip) not in self._bodies:
                text = self._text(_merged(parts), encode_family)
                self._bodies[content_type, gzip] = igzip.compress(text, 1) if gzip else text
            return Body(self._bodies[content_type, gzip], content_type)

    def _text(
        self, merged: dict[Metric, _Series], encode_family: Callable[[_Registry], bytes]
    ) -> bytes:
        self._drop_old_texts(merged)
        pieces: list[bytes] = []
        end = b""
        for metric, series in merged.items():
            heading = encode_family(_Registry(_family(metric)))
            if heading.endswith(_OPENMETRICS_END):
                heading, end = heading.removesuffix(_OPENMETRICS_END), _OPENMETRICS_END
            pieces += heading, self._encode_series(metric, series)
        return b"".join([*pieces, end])

    def _drop_old_texts(self, merged: dict[Metric, _Series]) -> None:
        sizes = sorted((len(series), metric.labels) for metric, series in merged.items())
        for names, largest in {names: size for size, names in sizes}.items():
            if len(self._texts[names]) > 2 * largest:
                self._texts[names].clear()

    def _encode_series(self, metric: Metric, series: _Series) -> bytes:
        known, block = self._blocks.get(metric, (None, b""))
        if known is not series and known != series:
            block = _block(metric, series, self._texts[metric.labels])
        self._blocks[metric] = (series, block)
        return block


class _Numbers(dict[float, bytes]):
    def __missing__(self, value: float) -> bytes:
        number: Callable[[float], str] = floatToGoString
        text = self[value] = f"{number(value)}\n".encode()
        return text


class _LabelTexts(dict[Labels, bytes]):
    """Escaping labels is most of the work, and many metrics share theirs, in the same order."""

    _last: tuple[list[Labels], list[bytes]] = ([], [])

    def of(self, metric: Metric, keys: list[Labels]) -> list[bytes]:
        if keys != self._last[0]:
            if unseen := [(labels, 0.0) for labels in keys if labels not in self]:
                for (labels, _), line in zip(unseen, _lines(metric, unseen), strict=True):
                    self[labels] = line[len(metric.name) : -len(b"0.0")]
            self._last = keys, list(map(self.__getitem__, keys))
        elif keys and keys[0] is not self._last[0][0]:
            self._last = keys, self._last[1]  # the next metric's keys then compare by identity
        return self._last[1]


def _block(metric: Metric, series: _Series, texts: _LabelTexts) -> bytes:
    if metric.kind == "histogram":
        return b"\n".join(_lines(metric, series.items())) + b"\n"
    pieces = [metric.name.encode()] * (3 * len(series))
    pieces[1::3] = texts.of(metric, list(series))
    pieces[2::3] = map(_Numbers().__getitem__, series.values())
    return b"".join(pieces)


def _lines(metric: Metric, items: Iterable[tuple[Labels, float]]) -> list[bytes]:
    family = _family(metric)
    family.samples = _samples(metric, items)
    return generate_latest(_Registry(family)).split(b"\n")[2:-1]  # past HELP and TYPE


def _merged(parts: Iterable[Samples]) -> dict[Metric, _Series]:
    merged: dict[Metric, _Series] = defaultdict(dict)
    for part in parts:
        for metric, series in part.items():
            if series:
                merged[metric] = merged[metric] | series if metric in merged else series
    return merged


def _family(metric: Metric) -> Family:
    return Family(metric.name.removesuffix("_total"), metric.help, metric.kind)


def _samples(metric: Metric, items: Iterable[tuple[Labels, float]]) -> list[Sample]:
    name, names = metric.name, metric.labels
    if metric.kind != "histogram":
        return [Sample(name, dict(zip(names, key, strict=True)), value) for key, value in items]
    return [
        Sample(f"{name}_{part}", dict(zip(names, key, strict=True)), value)
        if part in ("sum", "count")
        else Sample(f"{name}_bucket", dict(zip(names, key, strict=True), le=part), value)
        for (*key, part), value in items
    ]
