"""`backfill` on the stand-in. tests/live/history imports its output into a real Prometheus."""

import asyncio
import signal
import socket
from collections import Counter

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from exporter.core.settings import Address
from exporter.core.span import Span
from exporter.reports import counted
from exporter.reports.model import NoReportError
from exporter.rules.reports import COUNTED, COUNTERS, INTERVAL, RECORDED, gained
from tests.lab.exporter import Exporter, run
from tests.lab.processes import held_port
from tests.support.stand_in import Step

HOUR, DAY = 3600, 86400
CPU_SECONDS = "slurm_allocated_cpu_seconds_total"
SERVING = ("--slurm.new-counter-hold=0s", "--slurm.publish-private")


@pytest.fixture
def backfill(slurm, tmp_path):
    """The command, with a state folder and an address that are the test's own."""
    slurm.tables["event"] = []

    def command(*arguments):
        own = (f"--state.directory={tmp_path}", f"--web.listen-address=127.0.0.1:{held_port()}")
        return run("backfill", *own, "--since=12h", *arguments, env=slurm.env)

    return command


def samples(done):
    assert done.returncode == 0, done.stderr
    families = text_string_to_metric_families(done.stdout)
    return [sample for family in families for sample in family.samples]


def total(found, name):
    return sum(each.value for each in found if each.name == name)


def add_runs(slurm):
    """They take six hours, in which they start and end in different ways."""
    used = [Step(cpu_seconds=5000, more_usage="gres/gpuutil=0,gres/gpumem=0")]
    first = slurm.add_job("PENDING", cpus=4, gpus=2, nodes="g1", steps=used, account='a"b\\c')
    second = slurm.add_job(user="user2", cpus=70, nodes="c[1-2]", steps=[Step(cpu_seconds=9)])
    never = slurm.add_job("PENDING", user="user3")
    slurm.clock.advance(HOUR)
    slurm.start_job(first)
    slurm.requeue_job(second)
    slurm.clock.advance(2 * HOUR)
    slurm.start_job(second)
    slurm.end_job(never, "CANCELLED")
    slurm.clock.advance(3 * HOUR)
    slurm.end_job(first, "FAILED", exit_code="1:0")
    slurm.end_job(second)
    slurm.clock.advance(100)


def test_the_counters_end_at_the_values_of_an_exporter_that_ran_all_the_time(slurm, backfill):
    with Exporter(*SERVING, env=slurm.env) as exporter:
        exporter.scrape()
        slurm.clock.advance(5)
        add_runs(slurm)
        live = exporter.scrape_until(lambda got: got.total(COUNTED) > 6 * HOUR)
    found = samples(backfill("--slurm.publish-private", "--label=cluster=main"))

    def key(name, labels):
        return name, frozenset(
            (k, v) for k, v in labels.items() if v and k not in ("job", "cluster")
        )

    of_jobs = ("allocated", "accounted", "jobs_ended", "ended_job", "queue_wait", "node_jobs")
    names = {name for name in live.series if name.removeprefix("slurm_").startswith(of_jobs)}
    served = {key(name, labels): n for name in names for labels, n in live.select(name) if n}
    raw = [each for each in found if each.name in names]
    assert {key(s.name, s.labels): s.value for s in raw if s.value} == served
    assert set({key(s.name, s.labels): s.value for s in reversed(raw)}.values()) == {0}

    gains = Counter()
    for name in names.intersection(COUNTERS):
        for each in (each for each in found if each.name == gained(name)):
            gains[key(name, each.labels)] += each.value
    assert +gains == {each: value for each, value in served.items() if each[0] in COUNTERS}
    assert {each.labels["cluster"] for each in found} == {"main"}
    assert not any("instance" in each.labels or each.name == "up" for each in found)
    marks = [float(each.timestamp) for each in found if each.name == RECORDED]
    assert {moment % INTERVAL for moment in marks[:-1]} == {0}
    assert len(marks) in (24, 25)


def test_it_ends_where_the_exporter_began_to_count(slurm, backfill, tmp_path):
    job = slurm.add_job(start=slurm.clock.now() - 5 * HOUR, cpus=10, time_limit=DAY)
    with Exporter(*SERVING, f"--state.directory={tmp_path}", env=slurm.env) as exporter:
        exporter.scrape()
        slurm.clock.advance(2 * HOUR)
        ended = slurm.end_job(job)
        slurm.clock.advance(100)
        live = exporter.scrape().total(CPU_SECONDS)
        exporter.signal(signal.SIGTERM)
        assert exporter.wait() == 0
    for end in ((), ("--until=now",)):
        past = total(samples(backfill(*end)), gained(CPU_SECONDS))
        assert past + live == 10 * (ended.end - ended.start)
    refused = backfill("--since=1h")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--prometheus-url" in refused.stderr


def test_it_refuses_where_it_cannot_tell_since_when_an_exporter_counts(backfill, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"--web.listen-address=127.0.0.1:{listener.getsockname()[1]}"
        refused = backfill(address)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert "would count twice" in refused.stderr
        assert samples(backfill(address, "--until=1h"))
    (tmp_path / "ledger.json.gz").write_text("damaged")
    refused = backfill()
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "ledger.json.gz is damaged" in refused.stderr


@pytest.mark.parametrize("where", ["config", "database_config"])
def test_private_names_are_left_out_and_their_totals_stay(slurm, backfill, where):
    add_runs(slurm)
    public = samples(backfill("--slurm.publish-private"))
    getattr(slurm, where)["PrivateData"] = "jobs"
    done = backfill()
    hours = [each for each in samples(done) if each.name.startswith(("slurm_a", "slurm_report:a"))]
    assert not any({"user", "account"} & each.labels.keys() for each in hours)
    assert "user2" not in done.stdout
    assert total(hours, gained(CPU_SECONDS)) == total(public, gained(CPU_SECONDS)) > 0
    assert "--slurm.publish-private" in done.stderr


def test_one_persons_jobs_are_not_written_as_the_clusters(slurm, backfill):
    add_runs(slurm)
    slurm.add_job(user="user2")
    slurm.account, slurm.database_config["PrivateData"] = "user1", "jobs"
    done = backfill("--slurm.publish-private")
    assert (done.returncode, done.stdout) == (1, "")
    assert "only its own jobs" in done.stderr


@pytest.mark.parametrize(
    "wrong", ["--label=main", "--label=user=x", "--label=__name__=x", "--prometheus-url=host:9090"]
)
def test_a_wrong_option_gets_one_line(backfill, wrong):
    done = backfill(wrong)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_prometheus_that_is_down_is_no_leave_to_go_on(backfill):
    done = backfill(f"--prometheus-url=http://ann:secret@127.0.0.1:{held_port()}")
    assert (done.returncode, done.stdout) == (1, "")
    assert "could not be asked" in done.stderr
    assert "secret" not in done.stderr


def steady(first_day, last_day):
    """The gains of an exporter that ran between these days, with the jitter of its readings."""
    moments = range(first_day * DAY + INTERVAL, last_day * DAY + 1, INTERVAL)
    return {moment: INTERVAL + (-60, 60)[moment // INTERVAL % 2] for moment in moments}


def days_of_gaps(gains):
    stored = counted.Stored(first_scrape=10 * DAY, gains=gains)
    nowhere = counted.Exporter([], Address("127.0.0.1", held_port()))
    found, _ = asyncio.run(counted.gaps(Span(DAY, 40 * DAY), stored, nowhere, is_end_given=False))
    for span in found.spans:
        assert not any(span.begin < moment - 60 <= span.end for moment in gains)
    return [(round(span.begin / DAY, 1), round(span.end / DAY, 1)) for span in found.spans]


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        pytest.param(steady(10, 30), [], id="an exporter that is down may still make up"),
        pytest.param(steady(10, 20) | steady(25, 40), [(20, 25)], id="its state was lost"),
        pytest.param(
            steady(10, 20) | {20 * DAY + INTERVAL: 200} | steady(25, 40),
            [(20, 25)],
            id="it stopped within a half hour",
        ),
        pytest.param(
            steady(10, 20) | {25 * DAY - INTERVAL: 3 * DAY, 25 * DAY: 2 * DAY} | steady(25, 40),
            [],
            id="it made up for an outage in two steps",
        ),
        pytest.param(
            steady(10, 20) | {30 * DAY: 7 * DAY} | steady(30, 40),
            [(20, 23)],
            id="it made up for only a week",
        ),
    ],
)
def test_a_gap_is_what_no_gain_covers(gains, expected):
    assert days_of_gaps(gains) == [(1, 10), *expected]


def test_an_earlier_backfill_is_not_repeated():
    with pytest.raises(NoReportError, match="nothing to add"):
        days_of_gaps(steady(1, 40))
