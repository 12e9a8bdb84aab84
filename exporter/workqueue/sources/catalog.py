"""A catalog server's listing."""

import asyncio
import os
import time

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.settings.values import Address
from exporter.workqueue.model import Listing
from exporter.workqueue.parse.intake import Intake
from exporter.workqueue.parse.replies import parse_catalog
from exporter.workqueue.selection import Selection


async def read_catalog(address: Address, selection: Selection) -> Reading[list[Listing]]:
    intake = Intake(selection)
    try:
        await _fetch(address, intake)
    except OSError as error:
        raise SourceError(f"cannot read the catalog at {address}: {explain(error)}") from None
    reading = await asyncio.to_thread(lambda: parse_catalog(intake.text(), time.time(), selection))
    listing = replace(reading.value, omitted=intake.omitted, cut_users=frozenset(intake.cut_users))
    return Reading([listing], reading.skipped)


def explain(error: OSError) -> str:
    is_system = error.errno is not None and error.errno > 0 and type(error).__module__ != "ssl"
    return os.strerror(error.errno or 0) if is_system else error.strerror or str(error)


async def _fetch(address: Address, intake: Intake) -> None:
    # Not aiohttp: a catalog ends header lines with a bare LF, which its strict mode refuses.
    reader, writer = await asyncio.open_connection(address.host, address.port, limit=1 << 20)
    try:
        writer.write(f"GET /query.json HTTP/1.0\r\nHost: {address}\r\n\r\n".encode())
        while chunk := await reader.read(1 << 20):
            await asyncio.to_thread(intake.feed, chunk)
    finally:
        writer.transport.abort()
