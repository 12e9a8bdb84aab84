"""Listens until SIGTERM or SIGINT."""

import asyncio
import logging
import resource
import signal

from aiohttp import web
from aiohttp.http import HttpProcessingError

from exporter import __version__
from exporter.core.errors import SettingsError
from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.web.app import make_app
from exporter.web.guard import Guard
from exporter.web.security import Security

log = logging.getLogger(__name__)

OPEN_FILES = 16384


async def serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    _allow_open_files()
    log.addFilter(_is_not_about_a_malformed_request)
    address = settings.web.listen_address
    security = Security(settings.web.config_file)
    security.follow_changes()
    policy, guard = security.policy, Guard(security)
    async with Service(settings, authenticated=policy.authenticates) as service:
        app = make_app(service)
        guard.protect(app)
        runner = web.AppRunner(app, access_log=None, logger=log, shutdown_timeout=1)
        await runner.setup()
        try:
            context = guard.listener_context()
            site = web.TCPSite(runner, address.host or None, address.port, ssl_context=context)
            try:
                await site.start()
            except OSError as error:
                raise SettingsError(f"cannot listen on {address}: {error.strerror}") from None
            log.info("hpc-exporter %s serves %s://%s/metrics", __version__, policy.scheme, address)
            await stop.wait()
        finally:
            await runner.cleanup()
    log.info("stopped")


def _allow_open_files() -> None:
    """Under the usual limit of 1024, waiting clients would leave none for Slurm's commands."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))


def _is_not_about_a_malformed_request(record: logging.LogRecord) -> bool:
    """aiohttp would log a traceback that quotes the request, which may hold a password."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
