"""`status --me --notify` with a real manager that is killed."""

import signal
import time

import pytest

from tests.lab.cctools import ENGINES, Catalog, Manager, Worker
from tests.lab.exporter import COMMAND, environment
from tests.lab.processes import Process, wait_for
from tests.support.workflow_logs import Log, task

# A shell, a terminal and `mail` would each act on a part of this.
PROJECT = "a`touch hit`;\x1b[2J\n~!touch hit"


@pytest.mark.parametrize("engine", ENGINES)
def test_a_killed_manager_is_told_once_and_names_stay_text(engine):
    tasks = [{"command": "sleep 600", "count": 3, "category": "$(touch${IFS}hit)"}]
    with Catalog() as catalog, Manager(engine, PROJECT, catalog, tasks=tasks) as manager:
        folder = manager.folder
        (folder / ".mail").mkdir()

        def mails():
            return sorted((each.read_text() for each in folder.glob(".mail/*")), key=len)

        deliver = "cat > .draft && mv .draft $(mktemp -u .mail/XXXXXX)"
        command = [*COMMAND, "status", "--me", "--notify", deliver, "--refresh.min-interval=1s"]
        env = environment({"CATALOG_HOST": catalog.address, "PATH": "/usr/bin:/bin"})
        with Worker(manager), Process(command, env=env, cwd=folder) as watch:
            manager.wait_stats(tasks_running=1)
            wait_for(lambda: "touch hit" in watch.log and " running " in watch.log)
            assert not mails()
            manager.process.signal(signal.SIGKILL)
            (mail,) = wait_for(mails)
            # The end of another run shows that the watch has looked again since.
            for count in (2, 3):
                Log(folder / f"{count}.tr", start=time.time()).begin().write(
                    *task(1), "MANAGER END"
                )
                wait_for(lambda count=count: len(mails()) >= count)
            news = [line for each in mails() for line in each.splitlines() if line[:4] == "New:"]
            assert (len(news), sum("manager died" in each for each in news)) == (3, 1), news
            assert not (folder / "hit").exists()
    assert r"a`touch hit`;" in mail
    assert "\x1b" not in mail
    assert not [line for line in mail.splitlines() if line.lstrip().startswith("~")]
