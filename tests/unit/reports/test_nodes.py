from collections import Counter

from exporter.core.thresholds import Thresholds
from exporter.core.withholding import Withheld
from exporter.reports.cluster import nodes_part, use_of
from exporter.slurm.cluster import Node


def test_a_large_grid_keeps_its_proportions():
    cluster = [Node(f"c{n}", "idle" if n % 10 else "down") for n in range(10_000)]
    grid = nodes_part(cluster, Withheld(), Thresholds()).sections[0]
    assert grid.counts == {"idle": 9000, "down": 1000}
    assert Counter(each.status for each in grid.squares) == {"idle": 1800, "down": 200}


def test_a_sum_with_an_unknown_part_is_unknown():
    cluster = [Node("c1", "idle", cpus=8, allocated_cpus=0), Node("c2", "mixed", cpus=8)]
    values = {name.key: cell.value for name, cell in use_of(cluster).items()}
    assert values == {
        "nodes_in_service": {"count": 2, "of": 2},
        "cpus_in_use": None,
        "gpus_in_use": None,
    }
