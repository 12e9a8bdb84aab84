"""Which nodes are accused of failing jobs: by single cases, and in generated hours."""

import heapq
import random
from collections import defaultdict

import pytest

from exporter.core.thresholds import Thresholds
from exporter.slurm.causes.failing_nodes import REMEMBERED_SECONDS, QuickFailures
from exporter.slurm.model import Job

HOUR, NOW = 3600, 11_000
USERS = [f"u{n}" for n in range(20)]
NODES = ["c1", "c2", "c3", "c4"]


def run(user, nodes, state, start, end=None, code=1):
    """Times are from 10,000 on."""
    times = {"start_time": 10_000 + start, "end_time": end and 10_000 + end}
    return Job(1, state, user=user, node_list=nodes, exit_code=code * (state == "failed"), **times)


def failing(users, node="c2", code=lambda _: 1):
    return [run(user, node, "failed", 100, 101, code(n)) for n, user in enumerate(users)]


WORK_ELSEWHERE = [run(user, "c1", "completed", -9000, -8000) for user in USERS]
ALL_FAIL = [*WORK_ELSEWHERE, *failing(USERS)]
FOUR_ALIKE = [*WORK_ELSEWHERE, *failing(USERS[:4])]
FOUR_WAYS = [*WORK_ELSEWHERE, *failing(USERS[:4], code=lambda n: n + 1)]
BUSY = run("other", "c2", "running", 50)
CASES = {
    "twenty users on one node": (ALL_FAIL, {"c2": 20}),
    "users who have succeeded nowhere": (failing(USERS), {}),
    "users whose jobs run well elsewhere": (
        [*failing(USERS[:4]), *(run(user, "c1", "running", 0) for user in USERS)],
        {"c2": 4},
    ),
    "users who succeed elsewhere afterwards": (
        [*failing(USERS[:4]), *(run(user, "c1", "completed", 200, 210) for user in USERS)],
        {"c2": 4},
    ),
    "one user's array on all nodes": (
        [*WORK_ELSEWHERE, *(run("u0", node, "failed", 100, 101) for node in NODES)],
        {},
    ),
    "such an array hides no node": (
        ALL_FAIL + [run("noisy", node, "failed", 100, 101) for node in NODES],
        {"c2": 20},
    ),
    "another mistake elsewhere hides no user": (
        [*FOUR_ALIKE, run("u0", "c3", "failed", 90, 91, code=2)],
        {"c2": 4},
    ),
    "nodes that go down elsewhere hide no node": (
        [
            *FOUR_ALIKE,
            *failing(["x", "y"], "c3"),
            *(run(f"v{n}", f"g{n}", "node_fail", 200, 201) for n in range(2)),
        ],
        {"c2": 4, "g0": 1, "g1": 1},
    ),
    "many nodes go down at once": (
        [run(user, f"g{n}", "node_fail", 200, 201) for n, user in enumerate(USERS)],
        {},
    ),
    "every node fails": (
        WORK_ELSEWHERE + [run(u, NODES[n % 4], "failed", 100, 101) for n, u in enumerate(USERS)],
        {},
    ),
    "two bad nodes, and success elsewhere": (
        [
            *failing(USERS),
            *failing(USERS, "c3"),
            *(run(u, "c1", "completed", 90, 99) for u in USERS),
        ],
        {"c2": 20, "c3": 20},
    ),
    "jobs on two nodes point to the one that they share": (
        WORK_ELSEWHERE + [run(u, f"bad,n{n}", "failed", 100, 101) for n, u in enumerate(USERS)],
        {"bad": 20},
    ),
    "slow failures": (WORK_ELSEWHERE + [run(u, "c2", "failed", 100, 900) for u in USERS], {}),
    "a later job works": ([*ALL_FAIL, run("u1", "c2", "completed", 200, 210)], {}),
    "an earlier job ends well": ([*ALL_FAIL, run("u1", "c2", "completed", 50, 210)], {}),
    "a later job keeps running": ([*ALL_FAIL, run("u1", "c2", "running", 200)], {}),
    "an earlier job hangs": ([*ALL_FAIL, run("u1", "c2", "timeout", 50, 900)], {"c2": 20}),
    "mistakes beside a job that runs well": ([*FOUR_ALIKE, BUSY], {}),
    "too many for mistakes": ([*ALL_FAIL, BUSY], {"c2": 20}),
    "a job that has just started shows nothing": (
        [*FOUR_ALIKE, run("other", "c2", "running", 995)],
        {"c2": 4},
    ),
    "different mistakes on a node that has just worked": (
        [*FOUR_WAYS, run("other", "c2", "completed", 50, 60)],
        {"c2": 1},
    ),
    "the same failure on a node that has just worked": (
        [*FOUR_ALIKE, run("other", "c2", "completed", 50, 60)],
        {"c2": 4},
    ),
    "different failures on a node where nothing works": (FOUR_WAYS, {"c2": 4}),
}


def users_by_node(jobs, now=NOW):
    failures = QuickFailures()
    failures.note_all(jobs)
    return failures.users_by_node(now, jobs)


@pytest.mark.parametrize("case", CASES)
def test_which_nodes_are_suspect(case):
    jobs, expected = CASES[case]
    assert users_by_node(jobs) == expected


def test_evidence_lasts_for_days_but_not_for_ever():
    assert users_by_node(ALL_FAIL, NOW + 72 * HOUR) == {"c2": 20}
    assert users_by_node(ALL_FAIL, NOW + REMEMBERED_SECONDS) == {}


def test_a_shared_fault_that_is_heard_of_hours_later_accuses_no_node():
    failures = QuickFailures()
    failures.users_by_node(NOW + 5 * HOUR)
    failures.note_all(CASES["every node fails"][0])
    assert failures.users_by_node(NOW + 5 * HOUR) == {}


class Site:
    """20 users submit 40 jobs an hour to 8 nodes of 8 slots. A job gets the first free slot.

    One job in 20 has a mistake, and its user then tries again until it is right. So one run in ten
    fails, mostly on the first nodes, and half of those with the exit code 1.
    """

    def __init__(self, seed):
        self.chance, self.now, self.broken = random.Random(seed), 10_000, None
        self.failures, self.running, self.retries = QuickFailures(), [], []
        # The users whose jobs failed on the broken node, and when each last failed so by a mistake.
        self.met, self.failed_alike = set(), defaultdict(int)

    def tick(self):
        """30 seconds pass. Gives the nodes that are then accused."""
        chance, self.now = self.chance, self.now + 30
        if chance.random() < 40 / 120:
            self._start(chance.choice(USERS), has_mistake=chance.random() < 0.05)
        while self.retries and self.retries[0][0] <= self.now:
            self._start(heapq.heappop(self.retries)[1], has_mistake=chance.random() < 0.5)
        ended = [end for _, end in self.running if end.end_time <= self.now]
        self.running = [each for each in self.running if each[1].end_time > self.now]
        for job in (each for each in ended if each.exit_code == 127):
            if job.node_list != self.broken:
                self.failed_alike[job.user] = self.now
                self.met.discard(job.user)
            elif self.failed_alike[job.user] < self.now - HOUR:
                self.met.add(job.user)
        self.failures.note_all(ended)
        if not self.failures.evidence.failures:
            return set()
        users = self.failures.users_by_node(self.now, [job for job, _ in self.running])
        return {node for node, count in users.items() if count >= Thresholds().failing_users}

    def break_node(self, node):
        self.broken = node
        self.running = [each for each in self.running if each[0].node_list != node]

    def _start(self, user, has_mistake):
        chance, held = self.chance, [job.node_list for job, _ in self.running]
        node = next((f"c{n}" for n in range(8) if held.count(f"c{n}") < 8), "c7")
        start = self.now
        code, seconds = 0, 1 + int(chance.expovariate(1 / 1500))
        if node == self.broken:
            code, seconds = 127, 1
        elif has_mistake:
            code, seconds = chance.choice((1, 1, 1, 1, 2, 126, 127, 139)), chance.randint(1, 60)
            heapq.heappush(self.retries, (start + chance.randint(90, 600), user))
        own = {"user": user, "node_list": node, "start_time": start}
        state = "failed" if code else "completed"
        ending = Job(1, state, end_time=start + seconds, exit_code=code, **own)
        self.running.append((Job(1, "running", **own), ending))


def test_no_healthy_node_is_accused_in_a_thousand_hours_of_mistakes():
    site = Site(seed=1)
    assert not any(site.tick() for _ in range(1000 * 120))


@pytest.mark.parametrize("seed", range(10))
def test_a_node_that_fails_every_job_is_named_once_four_users_have_met_it(seed):
    """A user who has just failed in the same way on another node says nothing about this one."""
    site = Site(seed)
    for _ in range(12 * 120):
        site.tick()
    site.break_node(node := f"c{seed % 2}")
    accused = set()
    while len(site.met) < 4:
        accused = site.tick()
        assert accused <= {node}
    assert accused == {node}
