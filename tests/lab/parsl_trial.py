"""The application of a trial with Parsl. It runs under CCTools' Python.

It does what `plan.json` says, and appends a line to `received` for each future that is done.
"""

import json
import time
from concurrent.futures import as_completed
from pathlib import Path

import parsl
from parsl.providers import LocalProvider, SlurmProvider
from parsl_apps import executor


@parsl.python_app
def step(seconds, marker=None, raises=False, held_by=None):
    """With a `marker`, only its first try raises. It goes on while `held_by` exists."""
    import os
    import time

    time.sleep(seconds)
    while held_by and os.path.exists(held_by):
        time.sleep(2)
    if raises and not (marker and os.path.exists(marker)):
        if marker:
            os.mkdir(marker)
        raise ValueError("secret-message")


if __name__ == "__main__":
    plan = json.loads(Path("plan.json").read_text())
    provider = (SlurmProvider if plan.get("slurm") else LocalProvider)(**plan["provider"])
    chosen = executor(plan["executor"], plan["port"], provider)
    config = parsl.Config([chosen], retries=plan["retries"], usage_tracking=False)
    with parsl.load(config), open("received", "a", buffering=1) as received:
        for number, wave in enumerate(plan["waves"]):
            time.sleep(plan["pause"] if number else 0)
            for future in as_completed([step(**each) for each in wave]):
                print("failure" if future.exception() else "success", file=received)
