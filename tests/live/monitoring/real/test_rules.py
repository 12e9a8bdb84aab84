"""The rules, on a real cluster's series."""

import contextlib
import re
from urllib.error import HTTPError

import pytest

from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus
from tests.lab.victoria import VictoriaMetrics, Vmalert
from tests.live.monitoring.real import history
from tests.live.monitoring.real.world import eventually_equal, gpu_percent
from tests.support import monitoring as support


def test_every_rule_evaluates_and_no_more_than_the_planted_faults_are_seen(world):
    assert not support.failing_rules(world.prometheus)
    seen = world.prometheus.query('last_over_time(ALERTS{severity!="info"}[1h])')
    firing = {labels["alertname"] for labels, _ in seen if labels["alertstate"] == "firing"}
    assert firing - {"SlurmNodeDown"} == {"SlurmJobKilled"}
    down = world.prometheus.query('ALERTS{alertname="SlurmNodeDown"}')
    assert [(labels["node"], labels["reason"]) for labels, _ in down] == [("c4", "power supply")]


@contextlib.contextmanager
def prometheus_2(scrape, patterns):
    with Prometheus(scrape, interval="4s", config={"rule_files": patterns}, release=2) as program:
        yield program, program


@contextlib.contextmanager
def victoria_metrics(scrape, patterns):
    with (
        VictoriaMetrics(scrape, interval="4s") as storage,
        Vmalert(storage, *patterns, interval="4s") as evaluator,
    ):
        yield storage, evaluator


@pytest.mark.parametrize("engine", [prometheus_2, victoria_metrics])
def test_every_rule_runs_and_says_the_same_as_on_prometheus_3(world, engine):
    def said(program):
        """The planted faults that stay as they are, with their labels, texts and links."""
        names = ("SlurmJobKilled", "SlurmNodeDown")
        alerts = [a for a in program.api("alerts")["alerts"] if a["labels"]["alertname"] in names]
        for alert in alerts:
            alert["labels"].pop("alertgroup", None)  # vmalert's own
        return {
            alert["labels"]["alertname"]: (alert["labels"], alert["annotations"])
            for alert in alerts
        }

    def recorded(program):
        return {
            labels["__name__"] for labels, _ in program.query('{__name__=~"slurm_(job|node):.+"}')
        }

    def rules(program):
        return [rule for group in program.api("rules")["groups"] for rule in group["rules"]]

    targets = [{"targets": [world.exporter.address], "labels": {"cluster": "main"}}]
    scrape = {"job_name": "hpc-exporter", "static_configs": targets}
    patterns = world.rule_files
    with engine(scrape, patterns) as (storage, evaluator):
        assert len(said(world.prometheus)) == 2
        eventually_equal(lambda: said(evaluator), lambda: said(world.prometheus))
        from_dcgm = {"slurm_job:gpu_utilization:ratio"}
        eventually_equal(lambda: recorded(storage), lambda: recorded(world.prometheus) - from_dcgm)
        wait_for(lambda: all(rule["lastEvaluation"] > "2000" for rule in rules(evaluator)))
        assert len(rules(evaluator)) == len(rules(world.prometheus))
        assert {rule["health"] for rule in rules(evaluator)} == {"ok"}


def test_no_join_fails_while_a_label_has_its_old_and_its_new_value(world):
    """As after Prometheus restarts: nothing marks the old series as gone."""
    series = history.scraped(world.prometheus)
    changing = {"reason", "status", "name", "partition", "version"}
    renamed = [
        each | {"metric": {k: v + "-old" * (k in changing) for k, v in each["metric"].items()}}
        for each in series
        if changing & each["metric"].keys()
    ]
    rules = (rule for group in world.prometheus.api("rules")["groups"] for rule in group["rules"])
    targets = (
        each for board in support.dashboards().values() for _, each in support.targets(board)
    )
    queries = [rule["query"] for rule in rules]
    queries += [support.interpolated(each["expr"], id=world.probed[0]) for each in targets]
    failed = []
    with history.Replay(series + renamed) as prometheus:
        for query in queries:
            try:
                prometheus.query(query)
            except HTTPError as error:
                with error:
                    failed.append((query, error.read()))
    assert not failed


def test_a_probed_job_raises_one_alert_though_two_targets_have_it(world):
    killed = world.probed[1]
    targets = f'count(last_over_time(slurm_job_exit_signal{{job_id="{killed}"}}[1h]))'
    assert world.prometheus.wait_value(targets) == 2
    assert world.prometheus.wait_value('count(ALERTS{alertname="SlurmJobKilled"})') == 1


def test_dcgm_series_reach_the_job_that_slurm_gave_the_gpu(world):
    shown = world.cluster.run("scontrol", "--details", "show", "job", world.probed[0])
    node, index = re.search(r" Nodes=(\w+) .*IDX:(\d)", shown).groups()
    ours = f'slurm_job:gpu_utilization:ratio{{job_id="{world.probed[0]}"}}'
    assert world.prometheus.wait_value(ours) == gpu_percent(node, int(index)) / 100
