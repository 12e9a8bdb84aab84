"""Dates as people and Slurm write them."""

import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.span import parse_span


@pytest.fixture(autouse=True, scope="module")
def _central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


NOW = datetime.fromisoformat("2027-01-06T09:30:00+01:00").timestamp()  # a Wednesday


def local(moment):
    return datetime.fromtimestamp(moment).isoformat(" ", "minutes")


@pytest.mark.parametrize(
    ("meant", "forms"),
    [
        ("2027-01-05 17:30", ["16h", "16 hours", "now-16hours", "16 hours ago", "960m", "-16H"]),
        ("2026-12-30 09:30", ["7d", "1w", "1 week ago", "now-7days", "last 7 days", "6d24h"]),
        ("2027-01-05 09:30", ["a day ago", "1-00:00:00", "0-23:59:60"]),
        ("2027-01-05 16:00", ["teatime", "yesterday teatime", "4pm"]),
        ("2027-01-05 00:00", ["yesterday", " Yesterday ", "tuesday", "Tue", "last tuesday"]),
        ("2027-01-06 00:00", ["today", "midnight", "wednesday", "00:00", "12am"]),
        ("2027-01-05 18:00", ["18:00", "6pm", "6:00 PM", "yesterday 18:00", "yesterday at 6pm"]),
        ("2026-12-25 00:00", ["2026-12-25", "2026/12/25", "20261225", "25 Dec", "Dec 25th, 2026"]),
        ("2026-12-25 00:00", ["12/25", "12/25/26", "25.12.2026", "25/12/2026", "1225", "122526"]),
        ("2026-12-25 18:05", ["2026-12-25T18:05", "2026-12-25 18:05:00", "12/25/26-18:05"]),
        ("2026-12-25 18:05", ["2026-12-25T17:05Z", "2026-12-25T12:05-05:00", "@1798218300"]),
        ("2026-12-25 18:05", ["2026-12-25-18:05", "2026-12-25 17:05 UTC", "2026-12-25 18:05 CET"]),
        ("2026-12-01 00:00", ["2026-12", "december", "Dec 2026", "last month"]),
        ("2026-10-25 02:30", ["2026-10-25T02:30+02:00", "2026-10-25 02:30 CEST"]),
    ],
)
def test_what_each_form_means(meant, forms):
    assert {each: local(parse_span(each, None, NOW).begin) for each in forms} == dict.fromkeys(
        forms, meant
    )


@pytest.mark.parametrize(
    ("since", "until", "meant"),
    [
        (None, "2027-01-01", ("2026-12-31 00:00", "2027-01-01 00:00")),
        ("22:00", "06:00", ("2027-01-05 22:00", "2027-01-06 06:00")),
        ("18:00", "23:00", ("2027-01-05 18:00", "2027-01-05 23:00")),
        ("08:00", "17:00", ("2027-01-06 08:00", "2027-01-06 09:30")),
        ("december", "january", ("2026-12-01 00:00", "2027-01-01 00:00")),
        ("today", "2030-01-01", ("2027-01-06 00:00", "2027-01-06 09:30")),
    ],
)
def test_both_ends(since, until, meant):
    assert tuple(map(local, parse_span(since, until, NOW))) == meant


def test_the_present_second_is_in_the_range_and_a_day_can_have_25_hours():
    assert parse_span(None, None, NOW).has(int(NOW))
    assert parse_span("2026-10-25", "2026-10-26", NOW).seconds == 25 * 3600


@pytest.mark.parametrize(
    ("since", "until", "told"),
    [
        ("03/04/26", None, "can be 4 March or 3 April"),
        ("2026-10-25T02:30", None, r"happened twice.* 2026-10-25T02:30\+02:00"),
        ("2026-03-29T02:30", None, "did not exist"),
        ("2026-12-31", "2026-12-01", "reversed"),
        ("20 Dec", "10 Dec", "reversed"),
        ("1d", "2d", "reversed"),
        ("2026-12-01", "2026-12-01", "end the range at the next date"),
        ("tomorrow", None, "in the future"),
        ("last night", None, "names no hour"),
        ("yesterday evening", None, "names no hour"),
        ("7", None, "is not a date"),
        ("2026-02-30", None, "is not a date"),
        ("25:00", None, "no such time"),
        ("99999d", None, "before the year 2000"),
    ],
)
def test_what_is_unclear_gets_a_message(since, until, told):
    with pytest.raises(ValueError, match=told):
        parse_span(since, until, NOW)


PIECES = ["now", "+", "-", "/", ".", ":", " ", "T", "Z", "y", "d", "dec", "0", "1", "12", "9999"]
TEXTS = st.lists(st.sampled_from([*PIECES, "2026", "999999999"]), max_size=9).map("".join)


@given(TEXTS | st.text(), st.none() | TEXTS)
def test_any_text_gives_a_range_or_a_sentence(since, until):
    try:
        span = parse_span(since, until, NOW)
    except ValueError as error:
        told = str(error)
    else:
        told = "."
        assert span.begin < span.end <= NOW + 1
    assert told.endswith(".")
