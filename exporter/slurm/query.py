"""How a collector's file says where its records come from."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from exporter.core.scrape import Input
from exporter.core.source import Reading
from exporter.slurm.config import SlurmConfig

T = TypeVar("T")

SHOW = ("scontrol", "--all", "--local", "--details", "show")


class Command(NamedTuple, Generic[T]):
    source_name: str
    arguments: Sequence[str]
    parse: Callable[[str], Reading[T]]
    max_bytes: int | None = None  # where it is below that of all commands


class RestPath(NamedTuple, Generic[T]):
    path: str
    parse: Callable[[bytearray], Reading[T]]
    options: str = ""  # such as "?flags=ALL"


class Query(Input[T]):
    """Records of the cluster. Each backend that can give them makes a source of this.

    `recording` names the command's output in the demo. A query that `is_slow` is read at most
    every --slurm.slow-interval, and only where `exists` holds. `hidden_by` is the word of
    PrivateData that makes Slurm silently leave out some records. With --slurm.user, only queries
    that are `needed_for_jobs` are read. `requests` is what one reading asks of slurmctld.
    """

    def __init__(
        self,
        command: Command[T],
        rest: RestPath[T] | None = None,
        *,
        recording: str = "",
        is_slow: bool = False,
        exists: Callable[[SlurmConfig], bool] = lambda _: True,
        hidden_by: str = "",
        needed_for_jobs: bool = False,
        requests: int = 1,
    ) -> None:
        super().__init__()
        self.command, self.rest, self.recording = command, rest, recording
        self.is_slow, self.exists, self.hidden_by = is_slow, exists, hidden_by
        self.needed_for_jobs, self.requests = needed_for_jobs, requests
