"""A node failure counts against the node that failed, whichever source names it."""

import msgspec
import pytest
from msgspec.structs import replace

from exporter.slurm.cluster import Node
from exporter.slurm.collectors.endings import FAILED_NODE_WAIT, NODE_ENDED, NodeEndings
from exporter.slurm.ledger.state_file import Position
from tests.support.ledger import FAILED, RUNNING, Books, record

LISTED = replace(FAILED, state="node_fail", node_list="c[4-5]")
NAMED = replace(LISTED, failed_node="c5")
BLAMED = {("c4", "other"): 1, ("c5", "failed"): 1}


@pytest.fixture
def books():
    books = Books(accounting=True)
    books.listed(1005, replace(RUNNING, node_list="c[4-5]"))
    return books


def counts(books):
    return {labels: runs for labels, runs in books.samples(NodeEndings)[NODE_ENDED].items() if runs}


@pytest.mark.parametrize("listed", [None, LISTED, NAMED])
def test_accounting_names_the_node(books, listed):
    if listed:
        books.listed(1011, listed)
    for _ in range(2):
        books.ledger.measure([record(NAMED)])
    assert counts(books) == BLAMED
    assert books.ledger.use(NodeEndings, lambda t: t.failures.users_by_node(1020)) == {"c5": 1}


def test_without_a_name_it_is_the_node_that_went_down_at_that_time(books):
    books.listed(1011, LISTED)
    nodes = [Node("c4", "down", reason_time=1200), Node("c5", "down", reason_time=1010)]
    books.ledger.see_nodes(nodes, 1210)
    books.ledger.measure([record(NAMED)])
    assert counts(books) == BLAMED


def test_a_failure_that_nothing_explains_counts_against_no_node(books):
    books.listed(1011, LISTED)
    for now in (1011, 1012 + FAILED_NODE_WAIT):
        books.ledger.use(NodeEndings, lambda tally, now=now: tally.settle(now))
    assert counts(books) == {("c4", "other"): 1, ("c5", "other"): 1}


def test_a_memory_kill_is_a_failure_but_no_evidence_against_its_node(books):
    books.listed(1011, replace(FAILED, state="out_of_memory", node_list="c4"))
    assert counts(books) == {("c4", "failed"): 1}
    assert books.ledger.peek(NodeEndings).failures.evidence.failures == {}


def test_evidence_outlasts_a_restart_and_ends_with_a_success():
    def failing_users(now):
        return books.ledger.use(NodeEndings, lambda tally: tally.failing_users(now))

    books, users = Books(), range(5)
    books.listed(1001)
    good = [replace(FAILED, id=10 + n, user=f"u{n}", state="completed") for n in users]
    books.listed(1011, *good, *(replace(FAILED, id=n, user=f"u{n}", node_list="c2") for n in users))
    books.restart()
    assert failing_users(90_000) == {"c2": 5}
    later = replace(good[0], id=99, node_list="c2", start_time=90_001, end_time=90_005)
    books.listed(90_010, later)
    assert failing_users(90_010) == {}


@pytest.mark.parametrize("memories", [{}, {"memories": {"node_endings": {"failures": 7}}}])
def test_a_state_without_usable_evidence_opens_whole(books, memories):
    stored = msgspec.json.decode(msgspec.json.encode(books.ledger.position()))
    del stored["memories"]
    position = msgspec.json.decode(msgspec.json.encode(stored | memories), type=Position)
    assert Books(position=position).ledger.position().meters == position.meters != []
