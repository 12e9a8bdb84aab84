"""Damaged and oversized input: each parser gives valid series, or a refusal with a cause."""

import contextlib
import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.core.errors import SourceError
from exporter.core.metrics import MAX_LABEL_LENGTH
from exporter.slurm.collectors import (
    job,
    license,
    limit,
    node,
    partition,
    reservation,
    scheduler,
    share,
)
from exporter.slurm.parse import (
    cluster,
    controller,
    nodes,
    records,
    rest_cluster,
    rest_controller,
    rest_jobs,
)
from exporter.slurm.settings import SlurmSettings
from tests.lab.sandbox import REPOSITORY
from tests.support.slurm import exposed, reply, text


def _named(collector):
    return lambda found: collector.build(found, SlurmSettings(max_users=5))


TEXT = {
    "nodes": (nodes.parse, node.build, partition.build_totals),
    "partitions": (cluster.partitions, partition.build_state),
    "sdiag": (controller.parse_statistics, _named(scheduler)),
    "sshare": (cluster.shares, _named(share)),
    "limits": (cluster.limits, _named(limit)),
    "licenses": (cluster.licenses, license.build),
    "reservations": (cluster.reservations, reservation.build),
}
_WRAPPED = {"set": True, "infinite": False, "number": 5}


def _recorded(name, count):
    return {name: json.loads(reply(name).decode(errors="replace"))[name][-count:]}


JSON = {
    "jobs": (
        _recorded("jobs", 3),
        lambda body: rest_jobs.parse(body, 0),
        lambda jobs: job.build(jobs, 0),
    ),
    "nodes": (_recorded("nodes", 3), rest_cluster.nodes, node.build, partition.build_totals),
    "diag": (json.loads(reply("diag")), rest_controller.statistics, _named(scheduler)),
    "partitions": (
        {"partitions": [{"name": "p", "partition": {"state": ["UP"]}, "maximums": {"time": 5}}]},
        *(rest_cluster.partitions, partition.build_state),
    ),
    "shares": (
        {
            "shares": {
                "shares": [
                    {
                        "name": "a",
                        "type": ["USER"],
                        "usage": 1,
                        "shares": _WRAPPED,
                        "fairshare": {"level": 1.5},
                    }
                ]
            }
        },
        *(rest_cluster.shares, _named(share)),
    ),
    "licenses": (
        {"licenses": [{"LicenseName": "a", "Total": 5, "Remote": True, "LastDeficit": 1}]},
        *(rest_cluster.licenses, license.build),
    ),
    "reservations": (
        {
            "reservations": [
                {
                    "name": "r",
                    "flags": ["MAINT"],
                    "node_list": "c[1-2]",
                    "start_time": _WRAPPED,
                    "end_time": 9,
                    "tres": "cpu=1",
                }
            ]
        },
        *(rest_cluster.reservations, reservation.build),
    ),
}

_PIECES = [
    *'=()[]|,:+@"\\\n \0²٣',
    "9" * 400,
    "-1",
    "inf",
    "nan",
    "1e999",
    "\n\n",
    "Reason=",
    "gpu:",
]
_noise = st.sampled_from(_PIECES) | st.text(max_size=8)
_edits = st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 30), _noise), max_size=8)
_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | _noise,
    lambda inner: (
        st.lists(inner, max_size=2) | st.fixed_dictionaries({"set": st.just(True), "number": inner})
    ),
    max_leaves=3,
)


def _assert_valid_or_refused(content, parse, *builds):
    with contextlib.suppress(SourceError):
        found = parse(content).value
        parts = [build(found) for build in builds]
        got = exposed(*parts)
        assert sum(map(len, got.series.values())) == sum(part.count for part in parts)
        for name, series in got.series.items():
            for labels, value in series:
                assert 0 <= value < math.inf or (name, value) == (
                    "slurm_share_level_factor",
                    math.inf,
                )
                assert all(len(each) <= MAX_LABEL_LENGTH for each in labels.values())


@pytest.mark.parametrize("kind", TEXT)
@settings(max_examples=100)
@given(edits=_edits)
def test_damaged_text(kind, edits):
    content = text(kind)
    for place, removed, added in edits:
        at = place % (len(content) + 1)
        content = content[:at] + added + content[at + removed :]
    _assert_valid_or_refused(content, *TEXT[kind])


def _places(value):
    """Each (container, key) in a JSON value, but for the long lists of cores."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if key != "job_resources":
                yield from _places(value[key])


@pytest.mark.parametrize("kind", JSON)
@settings(max_examples=100)
@given(changes=st.lists(st.tuples(st.integers(0, 9999), _values), min_size=1, max_size=6))
def test_json_with_other_values(kind, changes):
    original, *steps = JSON[kind]
    body = json.loads(json.dumps(original))
    places = list(_places(body))
    for place, value in changes:
        container, key = places[place % len(places)]
        container[key] = value
    _assert_valid_or_refused(json.dumps(body).encode(), *steps)


@pytest.mark.parametrize("kind", JSON)
@given(place=st.integers(0, 99999), added=st.binary(max_size=4))
def test_damaged_json(kind, place, added):
    original, *steps = JSON[kind]
    body = json.dumps(original).encode()
    at = place % len(body)
    with contextlib.suppress(SourceError):
        assert not steps[0](body[:at]), "a part of a reply was taken for the whole"
    _assert_valid_or_refused(body[:at] + added + body[at + 1 :], *steps)


@given(cut=st.integers(0, len(text("nodes"))))
def test_a_cut_listing_gives_no_wrong_number(cut):
    whole = node.build(nodes.parse(text("nodes")).value)
    with contextlib.suppress(SourceError):
        part = node.build(nodes.parse(text("nodes")[:cut]).value)
        part.pop(node.REASON, None)  # text, which is cut to a length anyway
        assert all(series.items() <= whole[metric].items() for metric, series in part.items())


def test_too_many_records_are_refused(monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORDS", 7)
    with pytest.raises(SourceError, match="more than the limit of 7 records"):
        nodes.parse(text("nodes"))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("Arch", "x" * (1 << 20), "longer than the limit of 1048576"),
        ("Gres", "gpu:a:1," * 5000, "longer than the limit of 16384"),
        ("Partitions", ",".join(map(str, range(257))), "more than the limit of 256 names"),
    ],
    ids=["record", "gres", "names"],
)
def test_a_record_past_a_limit_is_refused(key, value, cause):
    with pytest.raises(SourceError, match=cause):
        nodes.parse(f"NodeName=n {key}={value} State=IDLE AllocTRES=")


def hostile_texts():
    """A run of 300,000 of each piece, at the places where a pattern could back-track."""
    for kind, steps in TEXT.items():
        sample = text(kind)
        marks = ("Reason=", "Gres=", "State=", "Account=", "GrpTRES=", "StartTime=", "count:", "\n")
        for mark in filter(sample.__contains__, marks):
            for piece in (" ", "\n", "(", " [a@", "=1(", "1", " StartTime=", "\n      x"):
                _assert_valid_or_refused(sample.replace(mark, mark + piece * 300_000, 1), *steps)
    for piece in (b'": ', b" ", b"["):
        _assert_valid_or_refused(b'{"shares":' + piece * 300_000, *JSON["shares"][1:])


def test_long_runs_are_handled_under_a_cap_on_memory_and_processor_time():
    caps = ["prlimit", f"--as={1 << 30}", "--cpu=60"]
    script = "from tests.unit.slurm.parse.test_fuzz import hostile_texts; hostile_texts()"
    done = subprocess.run(
        [*caps, sys.executable, "-c", script], cwd=REPOSITORY, capture_output=True, timeout=900
    )
    assert (done.returncode, done.stderr) == (0, b"")
