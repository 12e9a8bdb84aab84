"""The optional rules give what the commands behind vpenso/prometheus-slurm-exporter print."""

from collections import Counter

import pytest

from exporter.rules import vpenso
from tests.lab.exporter import Exporter
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.slurm import Cluster
from tests.live.monitoring.real.world import eventually_equal
from tests.support.monitoring import PROMETHEUS


def recorded(world, name, *labels):
    found = world.prometheus.query(name)
    return {tuple(each[label] for label in labels): value for each, value in found}


def agrees(world, name, labels, theirs):
    eventually_equal(lambda: recorded(world, name, *labels.split()), theirs)


def by_node(world, field):
    rows = world.rows("sinfo", "-hN", "-O", f"NodeList:|,StateLong:|,{field}:")
    return {(node, status.rstrip("*~#$@%!^-")): value for node, status, value in rows}


def test_every_name_has_series(world):
    names = {record.name for record in vpenso.RECORDS} - {"slurm_account_fairshare"}
    eventually_equal(lambda: [name for name in names if not world.prometheus.query(name)], list)


@pytest.mark.parametrize(("place", "kind"), list(enumerate(["alloc", "idle", "other", "total"])))
def test_cpus(world, place, kind):
    def of_partitions():
        return {(each,): world.cpus("-p", each)[place] for each in ("cpu", "gpu", "all")}

    def of_nodes():
        return {
            key: int(four.split("/")[place]) for key, four in by_node(world, "CPUsState").items()
        }

    in_full = kind.replace("alloc", "allocated")
    agrees(world, f"slurm_cpus_{kind}", "", lambda: {(): world.cpus()[place]})
    agrees(world, f"slurm_partition_cpus_{in_full}", "partition", of_partitions)
    agrees(world, f"slurm_node_cpu_{kind}", "node status", of_nodes)


@pytest.mark.parametrize(("kind", "field"), [("alloc", "AllocMem"), ("total", "Memory")])
def test_memory_is_in_mebibytes(world, kind, field):
    def theirs():
        return {key: int(value) for key, value in by_node(world, field).items()}

    agrees(world, f"slurm_node_mem_{kind}", "node status", theirs)


@pytest.mark.parametrize("word", ["alloc", "down", "drain", "idle", "mix", "resv"])
def test_nodes(world, word):
    def theirs():
        statuses = (status for _, status in by_node(world, "Memory"))
        return {(): sum(status.startswith(word.rstrip("v")) for status in statuses)}

    agrees(world, f"slurm_nodes_{word}", "", theirs)


@pytest.mark.parametrize("state", ["running", "suspended"])
@pytest.mark.parametrize(("owner", "field"), [("user", "%u"), ("account", "%a")])
def test_jobs_by_owner(world, owner, field, state):
    def theirs():
        return Counter(world.rows("squeue", "-h", "-t", state, "-o", field))

    agrees(world, f"slurm_{owner}_jobs_{state}", owner, theirs)


@pytest.mark.parametrize("state", ["running", "suspended", "completed", "failed", "timeout"])
def test_jobs_by_state(world, state):
    def theirs():
        return {(): len(world.rows("squeue", "-h", "-t", state, "-o", "%A"))}

    agrees(world, f"slurm_queue_{state}", "", theirs)


def test_fair_share_of_top_level_accounts():
    """sshare 26.05 prints no factor for an account, so this needs an older release."""
    rules = {"rule_files": [str(PROMETHEUS / "optional/vpenso.yml")]}
    conf = "PriorityType=priority/multifactor\nPriorityFlags=NO_FAIR_TREE"
    with (
        Cluster("24.11", nodes=4, accounting=True, conf=conf) as cluster,
        Exporter(env=cluster.env) as exporter,
        Prometheus(scrape_job(exporter.address), interval="3s", config=rules) as prometheus,
    ):

        def ours():
            found = prometheus.query("slurm_account_fairshare")
            return {labels["account"]: value for labels, value in found}

        shown = cluster.run("sshare", "-nP", "-o", "account,user,fairshare")
        rows = (row.strip().split("|") for row in shown.splitlines())
        theirs = {name: float(factor) for name, user, factor in rows if not user and name != "root"}
        assert len(theirs) == 11
        eventually_equal(ours, lambda: theirs)


def test_figures_that_the_lab_was_built_to_have(world):
    expected = {
        "queue_pending": 107,  # 105 awkward ones, the large job and the held worker
        "queue_pending_dependency": 1,
        "gpus_alloc": 8,
        "gpus_idle": 0,
        "gpus_total": 8,
        "gpus_utilization": 1,
    }
    for name, value in expected.items():
        agrees(world, f"slurm_{name}", "", lambda value=value: {(): value})
    assert recorded(world, "slurm_scheduler_mean_cycle")[()] >= 1  # microseconds
