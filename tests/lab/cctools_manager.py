"""The application behind `cctools.Manager`. It runs under CCTools' Python, in its own folder."""

import contextlib
import ctypes
import itertools
import json
import os
import time
from pathlib import Path

settings = json.loads(Path("settings.json").read_text())
is_vine = settings["engine"] == "taskvine"
if is_vine:
    from ndcctools.taskvine import FunctionCall, Manager, Task
else:
    from ndcctools.work_queue import Task
    from ndcctools.work_queue import WorkQueue as Manager

tls = settings["tls"]
project = settings["project"] and os.path.expandvars(settings["project"])
manager = Manager(
    port=settings["port"], name=project, ssl=tuple(tls) if tls not in (True, False) else tls
)
setter = "set_" if is_vine else "specify_"
if settings["password_file"]:
    getattr(manager, f"{setter}password_file")(settings["password_file"])
for name, value in settings["properties"].items():
    manager.set_property(name, os.path.expandvars(value))
if is_vine:
    manager.tune("update-interval", 1)
else:
    manager.specify_transactions_log("transactions")


def submit(command="true", count=1, output=None, **options):
    for _ in range(count):
        task = Task(command)
        for name, value in ({"cores": 1, "memory": 10, "disk": 10} | options).items():
            getattr(task, setter + name)(value)
        if output and is_vine:
            task.add_output(manager.declare_file(output), output)
        elif output:
            task.specify_output_file(output)
        manager.submit(task)


def double(number):
    return 2 * number


def call(count, is_broken):
    """Installs a TaskVine library, and submits calls of its function."""
    library = manager.create_library_from_functions("library", double, add_env=False)
    if is_broken:
        library.set_command("exit 1")
        manager.tune("transient-error-interval", 1)
    library.set_cores(1)
    manager.install_library(library)
    for number in range(count):
        manager.submit(FunctionCall("library", "double", number))


temporary = []


def pass_on(is_reader):
    """Submits a TaskVine task that writes a temporary file, or one that reads it."""
    task = Task("cat file" if is_reader else "echo text > file")
    if is_reader:
        task.add_input(temporary[-1], "file")
    else:
        temporary.append(manager.declare_temp())
        task.add_output(temporary[-1], "file")
    manager.submit(task)


def stats():
    whole = manager.stats
    values = {name: getattr(whole, name) for name in dir(whole) if not name.startswith("_")}
    for name, value in values.items():
        if type(value).__name__ == "SwigPyObject" and name != "this":
            with contextlib.suppress(TypeError):  # TaskVine's times come as pointers
                values[name] = ctypes.c_uint64.from_address(int(value)).value
    return {name: value for name, value in values.items() if type(value) in (int, float)}


for each in settings["tasks"]:
    submit(**each)
is_away = False
for number in itertools.count(1):
    order = Path(f"order{number}")
    while True:
        if is_away:
            time.sleep(0.02)
        else:
            manager.wait(1)
            time.sleep(0.01)  # with no task, `wait` may return at once
        if order.exists():
            break
    details = json.loads(order.read_text())
    action = details.pop("action")
    if action == "submit":
        submit(**details)
    if action == "call":
        call(**details)
    if action == "pass on":
        pass_on(**details)
    if action == "cancel":
        manager.cancel_by_category(details["category"])
    if action == "limit":
        name = "set_category_resources_max" if is_vine else "specify_category_max_resources"
        getattr(manager, name)(details["category"], details["limits"])
    is_away = {"leave": True, "return": False}.get(action, is_away)
    Path("answer").write_text(json.dumps(stats()))
    Path("answer").rename(f"answer{number}")
