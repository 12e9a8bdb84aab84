"""Series to bytes, by prometheus-client, which sees only the series that changed."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from isal import igzip
from prometheus_client import Metric as Family
from prometheus_client.exposition import choose_encoder, generate_latest
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from exporter.metrics import Labels, Metric, Samples

_OPENMETRICS_END = b"# EOF\n"
_KEPT_BODIES = 4

_Series = dict[Labels, float]
_LabelTexts = dict[Labels, dict[Labels, bytes]]  # by the labels' names, then by their values


class _Registry(NamedTuple):
    family: Family

    def collect(self) -> Iterable[Family]:
        return (self.family,)


class Body(NamedTuple):
    content: bytes
    content_type: str


class Encoder:
    """Encodes the scrapes of one target. Safe to call from several threads.

    Most series keep their value between readings, and a line reads the same in both formats, so
    each line is kept for as long as its series has that value.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: dict[Metric, dict[tuple[Labels, float], bytes]] = {}
        self._bodies: dict[tuple[str, bool, int], tuple[Sequence[Samples], bytes]] = {}

    def encode(self, parts: Sequence[Samples], accept: str = "", gzip: bool = False) -> Body:
        """The parts as one exposition, in the format that the Accept header prefers."""
        encode_family, content_type = choose_encoder(accept)
        key = (content_type, gzip, len(parts))
        with self._lock:
            kept_parts, content = self._bodies.pop(key, (None, b""))
            if kept_parts != parts:
                del kept_parts, content
                lines: list[bytes] = []
                end = b""
                texts: _LabelTexts = defaultdict(dict)
                for metric, series in _merged(parts).items():
                    heading = encode_family(_Registry(_family(metric)))
                    if heading.endswith(_OPENMETRICS_END):
                        heading, end = heading.removesuffix(_OPENMETRICS_END), _OPENMETRICS_END
                    lines.append(heading + self._encode_series(metric, series, texts))
                content = b"".join([*lines, end])
                if gzip:
                    content = igzip.compress(content, compresslevel=1)
            self._bodies[key] = (parts, content)
            if len(self._bodies) > _KEPT_BODIES:
                del self._bodies[next(iter(self._bodies))]
        return Body(content, content_type)

    def _encode_series(self, metric: Metric, series: _Series, texts: _LabelTexts) -> bytes:
        known = self._lines.get(metric, {})
        lines = {item: known.get(item, b"") for item in series.items()}
        if new := [item for item, line in lines.items() if not line]:
            lines.update(zip(new, _new_lines(metric, new, texts[metric.labels]), strict=True))
        self._lines[metric] = lines
        return b"\n".join(lines.values()) + b"\n"


def _new_lines(
    metric: Metric, items: Sequence[tuple[Labels, float]], texts: dict[Labels, bytes]
) -> list[bytes]:
    """Escaping labels is most of the work, and many metrics share theirs: `texts` keeps them."""
    if metric.kind == "histogram":
        return _lines(metric, items)
    name = metric.name.encode()
    if unseen := [(labels, 0.0) for labels, _ in items if labels not in texts]:
        for (labels, _), line in zip(unseen, _lines(metric, unseen), strict=True):
            texts[labels] = line[len(name) : -len(b"0.0")]
    number: Callable[[float], str] = floatToGoString
    return [name + texts[labels] + number(value).encode() for labels, value in items]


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
