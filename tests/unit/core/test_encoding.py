"""prometheus-client's own server is the oracle for the bytes and for the content type."""

import gzip
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client import Metric as Family
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from exporter.core.encoding import Encoder
from exporter.core.metrics import Metric, Samples, label_text

GAUGE = Metric("job", "gauge", "some_things", 'A "thing", a \\ and\na line.', ("b_b", "a"))
COUNTER = Metric("job", "counter", "things_done_total", "Done.", ("b_b", "a"))
BARE = Metric("job", "gauge", "all_things", "No labels.", ())
HISTOGRAM = Metric("job", "histogram", "wait_seconds", "Waits.", ("z_z", "a"))

OPENMETRICS = "application/openmetrics-text"
ACCEPTS = [
    *("", "*/*", "text/plain", "text/plain;version=0.0.4", OPENMETRICS),
    *(f"{OPENMETRICS};version={version}" for version in ("0.0.1", "1.0.0", "2.0.0", "x")),
    *(
        f"{kind};version=1.0.0;escaping={escaping};q=0.5,*/*;q=0.1"
        for kind in ("text/plain", OPENMETRICS)
        for escaping in ("underscores", "allow-utf-8", "dots", "values", "unknown")
    ),
]
LABEL = st.text(st.sampled_from('ab"\\\n{} é0._'), max_size=3).map(label_text)
VALUE = st.integers(0, 3) | st.integers(0, 10**17) | st.floats().map(lambda value: value + 0.0)
SERIES = st.dictionaries(st.tuples(LABEL, LABEL), VALUE, min_size=1, max_size=4)


def parts_of(series):
    waits = {
        (*labels, part): value
        for labels, value in series.items()
        for part in ("0.5", "60.0", "+Inf", "count", "sum")
    }
    return [
        Samples({GAUGE: series, BARE: {(): len(series)}}),
        Samples({COUNTER: series, HISTOGRAM: waits}),
    ]


def families(parts):
    for metric, series in (item for part in parts for item in part.items()):
        family = Family(metric.name.removesuffix("_total"), metric.help, metric.kind)
        for key, value in series.items():
            name, labels = metric.name, dict(zip(metric.labels, key, strict=False))
            if metric.kind == "histogram" and key[-1] in ("sum", "count"):
                name += f"_{key[-1]}"
            elif metric.kind == "histogram":
                name, labels = f"{name}_bucket", labels | {"le": key[-1]}
            family.add_sample(name, labels, value)
        yield family


def by_the_library(parts, accept):
    class Collector:
        def collect(self):
            return families(parts)

    registry, headers = CollectorRegistry(), {}
    registry.register(Collector())
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/metrics", "HTTP_ACCEPT": accept}
    content = b"".join(make_wsgi_app(registry)(request, lambda _, pairs: headers.update(pairs)))
    return content, headers["Content-Type"]


def assert_like_the_library(encoder, parts, accept):
    body = encoder.encode(parts, accept)
    assert (body.content, body.content_type) == by_the_library(parts, accept)
    assert gzip.decompress(encoder.encode(parts, accept, True).content) == body.content


@pytest.mark.parametrize("first", ACCEPTS)
def test_every_format_is_the_librarys_whichever_came_before(first):
    encoder, parts = Encoder(), parts_of({("x_y.z", "é"): 1, ("", '"'): 2.5})
    for accept in (first, *ACCEPTS):
        assert_like_the_library(encoder, parts, accept)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(SERIES, st.sampled_from(ACCEPTS)), min_size=1, max_size=3))
def test_kept_lines_read_as_prometheus_client_would_write_them(scrapes):
    encoder = Encoder()
    for series, accept in scrapes + scrapes:
        assert_like_the_library(encoder, parts_of(series), accept)


def test_numbers_are_written_as_the_library_writes_them():
    digits = (1, -1, 1.5, 1.01, 9.999999, 1.2345678901234567)
    values = [each * 10.0**power for each in digits for power in range(-7, 24)]
    values += [0, True, 999_999, 10**6, 10**16 - 1, math.inf, -math.inf, math.nan]
    series = {(str(index), ""): value for index, value in enumerate(values)}
    assert_like_the_library(Encoder(), [Samples({GAUGE: series})], "")


def test_samples_belong_to_their_family_when_dots_are_escaped():
    parts = [Samples({GAUGE: {("x", "y"): 1}, COUNTER: {("x", "y"): 2}})]
    body = Encoder().encode(parts, f"{OPENMETRICS};version=1.0.0;escaping=dots")
    parsed = text_string_to_metric_families(body.content.decode())
    assert [(each.type, len(each.samples)) for each in parsed] == [("gauge", 1), ("counter", 1)]


def test_an_empty_exposition_is_valid():
    for accept in ("", OPENMETRICS):
        assert_like_the_library(Encoder(), [], accept)


def test_scrapes_share_the_lines_that_did_not_change():
    encoder, series = Encoder(), {("x", "y"): 1}
    first = encoder.encode([Samples({BARE: {(): 1}, GAUGE: series})])
    second = encoder.encode([Samples({BARE: {(): 2}, GAUGE: dict(series)})], OPENMETRICS)
    assert first.pieces[3] == b'some_things{a="y",b_b="x"} 1.0\n'
    assert second.pieces[3] is first.pieces[3]
