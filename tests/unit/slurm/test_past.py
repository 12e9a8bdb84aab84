"""The reader of a range, against a model of slurmdbd's queries."""

import asyncio
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.core.span import DAY, Span
from exporter.slurm import past as reader
from exporter.slurm.accounting import AccountedStep, Archive, RecordBuilder, TooManyRowsError
from exporter.slurm.model import Job, Queue, Resources
from exporter.slurm.past import Filter, Past

BEGIN = int(time.time()) - 10 * DAY
SPAN = Span(BEGIN, BEGIN + DAY)


class Database:
    """Each record has one step at its start, which used a CPU second."""

    def __init__(self, widest=None):
        self.jobs, self.queries, self.widest, self.largest = [], [], widest, 0

    def add(self, job_id, start, end, state="completed", submit=None, **fields):
        submit = submit or start - 5
        times = {"submit_time": submit, "eligible_time": submit, "start_time": start}
        fields = times | {"run_time": (end or start) - start, "user": "ann"} | fields
        self.jobs.append(Job(job_id, state, end_time=end, resources=Resources(1), **fields))

    async def ask(self, query):
        self.queries.append(query)
        if self.widest and not query.jobs and query.end - query.begin > self.widest:
            raise SourceError("sacct exited with 1: Too wide of a date range in query")
        found = [self._record(job, query) for job in self.jobs if self._selects(job, query)]
        if query.max_rows and len(found) > query.max_rows:
            raise TooManyRowsError(query.max_rows)
        self.largest = max(self.largest, len(found))
        return Reading(found)

    def _selects(self, job, query):
        if query.jobs:
            return str(job.id) in query.jobs
        if query.states:
            return job.state in query.states and query.begin <= job.end_time <= query.end
        return job.eligible_time < query.end and (job.end_time or query.begin) >= query.begin

    def _record(self, job, query):
        has_step = query.with_steps and query.begin <= job.start_time <= query.end
        record = RecordBuilder(replace(job), int(has_step), None, "", None)
        if has_step:
            record.add(AccountedStep("0", "completed", end_time=job.start_time), 1, 1)
        return record.finish()

    def read(self, only=reader.EVERYTHING, listed=(), **options):
        async def collect():
            past = Past(Archive(self.ask, None), 60, Queue(list(listed), time.time()))
            return [run async for batch in past.runs(SPAN, only, **options) for run in batch]

        return asyncio.run(collect())


# Whole hours are where windows meet.
MOMENTS = st.builds(lambda h, s: BEGIN + h * 3600 + s, st.integers(-3, 27), st.integers(-1, 1))
# A start, perhaps some resizes, and an end unless the job still runs.
LIVES = st.tuples(st.lists(MOMENTS, min_size=2, max_size=4, unique=True).map(sorted), st.booleans())


@settings(max_examples=100)
@given(st.lists(LIVES, max_size=8), st.sampled_from([None, 2000]), st.booleans())
def test_each_run_that_touches_the_range_comes_once_and_whole(lives, widest, with_steps):
    database, expected = Database(widest), []
    for job_id, ((*starts, end), runs_on) in enumerate(lives, 1):
        for start, resized in zip(starts, [*starts[1:], None], strict=True):
            state = "resizing" if resized else "running" if runs_on else "completed"
            submit = start if start != starts[0] else None
            database.add(job_id, start, resized or (None if runs_on else end), state, submit)
        if starts[0] - 5 < SPAN.end and (runs_on or end >= SPAN.begin):
            expected.append((job_id, starts[0], len(starts), len(starts) if with_steps else None))
    found = database.read(with_steps=with_steps)
    seen = [(r.job.id, r.job.start_time, len(r.parts), r.cpu_seconds) for r in found]
    assert sorted(seen) == expected
    assert with_steps or not any(query.with_steps for query in database.queries)


def test_a_burst_is_read_in_shorter_windows(monkeypatch):
    monkeypatch.setattr(reader, "RUNS_A_WINDOW", 20)
    monkeypatch.setattr(reader, "MOST_RUNS_A_WINDOW", 50)
    database, shares = Database(), []
    for number in range(500):
        database.add(number + 1, BEGIN + 40_000, BEGIN + 40_000 + number)
    found = database.read(progress=shares.append)
    assert [run.job.id for run in found] == list(range(1, 501))
    assert database.largest <= 50
    assert (shares == sorted(shares), shares[-1]) == (True, 1)


def test_a_run_that_accounting_closes_meanwhile_comes_once():
    database = Database()
    database.add(1, BEGIN + 10, None, "running")

    def close(_):
        database.jobs[0] = replace(database.jobs[0], state="failed", end_time=SPAN.end - 1)

    assert [run.job.state for run in database.read(progress=close)] == ["failed"]


def test_the_controller_adds_what_accounting_lacks():
    database = Database()
    database.add(1, BEGIN + 10, BEGIN + 20)
    database.add(2, BEGIN + 10, None, "running")
    ended = replace(database.jobs[1], state="failed", end_time=BEGIN + 30)
    held = Job(3, "pending", "JobHeldUser", submit_time=BEGIN - DAY)
    later = Job(4, "pending", submit_time=SPAN.end)
    found = database.read(listed=[database.jobs[0], ended, held, later])
    states = [(run.job.id, run.job.state) for run in found]
    assert states == [(1, "completed"), (2, "failed"), (3, "pending")]


@pytest.mark.parametrize("name", ["it's", "a\\", "a[1-2]", "two words", "été"])
def test_a_name_that_slurm_would_not_take_as_it_is_stays_here(name):
    database = Database()
    database.add(1, BEGIN + 10, BEGIN + 20, name=name)
    database.add(2, BEGIN + 10, BEGIN + 20, name="other")
    assert [run.job.id for run in database.read(Filter(names=(name,)))] == [1]
    assert not any(query.names for query in database.queries)


def test_slurmdbd_gets_the_next_window_once_it_has_answered_and_no_sooner(monkeypatch):
    monkeypatch.setattr(reader, "RUNS_A_WINDOW", 40)
    monkeypatch.setattr(reader, "MOST_RUNS_A_WINDOW", 60)
    busy, parsed, seen = [], [], set()

    class Slow(Database):
        async def ask(self, query):
            for stage in (busy, parsed):
                stage.append(query)
                seen.add((len(busy), bool(parsed)))
                try:
                    for _ in range(5):
                        await asyncio.sleep(0)
                finally:
                    stage.remove(query)
                query.on_answer()
            return await super().ask(query)

    database = Slow()
    ends = sorted([*range(100, DAY, 300), *range(50_000, 50_200, 2)])  # steady, with a burst
    for job_id, end in enumerate(ends, 1):
        database.add(job_id, BEGIN + end - 90, BEGIN + end)
    found = database.read(with_steps=True)
    assert [(run.job.id, run.cpu_seconds) for run in found] == [
        (job.id, 1) for job in database.jobs
    ]
    assert max(seen) == (1, True)


def test_the_controller_tells_the_whole_of_an_exit_code_that_sacct_has_cut():
    database = Database()
    database.add(1, BEGIN + 10, BEGIN + 20, "failed", cut_exit_code=11)
    listed = replace(database.jobs[0], cut_exit_code=None, exit_code=139)
    assert [run.job.exit_code for run in database.read(listed=[listed])] == [139]
