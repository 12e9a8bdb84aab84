import pytest

from exporter.slurm.collectors.endings import QuickFailures
from exporter.slurm.model import Job

USERS = [f"u{n}" for n in range(20)]
NODES = ["c1", "c2", "c3", "c4"]
ALL_FAIL = [(user, "c2", "failed", 100, 101) for user in USERS]
CASES = {
    "twenty users on one node": (ALL_FAIL, {"c2": 20}),
    "one user's array on all nodes": ([("u0", node, "failed", 100, 101) for node in NODES], {}),
    "such an array hides no node": (
        ALL_FAIL + [("noisy", node, "failed", 100, 101) for node in NODES],
        {"c2": 20},
    ),
    "every node fails": ([(u, NODES[n % 4], "failed", 100, 101) for n, u in enumerate(USERS)], {}),
    "two bad nodes, and success elsewhere": (
        [(u, node, "failed", 100, 101) for u in USERS for node in ("c2", "c3")]
        + [(u, "c1", "completed", 90, 99) for u in USERS],
        {"c2": 20, "c3": 20},
    ),
    "slow failures": ([(user, "c2", "failed", 100, 900) for user in USERS], {}),
    "a later job works": ([*ALL_FAIL, ("u1", "c2", "completed", 200, 210)], {}),
    "an earlier job ends well": ([*ALL_FAIL, ("u1", "c2", "completed", 50, 210)], {"c2": 20}),
}


def failures_of(runs):
    failures = QuickFailures()
    for user, nodes, state, start, end in runs:
        job = Job(1, state, user=user, start_time=start, end_time=end)
        failures.note(job, nodes.split(","), has_failed=state == "failed")
    return failures


@pytest.mark.parametrize("case", CASES)
def test_which_nodes_are_suspect(case):
    runs, expected = CASES[case]
    assert failures_of(runs).users_by_node(1000) == expected


def test_jobs_on_two_nodes_point_to_the_one_that_they_share():
    runs = [(user, f"bad,n{n}", "failed", 100, 101) for n, user in enumerate(USERS)]
    assert failures_of(runs).users_by_node(1000) == {"bad": 20}


def test_failures_are_forgotten():
    assert failures_of(ALL_FAIL).users_by_node(2000) == {}
