import pytest

from tests.lab.containers import Engine
from tests.lab.slurm import Cluster


@pytest.fixture(scope="package")
def engine(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("podman")) as started:
        yield started


@pytest.fixture(scope="package")
def cluster():
    """user1 runs a job of 3 CPUs, and user2 has one held."""
    with Cluster(nodes=4) as started:
        running = started.submit("-c", "3", "--wrap", "sleep 3000", user=1)
        started.submit("--hold", "--wrap", "true", user=2)
        started.wait_state(running, "RUNNING")
        yield started
