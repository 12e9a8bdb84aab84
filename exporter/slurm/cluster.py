"""The collectors that describe the cluster rather than its jobs."""

from collections.abc import Awaitable, Callable

from exporter.refresh import Sources
from exporter.scrape import Collector, Scrape
from exporter.slurm.gpus import NodeTypes
from exporter.slurm.model import Site
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.sources.commands import Commands
from exporter.slurm.sources.feeds import Backend


class Cluster:
    def __init__(
        self,
        settings: SlurmSettings,
        sources: Sources,
        backend: Backend | None,
        commands: Commands | None,
        read_site: Callable[[Scrape], Awaitable[Site | None]],
        names_allowed: Callable[[Scrape], Awaitable[bool]],
    ) -> None:
        self.collectors: list[Collector] = []

    async def gpu_types(self, scrape: Scrape) -> NodeTypes | None:
        """The same object for as long as the reading of the nodes is."""
        return None

    async def close(self) -> None:
        """Closes the backend's connections."""
