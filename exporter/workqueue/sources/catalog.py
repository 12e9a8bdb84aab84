"""A catalog server's listing."""

import asyncio
import os
import time

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.settings.values import Address
from exporter.workqueue.model import Listing
from exporter.workqueue.parse.jx import MAX_REPLY_BYTES
from exporter.workqueue.parse.replies import parse_catalog


async def read_catalog(address: Address) -> Reading[list[Listing]]:
    try:
        reply = await _fetch(address)
    except OSError as error:
        raise SourceError(f"cannot read the catalog at {address}: {explain(error)}") from None
    reading = await asyncio.to_thread(parse_catalog, reply, time.time())
    return Reading([reading.value], reading.skipped)


def explain(error: OSError) -> str:
    is_system = error.errno is not None and error.errno > 0 and type(error).__module__ != "ssl"
    return os.strerror(error.errno or 0) if is_system else error.strerror or str(error)


async def _fetch(address: Address) -> str:
    # Not aiohttp: a catalog ends header lines with a bare LF, which its strict mode refuses.
    reader, writer = await asyncio.open_connection(address.host, address.port, limit=1 << 20)
    try:
        writer.write(f"GET /query.json HTTP/1.0\r\nHost: {address}\r\n\r\n".encode())
        reply = bytearray()
        while chunk := await reader.read(1 << 20):
            reply += chunk
            if len(reply) > MAX_REPLY_BYTES:
                raise SourceError(f"the reply passes the limit of {MAX_REPLY_BYTES >> 20} MiB")
        return reply.decode(errors="replace")
    finally:
        writer.transport.abort()
