"""The dashboards' totals against the truth, after the real exporter has served an uneven week."""

import contextlib
import itertools
import shutil
import signal
from collections import defaultdict
from typing import NamedTuple

import pytest

from benchmarks import history
from benchmarks.history_blocks import Line, stored_labels, write_block
from exporter.rules import reports
from exporter.rules.reports import INTERVAL, RECORDED, gained
from tests.lab.exporter import Exporter
from tests.support import monitoring as support
from tests.support.grafana import Page
from tests.support.stand_in import StandIn, Step
from tools.dashboards.totals import thinned

DASHBOARDS = support.dashboards()
MINUTE, HOUR, DAY = 60, 3600, 86400
WEEK = 7 * DAY + 6 * HOUR
REPORTED = (
    "slurm_allocated_cpu_seconds_total",
    "slurm_accounted_cpu_allocated_seconds_total",
    "slurm_accounted_cpu_used_seconds_total",
    "slurm_capacity_cpu_seconds_total",
)
LOADED = (
    *REPORTED,
    *("slurm_jobs_ended_total", "slurm_node_jobs_ended_total"),
    *("hpc_exporter_omitted", "process_start_time_seconds"),
)


class Run(NamedTuple):
    user: str
    start: int
    length: int
    cpus: int
    busy_cpus: int


RUNS = [
    *(Run("user1", 5 * HOUR + days * DAY, 20 * MINUTE, 128, 64) for days in (0, 2, 4)),
    Run("user2", 20 * HOUR, 72 * HOUR, 64, 1),
    Run("user3", 5 * DAY + 3 * HOUR, 4 * MINUTE, 30, 0),  # one short job
    Run("user4", 3 * HOUR, 6 * DAY, 100, 90),
    Run("user5", 3 * DAY + 5 * MINUTE, 10 * MINUTE, 60, 30),  # while the exporter moves
]
# Each process: its instance, its state, and when it starts and stops.
PROCESSES = [
    ("old", "kept", 0, DAY + 7 * HOUR),
    ("old", "kept", DAY + 7 * HOUR + 10 * MINUTE, 3 * DAY),
    ("new", "kept", 3 * DAY + 20 * MINUTE, 5 * DAY + 11 * HOUR),
    ("new", "kept", 5 * DAY + 11 * HOUR + 3 * MINUTE, WEEK),
    ("second", "own", 2 * DAY, WEEK),
]
# Each cluster is the same week, as seen through some of the instances.
CLUSTERS = {
    "moved": ("old", "new"),
    "replicas": ("old", "new", "second"),
    "handed-over": ("old", "second"),
}


def serve_a_week(folder):
    """When it began, and each process's scrapes as (time, exposition)."""
    edges = [each for run in RUNS for each in (run.start, run.start + run.length)]
    edges += [start for *_, start, _ in PROCESSES]
    # Accounting is read once a minute, and a new series is held at 0 for two.
    moments = {edge + later for edge in edges for later in (0, 70, 200)}
    moments |= {stop - sooner * MINUTE for *_, stop in PROCESSES for sooner in (0, 6, 61)}
    moments |= set(range(0, WEEK, 12 * HOUR))
    scrapes, running, jobs = defaultdict(list), {}, {}
    with StandIn() as slurm, contextlib.ExitStack() as stack:
        began = slurm.clock.now()
        for moment in sorted(moments):
            slurm.clock.advance(max(0, began + moment - slurm.clock.now()))
            slurm.purge()
            for run in RUNS:
                if moment == run.start:
                    steps = [Step(cpu_seconds=run.busy_cpus * run.length)]
                    own = {"user": run.user, "cpus": run.cpus, "time_limit": WEEK, "steps": steps}
                    jobs[run] = slurm.add_job(start=began + moment, **own)
                elif moment == run.start + run.length:
                    slurm.end_job(jobs[run], end=began + moment)
            for process in PROCESSES:
                _, state, start, stop = process
                if moment == start:
                    (folder / state).mkdir(exist_ok=True, mode=0o700)
                    flags = (f"--state.directory={folder / state}", "--slurm.publish-private")
                    running[process] = stack.enter_context(Exporter(*flags, env=slurm.env))
                if process in running:
                    scrapes[process].append((began + moment, running[process].scrape()))
                if moment == stop:
                    running[process].signal(signal.SIGTERM)
                    assert running.pop(process).wait() == 0
    return began, scrapes


def as_stored(scrapes):
    """The lines of each series. Prometheus would have got the same values between two scrapes."""
    lines = defaultdict(list)
    for (instance, *_), served in scrapes.items():
        phase = 31 * (instance == "second")
        ends = [time for time, _ in served[1:]] + [served[-1][0] + 1]
        for (time, exposition), end in zip(served, ends, strict=True):
            samples = [(name, *each) for name in LOADED for each in exposition.select(name)]
            for name, labels, value in [*samples, ("up", {}, 1)]:
                own = labels | {"__name__": name, "job": "hpc-exporter", "instance": instance}
                for cluster in (each for each in CLUSTERS if instance in CLUSTERS[each]):
                    key = stored_labels(own | {"cluster": cluster})
                    lines[key].append(Line(time + phase, end + phase, value, step=MINUTE))
    return [(labels, tuple(each)) for labels, each in lines.items()]


def record(prometheus, rules, start, end):
    for name, expression in rules.items():
        span = {"start": start, "end": end, "step": INTERVAL}
        for found in prometheus.api("query_range", query=expression, **span)["result"]:
            labels = stored_labels(found["metric"] | {"__name__": name})
            yield labels, tuple(Line(t, t + 1, float(value)) for t, value in found["values"])


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    began, scrapes = serve_a_week(tmp_path_factory.mktemp("state"))
    end, folder = began + WEEK, tmp_path_factory.mktemp("scraped")
    write_block(folder, began, end + MINUTE, as_stored(scrapes))
    (group,) = support.example("rules/reports.yml")["groups"]
    shipped = {rule["record"]: rule["expr"] for rule in group["rules"]}
    new = {name: shipped[name] for name in (*map(gained, REPORTED), RECORDED)}
    old = {thinned(each): f'max_over_time({each}{{job="hpc-exporter"}}[30m])' for each in REPORTED}
    first = began + 7 * MINUTE
    with history.serve(folder) as prometheus:
        recorded = [list(record(prometheus, rules, first, end)) for rules in (old, new)]
    return folder, began, recorded


@pytest.fixture(
    scope="module", params=[0, 4 * DAY, WEEK], ids=["new rules", "upgraded", "rules of 0.2.0"]
)
def page(request, week, tmp_path_factory):
    scraped, began, (old, new) = week
    folder, upgrade = tmp_path_factory.mktemp("recorded"), began + request.param
    for block in scraped.glob("*/index"):
        shutil.copytree(block.parent, folder / block.parent.name)
    for start, end, series in ((began + 1, upgrade, old), (upgrade + 2, began + WEEK, new)):
        if start < end:
            write_block(folder, start, end, series)
    with history.serve(folder) as prometheus:

        def opened(name, cluster, span=30 * DAY):
            return Page(prometheus, DASHBOARDS[name], began + WEEK, span, cluster=cluster)

        yield opened


def column(shown, table, number, label="user"):
    found = shown.series(table, "table")[number]
    return {labels[label]: value for labels, values in found for value in values.values() if value}


def hours(cpus):
    by_user = itertools.groupby(RUNS, lambda run: run.user)
    truth = {user: sum(cpus(run) * run.length for run in runs) / HOUR for user, runs in by_user}
    return pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_reports_has_each_users_hours_and_idle_hours(page, cluster):
    shown = page("reports", cluster)
    assert column(shown, "By user", 0) == hours(lambda run: run.cpus)
    assert column(shown, "By user", 2) == hours(lambda run: run.cpus - run.busy_cpus)


@pytest.mark.parametrize("page", [0], indirect=True)
@pytest.mark.parametrize("cluster", CLUSTERS)
def test_the_other_dashboards_have_the_same_totals(page, cluster):
    assert column(page("users", cluster, 8 * DAY), "By user", 5) == hours(lambda run: run.cpus)
    ended = page("queue", cluster, 8 * DAY).figure("Jobs ended")
    assert ended == pytest.approx(len(RUNS), rel=0.01)


@pytest.mark.parametrize("name", ["reports", "users"])
def test_a_range_has_only_the_hours_that_lie_in_it(page, name):
    start = WEEK - 3 * DAY - 18 * HOUR
    held = sum(run.cpus * max(0, min(run.length, run.start + run.length - start)) for run in RUNS)
    # The counters stand still for some hours after the scrape at `start`.
    shown = page(name, "replicas", WEEK - start - HOUR)
    assert shown.figure("CPU hours") == pytest.approx(held / HOUR, rel=0.01)


@pytest.mark.parametrize("outage", [2 * MINUTE, 20 * MINUTE, 50 * MINUTE, 100 * MINUTE])
def test_an_outage_of_prometheus_over_an_evaluation_loses_nothing(tmp_path, outage):
    """One CPU is held for 6 hours. Prometheus stops a minute before the rules' time, at 2 hours."""
    stop, end, rule = 2 * HOUR - MINUTE, 6 * HOUR, reports.RECORDS[0]
    target = {"cluster": "main", "instance": "one"}
    spans = ((0, stop), (stop + outage, end + 1))
    times = [t for t in range(INTERVAL, end + 1, INTERVAL) if not stop <= t < stop + outage]
    series = [
        ({"__name__": "up"} | target, [Line(*span, 1) for span in spans]),
        ({"__name__": REPORTED[0]} | target, [Line(*span, span[0], 1) for span in spans]),
    ]
    # An evaluation sees only those before it, so each has a cluster of its own.
    stored = [
        (stored_labels(labels | {"cluster": str(now)}), tuple(lines))
        for now in times
        for labels, lines in [
            *series,
            ({"__name__": RECORDED}, [Line(t, t + 1, 1) for t in times if t < now]),
        ]
    ]
    write_block(tmp_path, 0, end + 1, stored)
    with history.serve(tmp_path) as prometheus:
        gains = [
            float(each["value"][1])
            for now in times
            for each in prometheus.api("query", query=rule.expression, time=now)["result"]
            if each["metric"]["cluster"] == str(now)
        ]
    assert sum(gains) == end - MINUTE


@pytest.mark.parametrize(
    ("days", "has_restarted", "hours"), [(2, False, 48), (4, True, 96), (4, False, 0)]
)
def test_a_long_gap_never_counts_the_time_before_it_again(tmp_path, days, has_restarted, hours):
    """One CPU is held all the time. After 20 days, Prometheus cannot reach the exporter."""
    stop, target = 20 * DAY, {"cluster": "main", "instance": "one"}
    back = stop + days * DAY
    now, start = back + 10 * MINUTE, back if has_restarted else 0
    before, after = (stop - HOUR, stop + 1), (back, now + 1)
    series = {
        "up": [Line(*before, 1), Line(stop + MINUTE, back, 0), Line(*after, 1)],
        "process_start_time_seconds": [Line(*before, 0), Line(*after, start)],
        REPORTED[0]: [
            Line(*before, before[0], 1),
            Line(*after, back - stop if has_restarted else back, 1),
        ],
    }
    stored = [(target | {"__name__": name}, lines) for name, lines in series.items()]
    for name in (gained(REPORTED[0]), RECORDED):
        stored.append(({"cluster": "main", "__name__": name}, [Line(stop, stop + 1, 1)]))
    write_block(tmp_path, 0, now + 1, [(stored_labels(each), tuple(of)) for each, of in stored])
    with history.serve(tmp_path) as prometheus:
        (gain,) = prometheus.api("query", query=reports.RECORDS[0].expression, time=now)["result"]
    assert float(gain["value"][1]) / HOUR == pytest.approx(hours, abs=0.2)


def test_gains_that_were_imported_for_the_past_join_a_new_exporters(tmp_path):
    """10 CPUs are held for 3 days before the exporter first starts, and for a day after."""
    joined, end, own = 10 * DAY, 11 * DAY, {"cluster": "main", "user": "ann"}
    past = (joined - 3 * DAY + INTERVAL, joined + 1)
    target = own | {"job": "hpc-exporter", "instance": "one"}
    series = [
        (own | {"__name__": gained(REPORTED[0])}, Line(*past, 10 * INTERVAL, step=INTERVAL)),
        ({"__name__": RECORDED, "cluster": "main"}, Line(*past, 1, step=INTERVAL)),
        (target | {"__name__": REPORTED[0]}, Line(joined, end + 1, 0, 10)),
        (target | {"__name__": "up", "user": ""}, Line(joined, end + 1, 1)),
    ]
    write_block(tmp_path, 1, end + 1, [(stored_labels(each), (line,)) for each, line in series])
    # The gains are recorded last, because each evaluation looks for the marks of those before it.
    for number, rule in enumerate((reports.RECORDS[-1], reports.RECORDS[0])):
        with history.serve(tmp_path) as prometheus:
            recorded = list(record(prometheus, {rule.name: rule.expression}, joined + 300, end))
        write_block(tmp_path, joined + number, end + 1, recorded)
    with history.serve(tmp_path) as prometheus:
        shown = Page(prometheus, DASHBOARDS["reports"], end, cluster="main")
        assert shown.figure("CPU hours") == pytest.approx(10 * 4 * 24, rel=0.01)


def test_reports_says_what_to_buy_and_adds_hours_up_along_the_tree(tmp_path):
    """For a day, `optics` holds 10 CPUs, `art` holds 5, and a deleted account holds 1."""
    end = 10 * DAY
    rates = [
        *((REPORTED[0], {"account": a}, n) for a, n in {"optics": 10, "art": 5, "gone": 1}.items()),
        ("slurm_allocated_memory_byte_seconds_total", {"account": "art"}, 900),
        ("slurm_capacity_memory_byte_seconds_total", {}, 1000),
        ("slurm_stranded_gpu_seconds_total", {"gpu_type": "a100", "lack": "memory"}, 3),
        ("slurm_queue_gpu_wait_seconds_count", {"gpu_type": "a100"}, 1),
        ("slurm_queue_gpu_wait_seconds_sum", {"gpu_type": "a100"}, 600),
    ]
    day = (end - DAY + INTERVAL, end + 1)
    series = [
        (own | {"__name__": gained(name)}, Line(*day, rate * INTERVAL, step=INTERVAL))
        for name, own, rate in rates
    ]
    for account, above in {"optics": "optics physics root", "art": "art root"}.items():
        own = {"__name__": "slurm_account:ancestor:info", "account": account}
        series += [(own | {"ancestor": each}, Line(*day, 1)) for each in above.split()]
    stored = [(stored_labels(own | {"cluster": "main"}), (line,)) for own, line in series]
    write_block(tmp_path, 1, end + 1, stored)
    with history.serve(tmp_path) as prometheus:
        shown = Page(prometheus, DASHBOARDS["reports"], end)
        assert shown.figure("Memory utilization") == 0.9
        assert column(shown, "Stranded GPU hours", 0, "lack") == {"memory": 72}
        assert column(shown, "Waits by GPU type", 1, "gpu_type") == {"a100": 600}
        by_account = {"optics": 240, "physics": 240, "art": 120, "root": 360, "gone": 24}
        assert column(shown, "Along the account tree", 0, "account") == by_account
