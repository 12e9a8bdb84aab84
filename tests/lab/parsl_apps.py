"""A Parsl application whose apps end in many ways. It runs under CCTools' Python.

Its arguments are the executor and a port. It writes what each future holds to `futures.json`.
"""

import json
import sys
from pathlib import Path

import parsl
from parsl.executors import HighThroughputExecutor, ThreadPoolExecutor, WorkQueueExecutor
from parsl.executors.taskvine import TaskVineExecutor, TaskVineManagerConfig
from parsl.providers import LocalProvider

HOST = "127.0.0.1"  # else Parsl looks for this host's address, also on the internet


@parsl.python_app(cache=True)
def fit(number):
    if number < 0:
        raise ValueError("secret-message")
    return number


@parsl.python_app
def flaky(marker):
    import os

    if not os.path.exists(marker):
        os.mkdir(marker)
        raise KeyError("secret-message")


@parsl.bash_app
def shell():
    return "exit 3 # secret-command"


@parsl.python_app
def plot(result):
    return result


@parsl.join_app
def gather(futures):
    return futures


def executor(kind, port, provider):
    if kind == "workqueue":
        return WorkQueueExecutor(port=port, address=HOST, provider=provider, shared_fs=True)
    if kind == "taskvine":
        manager = TaskVineManagerConfig(port=port, address=HOST, shared_fs=True)
        return TaskVineExecutor(
            manager_config=manager, worker_launch_method="provider", provider=provider
        )
    if kind == "htex":
        return HighThroughputExecutor(address=HOST, provider=provider, max_workers_per_node=1)
    return ThreadPoolExecutor()


if __name__ == "__main__":
    chosen = executor(sys.argv[1], int(sys.argv[2]), LocalProvider())
    with parsl.load(parsl.Config([chosen], retries=1, usage_tracking=False)):
        good, bad = fit(1), fit(-1)
        futures = [good, bad, flaky(str(Path.cwd() / "tried")), shell(), plot(bad)]
        futures += [gather([good]), gather([bad])]
        good.result()
        futures.append(fit(1))  # from the cache
        errors = [(each.task_record["func_name"], each.exception()) for each in futures]
    ends = [(app, error and type(error).__name__) for app, error in errors]
    Path("futures.json").write_text(json.dumps(ends))
