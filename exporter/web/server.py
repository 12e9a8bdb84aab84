"""Listens until SIGTERM or SIGINT, and says where in the first line of the log."""

import asyncio
import contextlib
import errno
import logging
import os
import re
import resource
import signal
import socket
import ssl
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from exporter import __version__
from exporter.core.background import SerialThread
from exporter.core.errors import SettingsError, SourceError
from exporter.core.files import read_text
from exporter.core.settings import Address
from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.slurm.backends.base import Ability
from exporter.slurm.backends.commands import own_account
from exporter.slurm.system import Slurm
from exporter.web.accounts import (
    KERNEL_FIX,
    KERNEL_IS_SILENT,
    Accounts,
    allowed_names,
    can_tell_accounts,
)
from exporter.web.app import make_app
from exporter.web.connections import ConnectionLimits, Connections, track_request
from exporter.web.guard import Guard
from exporter.web.security import Security

# Where Slurm's commands look, the second on a cluster without configuration files.
_USUAL_CONFS = (Path("/etc/slurm/slurm.conf"), Path("/run/slurm/conf/slurm.conf"))
_CLUSTER_NAME = re.compile(r'^[ \t]*ClusterName[ \t]*=[ \t]*"?([\w.-]+)', re.I | re.M)
_CONF_TIMEOUT = 1.0
_MAX_FILES = 3


async def greeting(service: Service, address: str) -> str:
    """It asks no daemon: with no request, nothing is read."""
    clusters = [name or await _name(each.slurm) for name, each in service.slurm.items()]
    names = [name for each in service.by_path().values() for name in each.sources.by_name]
    files = [name for name in names if name.startswith("file:")]
    if len(files) > _MAX_FILES:
        names = [*(name for name in names if name not in files), f"{len(files)} files"]
    return (
        f"hpc-exporter {__version__} serves {address}/ and {address}/metrics; "
        f"cluster: {', '.join(clusters) or 'none'}; account: {own_account()}; "
        f"sources: {', '.join(dict.fromkeys(names))}"
    )


async def _name(slurm: Slurm) -> str:
    if not slurm.can(Ability.LIVE):
        return "from saved files"
    if slurm.settings.rest_url:
        return "that of --slurm.rest-url"
    try:
        async with asyncio.timeout(_CONF_TIMEOUT):  # slurm.conf is often on NFS
            name = await SerialThread().run(_name_in_conf, slurm.settings.conf)
    except (TimeoutError, OSError, SourceError):
        name = None
    return name or "the one that squeue reaches"


def _name_in_conf(chosen: Path | None) -> str | None:
    given = chosen or os.environ.get("SLURM_CONF")
    path = Path(given) if given else next(filter(Path.exists, _USUAL_CONFS), None)
    names = _CLUSTER_NAME.findall(read_text(path)) if path else []
    return names[-1].lower() if names else None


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
    limits = ConnectionLimits(
        connections=min(ConnectionLimits.connections, _allow_open_files() // 2)
    )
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
    limits: ConnectionLimits,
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
