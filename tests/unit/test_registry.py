"""How collectors are found, chosen and turned off."""

import random
import re
import shutil
import subprocess
import sys

import pytest

from exporter.service import NAMES
from tests.lab.exporter import Exporter, Exposition, environment, once, run
from tests.lab.sandbox import REPOSITORY
from tests.support.slurm import flat
from tests.support.stand_in import Step

RECORD = REPOSITORY / "tests/data/reference/manager-record.txt"
# These say when, or how quickly, something was read.
_MEASURED = re.compile(r"process_|hpc_exporter_.*_seconds|.*(_usage_time|_wait|_left)_seconds")


def test_the_collector_in_the_manual_needs_only_its_own_file(slurm, tmp_path):
    page = (REPOSITORY / "docs/developer/architecture.md").read_text()
    path, code = re.search(r"```python\n# (exporter/\S+)\n(.*?)```", page, re.DOTALL).groups()
    shutil.copytree(REPOSITORY / "exporter", tmp_path / "exporter", symlinks=True)
    (tmp_path / path).write_text(code)
    slurm.answer("scontrol topology", "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=c[1-6]\n")
    command = [sys.executable, "-m", "exporter", "once", "--collect=topology"]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment(slurm.env), capture_output=True, text=True
    )
    assert Exposition(done.stdout).value("slurm_switch_nodes", switch="s0") == 6, done.stderr


def test_a_disabled_collector_is_neither_served_nor_read(slurm):
    slurm.add_job(steps=[Step()])
    flags = ("--collectors.disable=job", "--collectors.disable=scheduler")
    with Exporter(*flags, env=slurm.env) as exporter:
        got, asked = exporter.scrape(), exporter.scrape("/metrics?collect[]=scheduler")
    assert got.total("slurm_queue_jobs") == 1
    assert not got.select("slurm_job_info") + asked.select("slurm_controller_threads")
    assert not slurm.calls("sstat")
    refused = run("once", "--collectors.disable=jobs", env=slurm.env)
    assert (refused.returncode, "no collector 'jobs'" in refused.stderr) == (2, True)


def test_only_a_server_describes_its_process():
    with Exporter("--demo") as exporter:
        got = exporter.scrape()
    assert got.value("process_resident_memory_bytes") > 1 << 20
    assert got.value("hpc_exporter_collector_duration_seconds", collector="node") > 0
    assert not once("--demo").select("process_resident_memory_bytes")


@pytest.mark.parametrize("seed", range(3))
def test_an_answer_does_not_depend_on_the_collectors_of_earlier_scrapes(slurm, seed):
    def answers(earlier):
        with Exporter("--slurm.max-jobs=3", f"--workqueue.file={RECORD}", env=slurm.env) as served:
            for names in earlier:
                served.scrape(path(names))
            served.scrape(path(last))  # slow sources take turns, so it may take two scrapes
            got = flat(served.scrape(path(last)), "")
        return {key: value for key, value in got.items() if not _MEASURED.match(key[0])}

    def path(names):
        return "/metrics?" + "&".join(f"collect[]={name}" for name in names)

    # The exclusive job's GPUs are known only from placement, and the worker job must be pinned.
    slurm.config |= {"AccountingStorageTRES": "cpu,mem,node", "JobAcctGatherType": "(null)"}
    whole_node = ["Nodes=g1 CPU_IDs=0-127 Mem=1 GRES=gpu:a100:4(IDX:0-3)"]
    still = {"start": slurm.clock.now() - 60, "fields": {"TimeUsed": "1:00"}}
    slurm.add_job(nodes="g1", cpus=128, gpus=1, allocation=whole_node, **still)
    for name, cpus in (("a", 8), ("b", 8), ("c", 8), ("wqWorker", 1)):
        slurm.add_job(name=name, cpus=cpus, **still)
    choice = random.Random(seed)
    last = [("queue", "job", "pilot")[seed], *choice.sample(NAMES, 2)]
    earlier = [choice.sample(NAMES, choice.randint(1, len(NAMES))) for _ in range(3)]
    assert answers(earlier) == answers([])
