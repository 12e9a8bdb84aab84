"""A cluster with one of everything that a dashboard shows, scraped as the example says."""

import contextlib
import itertools
import json
import signal
import sys

from tests.lab import cctools, jobs
from tests.lab.exporter import Exporter
from tests.lab.processes import Process, free_port, wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.slurm import Cluster
from tests.support.monitoring import example, quick_rule_files

CONF = """
    PriorityType=priority/multifactor
    PriorityFlags=NO_FAIR_TREE
    PriorityWeightFairshare=1000
    PriorityWeightAge=100
    AccountingStorageEnforce=limits
    MinJobAge=3600
    SchedulerType=sched/backfill
"""
HOLDS_MEMORY = """/usr/bin/python3 -c "
import time
memory = bytearray(b'x') * (100 << 20)
while True: sum(range(200_000)); time.sleep(0.1)" """
QUICK = ["--refresh.min-interval=2s", "--slurm.new-counter-hold=0s", "--slurm.slow-interval=2s"]


def gpu_percent(node, index):
    return 40 * (node == "g2") + 10 * index + 1


def _dcgm_exposition():
    """A stand-in for dcgm-exporter, with its labels: the lab has no GPU."""
    for node, index in itertools.product(("g1", "g2"), range(4)):
        labels = f'{{gpu="{index}",device="nvidia{index}",Hostname="{node}.example.org"}}'
        yield f"DCGM_FI_DEV_GPU_UTIL{labels} {gpu_percent(node, index)}\n"
        yield f"DCGM_FI_DEV_FB_USED{labels} 4096\n"
        yield f"DCGM_FI_DEV_POWER_USAGE{labels} 120\n"


def eventually_equal(ours, theirs):
    """Slurm moves on between a scrape and a command."""
    try:
        wait_for(lambda: ours() == theirs(), timeout=60, interval=1)
    except TimeoutError:
        assert ours() == theirs()


class World(contextlib.ExitStack):
    """`probed` has jobs' ids: running with a GPU, killed, held, waiting, cancelled, completed."""

    def __init__(self):
        super().__init__()
        with contextlib.ExitStack() as unless_built:
            unless_built.push(self)
            self.cluster = self.enter_context(Cluster(accounting=True, conf=CONF))
            self._start_slurm_work()
            self._start_managers()
            self._start_monitoring()
            unless_built.pop_all()

    def stir(self):
        """Makes jobs start and end, so that counters move while Prometheus watches."""
        self._short()
        self.cluster.submit("-J", "broken", "--wrap", "exit 2", user=4)
        self.cluster.submit("-J", "wqWorker", "--wrap", "true", user=2)

    def _short(self):
        script = f"timeout 7 {HOLDS_MEMORY}; true"
        return self.cluster.submit("-J", "short", "--wrap", script, user=3)

    def rows(self, *command):
        return [tuple(line.split("|")) for line in self.cluster.run(*command).splitlines()]

    def cpus(self, *options):
        """Allocated, idle, other and total, by sinfo."""
        return list(map(int, self.cluster.run("sinfo", "-h", "-o", "%C", *options).split("/")))

    def _start_slurm_work(self):
        run = self.cluster.run
        self.cluster.signal_node("c4", signal.SIGKILL)  # or it would return to service
        run("scontrol", "update", "nodename=c4", "state=down", "reason=power supply")
        reservation = "reservation=course start=now duration=600 nodes=c5 users=user0"
        run("scontrol", "create", *reservation.split())
        ids = jobs.submit_awkward(self.cluster)
        run("sacctmgr", "-i", "modify", "account", "account3", "set", "GrpTRES=cpu=64")
        run("sacctmgr", "-i", "modify", "user", "user7", "set", "MaxJobs=2")
        run("scontrol", "suspend", ids["false"])
        options = "-J train -p gpu --gres=gpu:a100:1 -c 4 --mem=2G --deadline=now+1day"
        train = self.cluster.submit(*options.split(), "--wrap", HOLDS_MEMORY)
        self.cluster.wait_state(train, "RUNNING")
        run("scontrol", "suspend", train)
        run("scontrol", "resume", train)
        run("scontrol", "update", "nodename=c1", "AvailableFeatures=fast", "ActiveFeatures=fast")
        large = self.cluster.submit("-p", "gpu", "--gres=gpu:4", "--wrap", "true", user=5)
        self.probed = [train, ids["killed"], ids["stepped"], large, ids["cancelled"], self._short()]

    def _start_managers(self):
        self.catalog = self.enter_context(cctools.Catalog())
        tasks = [{"command": "sleep 1", "count": 2000, "category": "fit"}]
        self.manager = self.enter_context(
            cctools.Manager(
                "workqueue",
                "fit-job$SLURM_JOB_ID",
                self.catalog,
                tasks=tasks,
                user=2,
                cluster=self.cluster,
            )
        )
        cctools.submit_workers(self.cluster, self.manager, 2, sbatch="-t 50", user=2)
        cctools.submit_workers(self.cluster, self.manager, sbatch="--hold", user=2)
        vine = cctools.Manager("taskvine", "scan", self.catalog, tasks=tasks, user=6)
        self.enter_context(vine)
        self.enter_context(cctools.Factory("taskvine", "scan", self.catalog, user=6))

    def _start_monitoring(self):
        sources = [
            f"--workqueue.catalog={self.catalog.address}",
            f"--workqueue.manager={self.manager.address}",
        ]
        self.exporter = self.enter_context(Exporter(*QUICK, *sources, env=self.cluster.env))
        text = json.dumps(example("prometheus.yml")["scrape_configs"])
        whole, probe = json.loads(text.replace("localhost:9341", self.exporter.address))
        probe["static_configs"][0]["targets"] = self.probed
        self.rule_files = quick_rule_files(cctools.new_folder())
        rules = {"rule_files": self.rule_files}
        scrapes = (whole, probe, self._start_dcgm())
        self.prometheus = self.enter_context(Prometheus(*scrapes, interval="4s", config=rules))

    def _start_dcgm(self):
        folder, port = cctools.new_folder(), free_port()
        (folder / "metrics.txt").write_text("".join(_dcgm_exposition()))
        server = [sys.executable, "-m", "http.server", "--bind=127.0.0.1", port]
        self.enter_context(Process(server, cwd=folder))
        return scrape_job(f"127.0.0.1:{port}", job_name="dcgm", metrics_path="/metrics.txt")
