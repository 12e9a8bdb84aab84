"""A directory of users that changes, fails or hangs."""

import asyncio
import pwd
import threading
from types import SimpleNamespace

import pytest

from exporter.slurm.backends import command_backend
from exporter.slurm.backends.command_backend import UserNames


@pytest.fixture
def directory(monkeypatch):
    directory = SimpleNamespace(names={1: "ann", 2: "bob"}, asked=[], is_up=threading.Event())
    directory.is_up.set()

    def getpwuid(uid):
        directory.asked.append(uid)
        directory.is_up.wait(60)
        return SimpleNamespace(pw_name=directory.names[uid])

    monkeypatch.setattr(pwd, "getpwuid", getpwuid)
    yield directory
    directory.is_up.set()


def test_a_recheck_follows_changes_and_outlasts_an_outage(directory, monkeypatch):
    async def run():
        users = UserNames()
        assert await users.look_up(["1", "2", "3"]) == {"1": "ann", "2": "bob", "3": "3"}
        before = users.known
        await users.look_up([])
        assert directory.asked == [1, 2, 3]
        directory.names = {1: "anne", 3: "cy"}
        monkeypatch.setattr(command_backend, "RECHECK_SECONDS", 0)
        while users.known is before:
            await users.look_up([])
            await asyncio.sleep(0.01)
        assert users.known == {"1": "anne", "2": "bob", "3": "cy"}

    asyncio.run(asyncio.wait_for(run(), 30))


def test_a_hung_directory_holds_up_no_reading_of_known_users(directory, monkeypatch):
    async def run():
        users = UserNames()
        await users.look_up(["1"])
        directory.is_up.clear()
        monkeypatch.setattr(command_backend, "RECHECK_SECONDS", 0)
        while len(directory.asked) < 2:
            await users.look_up([])
            await asyncio.sleep(0.01)
        assert await users.look_up([]) == {}
        assert (directory.asked, users.known) == ([1, 1], {"1": "ann"})

    asyncio.run(asyncio.wait_for(run(), 30))
