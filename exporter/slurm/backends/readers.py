"""How a cluster's own records are read, whether by commands or by slurmrestd."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from exporter.core.files import read_text
from exporter.core.source import Read, Reading
from exporter.slurm import cluster_model as model
from exporter.slurm.backends.commands import Commands
from exporter.slurm.parse import limits, listings, nodes, sdiag, sshare

T = TypeVar("T")
Raw = TypeVar("Raw")


class Reader(NamedTuple, Generic[T]):
    source_name: str
    read: Read[T]


class Readers(NamedTuple):
    """None for what cannot be read in this way."""

    nodes: Reader[list[model.Node]] | None = None
    partitions: Reader[list[model.Partition]] | None = None
    statistics: Reader[model.Statistics] | None = None
    shares: Reader[list[model.Share]] | None = None
    limits: Reader[list[model.Limit]] | None = None
    licenses: Reader[list[model.License]] | None = None
    reservations: Reader[list[model.Reservation]] | None = None
    slow_at_once: int = 4  # how many of the last four may be read in one scrape


def reader(
    source_name: str, fetch: Callable[[], Awaitable[Raw]], parse: Callable[[Raw], Reading[T]]
) -> Reader[T]:
    """Parses in a thread, so that a large reply holds up no other source."""

    async def read() -> Reading[T]:
        return await asyncio.to_thread(parse, await fetch())

    return Reader(source_name, read)


def by_commands(commands: Commands) -> Readers:
    def run(name: str, parse: Callable[[str], Reading[T]], *command: str) -> Reader[T] | None:
        if not commands.has(command[0]):
            return None
        return reader(name, lambda: commands.text(*command), parse)

    show = ("scontrol", "--all", "--local", "--details", "show")
    every_share = ("--all", "--noheader", "--parsable2", f"--format={sshare.FORMAT}")
    return Readers(
        nodes=run("scontrol-node", _distinct_nodes, *show, "node"),
        partitions=run("scontrol-partition", listings.partitions, *show, "partition"),
        statistics=run("sdiag", sdiag.parse, "sdiag"),
        shares=run("sshare", sshare.parse, "sshare", *every_share),
        limits=run("scontrol-assoc-mgr", limits.parse, *show, "assoc_mgr", "flags=assoc,qos"),
        licenses=run("scontrol-license", listings.licenses, *show, "licenses"),
        reservations=run("scontrol-reservation", listings.reservations, *show, "reservation"),
        # Jobs, configuration, nodes, partitions and sdiag take 8 of a scrape's 10 requests.
        slow_at_once=2,
    )


def recorded(folder: Path) -> Readers:
    """What the commands once printed, for the demo."""

    def saved(name: str, parse: Callable[[str], Reading[T]]) -> Reader[T]:
        path = folder / f"{name}.txt"
        return reader(f"file:{path}", lambda: asyncio.to_thread(read_text, path), parse)

    return Readers(
        nodes=saved("nodes", _distinct_nodes),
        partitions=saved("partitions", listings.partitions),
        statistics=saved("sdiag", sdiag.parse),
        shares=saved("sshare", sshare.parse),
        limits=saved("limits", limits.parse),
        licenses=saved("licenses", listings.licenses),
        reservations=saved("reservations", listings.reservations),
    )


def _distinct_nodes(text: str) -> Reading[list[model.Node]]:
    """A name that comes twice was imitated by a node's comment, so neither record is trusted."""
    reading = nodes.parse(text)
    by_name: dict[str, model.Node | None] = {}
    for node in reading.value:
        by_name[node.name] = None if node.name in by_name else node
    distinct = list(filter(None, by_name.values()))
    return Reading(distinct, reading.skipped + len(reading.value) - len(distinct))
