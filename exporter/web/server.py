"""Listens until SIGTERM or SIGINT."""

import asyncio
import contextlib
import errno
import logging
import resource
import signal
import socket
import ssl
from collections.abc import AsyncIterator, Iterable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from exporter.core.errors import SettingsError
from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.settings.values import Address
from exporter.web.accounts import KERNEL_FIX, KERNEL_IS_SILENT, Accounts, allowed_names
from exporter.web.app import make_app
from exporter.web.clients import can_tell_accounts
from exporter.web.connections import Connections, Limits, track_request
from exporter.web.greeting import greeting
from exporter.web.guard import Guard
from exporter.web.security import Security

log = logging.getLogger(__name__)

OPEN_FILES = 16384
SHUTDOWN_SECONDS = 0.5  # aiohttp waits twice this long for requests in flight


async def serve(settings: Settings) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    loop.add_signal_handler(
        signal.SIGHUP, log.info, "SIGHUP is ignored: new settings need a restart"
    )
    # Half of the open files stay free for Slurm's commands and for managers.
    limits = Limits(connections=min(Limits.connections, _allow_open_files() // 2))
    address = settings.web.listen_address
    security = Security(settings.web.config_file)
    security.follow_changes()
    accounts = Accounts(allowed_names(settings))
    policy, guard = security.policy, Guard(security, accounts)
    async with Service(settings, authenticated=policy.authenticates) as service:
        app = make_app(service)
        guard.protect(app)
        first_line = await greeting(service, f"{policy.scheme}://{address}")
        async with serving(app, await _bind(address), guard.listener_context(), limits):
            log.info("%s", first_line)
            if not (policy.authenticates or accounts.admits_everyone or can_tell_accounts()):
                log.error("requests are refused, because %s: %s", KERNEL_IS_SILENT, KERNEL_FIX)
            await stop.wait()
    log.info("stopped")


@contextlib.asynccontextmanager
async def serving(
    app: web.Application,
    listeners: Iterable[socket.socket],
    context: ssl.SSLContext | None,
    limits: Limits,
) -> AsyncIterator[None]:
    """Serves `app` on listening sockets, within `limits`, and closes the sockets at the end."""
    log.addFilter(_is_not_about_a_malformed_request)
    app.middlewares.insert(0, track_request)
    runner = web.AppRunner(
        app, access_log=None, logger=log, shutdown_timeout=SHUTDOWN_SECONDS, auto_decompress=False
    )
    await runner.setup()
    assert runner.server
    connections = Connections(limits, context)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        for listener in listeners:
            stack.enter_context(listener).setblocking(False)
            connections.listen(listener, runner.server)
        stack.push_async_callback(connections.close)
        yield


async def _bind(address: Address) -> list[socket.socket]:
    """asyncio binds each address of the host. It does not accept: `Connections` must count."""
    try:
        server = await asyncio.get_running_loop().create_server(
            asyncio.Protocol, address.host or None, address.port, start_serving=False
        )
        with contextlib.closing(server):
            listeners = [each.dup() for each in server.sockets]
        for listener in listeners:
            listener.listen(socket.SOMAXCONN)
    except OSError as error:
        cause = error.strerror
        if error.errno == errno.EADDRINUSE:
            cause = "the address is already in use; choose another port with --web.listen-address"
        raise SettingsError(f"cannot listen on {address}: {cause}") from None
    return listeners


def _allow_open_files() -> int:
    """Raises the usual limit of 1024 if that is allowed, and returns the new limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(soft, min(OPEN_FILES, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return soft


def _is_not_about_a_malformed_request(record: logging.LogRecord) -> bool:
    """aiohttp would log a traceback that quotes the request, which may hold a password."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
