"""Each `--workqueue.log` as a source."""

import functools
import os

from exporter.core.background import Lane
from exporter.core.errors import SettingsError, SourceError
from exporter.core.source import DEFAULT_INTERVAL, Policy, Source, Sources
from exporter.workqueue.logs.files import open_plain, parser_for, pieces_of
from exporter.workqueue.logs.follower import Follower
from exporter.workqueue.logs.model import Logs
from exporter.workqueue.settings import WorkQueueSettings

# A long first reading says nothing about the next, which has only the new lines.
_POLICY = Policy(pace=lambda _: DEFAULT_INTERVAL)
_PART_OF_TIMEOUT = 0.8  # a reading that ends in time serves the logs that are read


def add_logs(sources: Sources, settings: WorkQueueSettings) -> list[Source[Logs]]:
    """Sources are numbered, because a path is private. SettingsError for a file of another kind."""
    added = []
    for number, path in enumerate(dict.fromkeys(settings.log), 1):
        pattern = os.path.expanduser(path)
        _refuse_other_kinds(pattern)
        follower = Follower(
            pattern,
            settings.log_retention,
            f"--workqueue.log number {number}",
            patience=_PART_OF_TIMEOUT * sources.settings.timeout,
            is_command=sources.once,
        )
        read = functools.partial(Lane().run, follower.read)
        added.append(sources.add(f"log:{number}", read, _POLICY))
    return added


def _refuse_other_kinds(path: str) -> None:
    try:
        with open_plain(pieces_of(path)[0]) as file:
            parser_for(file)
    except SourceError as error:
        raise SettingsError(f"--workqueue.log: {path} {error}") from None
    except ValueError as error:
        raise SettingsError(f"--workqueue.log: {error}") from None
    except OSError:
        pass  # a folder, a glob, or a file that a run has yet to write
