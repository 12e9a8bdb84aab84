"""The application of a trial with Work Queue or TaskVine. It runs under CCTools' Python.

It does what `plan.json` says, and appends a line to `received` for each task that it gets back.
"""

import json
import time
from pathlib import Path

plan = json.loads(Path("plan.json").read_text())
is_vine = plan["engine"] == "taskvine"
if is_vine:
    from ndcctools.taskvine import FunctionCall, Manager, Task

    manager = Manager(port=plan["port"], name=plan["project"])
else:
    from ndcctools.work_queue import Task, WorkQueue

    logs = {"transactions_log": "my.tr"} | ({"stats_log": "my.stats"} if plan["has_stats"] else {})
    manager = WorkQueue(port=plan["port"], name=plan["project"], **logs)
setter = "set_" if is_vine else "specify_"


def nap(seconds):
    import time

    time.sleep(seconds)


def install_library(cores, command=None):
    library = manager.create_library_from_functions("naps", nap, add_env=False)
    library.set_cores(cores)
    library.set_memory(10)
    library.set_disk(10)
    if command:
        library.set_command(command)
    manager.install_library(library)


def submit(command, output=None, is_call=False, **options):
    if is_call:
        manager.submit(FunctionCall("naps", "nap", 1))
        return
    task = Task(command)
    for name, value in ({"cores": 1, "memory": 10, "disk": 10} | options).items():
        getattr(task, setter + name)(value)
    if output and is_vine:
        task.add_output(manager.declare_file(output), output)
    elif output:
        task.specify_output_file(output)
    manager.submit(task)


def has_succeeded(task):
    return task.successful() if is_vine else task.result == task.return_status == 0


if plan["library"]:
    install_library(**plan["library"])
with open("received", "a", buffering=1) as received:
    left = plan["gives_up_after"]
    for number, wave in enumerate(plan["waves"]):
        time.sleep(plan["pause"] if number else 0)  # as an application does between its steps
        for each in wave:
            submit(**each)
        while not manager.empty() and left != 0:
            if task := manager.wait(2):
                print("success" if has_succeeded(task) else "failure", file=received)
                left -= 1
            else:
                time.sleep(0.05)  # `wait` can return at once, as after a query
