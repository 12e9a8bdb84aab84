"""The rules, on a real cluster's series."""

import re
from urllib.error import HTTPError

from tests.live.monitoring.real import history
from tests.live.monitoring.real.world import gpu_percent
from tests.support import monitoring as support


def test_every_rule_evaluates_and_no_more_than_the_planted_faults_are_seen(world):
    assert not support.failing_rules(world.prometheus)
    seen = world.prometheus.query('last_over_time(ALERTS{severity!="info"}[1h])')
    firing = {labels["alertname"] for labels, _ in seen if labels["alertstate"] == "firing"}
    assert firing - {"SlurmNodeDown"} == {"SlurmJobKilled"}
    down = world.prometheus.query('ALERTS{alertname="SlurmNodeDown"}')
    assert [(labels["node"], labels["reason"]) for labels, _ in down] == [("c4", "power supply")]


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
    queries += [support.interpolated(each["expr"], job_id=world.probed[0]) for each in targets]
    failed = []
    with history.Replay(series + renamed) as prometheus:
        for query in queries:
            try:
                prometheus.query(query)
            except HTTPError as error:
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
