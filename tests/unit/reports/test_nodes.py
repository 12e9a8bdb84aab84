from collections import Counter

from exporter.core.thresholds import Thresholds
from exporter.core.withholding import Withheld
from exporter.reports.cluster import failing_part, nodes_part, partitions_part, use_of
from exporter.rules.files import alert_names
from exporter.slurm.cluster import Node, Partition


def test_a_large_grid_keeps_its_proportions():
    cluster = [Node(f"c{n}", "idle" if n % 10 else "down") for n in range(10_000)]
    grid = nodes_part(cluster, Withheld(), Thresholds()).sections[0]
    assert grid.counts == {"idle": 9000, "down": 1000}
    assert Counter(each.status for each in grid.squares) == {"idle": 900, "down": 100}


def test_a_sum_with_an_unknown_part_is_unknown():
    cluster = [Node("c1", "idle", cpus=8, allocated_cpus=0), Node("c2", "mixed", cpus=8)]
    values = {name.key: cell.value for name, cell in use_of(cluster).items()}
    assert values == {
        "nodes_in_service": {"count": 2, "of": 2},
        "cpus_in_use": None,
        "gpus_in_use": None,
    }


def severities(limits):
    """One of two GPU nodes is down, the other fails jobs, and their partition is closed."""
    gpu = {"partitions": ("all", "gpu"), "gpus": (("a100", 4),)}
    cluster = [Node("g1", "down", **gpu), Node("g2", "idle", **gpu)]
    cluster += [Node(f"c{n}", "idle", partitions=("all",)) for n in range(8)]
    parts = (
        nodes_part(cluster, Withheld(), limits),
        failing_part({"g2": 4, "c1": 3}, cluster, limits),
        partitions_part([Partition("gpu", "down")], cluster, None, limits),
    )
    return {each.cause.code: each.cause.severity for part in parts for each in part.findings}


def test_a_partitions_thresholds_and_disabled_alerts_decide_its_problems():
    lost = ("partition_capacity_lost", "gpu_capacity_lost")
    usual = dict.fromkeys((*lost, "node_down", "node_fails_jobs", "partition_down"), "warning")
    patient = Thresholds(lost_capacity_share=0.8, failing_users=5)
    quiet = Thresholds(disabled=frozenset(alert_names()))
    assert severities(Thresholds()) == usual
    assert severities(Thresholds(partitions={"all": patient})) == usual
    assert set(severities(Thresholds(partitions={"gpu": patient}))) == {
        "node_down",
        "partition_down",
    }
    assert severities(Thresholds(partitions={"gpu": quiet})) == dict.fromkeys(usual, "info")
