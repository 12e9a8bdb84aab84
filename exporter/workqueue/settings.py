"""Settings of the `workqueue` section."""

import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta

from exporter.core.errors import SettingsError
from exporter.settings.values import Address, Duration, Pattern, Section

CATALOG_PORT = "9097"


class Peer(Address):
    """An address that can be connected to."""

    @classmethod
    def parse(cls, text: str) -> Self:
        peer = super().parse(text)
        if not (peer.host and peer.port):
            raise ValueError(f"{text!r} is not HOST:PORT")
        return peer


class Catalog(Peer):
    """`HOST:PORT`, or a host alone."""

    @classmethod
    def parse(cls, text: str, port: str = CATALOG_PORT) -> Self:
        if text.count(":") > 1 and not text.startswith("[") and "/" not in text:
            text = f"[{text}]"
        return super().parse(text if re.search(r":[^\]]*$", text) else f"{text}:{port}")


class Network:
    """An IP address, or a range such as `10.0.0.0/8`."""

    def __init__(self, text: str) -> None:
        self._range = ipaddress.ip_network(text, strict=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(text)

    def holds(self, address: str) -> bool:
        try:
            return ipaddress.ip_address(address) in self._range
        except ValueError:
            return False


class ManagerSettings(Section, frozen=True):
    """A manager to query. With `probe` it is served at /probe and listed at /sd."""

    address: Peer
    tls: bool = False
    ca_file: Path | None = None
    password_file: Path | None = None
    foreman: bool = False
    probe: bool = False


class WorkQueueSettings(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Read Work Queue and TaskVine.")] = True
    catalog: Annotated[
        tuple[Catalog, ...],
        Meta(
            description="A catalog server, as HOST:PORT. Default: CATALOG_HOST and CATALOG_PORT, "
            "unless saved files are read."
        ),
    ] = ()
    file: Annotated[
        tuple[Path, ...],
        Meta(description="A saved reply (JSON) or a catalog's detail table: a file or a folder."),
    ] = ()
    log: Annotated[
        tuple[Path, ...],
        Meta(
            description="A transactions, performance or Makeflow log, a folder such as "
            "vine-run-info or runinfo, or a glob. New runs there are found without a restart."
        ),
    ] = ()
    log_retention: Annotated[
        Duration, Meta(description="How long the series of a finished run's logs stay.")
    ] = Duration(3600)
    manager: Annotated[
        tuple[Peer, ...], Meta(description="A manager to query directly, as HOST:PORT.")
    ] = ()
    probe_manager: Annotated[
        tuple[Peer, ...],
        Meta(description="The same, but served at /probe?manager= and listed at /sd."),
    ] = ()
    tls: Annotated[bool, Meta(description="The managers named by those two flags speak TLS.")] = (
        False
    )
    ca_file: Annotated[
        Path | None,
        Meta(description="Who signed their certificates. Without it, none is checked."),
    ] = None
    password_file: Annotated[
        Path | None, Meta(description="Their password: the whole file, as CCTools reads it.")
    ] = None
    targets: tuple[ManagerSettings, ...] = ()
    allow: Annotated[
        tuple[Network, ...],
        Meta(description="Also query the catalog's managers in this network, such as 10.0.0.0/8."),
    ] = ()
    project: Annotated[
        Pattern | None,
        Meta(description="Only managers whose whole project name matches this regular expression."),
    ] = None
    user: Annotated[
        Pattern | None,
        Meta(description="The same for the owner of managers, factories and worker jobs."),
    ] = None
    worker_job_name: Annotated[
        tuple[Pattern, ...],
        Meta(
            description="Slurm jobs whose name matches this regular expression are workers, "
            "beside the stock names. Its first group, if any, is their project."
        ),
    ] = ()
    job_directory: Annotated[
        Pattern | None,
        Meta(
            description="A regular expression for a manager's whole working directory, whose "
            "first group is the id of its Slurm job."
        ),
    ] = None
    max_managers: Annotated[
        int, Meta(description="Managers that get series; likewise factories.", ge=0)
    ] = 10000
    max_categories: Annotated[
        int, Meta(description="Categories of one manager that get series.", ge=0)
    ] = 100
    max_worker_hosts: Annotated[
        int,
        Meta(description="Worker hosts of one manager that get series; 0 asks for none.", ge=0),
    ] = 100
    max_series: Annotated[
        int,
        Meta(description="Series of all managers and factories, shared out by user.", ge=0),
    ] = 100_000
    max_listed_tasks: Annotated[
        int,
        Meta(
            description="A queried manager with at most this many unfinished tasks is asked how "
            "long they have run; 0 never asks.",
            ge=0,
        ),
    ] = 1000
    straggler_after: Annotated[
        Duration,
        Meta(description="No task is a straggler, and no workflow is stuck, sooner than this."),
    ] = Duration(900)
    max_queried: Annotated[
        int, Meta(description="Managers that --workqueue.allow may have queried.", ge=0)
    ] = 200

    def __post_init__(self) -> None:
        if self.job_directory and not re.compile(self.job_directory.text).groups:
            raise ValueError(r"workqueue.job-directory needs a group, as in .*/job_(\d+)")

    def catalogs(self, environment: Mapping[str, str]) -> list[Catalog]:
        """Those that are named, else those of CCTools' variables; never its public default."""
        hosts = environment.get("CATALOG_HOST", "").replace(",", " ").split()
        port = environment.get("CATALOG_PORT", "").strip() or CATALOG_PORT
        try:
            return list(dict.fromkeys(self.catalog or (Catalog.parse(h, port) for h in hosts)))
        except ValueError as error:
            raise SettingsError(f"CATALOG_HOST and CATALOG_PORT: {error}") from None

    def managers(self) -> list[ManagerSettings]:
        """Each address once. An entry of `targets` overrides a flag."""
        flagged = [
            ManagerSettings(
                address=address,
                tls=self.tls,
                ca_file=self.ca_file,
                password_file=self.password_file,
                probe=address in self.probe_manager,
            )
            for address in (*self.manager, *self.probe_manager)
        ]
        return list(
            {str(each.address).lower(): each for each in (*flagged, *self.targets)}.values()
        )
