from hypothesis import given
from hypothesis import strategies as st

from exporter.slurm.ledger.tracking import RunSet, tasks_of
from exporter.slurm.model import Job
from exporter.slurm.parse.ranges import index_ranges

RANGE = st.tuples(st.integers(0, 300), st.integers(0, 200), st.integers(1, 70))
INDICES = st.lists(RANGE.map(lambda r: f"{r[0]}-{r[0] + r[1]}:{r[2]}"), min_size=1, max_size=3)


@given(st.lists(INDICES.map(",".join) | st.integers(0, 500).map(str), max_size=4))
def test_a_run_set_is_a_set_of_indices(rows):
    runs, known = RunSet(), set()
    for row in rows:
        indices = {index for each in index_ranges(row) for index in each}
        assert runs.add(Job(1, "pending", array_task_id=row), 0) == len(indices - known)
        known |= indices


def test_a_task_costs_the_same_whatever_its_index():
    assert tasks_of(Job(1, "running", array_task_id="4000000")) == {62500: 1}
