"""Listens until SIGTERM or SIGINT."""

import asyncio
import logging
import signal

from aiohttp import web

from exporter import __version__
from exporter.errors import SettingsError
from exporter.service import Service
from exporter.settings import Settings
from exporter.web.app import make_app

log = logging.getLogger(__name__)


async def serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    address = settings.web.listen_address
    async with Service(settings, authenticated=False) as service:
        runner = web.AppRunner(make_app(service), access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, address.host or None, address.port).start()
            except OSError as error:
                raise SettingsError(f"cannot listen on {address}: {error.strerror}") from None
            log.info("hpc-exporter %s serves http://%s/metrics", __version__, address)
            await stop.wait()
        finally:
            await runner.cleanup()
    log.info("stopped")
