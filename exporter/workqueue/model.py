"""Records of managers, workers and factories. Times are epoch seconds; unknown text is empty."""

from typing import Literal

from msgspec import Struct

from exporter.settings.values import Address
from exporter.workqueue.logs.model import RunLog, RunningTask, Workflow

# By CCTools' field name, in seconds and bytes. A figure that is unknown or wrong has no entry.
Numbers = dict[str, float]
Run = tuple[int, str, float | None]
State = Literal["answering", "busy", "gone", "unreachable", "refusing"]

SILENCE_SECONDS = 300


class Category(Struct, frozen=True, gc=False):
    name: str
    numbers: Numbers


class Worker(Struct, frozen=True, gc=False):
    """One connection to a manager or, once summed, all those of one host."""

    host: str
    numbers: Numbers
    connection: str = ""


class Manager(Struct, frozen=True, gc=False, eq=False):
    engine: str
    port: int
    report_time: float
    numbers: Numbers
    name: str = ""  # the `manager` label
    host: str = ""  # as the catalog or the settings name it
    known_as: frozenset[str] = frozenset()  # its host by every source, once they are merged
    address: str = ""  # the IP address that the catalog heard it from, or that answered us
    project: str = ""
    user: str = ""
    version: str = ""
    start_time: float | None = None
    exact_start_time: float | None = None  # to the microsecond; lean records have none
    reporting: bool = True
    tls: bool | None = None
    preferred_connection: str = ""
    parent: str | None = None  # set for a foreman; empty if its manager's address is unknown
    slurm_job_id: str = ""
    working_dir: str = ""  # private: only ever matched against, never published
    categories: tuple[Category, ...] = ()
    omitted_categories: int = 0  # those that the cap kept from being read
    worker_hosts: tuple[Worker, ...] = ()
    oldest_tasks: dict[str, RunningTask] = {}  # by category, if its tasks were listed
    log: RunLog | None = None

    @property
    def run(self) -> Run:
        return self.port, self.user, self.start_time

    @property
    def endpoints(self) -> list[str]:
        """Its `host:port` by name and by address, in lower case."""
        return [str(Address(each.lower(), self.port)) for each in (self.host, self.address) if each]


class Factory(Struct, frozen=True, gc=False, eq=False):
    engine: str
    key: str  # its host, and the negative number that it reports as a port
    name: str
    project: str  # a regular expression
    user: str
    version: str
    served_projects: tuple[str, ...]
    report_time: float
    numbers: Numbers
    reporting: bool = True


class Listing(Struct, frozen=True, eq=False):
    """What one catalog reply or saved file holds."""

    managers: list[Manager]
    factories: list[Factory]
    makeflow_users: frozenset[str]
    omitted: int = 0  # records that a catalog's reply had no room for
    cut_users: frozenset[str] = frozenset()  # their owners
    workflows: list[Workflow] = []


class Contact(Struct, frozen=True, gc=False):
    """How a manager that we query stands. `last` is its last answer, however old."""

    name: str
    address: Address
    state: State
    last: Manager | None
    is_served: bool  # whether `last` is still a reading of its source
    is_elsewhere: bool = False  # it is served at /probe, and was not asked for this scrape


class Roster(Struct, frozen=True, eq=False):
    """All that the sources show, each manager and factory once, before any filter."""

    managers: list[Manager]
    factories: list[Factory]
    makeflow_users: frozenset[str]
    contacts: list[Contact]
    listings_up: bool
    omitted: int = 0
    cut_users: frozenset[str] = frozenset()
    workflows: list[Workflow] = []
