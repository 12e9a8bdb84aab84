"""A real overloaded controller. On 22.05 requests wait in a thread, and on 26.05 for a thread."""

import pytest

from exporter.core.thresholds import Thresholds
from tests.lab.exporter import Exporter
from tests.lab.processes import Process
from tests.lab.slurm import Cluster
from tests.support.monitoring import alerting

# It holds slurmctld's job lock and uses no CPU time.
SLOW_PLUGIN = """
function slurm_job_submit() os.execute("/bin/sleep 0.1") return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
"""
SUBMIT_LOOPS = """
for _ in $(seq 30); do (while :; do sbatch --hold -o /dev/null --wrap=true; done) & done; wait
"""


@pytest.mark.parametrize("release", ["22.05", "26.05"])
def test_a_slow_submit_plugin_raises_the_overload_alert(release, tmp_path):
    with Cluster(release, nodes=4) as cluster:
        cluster.stop_controller()
        (cluster.folder / "job_submit.lua").write_text(SLOW_PLUGIN)
        cluster.add_lines("slurm.conf", "JobSubmitPlugins=lua")
        cluster.start_controller()
        with (
            Exporter("--refresh.min-interval=1s", env=cluster.env) as exporter,
            Process(["sh", "-c", SUBMIT_LOOPS], env=cluster.env, cwd="/tmp"),
        ):
            scrape = {
                "job_name": "hpc-exporter",
                "params": {"collect[]": ["scheduler"]},
                "scrape_interval": "5s",
                "scrape_timeout": "5s",
                "static_configs": [{"targets": [exporter.address]}],
            }
            limits = Thresholds(controller_answer=1, controller_for=4)
            with alerting(tmp_path, limits, scrape) as (prometheus, _):
                firing = 'ALERTS{alertname="SlurmControllerOverloaded", alertstate="firing"}'
                assert prometheus.wait_value(firing) == 1
                assert prometheus.wait_value("max_over_time(slurm_controller_threads[5m])") < 200
