"""The series and the report of real Parsl runs agree with the application's futures."""

import contextlib
import json
import subprocess
from collections import Counter
from types import SimpleNamespace

from exporter.workqueue.logs.follower import Follower
from tests.lab import cctools, programs, sandbox
from tests.lab.exporter import COMMAND, environment, once, run
from tests.lab.processes import Process, reserve_ports, wait_for
from tests.lab.slurm import Cluster
from tests.lab.trials import copy_script, python_environment

ENGINES = {"threads": "parsl", "htex": "parsl", "workqueue": "workqueue", "taskvine": "taskvine"}
RESULTS = {None: "success", "DependencyError": "dependency_failed"}
RETRIED = Counter(
    {("fit", "app_failed"): 1, ("flaky", "app_failed"): 1, ("shell", "app_failed"): 1}
)
# Its first line names a Python that Slurm's jobs do not see.
FIND_POOL = 'process_worker_pool.py() { python "$(type -P process_worker_pool.py)" "$@"; }'


def start(executor, folder):
    env = python_environment(programs.parsl())
    return python(folder, env, "parsl_apps.py", executor, reserve_ports(1))


def python(folder, env, script, *arguments):
    command = [cctools.program("python"), copy_script(script, folder), *arguments]
    return Process(sandbox.as_user(1, *command), env=env, cwd=folder)


def my_status(folder, env=None):
    command = ["env", "-C", folder, *COMMAND, "status", "--me", "--json"]
    variables = environment(env)
    variables["PATH"] += ":/usr/bin"
    done = subprocess.run(sandbox.as_user(1, *command), env=variables, capture_output=True)
    assert done.returncode == 0, done
    return json.loads(done.stdout)


def causes_of_runs(report):
    return [each["cause"] for each in report["findings"] if each["managers"]]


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
        assert "4 of 8 apps failed." in " ".join(report.split()), report
        assert "ValueError: secret-message" in report  # only a command quotes it
        assert "secret" not in got.text


def on_slurm(cluster, executor, **provider):
    folder = cctools.new_folder()
    provider = {"partition": "cpu", "exclusive": False, "walltime": "00:05:00"} | provider
    plan = {"executor": executor, "port": reserve_ports(1), "slurm": True, "provider": provider}
    plan |= {"retries": 0, "pause": 0, "waves": [[{"seconds": 1}] * 2]}
    (folder / "plan.json").write_text(json.dumps(plan))
    copy_script("parsl_apps.py", folder)
    env = python_environment(programs.parsl(), cluster=cluster)
    return folder, python(folder, env, "parsl_trial.py")


def test_the_blocks_of_the_slurm_provider_are_each_runs_own_workers():
    cases = {
        ("workqueue", "worker_jobs_pending"): {"walltime": "02:00:00"},
        ("htex", "worker_jobs_pending"): {"walltime": "02:00:00"},
        ("workqueue", "worker_jobs_failed"): {"worker_init": "exit 127"},
        ("htex", None): {"worker_init": FIND_POOL},
        ("taskvine", None): {},
    }
    with Cluster(nodes=4) as cluster, contextlib.ExitStack() as stack:
        cluster.run("scontrol", "update", "PartitionName=cpu", "MaxTime=60")
        runs = {case: on_slurm(cluster, case[0], **provider) for case, provider in cases.items()}
        for _, application in runs.values():
            stack.enter_context(application)
        for (executor, cause), (folder, application) in runs.items():

            def settled(folder=folder, application=application):
                has_ended = not application.running
                report = my_status(folder, cluster.env)
                return (has_ended or causes_of_runs(report)) and report

            report = wait_for(settled, timeout=120, interval=2)
            assert causes_of_runs(report) == ([cause] if cause else []), (executor, report)
            assert all(job["name"].startswith("parsl.") for job in report["worker_jobs"])
            if not cause:
                assert (folder / "received").read_text().split() == ["success"] * 2
        got = once(f"--workqueue.log={folder}", "--collect=pilot", env=cluster.env)
    assert got.value("workqueue_pilot_pending_jobs", reason="PartitionTimeLimit") == 2


def test_coffeas_tasks_are_found_in_the_current_folder():
    folder, manager = (
        cctools.new_folder(),
        SimpleNamespace(engine="taskvine", port=reserve_ports(1)),
    )
    env = python_environment(programs.coffea())
    with python(folder, env, "coffea_analysis.py", manager.port) as analysis:
        wait_for(
            lambda: list(folder.glob("vine-run-info/*/vine-logs")) or not analysis.running, 120
        )
        with cctools.Worker(manager, "--memory=2000", "--disk=2000", user=1, env=env):
            assert analysis.wait(180) == 0, analysis.log
    assert json.loads((folder / "result.json").read_text()) == {"events": 200}
    report = my_status(folder)
    assert report["findings"] == []
    assert [(each["state"], each["done"]) for each in report["runs"]] == [
        ("finished", {"count": 4, "of": 4})
    ]
    got = once(f"--workqueue.log={folder}/vine-run-info")
    found = got.select("workqueue_task_results_total", result="success")
    counts = {each["category"]: n for each, n in found}
    assert counts == {"preprocessing": 1, "processing": 2, "accumulating": 1}
