"""The limits on clients, with and without TLS, on a server in this process."""

import asyncio
import contextlib
import os
import socket
import ssl
import tracemalloc

import pytest
import trustme
from aiohttp import web

from exporter.core.encoding import Encoder
from exporter.core.metrics import Metric, Samples
from exporter.web import accounts
from exporter.web import app as exposition
from exporter.web.connections import ConnectionLimits
from exporter.web.server import serving

BRIEF, NEVER = 0.05, 600
TIMEOUT = 30
WIDE = Metric("job", "gauge", "wide", "Long lines.", ("text",))
OWN = Metric("always", "gauge", "requests", "Differs in each scrape.", ())
LARGE = Samples({WIDE: {(f"{number:01000}",): 1 for number in range(4000)}})
AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1")


class Site:
    """A server with a small page, a large one, and one that waits for `release`."""

    def __init__(self, tls):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.release, self.working = asyncio.Event(), asyncio.Event()
        self.requests, self.encoder, self.writers = [], Encoder(), []
        self.server_context = self.client_context = None
        if tls:
            self.server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            CERTIFICATE.configure_cert(self.server_context)
            AUTHORITY.configure_trust(self.client_context)

    async def answer(self, request):
        self.requests.append(asyncio.current_task())
        self.working.set()
        if request.path == "/slow":
            await self.release.wait()
        own = Samples({OWN: {(): len(self.requests)}})
        parts = [own, LARGE] if request.path == "/large" else [own]
        return await exposition.respond(request, self.encoder, parts)

    async def connect(self, handshake=True):
        context = self.client_context if handshake else None
        reader, writer = await asyncio.open_connection(*self.listener.getsockname(), ssl=context)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        self.writers.append(writer)
        return Client(reader, writer)


class Client:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def ask(self, path):
        self.writer.write(f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n".encode())

    async def length(self):
        head = await self.reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200")
        return int(head.partition(b"Content-Length: ")[2].split()[0])

    async def get(self, path="/"):
        self.ask(path)
        return await self.reader.readexactly(await self.length())

    async def rest(self):
        """Returns only when the server has closed the connection."""
        with contextlib.suppress(ConnectionError):
            return await self.reader.read()
        return b""


@pytest.fixture(params=["plain", "tls"])
def play(request, caplog):
    def run(scene, **limits):
        async def main():
            site, app = Site(request.param == "tls"), web.Application()
            app.router.add_get("/{path:.*}", site.answer)
            patient = dict.fromkeys(("request_seconds", "send_seconds", "idle_seconds"), NEVER)
            chosen = ConnectionLimits(**patient | limits)
            async with serving(app, [site.listener], site.server_context, chosen):
                await asyncio.wait_for(scene(site), TIMEOUT)
                for writer in site.writers:
                    writer.transport.abort()

        asyncio.run(main())
        assert not [record for record in caplog.records if record.exc_info]

    return run


def test_a_client_that_sends_nothing_is_dropped(play):
    async def scene(site):
        assert await (await site.connect(handshake=False)).rest() == b""

    play(scene, request_seconds=BRIEF)


def test_a_request_that_trickles_in_is_dropped_but_our_own_work_is_not_timed(play):
    async def scene(site):
        slow, trickling = await site.connect(), await site.connect()
        answer = asyncio.create_task(slow.get("/slow"))
        await trickling.get()
        dropped = asyncio.create_task(trickling.rest())
        trickling.writer.write(b"GET /")
        while not dropped.done():
            trickling.writer.write(b"a")
            await asyncio.sleep(BRIEF)
        assert await dropped == b""
        site.release.set()
        assert b"requests" in await answer

    play(scene, request_seconds=0.5)


def test_an_idle_connection_is_closed(play):
    async def scene(site):
        client = await site.connect()
        assert await client.get()
        assert await client.rest() == b""

    play(scene, idle_seconds=BRIEF)


def test_a_client_that_does_not_read_is_dropped(play):
    async def scene(site):
        client = await site.connect()
        client.writer.transport.pause_reading()
        client.ask("/large")
        await site.working.wait()
        await site.requests[0]
        client.writer.transport.resume_reading()
        assert len(await client.rest()) < 2_000_000

    play(scene, send_seconds=BRIEF)


def test_clients_that_do_not_read_share_one_body(play):
    async def scene(site):
        body = await (await site.connect()).get("/large")
        assert body.endswith(Encoder().encode([LARGE]).content)
        readers = [await site.connect() for _ in range(5)]
        tracemalloc.start()
        for client in readers:
            client.ask("/large")
            await client.length()
        in_use, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert in_use < 2 * len(body)  # with the buffers of the five clients themselves

    play(scene)


def test_a_flood_from_the_same_address_pushes_out_only_itself(play, caplog):
    async def scene(site):
        scrape = asyncio.create_task((await site.connect()).get("/slow"))
        await site.working.wait()
        flood = [await site.connect(handshake=number % 2) for number in range(12)]
        assert await (await site.connect()).get()
        for client in flood[:10]:
            assert await client.rest() == b""
        assert await flood[11].get()
        site.release.set()
        assert await scrape

    play(scene, connections=8)
    logged = f"too many connections: closing the oldest of the 4 of uid {os.geteuid()}"
    assert caplog.messages == [logged]


def test_when_all_is_full_the_client_with_the_most_gives_way(play, monkeypatch):
    names = map(accounts.Client, "abbbccd")
    monkeypatch.setattr("exporter.web.connections.client_of", lambda _: next(names))

    async def scene(site):
        held = [await site.connect() for _ in range(7)]
        assert await held.pop(1).rest() == b""
        for client in held:
            assert await client.get()

    play(scene, connections=6)


def test_a_host_cannot_pass_for_many_clients():
    name = accounts.network_of
    assert name("2001:db8::1") == name("2001:db8::2") != name("2001:db8:1::1")
    assert name("fe80::1%eth0") == "fe80::/64"
    assert name("192.0.2.1") != name("192.0.2.2")
