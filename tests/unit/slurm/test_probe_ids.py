import pytest

from tests.lab.exporter import Exporter


@pytest.mark.parametrize("job", ["", "-a", "1,2", "1;id", "1_", "9" * 30, "%D9%A3"])
def test_a_bad_id(slurm, job):
    with Exporter(env=slurm.env) as serving:
        assert serving.get(f"/probe?job={job}")[0] == 400
    assert slurm.calls("scontrol job") == []
