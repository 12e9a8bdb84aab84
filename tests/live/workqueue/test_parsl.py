"""The series and the report of real Parsl runs agree with the application's futures."""

import contextlib
import json
import shutil
from collections import Counter
from pathlib import Path

from exporter.workqueue.logs.follower import Follower
from tests.lab import cctools, programs, sandbox
from tests.lab.exporter import once, run
from tests.lab.processes import Process, reserve_ports

ENGINES = {"threads": "parsl", "htex": "parsl", "workqueue": "workqueue", "taskvine": "taskvine"}
RESULTS = {None: "success", "DependencyError": "dependency_failed"}
RETRIED = Counter(
    {("fit", "app_failed"): 1, ("flaky", "app_failed"): 1, ("shell", "app_failed"): 1}
)


def start(executor, folder):
    site, env = programs.parsl(), cctools.environment()
    env |= {"PYTHONPATH": str(site), "PATH": f"{env['PATH']}:{site}/bin"}
    script = shutil.copy(Path(cctools.__file__).with_name("parsl_apps.py"), folder)
    command = sandbox.as_user(1, cctools.program("python"), script, executor, reserve_ports(1))
    return Process(command, env=env, cwd=folder)


def test_apps_equal_the_futures_with_every_executor():
    folders = {executor: cctools.new_folder() for executor in ENGINES}
    with contextlib.ExitStack() as stack:
        for application in [stack.enter_context(start(*each)) for each in folders.items()]:
            assert application.wait(180) == 0, application.log

    for executor, folder in folders.items():
        futures = json.loads((folder / "futures.json").read_text())
        flag = f"--workqueue.log={folder}/runinfo"
        got = once(flag)
        assert got.labels("workqueue_manager_info", "engine") == [ENGINES[executor]]
        assert got.value("workqueue_manager_reporting", user="user1") == 0
        found = got.select("workqueue_task_results_total")
        results = Counter({(each["category"], each["result"]): n for each, n in found})
        ends = Counter((app, RESULTS.get(error, "app_failed")) for app, error in futures)
        assert results == ends + RETRIED, executor
        assert got.total("workqueue_app_retries_total") == RETRIED.total()
        assert got.total("hpc_exporter_records_skipped_total") == 0

        (record,) = Follower(f"{folder}/runinfo").read().value.runs
        raised = [[app.name, error] for app in record.parsl.apps for error in app.exceptions]
        assert raised == [each for each in futures if each[1] not in RESULTS]
        assert sum(app.memoized for app in record.parsl.apps) == 1
        blocks = [block.name.rpartition(".")[2] for block in record.parsl.blocks]
        assert blocks == ([] if executor == "threads" else ["block-0"])

        report = run("status", flag, "--no-slurm").stdout
        assert "8 of 8 tasks have ended, 4 of them without" in " ".join(report.split()), report
        assert "secret" not in got.text + report
