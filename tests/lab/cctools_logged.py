"""An application whose tasks end in many ways. It runs under CCTools' Python.

It writes each result that it receives to `received.json`. It has no project name, and takes any
free port, which it writes to `port`.
"""

import json
import sys
from pathlib import Path

is_vine = sys.argv[1] == "taskvine"
if is_vine:
    from ndcctools.taskvine import FunctionCall, Manager, Task

    manager = Manager(port=0)
    manager.tune("transient-error-interval", 1)  # else each failure idles its worker for 15 s
else:
    from ndcctools.work_queue import Task, WorkQueue

    manager = WorkQueue(port=0, transactions_log="my.tr", stats_log="my.stats")
setter = "set_" if is_vine else "specify_"


def submit(category, command, count=1, **options):
    for _ in range(count):
        task = Task(command)
        for name, value in ({"category": category, "cores": 1} | options).items():
            getattr(task, setter + name)(value)
        if category == "no output" and is_vine:
            task.add_output(manager.declare_file("secret-file"), "secret-file")
        elif category == "no output":
            task.specify_output_file("secret-file")
        manager.submit(task)


def double(number):
    return 2 * number


submit("good", "true secret-command", 7)
submit("mixed", "true", 2)
submit("mixed", "exit 127", 3)
submit("signalled", "kill -SEGV $$")
submit("no output", "true")
submit("late", "true", **{"time_end" if is_vine else "end_time": 1})
submit("slow", "sleep 60", **{"time_max" if is_vine else "running_time_max": 1})
submit("held", f"until test -e {Path.cwd()}/go; do sleep 0.1; done")
if is_vine:
    library = manager.create_library_from_functions("sums", double, add_env=False)
    library.set_cores(1)
    manager.install_library(library)
    for number in range(2):
        call = FunctionCall("sums", "double", number)
        call.set_category("calls")
        manager.submit(call)

Path("draft").write_text(str(manager.port))
Path("draft").rename("port")
received = []
while not manager.empty():
    if task := manager.wait(1):
        result = task.result if is_vine else task.result_str
        received.append([task.category, result, task.exit_code if is_vine else task.return_status])
Path("received.json").write_text(json.dumps(received))
