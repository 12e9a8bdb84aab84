"""Follows all the logs that one path or glob leads to."""

import heapq
import logging
import math
import os
import time

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.workqueue.logs.files import find, open_plain, parser_for
from exporter.workqueue.logs.followed import FollowedFile
from exporter.workqueue.logs.model import Logs, RunLog, Workflow
from exporter.workqueue.logs.pairs import with_performance
from exporter.workqueue.model import SILENCE_SECONDS

log = logging.getLogger(__name__)

UNFINISHED_SECONDS = 86400  # a manager that waits for workers or long tasks writes nothing
MAX_FILES = 5000
NO_RUN = "has no log of a run that is active, or that ended within --workqueue.log-retention"

_SEARCH_PAUSE_FACTOR = 20
_QUICK_SEARCH_SECONDS = 0.25


class Follower:
    """`read` blocks, so call it in a thread, one call at a time. No message of it holds a path.

    A finished run is left out `retention` seconds after its last line. For a file that `pattern`
    names outright, that time starts at the first reading at the earliest.
    """

    def __init__(
        self, pattern: str, retention: float = math.inf, name: str = "--workqueue.log"
    ) -> None:
        self._pattern, self._retention, self._name = pattern, retention, name
        self._files: dict[str, FollowedFile] = {}
        self._others: dict[str, tuple[int, int]] = {}  # files that are no logs, as last seen
        self._shown: set[str] = set()  # folders, whose logs stay however long they are silent
        self._named_since: float | None = None
        self._next_search = 0.0
        self._logs: Logs | None = None

    def read(self) -> Reading[Logs]:
        """The same `Logs` for as long as nothing is new."""
        now = time.time()
        try:
            skipped = self._search(now) + self._update()
        except OSError as error:
            raise SourceError(f"{self._name} cannot be read: {error.strerror}") from None
        except SourceError as error:
            raise SourceError(f"{self._name} {error}") from None
        files = self._files.values()
        runs = with_performance([run for file in files for run in file.runs])
        workflows = [each for file in files for each in file.workflows]
        logs = Logs([], [each for each in workflows if self._has_workflow(each, now)], [])
        for run in runs:
            (logs.runs if self._has_run(run, now) else logs.expired).append(_judged(run, now))
        if self._logs is None and not (logs.runs or logs.workflows):
            log.warning("%s %s", self._name, NO_RUN)
        self._shown = {os.path.dirname(run.path) for run in logs.runs}
        self._shown.update(os.path.dirname(each.path) for each in logs.workflows)
        if self._logs is None or logs != self._logs:
            self._logs = logs
        return Reading(self._logs, skipped)

    def _search(self, now: float) -> int:
        """Looks for new logs, less often where that is slow. Returns how many it passed over."""
        started = time.monotonic()
        if started < self._next_search:
            return 0
        found = find(self._pattern)
        is_named = os.path.isfile(self._pattern)
        self._named_since = (self._named_since or now) if is_named else None
        oldest = -math.inf if is_named else now - max(self._retention, UNFINISHED_SECONDS)
        recent = {
            path: status
            for path, status in found.items()
            if status.st_mtime > oldest
            or (path in self._files and os.path.dirname(path) in self._shown)
        }
        others, self._others = self._others, {}
        paths, unreadable = [], 0
        for path, status in recent.items():
            state = (status.st_size, status.st_ctime_ns)
            try:
                if is_named or path in self._files or (others.get(path) != state and _is_log(path)):
                    paths.append(path)
                    continue
            except OSError:
                unreadable += 1
            self._others[path] = state
        kept = heapq.nlargest(MAX_FILES, paths, lambda path: recent[path].st_mtime)
        self._files = {path: self._files.get(path) or FollowedFile(path) for path in sorted(kept)}
        if (duration := time.monotonic() - started) > _QUICK_SEARCH_SECONDS:
            self._next_search = started + _SEARCH_PAUSE_FACTOR * duration
        return unreadable + len(paths) - len(kept)

    def _update(self) -> int:
        """One bad file among many counts as a skipped record, and costs the others nothing."""
        skipped = 0
        for file in self._files.values():
            try:
                skipped += file.update()
            except (OSError, SourceError):
                if self._named_since:
                    raise
                file.runs, file.workflows = [], []
                skipped += 1
        return skipped

    def _has_run(self, run: RunLog, now: float) -> bool:
        is_last = run.start_time >= self._files[run.path].runs[-1].start_time
        is_over = run.end_time is not None or run.numbers.get("tasks_unfinished") == 0
        last_time = run.end_time or run.last_time
        return run.is_alive or self._is_recent(run.path if is_last else "", last_time, is_over, now)

    def _has_workflow(self, workflow: Workflow, now: float) -> bool:
        is_recent = self._is_recent(
            workflow.path, workflow.report_time, not workflow.reporting, now
        )
        return workflow.is_alive or is_recent

    def _is_recent(self, path: str, last_time: float, is_over: bool, now: float) -> bool:
        if path:  # the file's time, so that a fresh copy of an old log is shown
            last_time = max(last_time, self._files[path].modified, self._named_since or 0)
        limit = self._retention if is_over else max(self._retention, UNFINISHED_SECONDS)
        return now - last_time < limit


def _is_log(path: str) -> bool:
    with open_plain(path) as file:
        try:
            return parser_for(file) is not None
        except SourceError:
            return False


def _judged(run: RunLog, now: float) -> RunLog:
    """Silence means something only where lines are due: TaskVine logs each worker's keepalive."""
    numbers = run.numbers
    has_keepalives = run.engine == "taskvine" and run.tasks and numbers.get("workers_connected")
    is_silent = now - run.last_time > SILENCE_SECONDS and not run.is_alive
    is_gone = is_silent and (has_keepalives or not numbers.get("tasks_unfinished"))
    reporting = run.end_time is None and not is_gone
    return replace(run, reporting=reporting, read_time=now if reporting else None)
