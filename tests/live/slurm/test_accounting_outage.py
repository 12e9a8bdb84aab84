"""An outage of slurmdbd with a backlog, as Prometheus sees it through two exporters."""

import contextlib
import time
from collections import Counter

import pytest

from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.slurm import Cluster

FLAGS = ("--refresh.min-interval=1s", "--slurm.new-counter-hold=3s")
HELD, ENDED = "slurm_allocated_cpu_seconds_total", "slurm_jobs_ended_total"
ORDINARY = 9
LATE = ("sacctmgr-config", "sacct")


def run_jobs(cluster, *users, seconds):
    jobs = [cluster.submit(f"-c{4 * n}", "--wrap", f"sleep {seconds}", user=n) for n in users]
    wait_for(lambda: set(cluster.states(*jobs)) <= {"COMPLETED"}, 120, interval=0.5)


def accounted(cluster):
    rows = cluster.run("sacct", "-aXnP", "-Snow-1hour", "-Enow+1", "-sCD", "-oUser,CPUTimeRAW")
    return [row.split("|") for row in rows.splitlines()]


def test_hours_keep_their_names_and_equal_sacct():
    with contextlib.ExitStack() as stack:
        # With MinJobAge=2, only jobs that accounting has not heard of are listed after the outage.
        cluster = stack.enter_context(Cluster(nodes=4, accounting=True, conf="MinJobAge=2"))
        cluster.submit("--wrap", "sleep 1", user=0)
        wait_for(lambda: accounted(cluster))
        exporters = [
            stack.enter_context(Exporter(*FLAGS, env=cluster.env, user=user))
            for user in (None, ORDINARY)
        ]
        job = scrape_job(*(each.address for each in exporters), params={"collect[]": ["queue"]})
        prometheus = stack.enter_context(Prometheus(job))

        def wait_until_both(expression):
            try:
                prometheus.wait_value(f"count(count by (instance) ({expression})) == 2", 90)
            except TimeoutError:
                pytest.fail(f"never {expression}: {prometheus.query(f'{HELD} or {ENDED} > 0')}")

        wait_until_both('hpc_exporter_withheld{collector="queue"} == 0')
        run_jobs(cluster, 1, 2, seconds=4)
        wait_until_both(f'{HELD}{{user="user2"}} > 0')

        cluster.stop_database_daemon()
        stopped = time.monotonic()
        run_jobs(cluster, 1, 3, seconds=3)
        long = cluster.submit("-c8", "--wrap", "sleep 40", user=2)
        wait_until_both('hpc_exporter_source_up{source="sacctmgr-config"} == 0')
        wait_for(lambda: time.monotonic() > stopped + 35)  # an old job that accounting lacks
        assert "DBD Agent queue size: 0" not in cluster.run("sdiag")
        cluster.start_database_daemon()
        run_jobs(cluster, 3, seconds=2)
        wait_for(lambda: len(accounted(cluster)) == 7, 120, interval=1)
        wait_for(lambda: "RUNNING" not in cluster.states(long))

        truth = Counter()
        for user, seconds in accounted(cluster):
            truth[user] += int(seconds)
        del truth["user0"]  # it may or may not have ended in the second in which they started
        for source in LATE:
            wait_until_both(f'hpc_exporter_source_up{{source="{source}"}} == 1')
        wait_until_both(f'sum by (instance) ({ENDED}{{account!="account0"}}) == 6')
        wait_until_both(f'sum by (instance) ({HELD}{{user!="user0"}}) >= {truth.total()}')
        for each in exporters:
            ours = f'instance="{each.address}",user!="user0"'
            # Between two scrapes, increase() would add up to 2% to so short a series.
            last = prometheus.wait_value(f"max(timestamp({HELD}{{{ours}}}))")
            found = prometheus.query(f"sum by (user) (increase({HELD}{{{ours}}}[1h] @ {last}))")
            assert {labels.get("user"): n for labels, n in found} == pytest.approx(truth, rel=0.02)
        for never in (f'{HELD}{{user=""}}', f'{ENDED}{{account=""}}'):
            assert not prometheus.query(f"count_over_time({never}[1h])")
        since = f"[{int(time.monotonic() - stopped)}s]"
        withheld = prometheus.query(f"max_over_time(hpc_exporter_withheld{since})")
        assert [value for _, value in withheld] == [0, 0]
