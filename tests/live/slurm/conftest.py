import pytest

from tests.lab import jobs, programs
from tests.lab.slurm import Cluster


@pytest.fixture(scope="package", params=list(programs.SLURM_SUITES))
def awkward(request):
    """A cluster without accounting that holds the awkward jobs. Tests leave it as it is."""
    with Cluster(request.param, conf="MinJobAge=3600") as cluster:
        cluster.ids = jobs.submit_awkward(cluster)
        yield cluster
