"""A catalog server's listing."""

import asyncio
import os
import time
from typing import TypeVar

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.settings import Address
from exporter.core.source import Reading
from exporter.workqueue.logs.model import Workflow
from exporter.workqueue.model import LATE_SECONDS, SILENCE_SECONDS, Factory, Listing, Manager
from exporter.workqueue.parse.replies import Intake, parse_catalog
from exporter.workqueue.settings import Selection

R = TypeVar("R", Manager, Factory, Workflow)

_CLOCK_TOLERANCE = 60


class CatalogClock:
    """Turns a catalog's times into ours, so that a wrong clock there makes no manager silent.

    A catalog's `Date` header has no time zone. But a report that is new in one listing arrived
    after the listing before it, and that bounds the difference between the clocks.
    """

    def __init__(self) -> None:
        self._offset = 0.0
        self._last: tuple[float, float] | None = None  # when we asked, and the newest report then

    def corrected(self, listing: Listing, asked: float, now: float) -> Listing:
        records = (listing.managers, listing.factories, listing.workflows)
        newest = max((each.report_time for kind in records for each in kind), default=0)
        if self._last and newest > self._last[1]:
            least, most = self._last[0] - newest, now - newest
            for offset in (self._offset, 0, least if least > 0 else most):
                if least - _CLOCK_TOLERANCE <= offset <= most + _CLOCK_TOLERANCE:
                    self._offset = offset
                    break
        self._last = (asked, newest)
        if not self._offset:
            return listing

        def shifted(record: R) -> R:
            heard = record.report_time + self._offset
            return replace(record, report_time=heard, reporting=heard > now - SILENCE_SECONDS)

        managers = map(shifted, listing.managers)
        return replace(
            listing,
            managers=[replace(m, is_late=m.report_time < now - LATE_SECONDS) for m in managers],
            factories=list(map(shifted, listing.factories)),
            workflows=[each if each.outcome else shifted(each) for each in listing.workflows],
        )


async def read_catalog(
    address: Address, selection: Selection, clock: CatalogClock
) -> Reading[list[Listing]]:
    intake, asked = Intake(selection), time.time()
    try:
        await _fetch(address, intake)
    except OSError as error:
        raise SourceError(f"cannot read the catalog at {address}: {explain(error)}") from None
    reading = await asyncio.to_thread(lambda: parse_catalog(intake.text(), time.time(), selection))
    listing = replace(reading.value, omitted=intake.omitted, cut_users=frozenset(intake.cut_users))
    return Reading([clock.corrected(listing, asked, time.time())], reading.skipped)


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
