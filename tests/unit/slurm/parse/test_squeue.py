import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.slurm.parse import squeue
from exporter.slurm.parse.squeue import Detail, ListingParser, field_list
from tests.lab import sandbox
from tests.lab.generated import squeue_row

SEPARATOR = "Sseparator"
NAMES = {"1000": "u"}
FIELDS = field_list(Detail.COMMENTS, SEPARATOR)
RECORDED_COLUMNS = (
    "JobId JobArrayId State Reason UserId Account Partition QOS tres-alloc "
    "tres-per-node tres-per-job tres-per-task SubmitTime EligibleTime StartTime EndTime TimeLimit "
    "NodeList RestartCnt exit_code"
)


def row(**values):
    return squeue_row(FIELDS, values).encode()


def parse(*chunks, earlier=None, names=NAMES):
    listing = ListingParser(Detail.COMMENTS, SEPARATOR, names, earlier)
    for chunk in chunks:
        listing.feed(chunk)
    return listing, listing.finish()


def test_the_values_that_26_05_prints():
    lines = (sandbox.REPOSITORY / "tests/data/slurm-26.05/squeue.txt").read_text().splitlines()
    cells = (zip(RECORDED_COLUMNS.split(), line.split("|"), strict=False) for line in lines[1:])
    jobs = {job.id: job for job in parse(*(row(**dict(each)) for each in cells))[1]}
    assert sum(job.tasks for job in jobs.values() if job.state == "pending") == 105
    assert sum(job.resources.gpu_count for job in jobs.values() if job.state == "running") == 7
    assert (jobs[7].het_job_id, jobs[18].array_job_id, jobs[18].array_task_id) == (6, 8, "1")
    assert (jobs[5].end_time, jobs[5].time_limit) == (None, None)
    assert (jobs[15].exit_code, jobs[16].exit_signal, jobs[16].reason) == (3, 9, "RaisedSignal")


@given(st.text(), st.text(), st.integers(1, 400))
def test_no_text_and_no_chunking_moves_a_field(name, account, size):
    text = row(JobId=1, Name=name, Comment=name, Account=account) + row(JobId=2)
    listing, jobs = parse(*(text[at : at + size] for at in range(0, len(text), size)))
    assert [(job.id, job.user, job.resources.cpus) for job in jobs] == [(1, "u", 1), (2, "u", 1)]
    assert listing.skipped == 0


def test_empty_text_beside_a_line_end_does_not_end_the_row():
    _, jobs = parse(row(JobId=1, Name="", Comment="\nmore"), row(JobId=2, Account="", QOS="\n"))
    assert [job.id for job in jobs] == [1, 2]


@given(st.sampled_from([field.partition(":")[0] for field in FIELDS.split(",")]), st.text())
def test_a_bad_row_costs_only_itself(field, text):
    listing, jobs = parse(row(JobId=1), row(**{"JobId": 2, "State": "FAILED", field: text}))
    assert jobs[0].id == 1
    assert len(jobs) + listing.skipped == 2


def test_unchanged_rows_give_the_same_records():
    first, before = parse(row(JobId=1), row(JobId=2))
    _, after = parse(row(JobId=1), row(JobId=2, State="FAILED"), earlier=first)
    assert after[0] is before[0]
    assert (before[1].state, after[1].state) == ("pending", "failed")


def test_run_time_and_priority_move_on_while_the_records_stay_as_they_were():
    def now(listing, jobs):
        current = listing.queue(0).current(jobs)
        return [(job.run_time, job.priority) for job in current]

    running = {"JobId": 1, "State": "RUNNING", "StartTime": 1700000000}
    first, before = parse(row(**running, TimeUsed="59:59"), row(JobId=2))
    copies = copy.deepcopy(before)
    later = row(**running, TimeUsed="364-01:00:09"), row(JobId=2, PriorityLong=4294967293)
    second, after = parse(row(JobId="bad"), *later, earlier=first)
    assert list(map(id, after)) == list(map(id, before))
    assert now(second, after) == [(31453209, 1), (None, 4294967293)]
    assert (now(first, before), before) == ([(3599, 1), (None, 1)], copies)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_parser_tells_the_changes_also_after_a_listing_that_failed(is_interrupted):
    steady = [row(JobId=n) for n in range(3, 12)]
    first, _ = parse(row(JobId=1), row(JobId=2), *steady)
    before = first.queue(0)
    if is_interrupted:
        ListingParser(Detail.COMMENTS, SEPARATOR, NAMES, first).feed(row(JobId=1))
    second, _ = parse(row(JobId=2, State="FAILED"), *steady, row(JobId=12), earlier=first)
    after = second.queue(1)
    assert after.known_changes
    assert [[job.id for job in jobs] for jobs in after.changes(before)] == [[2, 12], [1, 2]]


def test_a_change_of_name_reaches_unchanged_rows():
    first, before = parse(row(JobId=1))
    _, after = parse(row(JobId=1), earlier=first, names={"1000": "renamed"})
    assert (before[0].user, after[0].user) == ("u", "renamed")


def test_a_listing_cut_anywhere_in_a_row_is_refused():
    for length in range(1, len(row(JobId=2))):
        with pytest.raises(ValueError, match="cut short"):
            parse(row(JobId=1), row(JobId=2)[:length])


@pytest.mark.parametrize(
    ("ids", "most_parsed"),
    [(range(1, 1001), 0), (range(201, 1001), 110), (range(1000, 0, -1), 300)],
    ids=["unchanged", "many are gone", "in another order"],
)
def test_of_rows_that_moved_far_only_few_are_parsed_again(ids, most_parsed, monkeypatch):
    monkeypatch.setattr(squeue, "LOOK_AHEAD", 10)
    first, _ = parse(*(row(JobId=n) for n in range(1, 1001)))
    before = first.queue(0)
    second = ListingParser(Detail.COMMENTS, SEPARATOR, NAMES, first)
    for number in ids:
        second.feed(row(JobId=number))
    after = second.queue(1)
    assert [job.id for job in after.jobs] == list(ids)
    added, removed = ({job.id for job in jobs} for jobs in after.changes(before))
    assert removed == added | set(range(1, 1001)).difference(ids)
    assert len(added) <= most_parsed


def test_a_job_that_is_printed_twice_counts_once():
    rows = [row(JobId=n, JobArrayId=n, PriorityLong=10 * n) for n in (1, 2, 2, 3)]
    listing = None
    for _ in range(2):
        listing, _ = parse(*rows, earlier=listing)
        queue = listing.queue(0)
        jobs = queue.current(queue.jobs)
        assert [(job.id, job.priority) for job in jobs] == [(1, 10), (2, 20), (3, 30)]
