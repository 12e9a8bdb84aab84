"""Settings of the `workqueue` section, and what their filters let through."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta

from exporter.core.errors import SettingsError
from exporter.core.settings import Address, Duration, Pattern, Section
from exporter.workqueue.model import STALL_SECONDS, Factory, Manager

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
    enabled: Annotated[bool, Meta(description="Read Work Queue, TaskVine and Makeflow.")] = True
    catalog: Annotated[
        tuple[Catalog, ...],
        Meta(
            description="Read this catalog server, given as HOST:PORT. Default: CATALOG_HOST and "
            "CATALOG_PORT, unless saved files are read."
        ),
    ] = ()
    file: Annotated[
        tuple[Path, ...],
        Meta(
            description="Read a file or folder with saved JSON replies, or with a catalog's table "
            "of one manager."
        ),
    ] = ()
    log: Annotated[
        tuple[Path, ...],
        Meta(
            description="Follow a transactions, performance or Makeflow log. Give a file, a "
            "folder such as vine-run-info or runinfo, or a glob. New runs are found without a "
            "restart."
        ),
    ] = ()
    nearby_logs: Annotated[
        bool,
        Meta(
            description="Also follow the logs in the current folder, and in two levels of folders "
            "below it. `status --me` turns this on."
        ),
    ] = False
    log_retention: Annotated[
        Duration, Meta(description="How long a finished run from a log keeps its series.")
    ] = Duration(3600)
    manager: Annotated[
        tuple[Peer, ...], Meta(description="A manager to query directly, as HOST:PORT.")
    ] = ()
    probe_manager: Annotated[
        tuple[Peer, ...],
        Meta(
            description="A manager to query directly, which is served at /probe?manager= and "
            "listed at /sd, and not at /metrics."
        ),
    ] = ()
    tls: Annotated[
        bool,
        Meta(
            description="Use TLS for the managers of --workqueue.manager and "
            "--workqueue.probe-manager."
        ),
    ] = False
    ca_file: Annotated[
        Path | None,
        Meta(
            description="The certificate of the authority that signed the managers' certificates. "
            "Without it, they are not checked."
        ),
    ] = None
    password_file: Annotated[
        Path | None,
        Meta(
            description="A file with the managers' password. The whole file is the password, as "
            "in CCTools."
        ),
    ] = None
    targets: tuple[ManagerSettings, ...] = ()
    allow: Annotated[
        tuple[Network, ...],
        Meta(
            description="Also query directly each manager of the catalog that is in this network, "
            "such as 10.0.0.0/8."
        ),
    ] = ()
    project: Annotated[
        Pattern | None,
        Meta(
            description="Show only the managers whose whole project name matches this regular "
            "expression."
        ),
    ] = None
    user: Annotated[
        Pattern | None,
        Meta(
            description="Show only the managers, factories and worker jobs whose owner matches "
            "this regular expression."
        ),
    ] = None
    worker_job_name: Annotated[
        tuple[Pattern, ...],
        Meta(
            description="Slurm jobs whose name matches this regular expression also count as "
            "workers. Its first group, if it has one, is their project, as in 'pilot-(.*)'."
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
        int, Meta(description="The most managers that have series, and the most factories.", ge=0)
    ] = 10000
    max_categories: Annotated[
        int, Meta(description="The most categories of one manager that have series.", ge=0)
    ] = 100
    max_worker_hosts: Annotated[
        int,
        Meta(
            description="The most worker hosts of one manager that have series. With 0, managers "
            "are not asked for their workers.",
            ge=0,
        ),
    ] = 100
    max_series: Annotated[
        int,
        Meta(
            description="The most series of all managers and factories together. Users get equal "
            "shares.",
            ge=0,
        ),
    ] = 100_000
    max_listed_tasks: Annotated[
        int,
        Meta(
            description="A manager that is queried directly is asked how long its tasks have run, "
            "if it has at most this many unfinished ones. With 0, it is never asked.",
            ge=0,
        ),
    ] = 1000
    straggler_after: Annotated[
        Duration,
        Meta(
            description="The shortest time after which a task can count as a straggler, or a "
            "workflow as stuck."
        ),
    ] = Duration(900)
    stall_after: Annotated[
        Duration,
        Meta(description="A run has a problem if tasks wait this long while nothing moves."),
    ] = Duration(STALL_SECONDS)
    max_queried: Annotated[
        int,
        Meta(description="The most managers that are queried because of --workqueue.allow.", ge=0),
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


@dataclass(frozen=True)
class Selection:
    project: Pattern | None = None
    user: Pattern | None = None
    max_categories: int | None = None

    def has_user(self, user: str) -> bool:
        return not self.user or bool(self.user.fullmatch(user))

    def has_manager(self, manager: Manager) -> bool:
        return self.has_run(manager.user, manager.project)

    def has_run(self, user: str, project: str) -> bool:
        return self.has_user(user) and self._has_project(project)

    def has_factory(self, factory: Factory) -> bool:
        projects = (factory.project, *factory.served_projects)
        return self.has_user(factory.user) and any(map(self._has_project, projects))

    def _has_project(self, project: str) -> bool:
        return not self.project or bool(self.project.fullmatch(project))
