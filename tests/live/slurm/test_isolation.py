"""What the exporter's calls cost others, and what others' faults cost it."""

import socket
import time

import pytest

from tests.lab.exporter import Exporter, once
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster

MEMORY = "slurm_job_memory_used_bytes"


def test_a_users_rate_limit_is_left_to_the_user():
    def requests():
        return int(cluster.run("sdiag").partition("user1 ")[2].partition("count:")[2].split()[0])

    with Cluster("26.05", nodes=4, conf="SlurmctldParameters=rl_enable") as cluster:
        for _ in range(20):
            cluster.submit("--wrap", "sleep 3000")
        wait_for(lambda: cluster.states() == ["RUNNING"] * 20)
        before, began = requests(), time.monotonic()
        with Exporter("--slurm.user=me", env=cluster.env, user=1) as exporter:
            exporter.scrape_until(lambda got: len(got.select(MEMORY)) >= 2, timeout=120)
        seconds = time.monotonic() - began
        assert requests() - before <= (2 * seconds + 30) / 4 + 6  # the rate, the bucket, a scrape


@pytest.mark.parametrize("release", ["22.05", "26.05"])
def test_the_task_that_has_the_arrays_id_is_sampled_alone(release):
    with Cluster(release, nodes=4) as cluster:
        array = cluster.submit("--array=1-3", "--wrap", "srun sleep 3000")
        wait_for(lambda: len(cluster.run("sstat", "-anP", "-j", array, check=False).split()) == 6)
        sstat, log = cluster.folder / "bin" / "sstat", cluster.folder / "sstat.log"
        sstat.write_text(sstat.read_text().rstrip() + f" | tee -a {log}\n")
        got = once("--collect=usage", env=cluster.env)
        steps = [row.partition("|")[0] for row in log.read_text().splitlines()]
    assert len(got.select(MEMORY)) == 3
    assert len(steps) == len(set(steps)) == 6


def test_a_backup_controller_that_hangs_delays_no_scrape():
    with Cluster("26.05", nodes=4, conf="CommunicationParameters=NoCtldInAddrAny") as cluster:
        cluster.submit("--hold", "--wrap", "true")
        cluster.add_lines("slurm.conf", "SlurmctldHost=backup(127.0.0.3)\nMessageTimeout=60")
        with socket.create_server(("127.0.0.3", cluster.port)), Exporter(env=cluster.env) as served:
            assert served.scrape(scrape_timeout=15).select("slurm_job_info")
