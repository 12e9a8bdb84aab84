"""An exposition as an HTTP response."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence

from aiohttp import web

from exporter.core.encoding import Encoder
from exporter.core.metrics import Samples
from exporter.web.connections import SEND_BUFFER_BYTES, Limits
from exporter.web.turns import Turns

# Else one client's scrapes could fill the queue of the threads that all scrapes need.
_ENCODING = Turns("scrapes", at_once=1, most=Limits.connections // 2)


async def respond(request: web.Request, encoder: Encoder, parts: Sequence[Samples]) -> web.Response:
    """The body is sent as fast as the client reads, so a slow client costs no copy of it."""
    codings = request.headers.get("Accept-Encoding", "").lower().split(",")
    gzip = "gzip" in (coding.partition(";")[0].strip() for coding in codings)
    accept = request.headers.get("Accept", "")
    async with _ENCODING.take():
        body = await asyncio.to_thread(encoder.encode, parts, accept, gzip)
    headers = {"Content-Type": body.content_type, "Content-Length": str(sum(map(len, body.pieces)))}
    if gzip:
        headers["Content-Encoding"] = "gzip"
    return web.Response(body=_chunks(body.pieces), headers=headers)


async def _chunks(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    """Cuts large pieces and joins small ones, since each chunk costs a system call."""
    chunk = b""
    for piece in pieces:
        for start in range(0, len(piece), SEND_BUFFER_BYTES):
            chunk += piece[start : start + SEND_BUFFER_BYTES]
            if len(chunk) >= SEND_BUFFER_BYTES:
                yield chunk
                chunk = b""
    yield chunk
