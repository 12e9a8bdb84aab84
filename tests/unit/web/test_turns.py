import asyncio

import pytest
from aiohttp import web

from exporter.core.shares import Budget, current_client
from exporter.web.connections import Turns


def test_a_client_with_many_requests_delays_only_itself():
    async def scene():
        turns, release, begun = Turns("pages", at_once=2, most=5), asyncio.Event(), []

        async def request(client):
            current_client.set(client)
            async with turns.take():
                begun.append(client)
                await release.wait()

        tasks = [asyncio.create_task(request(client)) for client in "aaaaab"]
        with pytest.raises(web.HTTPTooManyRequests) as refusal:
            await asyncio.create_task(request("a"))
        assert refusal.value.headers["Retry-After"] == "1"
        assert begun == ["a", "a", "b"]
        release.set()
        await asyncio.gather(*tasks)
        await request("a")

    asyncio.run(scene())


def test_clients_that_keep_asking_leave_room_and_stay_within_the_budget(monkeypatch):
    budget, granted = Budget(30), []
    for now in range(600):
        monkeypatch.setattr("exporter.core.shares.time.monotonic", lambda now=now: now)
        for client in "a" * 35 + "b" * 35 * (now >= 30):
            if not budget.wait(client):
                budget.spend(client)
                granted.append((now, client))
        assert sum(when > now - 60 for when, _ in granted) <= 30
        assert not budget.wait("a newcomer")
    assert (granted.count((0, "a")), granted.count((30, "b"))) == (23, 6)
    for minute in range(10):
        assert sum(when // 60 == minute and client == "b" for when, client in granted) >= 6


@pytest.mark.parametrize(("clients", "share"), [("ab", 13), ("abc", 9), ("abcde", 5)])
@pytest.mark.parametrize("calls_a_second", [1, 35])
def test_clients_that_keep_asking_get_equal_shares(monkeypatch, clients, share, calls_a_second):
    budget, granted = Budget(30), []
    for now in range(600):
        monkeypatch.setattr("exporter.core.shares.time.monotonic", lambda now=now: now)
        for client in sorted(clients[: None if now >= 30 else 1] * calls_a_second):
            if not budget.wait(client):
                budget.spend(client)
                granted.append((now // 60, client))
    for minute in range(2, 10):
        assert {granted.count((minute, client)) - share for client in clients} <= {0, 1}


def test_a_client_that_asks_little_takes_little_from_one_that_asks_much(monkeypatch):
    monkeypatch.setattr("exporter.core.shares.time.monotonic", lambda: 0)
    budget, granted = Budget(30), []
    for client in "b" + "a" * 35:
        if not budget.wait(client):
            budget.spend(client)
            granted.append(client)
    assert (granted.count("a"), granted.count("b")) == (22, 1)
