from tests.lab.soak import Soak


def test_one_round_of_every_fault(tmp_path):
    with Soak(tmp_path) as soak:
        descriptors = soak.settle()
        soak.run(scrapes=300)
        assert soak.settle() == descriptors
    assert soak.outcomes["squeue down"] > 0
    assert soak.outcomes["catalog down"] > 0
    assert soak.outcomes["pages with status 200"] > 0
    assert soak.outcomes["commands with status 0"] > 0
    assert soak.outcomes["with a log's results"] > 0
