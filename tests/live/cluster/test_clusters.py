"""Several clusters from one process."""

import json
import signal
import time

import pytest

from tests.lab.exporter import Exporter, once
from tests.lab.prometheus import Prometheus
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

TIMEOUT = 5


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`alpha` (4 nodes, 22.05) by its own commands, and `beta` (8 nodes) by slurmrestd."""
    with Cluster("22.05", nodes=4) as alpha, Cluster(nodes=8) as beta:
        rest = Rest(beta)
        clusters = {
            "alpha": {"conf": alpha.env["SLURM_CONF"], "command-folder": f"{alpha.folder}/bin"},
            "beta": {"rest-url": rest.url, "token-file": str(rest.token_file)},
        }
        path = tmp_path_factory.mktemp("clusters") / "settings.yml"
        refresh = {"min-interval": "0s", "timeout": f"{2 * TIMEOUT}s"}
        path.write_text(json.dumps({"clusters": clusters, "refresh": refresh}))
        with Exporter(f"--config.file={path}") as exporter:
            yield {"alpha": alpha, "beta": beta, "exporter": exporter, "path": path}


def _discovering(exporter, **options):
    discovery = [{"url": f"http://{exporter.address}/sd", "refresh_interval": "5s"}]
    return {"job_name": "hpc-exporter", "http_sd_configs": discovery} | options


def test_each_cluster_has_its_own_path(site):
    exporter = site["exporter"]
    assert len(exporter.scrape("/probe?cluster=alpha").select("slurm_node_state")) == 4
    assert len(exporter.scrape("/probe?cluster=beta").select("slurm_node_state")) == 8
    assert not exporter.scrape("/metrics").select("slurm_node_state")
    assert exporter.get("/probe?cluster=gamma")[0] == 400
    only = exporter.scrape("/probe?cluster=alpha&collect[]=scheduler")
    assert only.select("slurm_controller_threads")
    assert not only.select("slurm_node_state")


def test_once_reads_a_named_cluster(site):
    got = once(f"--config.file={site['path']}", "--cluster=alpha")
    assert len(got.select("slurm_node_state")) == 4


@pytest.mark.parametrize(("frozen", "other", "nodes"), [("alpha", "beta", 8), ("beta", "alpha", 4)])
def test_prometheus_finds_both_and_keeps_scraping_one_while_the_other_is_frozen(
    site, frozen, other, nodes
):
    with Prometheus(_discovering(site["exporter"]), interval=f"{TIMEOUT}s") as prometheus:
        prometheus.wait_value('count(slurm_node_state{cluster="alpha"}) == 4')
        prometheus.wait_value('count(slurm_node_state{cluster="beta"}) == 8')
        site[frozen].signal_controller(signal.SIGSTOP)
        try:
            since = time.time()
            prometheus.wait_value(f'absent(slurm_node_state{{cluster="{frozen}"}})')
            # Three scrapes: the count of dumps races with its own scrape's, so two can be equal.
            time.sleep(max(0, since + 3 * TIMEOUT + 2 - time.time()))
            window = f"[{int(time.time() - since)}s]"
            healthy = f'{{cluster="{other}"}}'
            assert prometheus.wait_value(f"count(slurm_node_state{healthy})") == nodes
            assert (
                prometheus.wait_value(
                    f"min(min_over_time(hpc_exporter_source_up{healthy}{window}))"
                )
                == 1
            )
            # Each of those scrapes was a fresh reading, not one kept from before.
            dumps = f'slurm_controller_requests_total{{cluster="{other}",type="REQUEST_JOB_INFO"}}'
            assert prometheus.wait_value(f"changes({dumps}{window})") >= 1
            assert prometheus.wait_value(f'min(hpc_exporter_source_up{{cluster="{frozen}"}})') == 0
        finally:
            site[frozen].signal_controller(signal.SIGCONT)
        prometheus.wait_value("count(slurm_node_state) == 12")


def test_hashmod_gives_each_cluster_to_one_shard(site):
    def shard(number):
        rules = [
            {
                "source_labels": ["instance"],
                "modulus": 2,
                "target_label": "__tmp_shard",
                "action": "hashmod",
            },
            {"source_labels": ["__tmp_shard"], "regex": str(number), "action": "keep"},
        ]
        return _discovering(site["exporter"], job_name=f"shard{number}", relabel_configs=rules)

    with Prometheus(shard(0), shard(1), interval=f"{TIMEOUT}s") as prometheus:
        prometheus.wait_value("count(count by (cluster) (slurm_node_state)) == 2")
        assert len(prometheus.api("targets")["activeTargets"]) == 2
