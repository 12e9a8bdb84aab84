import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.slurm.parse import ranges, resources, values


def gpus_in(gres):
    return resources.sum_items(resources.gres_items(gres)).get("gpu", ())


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (values.size, "62.50G", 67108864000),
        (values.size, "1.50T", 3 << 39),
        (values.size, "2P", 2 << 50),
        (values.size, "55368", 55368),
        (values.size, "18446744073709551614", None),
        (values.size, "16384P", None),
        (values.duration, "3-03:00:00", 270000),
        (values.duration, "0:43", 43),
        (values.duration, "01:02.500", 62.5),
        (values.duration, "UNLIMITED", None),
        (values.duration, "213503982334-14:25:51", None),
        (values.instant, "NONE", None),
        (values.instant, "11:12:18", None),
        (values.instant, "2025-05-08T19:19:56+02:00", 1746724796),
        (values.instant, "2025/5/8 17:19:56Z", 1746724796),
        (values.instant, "2025-13-08T19:19:56", None),
        (values.exit_status, "3:0", (3, 0)),
        (values.exit_status, "768", (3, 0)),
        (values.exit_status, "9", (0, 9)),
        (values.exit_status, "253", (0, 125)),
        (values.exit_status, "-2", (None, None)),
        (values.frequency, "2596K", 2596e6),
        (values.frequency, "2.60G", 2.6e9),
        (values.frequency, "0", None),
        (values.frequency, "31M", None),
        (values.reason, "RaisedSignal:9(Killed)", "RaisedSignal"),
        (values.reason, "ReqNodeNotAvail, UnavailableNodes:c[1-4]", "ReqNodeNotAvail"),
        (values.reason, "ReqNodeNotAvail,_Reserved_for_maintenance", "ReqNodeNotAvail"),
        (values.reason, "Nodes_required_for_job_are_DOWN,_DRAINED_or_reserved", "Resources"),
        (values.reason, "uid 7 not in group permitted to use this partition", "PartitionConfig"),
        (values.reason, "burst_buffer/lua: /home/x failed", "BurstBufferOperation"),
        (values.reason, "None", ""),
        (ranges.count_indices, "1-99:2", 50),
        (ranges.count_indices, "0-3,8%2", 5),
        (ranges.expand_hosts, "c[08-10],g1", ["c08", "c09", "c10", "g1"]),
        (ranges.expand_hosts, "r[1-2]n[1,3]", ["r1n1", "r1n3", "r2n1", "r2n3"]),
        (ranges.expand_hosts, "", []),
        (gpus_in, "gpu:a100:2(IDX:0,4),gg:g0(CNT:1),shard:3(3/4,0/4)", (("a100", 2),)),
        (gpus_in, "gres/gpu:nvidia_a100_1g.5gb:2", (("nvidia_a100_1g.5gb", 2),)),
        (gpus_in, "gres:gpu:a100", (("a100", 1),)),
        (gpus_in, "cpu=8,gres/gpu=2", (("", 2),)),
        (gpus_in, "gres/gpu:3090:2", (("3090", 2),)),
        (gpus_in, "gpu:(null):4(S:0-1)", (("", 4),)),
        (gpus_in, "gres/gpumem:4G,gres/gpu:0,N/A", ()),
    ],
)
def test_values(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("tres", "per_node", "expected"),
    [
        ("gres/gpu=2,gres/gpu:a100=2,gres/gpumem=4G", "", (("a100", 2),)),
        ("gres/gpu=3,gres/gpu:a100=2", "", (("", 1), ("a100", 2))),
        ("node=2,gres/gpu=4", "gres/gpu:v100:2", (("v100", 4),)),
        ("node=1,gres/gpu=4", "gres/gpu:v100:1", (("v100", 4),)),
        ("node=3", "gres/gpu:2", (("", 6),)),
    ],
)
def test_each_gpu_counts_once(tres, per_node, expected):
    assert resources.resources(tres, resources.GpuRequest(per_node=per_node)).gpus == expected


def test_a_time_without_a_zone_is_in_ours(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "SAST-2")
        time.tzset()
        parsed = values.instant("2025-05-08T19:19:56")
    time.tzset()
    assert parsed == 1746724796


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (ranges.expand_hosts, "c[1-999999999999]"),
        (ranges.expand_hosts, "a[1-999]b[1-999]c[1-999]"),
        (ranges.expand_hosts, "c" * 300 + "[1-9]"),
        (ranges.expand_hosts, "c[" + "0" * 18 + "-9]" + "[000000000000000001]" * 200),
        (ranges.count_indices, "0-999999999999"),
        (ranges.count_indices, "999999999999"),
    ],
)
def test_limits(parse, text):
    with pytest.raises(ValueError, match="limit"):
        parse(text)


@given(st.sets(st.integers(0, 300), min_size=1))
def test_any_set_of_hosts_survives_compression(numbers):
    firsts = sorted(n for n in numbers if n - 1 not in numbers)
    lasts = sorted(n for n in numbers if n + 1 not in numbers)
    text = ",".join(f"{a:03}-{b:03}" for a, b in zip(firsts, lasts, strict=True))
    assert ranges.expand_hosts(f"n[{text}]") == [f"n{n:03}" for n in sorted(numbers)]
    assert ranges.count_indices(text) == len(numbers)


@given(st.text("0123456789-:,.%[]()=/ KGgpuresIDX_T²٣") | st.text())
def test_any_text_gives_a_value_or_a_refusal(text):
    for parse in (values.size, values.duration, values.instant, values.count, values.frequency):
        assert (parse(text) or 0) < values.OVERFLOWED * 4
    assert len(values.reason(text)) <= 64
    assert all(count > 0 for _, count in resources.resources(text, held=text).gpus)
    try:
        assert len(ranges.expand_hosts(text)) == ranges.count_hosts(text)
    except ValueError:
        with pytest.raises(ValueError, match=r"damaged|limit"):
            ranges.count_hosts(text)
