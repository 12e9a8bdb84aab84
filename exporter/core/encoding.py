"""Series to the bytes of an exposition, in the format that prometheus-client chooses.

The library builds and escapes every sample anew in each scrape, which is too slow for a large
cluster. So the lines are written here, and a test compares them with the library's, byte for byte.
"""

import functools
import itertools
import math
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from isal import isal_zlib
from prometheus_client import CollectorRegistry, make_wsgi_app

from exporter.core.metrics import Labels, Metric, Samples

_Series = dict[Labels, float]
_LabelSets = Callable[[Labels, tuple[Labels, ...]], list[str]]

_GZIP_FORMAT = 16 + isal_zlib.MAX_WBITS
_NOT_FINITE = {"inf": "+Inf", "-inf": "-Inf", "nan": "NaN"}
_NEEDS_ESCAPE = re.compile(r'[\\\n"]')
_SERVE_NOTHING = make_wsgi_app(CollectorRegistry())


class Body(NamedTuple):
    """An exposition in pieces. Scrapes share the pieces that did not change between them."""

    pieces: Sequence[bytes]
    content_type: str

    @property
    def content(self) -> bytes:
        return b"".join(self.pieces)


class _Format(NamedTuple):
    openmetrics: bool
    dots: bool  # `escaping=dots` doubles underscores. No other scheme changes any name of ours.

    def name(self, name: str) -> str:
        return name.replace("_", "__") if self.dots else name

    def sample_name(self, metric: Metric) -> str:
        if self.openmetrics and metric.kind == "counter":
            return self.name(metric.name.removesuffix("_total")) + "_total"
        return self.name(metric.name)


class Encoder:
    """Encodes the scrapes of one target. Safe to call from several threads.

    The result depends only on the arguments. The parts must not change afterwards, because
    their lines are kept for the next scrape.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines = {dots: _Lines() for dots in (False, True)}
        self._parts: Sequence[Samples] = ()
        self._bodies: dict[tuple[_Format, bool], list[bytes]] = {}  # of those parts

    def encode(self, parts: Sequence[Samples], accept: str = "", gzip: bool = False) -> Body:
        """The parts as one exposition, in the format that the Accept header prefers."""
        content_type = _negotiate(accept)
        form = _Format("openmetrics" in content_type, content_type.endswith("escaping=dots"))
        with self._lock:
            if parts != self._parts:
                self._bodies.clear()
            self._parts = parts
            if (form, gzip) not in self._bodies:
                pieces = self._lines[form.dots].pieces(_merged(parts), form)
                self._bodies[form, gzip] = [_compress(pieces)] if gzip else pieces
            return Body(self._bodies[form, gzip], content_type)


class _Lines:
    """Keeps a metric's lines while its series stay the same. Both formats share them.

    At 50,000 jobs this saves 50 ms, which is about a tenth of a scrape.
    """

    def __init__(self) -> None:
        self._blocks: dict[tuple[Metric, str], tuple[_Series, bytes]] = {}

    def pieces(self, merged: dict[Metric, _Series], form: _Format) -> list[bytes]:
        pieces: list[bytes] = []
        label_sets = functools.cache(_label_sets)  # many metrics are about the same jobs
        for metric, series in merged.items():
            key = metric, form.sample_name(metric)
            known, block = self._blocks.get(key, (None, b""))
            if known is not series and known != series:
                block = _block(metric, series, form, label_sets)
            self._blocks[key] = series, block
            pieces += _heading(metric, form), block
        return [*pieces, b"# EOF\n"] if form.openmetrics else pieces


def _block(metric: Metric, series: _Series, form: _Format, label_sets: _LabelSets) -> bytes:
    name, names = form.sample_name(metric), tuple(map(form.name, metric.labels))
    if metric.kind == "histogram":
        return "".join(_histogram_lines(name, names, series)).encode()
    numbers = {value: _number(value) for value in set(series.values())}
    samples = zip(label_sets(names, tuple(series)), series.values(), strict=True)
    return "".join([f"{name}{labels} {numbers[value]}\n" for labels, value in samples]).encode()


def _negotiate(accept: str) -> str:
    """The content type with which the library's own server answers this Accept header."""
    headers: dict[str, str] = {}
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/metrics", "HTTP_ACCEPT": accept}
    _SERVE_NOTHING(request, lambda _status, pairs: headers.update(pairs))
    return headers["Content-Type"]


def _merged(parts: Iterable[Samples]) -> dict[Metric, _Series]:
    merged: dict[Metric, _Series] = {}
    for part in parts:
        for metric, series in part.items():
            if series:
                merged[metric] = merged[metric] | series if metric in merged else series
    return merged


def _heading(metric: Metric, form: _Format) -> bytes:
    if form.openmetrics:
        name, help = metric.name.removesuffix("_total"), _escape(metric.help)
    else:
        name, help = metric.name, metric.help.replace("\\", r"\\").replace("\n", r"\n")
    name = form.name(name)
    return f"# HELP {name} {help}\n# TYPE {name} {metric.kind}\n".encode()


def _histogram_lines(name: str, names: Labels, series: _Series) -> Iterable[str]:
    for key, value in series.items():
        if key[-1] in ("sum", "count"):
            yield f"{name}_{key[-1]}{label_set(names, key[:-1])} {_number(value)}\n"
        else:
            yield f"{name}_bucket{label_set((*names, 'le'), key)} {_number(value)}\n"


def label_set(names: Labels, values: Labels) -> str:
    """Such as `{account="physics",user="ann"}`."""
    return _label_sets(names, (values,))[0]


def _label_sets(names: Labels, keys: tuple[Labels, ...]) -> list[str]:
    if wrong := set(map(len, keys)) - {len(names)}:
        raise ValueError(f"{wrong.pop()} values for the labels {names}")
    if _NEEDS_ESCAPE.search("".join(map("".join, keys))):
        keys = tuple(tuple(map(_escape, values)) for values in keys)
    return list(itertools.starmap(_label_template(names).format, keys))


def _label_template(names: Labels) -> str:
    """For str.format. The labels are in the order of their names."""
    pairs = [f'{name}="{{{names.index(name)}}}"' for name in sorted(names)]
    return "{{" + ",".join(pairs) + "}}" if pairs else ""


def _escape(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _number(value: float) -> str:
    """As Go prints it: with an exponent from a million on. Python's begins at 1e16."""
    text = repr(float(value))
    if not math.isfinite(value):
        return _NOT_FINITE[text]
    whole, _, fraction = text.partition(".")
    if value < 1e6 or "e" in text:
        return text
    mantissa = f"{whole[0]}.{whole[1:]}{fraction}".rstrip("0").removesuffix(".")
    return f"{mantissa}e+{len(whole) - 1:02}"


def _compress(pieces: Iterable[bytes]) -> bytes:
    stream = isal_zlib.compressobj(1, wbits=_GZIP_FORMAT)
    return b"".join([*map(stream.compress, pieces), stream.flush()])
