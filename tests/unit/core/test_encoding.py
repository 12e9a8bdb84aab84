import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder

from exporter.core.encoding import Encoder
from exporter.core.metrics import Metric, Samples, label_text

GAUGE = Metric("job", "gauge", "things", "Things.", ("b", "a"))
COUNTER = Metric("job", "counter", "things_done_total", "Done.", ("b", "a"))
LABEL = st.text(st.sampled_from('ab"\\\n{} é0.') | st.characters(), max_size=3).map(label_text)
SERIES = st.dictionaries(
    st.tuples(LABEL, LABEL), st.integers(0, 3) | st.floats(1, 1e20), min_size=1
)


@pytest.mark.parametrize("accept", ["text/plain", "application/openmetrics-text;version=1.0.0"])
@given(st.lists(SERIES, min_size=1, max_size=3))
def test_kept_lines_read_as_prometheus_client_would_write_them(accept, readings):
    encoder = Encoder()
    for series in readings + readings:

        class Registry:
            def collect(self, series=series):
                for kind, metric in ((GaugeMetricFamily, GAUGE), (CounterMetricFamily, COUNTER)):
                    family = kind(metric.name, metric.help, labels=metric.labels)
                    for labels, value in series.items():
                        family.add_metric(labels, value)
                    yield family

        body = encoder.encode([Samples({GAUGE: series, COUNTER: series})], accept)
        expected = choose_encoder(accept)[0](Registry())
        assert sorted(body.content.split(b"\n")) == sorted(expected.split(b"\n"))
