"""Reads the Work Queue sources of one target, for each collector that asks."""

import asyncio
import operator
from collections.abc import Sequence

from exporter.core.scrape import Memo, Scrape
from exporter.core.source import Source
from exporter.workqueue.model import Contact, Listing, Roster
from exporter.workqueue.roster import Merger
from exporter.workqueue.sources.direct import DirectManager
from exporter.workqueue.sources.listed import ListedManagers


class Watch:
    """The managers in `elsewhere` are served at /probe: they are recognised, but never asked."""

    def __init__(
        self,
        listings: Sequence[Source[list[Listing]]],
        managers: Sequence[DirectManager],
        listed: ListedManagers | None = None,
        elsewhere: Sequence[DirectManager] = (),
    ) -> None:
        self._listings, self._managers, self._listed = listings, managers, listed
        self._elsewhere = elsewhere
        self._merger = Merger()
        self._memo: Memo[Roster] = Memo()
        self._saved: list[list[Listing] | None] = []
        self._contacts: list[Contact] = []

    async def read(self, scrape: Scrape) -> Roster:
        """The same object for as long as no source has anything new."""
        saved, contacts = await asyncio.gather(
            asyncio.gather(*map(scrape.read, self._listings)), _contact(self._managers, scrape)
        )
        contacts += [manager.last_contact() for manager in self._elsewhere]
        if self._listed:
            contacts += await _contact(await self._listed.update(), scrape)
        if len(saved) != len(self._saved) or not all(map(operator.is_, saved, self._saved)):
            self._saved = saved
        if contacts != self._contacts:
            self._contacts = contacts
        return await self._memo.get(self._merger.merge, self._saved, self._contacts)


async def _contact(managers: Sequence[DirectManager], scrape: Scrape) -> list[Contact]:
    return await asyncio.gather(*(manager.contact(scrape) for manager in managers))
