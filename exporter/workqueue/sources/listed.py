"""Queries those of the catalogs' managers whose address the settings allow."""

import operator
from collections.abc import Iterator, Sequence

from exporter.core.shares import share_out
from exporter.core.source import Source, Sources
from exporter.workqueue.model import Listing, Manager
from exporter.workqueue.selection import Selection
from exporter.workqueue.settings import ManagerSettings, Peer, WorkQueueSettings
from exporter.workqueue.sources.direct import DirectManager

LOWEST_PORT = 1024  # below it are a host's own services, which a false record could name


class ListedManagers:
    """Anyone can add a record, so only the address that the catalog saw it come from is used.

    These managers get no password.
    """

    def __init__(
        self,
        settings: WorkQueueSettings,
        selection: Selection,
        sources: Sources,
        catalogs: Sequence[Source[list[Listing]]],
        configured: Sequence[DirectManager],
    ) -> None:
        self.by_address: dict[Peer, DirectManager] = {}
        self._settings, self._selection, self._sources = settings, selection, sources
        self._catalogs, self._configured = catalogs, configured
        self._seen: list[object] = [None] * len(catalogs)

    async def update(self) -> list[DirectManager]:
        readings = [catalog.reading for catalog in self._catalogs]
        if not all(map(operator.is_, readings, self._seen)):
            self._seen = list(readings)
            listings = [listing for each in readings if each for listing in each.value]
            newest_last = sorted(self._allowed(listings), key=lambda each: each.report_time)
            wanted = self._within_cap({Peer(each.address, each.port): each for each in newest_last})
            for dropped in self._replace(wanted, is_whole=all(readings)):
                dropped.close()
                await dropped.source.close()
        return list(self.by_address.values())

    def _within_cap(self, records: dict[Peer, Manager]) -> dict[Peer, Manager]:
        """Shared out by user. Those that report go first, then those that are queried already."""
        ranked = sorted(
            records, key=lambda each: (not records[each].reporting, each not in self.by_address)
        )
        cap = self._settings.max_queried
        kept = share_out(ranked, cap, lambda each: records[each].user)
        return {address: records[address] for address in kept}

    def _replace(self, wanted: dict[Peer, Manager], *, is_whole: bool) -> list[DirectManager]:
        dropped = []
        for address, queried in list(self.by_address.items()):
            record = wanted.get(address)
            if _is_another_run(record, queried) if record else is_whole:
                dropped.append(self.by_address.pop(address))
                del self._sources.by_name[queried.source.name]
        for address, record in wanted.items():
            if address not in self.by_address and len(self.by_address) < self._settings.max_queried:
                self.by_address[address] = DirectManager(
                    ManagerSettings(address=address, tls=bool(record.tls)),
                    self._sources,
                    self._settings,
                    listed=record,
                )
        return dropped

    def _allowed(self, listings: list[Listing]) -> Iterator[Manager]:
        addresses = {str(each.settings.address).lower() for each in self._configured}
        runs = {each.last.key for each in self._configured if each.last}
        # Until a configured manager has answered, any record with its port may be its own.
        unsure = {each.settings.address.port for each in self._configured if not each.last}
        for manager in (manager for listing in listings for manager in listing.managers):
            if (
                manager.port >= LOWEST_PORT
                and manager.port not in unsure
                and any(network.holds(manager.address) for network in self._settings.allow)
                and self._selection.has_manager(manager)
                and manager.key not in runs
                and addresses.isdisjoint(manager.endpoints)
            ):
                yield manager


def _is_another_run(record: Manager, queried: DirectManager) -> bool:
    known = queried.listed
    return not known or known.key != record.key or bool(record.tls) != queried.settings.tls
