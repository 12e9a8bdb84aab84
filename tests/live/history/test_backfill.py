"""A backfill into a real Prometheus that then scrapes the exporter, against sreport."""

import subprocess
import time

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from benchmarks.history_blocks import Line, stored_labels, write_block
from exporter.rules.reports import COUNTED, gained
from exporter.slurm.ledger.state_file import Position, StateFile
from tests.lab import programs
from tests.lab.exporter import Exporter, run
from tests.lab.history import DAY, HOUR, sreport
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.rest import Rest
from tests.support import monitoring
from tests.support.grafana import Page

KEEP_ALL = ["--storage.tsdb.retention.time=60d", "--storage.tsdb.max-block-duration=2h"]
FLAGS = ("--slurm.publish-private", "--label=cluster=main")
CPU_SECONDS = "slurm_allocated_cpu_seconds_total"


def backfill(past, *arguments):
    done = run("backfill", *FLAGS, *arguments, env=past.env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def load(text, folder):
    path = folder.with_name("past.txt")
    path.write_text(text)
    create = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=486h"]
    promtool = programs.monitoring().command("promtool")
    subprocess.run([*promtool, *create, path, folder], check=True, capture_output=True, timeout=300)


def record(prometheus, moment):
    """What the shipped rules give at this time. Prometheus would take half an hour to run them."""
    (group,) = monitoring.example("rules/reports.yml")["groups"]
    for rule in group["rules"]:
        for found in prometheus.api("query", query=rule["expr"], time=moment)["result"]:
            labels = stored_labels(found["metric"] | {"__name__": rule["record"]})
            yield labels, (Line(moment, moment + 1, float(found["value"][1])),)


def column(page, table, label, number=0):
    found = page.series(table, "table")[number]
    return {labels[label]: value for labels, values in found for value in values.values() if value}


def test_reports_equal_sreport_across_the_join_and_a_mended_gap(past, tmp_path):
    """By its state, the exporter has counted for two days. It reads them when it starts."""
    since, until = past.history.since, past.history.until
    began, gap = until - 2 * DAY + 777, (until - 9 * DAY, until - 6 * DAY)
    data, state = tmp_path / "data", f"--state.directory={tmp_path}"
    file = StateFile(tmp_path / "ledger.json.gz", past.name, None)
    assert file.save(Position.at(began))
    file.close()

    # The rules look once a minute, and must see each new counter at 0, however late it appears.
    hold = "--slurm.new-counter-hold=63s"
    with Exporter(state, FLAGS[0], hold, env=past.env) as exporter:
        job = scrape_job(exporter.address)
        job["static_configs"][0]["labels"] = {"cluster": "main"}
        with Prometheus(job, flags=KEEP_ALL, data=data) as prometheus:
            # As on the day of an install, both run during the import. It also fills the wait.
            prometheus.wait_value(COUNTED)
            load(backfill(past, state, f"--since={since}", f"--until={gap[0]}"), data)
            load(backfill(past, state, f"--since={gap[1]}"), data)
            truth = sreport(past, f"uts{since}", f"uts{until}")
            # Each counter is held from when it appears, and the last appears with the last job.
            unheld = 'count({__name__=~"slurm_a(lloca|ccoun)ted_cpu_.*", instance!=""} == 0)'
            wait_for(lambda: prometheus.query(f"{COUNTED} > {until - began}"), 300, interval=0.5)
            wait_for(lambda: not prometheus.query(unheld), 150, interval=0.5)
            moment = int(time.time()) + 150
            recorded = list(record(prometheus, moment))
    write_block(data, moment, moment + 1, recorded)

    with Prometheus(flags=KEEP_ALL, data=data) as prometheus:
        load(
            backfill(
                past, f"--since={since}", state, f"--prometheus-url=http://{prometheus.address}"
            ),
            data,
        )
    with Prometheus(flags=KEEP_ALL, data=data) as prometheus:
        ask = (f"--since={since}", state, f"--prometheus-url=http://{prometheus.address}")
        again = run("backfill", *FLAGS, *ask, env=past.env)
        assert (again.returncode, again.stdout) == (1, "")
        assert "nothing to add" in again.stderr

        dashboards = monitoring.dashboards()
        page = Page(prometheus, dashboards["reports"], moment, moment - since, cluster="main")
        hours = {key: seconds / HOUR for key, seconds in truth.items()}
        accounts = {a: n for (a, user, tres), n in hours.items() if (user, tres) == ("", "cpu")}
        expected = {name: n for name, n in accounts.items() if name.startswith("account")}
        assert column(page, "By account", "account") == pytest.approx(expected, rel=0.01)
        assert page.figure("CPU hours") == pytest.approx(hours["root", "", "cpu"], rel=0.001)
        assert page.figure("GPU hours") == pytest.approx(hours["root", "", "gres/gpu"], rel=0.001)
        assert column(page, "By user", "user", 2)["user7"] == pytest.approx(
            0.95 * hours["account7", "user7", "cpu"], rel=0.01
        )
        assert column(page, "By QOS", "qos", 2).keys() == {"normal", "long"}

        before = Page(prometheus, dashboards["reports"], gap[0], 20 * DAY, cluster="main")
        held = sreport(past, f"uts{gap[0] - 20 * DAY}", f"uts{gap[0]}")["root", "", "cpu"]
        assert before.figure("CPU utilization") == pytest.approx(held / (1024 * 20 * DAY))
        counter = f'sum(increase({CPU_SECONDS}{{job="hpc-exporter"}}[20d] @ {gap[0]}))'
        assert prometheus.query(counter)[0][1] == pytest.approx(held, rel=0.01)


def samples(text):
    """It also shows that the text is strict OpenMetrics."""
    families = text_string_to_metric_families(text)
    return [sample for family in families for sample in family.samples]


def test_outages_of_nodes_come_from_slurms_events(past):
    day = (f"--since={past.history.until - DAY}", f"--until={past.history.until}")
    found = samples(backfill(past, *day))
    name = gained("slurm_unavailable_cpu_seconds_total")
    lost = [(each.labels["state"], each.value) for each in found if each.name == name]
    assert lost == [("down", 128 * 1800)] * 4
    if past.release >= "23.11":

        def of_jobs(every):
            kept = (each for each in every if "unavailable" not in each.name)
            return {(s.name, *s.labels.items(), float(s.timestamp)): s.value for s in kept}

        through_rest = samples(backfill(past, *day, *Rest(past).flags))
        assert of_jobs(through_rest) == pytest.approx(of_jobs(found))
