"""Follows the logs that one --workqueue.log leads to, as they grow."""

import copy
import functools
import logging
import math
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, TypeVar

from msgspec.structs import replace

from exporter.core.background import SerialThread
from exporter.core.errors import SettingsError, SourceError
from exporter.core.shares import share_out
from exporter.core.source import DEFAULT_INTERVAL, Policy, Reading, Source, Sources
from exporter.workqueue.logs.files import (
    RecoveryTasks,
    Writer,
    before_rotation,
    first_time,
    has_beginning,
    has_had_no_worker,
    head,
    is_compressed,
    lacks_next,
    open_piece,
    open_plain,
    parser_for,
    pieces_of,
    user_name,
)
from exporter.workqueue.logs.model import Logs, RunLog, Workflow
from exporter.workqueue.logs.pairs import with_performance
from exporter.workqueue.logs.parsl import with_apps
from exporter.workqueue.logs.search import FoundFile, Search
from exporter.workqueue.logs.transactions import TransactionsLog
from exporter.workqueue.logs.values import MAX_CATEGORIES, Parser, Tail, text_start
from exporter.workqueue.model import SILENCE_SECONDS, Figures
from exporter.workqueue.settings import WorkQueueSettings

_WRITE_SECONDS = 2  # a file that changed later than this after its last line is a copy
_WORKER_LOST = re.compile(r" DISCONNECTION (?!STATUS_WORKER|EXPLICIT)")


def last_time_of(record: RunLog | Workflow) -> float:
    return record.last_time if isinstance(record, RunLog) else record.report_time


class FollowedFile:
    """`runs` and `workflows` are what the log held when it was last read to its end.

    A log that rotation has cut into pieces stays one log. `needed` is the size at which it was
    put aside for lack of room, and `needed_at` its position then.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.modified = self.changed = 0.0
        self.needed = self.needed_at = 0
        self._start_again()

    def _start_again(self) -> None:
        self.runs: list[RunLog] = []
        self.workflows: list[Workflow] = []
        self.size = 0  # as in `Parser`
        self.is_behind = self.has_gap = self._is_in_pieces = False
        self._records: list[RunLog | Workflow] = []
        self._tail = Tail()
        self._parser: Parser | None = None
        self._is_changed = False
        self._emptied_at = 0  # the empty log's last change, once its compressed copy is read
        self._user = ""
        self._writers: dict[float, Writer] = {}  # by the run's start
        self._gone: dict[float, float] = {}  # when a writer was found to have gone, likewise
        self._recovery: RecoveryTasks | None = None

    @property
    def position(self) -> int:
        return self._tail.offset

    @property
    def categories(self) -> int:
        return sum(len(run.tasks.categories) for run in self.runs if run.tasks)

    def put_aside(self) -> None:
        self.needed, self.needed_at = self.size, self.position
        self._start_again()

    def update(self, until: float, room: int, max_categories: int) -> int:
        """Reads what is new, and returns how many lines it skipped. OSError or SourceError.

        It stops, with `is_behind`, at `until` (monotonic) or when its size passes `room`.
        """
        skipped = self.needed = self.needed_at = 0
        changed_at = os.stat(self.path).st_ctime_ns
        for place, piece in enumerate(self._unread_pieces()):
            self._emptied_at = 0
            try:
                with open_piece(piece) as file:
                    if place or not self._tail.has_begun:
                        self._begin_piece(text_start(file))
                    skipped += self._read(file, piece, until, room, max_categories)
            except OSError as error:
                if not is_compressed(piece) or isinstance(error, FileNotFoundError):
                    raise
                self._lose_track()
            if self.is_behind:
                return skipped
            if lacks_next(self.path, piece):
                self._note_gap()
            self._emptied_at = changed_at if is_compressed(piece) else 0
        if self._is_in_pieces and self._parser and self._parser.has_missed_lines:
            self._parser.has_missed_lines = False
            self._note_gap()
        if self._parser and self._is_changed:
            self._is_changed, records = False, self._parser.records()
            self._user = self._user or user_name(os.stat(self.path).st_uid)
            self._records = [replace(each, user=self._user, path=self.path) for each in records]
        if self._find_gone():  # it may have written its last lines since they were read
            return skipped + self.update(until, room, max_categories)
        self.runs = [self._run_now(each) for each in self._records if isinstance(each, RunLog)]
        self.workflows = [
            self._workflow_now(each) for each in self._records if isinstance(each, Workflow)
        ]
        return skipped

    def _unread_pieces(self) -> list[str]:
        """From the piece in which the last reading stopped."""
        if self._emptied_at and self._is_still_empty():
            return []  # which saves unpacking the copy again
        if self._parser and self._is_in(self.path):
            return [self.path]
        pieces = pieces_of(self.path)
        for place, piece in reversed(list(enumerate(pieces))):
            if self._is_in(piece):
                return pieces[place:]
        if not self._parser:
            return pieces
        # What was read has gone: its copy is unreadable or elsewhere, or there is none.
        last_time = max(map(last_time_of, self._parser.records()), default=0)
        with open_plain(self.path) as file:
            first, start = first_time(file), text_start(file)
            if first is None and not head(file).strip():
                return []  # the next line will tell whether the same run goes on
            if has_beginning(file) or not first or first < last_time:
                self._start_again()
                return pieces
        if start != self._tail.offset:
            self._lose_track()
        self._tail = Tail()
        return [self.path]

    def _is_still_empty(self) -> bool:
        with open_plain(self.path) as file:
            is_unchanged = os.fstat(file.fileno()).st_ctime_ns == self._emptied_at
            return is_unchanged and not head(file)

    def _begin_piece(self, start: int) -> None:
        """A piece that begins with a hole tells where the one before it ended."""
        if self._tail.has_begun:
            self._is_in_pieces = True
            if start and start != self._tail.offset:
                self._note_gap()
        self._tail = Tail(start)

    def _lose_track(self) -> None:
        self._tail = Tail()
        self._note_gap()

    def _note_gap(self) -> None:
        self._is_changed |= not self.has_gap
        self.has_gap = True
        if self._parser:
            self._parser.lose_track()

    def _is_in(self, piece: str) -> bool:
        try:
            with open_piece(piece) as file:
                return self._tail.has_begun and self._tail.fits(file)
        except OSError:
            if is_compressed(piece):
                return False
            raise

    def _read(
        self, file: BinaryIO, piece: str, until: float, room: int, max_categories: int
    ) -> int:
        status = os.fstat(file.fileno())
        self.modified, self.changed = status.st_mtime, status.st_ctime
        size: float = status.st_size
        if is_compressed(piece):  # that may have been done after another account copied it
            self.changed, size = min(self.changed, os.stat(self.path).st_ctime), math.inf
        self.is_behind = False
        if not self._parser:
            self._parser = parser_for(file)
            self.has_gap |= isinstance(self._parser, TransactionsLog) and not has_beginning(file)
        if not (parser := self._parser):
            return 0
        parser.max_categories = max_categories
        skipped, before = parser.skipped + self._tail.overlong, copy.copy(self._tail)
        for text in self._tail.blocks(file, size):
            if not self._find_recovery_tasks(parser, text, until):
                self._tail, self.is_behind = before, True
                break
            parser.feed(text)
            before = copy.copy(self._tail)
            self._is_changed, self.size = True, parser.size
            is_late = time.monotonic() > until and self._tail.offset < size
            if is_late or self.size > room:
                self.is_behind = True
                break
        return parser.skipped + self._tail.overlong - skipped

    def _find_recovery_tasks(self, parser: Parser, text: str, until: float) -> bool:
        """False if that needs more time. The debug log is long, so it waits for a lost worker."""
        if not (isinstance(parser, TransactionsLog) and self.path.endswith("/transactions")):
            return True
        if not self._recovery and " DISCONNECTION " in text and _WORKER_LOST.search(text):
            self._recovery = RecoveryTasks(self.path)
        return not self._recovery or self._recovery.add_to(parser.recovery_tasks, until)

    def _find_gone(self) -> bool:
        """Whether a run's process has gone since the last call."""
        known = len(self._gone)
        for each in self._records:
            if isinstance(each, RunLog):
                pid, is_open = each.pid, each.pid is not None and not each.end_time
                host = each.parsl.host if each.parsl else ""
            else:
                pid, is_open, host = None, not each.outcome, ""
            if is_open and each.start_time not in self._gone:
                writer = self._writer(each.start_time, pid)
                is_original = abs(self.changed - last_time_of(each)) < _WRITE_SECONDS
                if writer.has_gone(is_original=is_original, host=host):
                    # One that was never seen may have gone long ago.
                    when = time.time() if writer.was_seen else last_time_of(each)
                    self._gone[each.start_time] = when
        return len(self._gone) > known

    def _writer(self, start_time: float, pid: int | None) -> Writer:
        known = self._writers.get(start_time)
        # The kernel's table of sockets can miss one while others open and close.
        if not known or (pid and not known.ports and known.is_alive()):
            self._writers[start_time] = Writer(self.path, pid)
        return self._writers[start_time]

    def _run_now(self, run: RunLog) -> RunLog:
        run = replace(run, write_delay=abs(self.changed - run.last_time))
        if run.pid is None:
            return run
        if parsl := run.parsl:
            unserved = (
                n for name, n in parsl.in_need.items() if has_had_no_worker(self.path, name)
            )
            first = min(unserved, key=lambda need: need.since, default=None)
            run = replace(run, parsl=replace(parsl, unserved=first))
        writer = self._writer(run.start_time, run.pid)
        end_time = run.end_time or self._gone.get(run.start_time)
        return replace(
            run,
            ports=writer.ports,
            version=writer.version,
            end_time=end_time,
            has_died=bool(end_time and not run.end_time),
            is_alive=writer.was_seen and not end_time,
        )

    def _workflow_now(self, workflow: Workflow) -> Workflow:
        if workflow.outcome:
            return workflow
        if workflow.start_time in self._gone:
            return replace(workflow, reporting=False, has_died=True)
        writer = self._writer(workflow.start_time, None)
        return replace(workflow, is_alive=writer.was_seen, pid=writer.pid)


log = logging.getLogger(__name__)
Record = TypeVar("Record", RunLog, Workflow)

UNFINISHED_SECONDS = 86400  # a manager that waits for workers or long tasks writes nothing
MAX_FILES = 5000
MAX_SIZE = 5_000_000  # as in `Parser.size`
ALL_CATEGORIES = 20_000
SHARED_SECONDS = 5.0  # for one reading, if other owners wait for it
NO_RUN = "has no log of a run that is active, or that ended within --workqueue.log-retention"

_FEWEST_CATEGORIES = 20
_SEARCH_PAUSE_FACTOR = 20
_QUICK_SEARCH_SECONDS = 0.25
_MAX_NAMED = 10

_FORBIDDEN = "{} cannot be read; fix: let the exporter's account read it, or narrow --workqueue.log"
_CUT = "{} has more files than its owner's share of the search; fix: name a subfolder"
_NO_ROOM = (
    "{} is left out, because its owner's logs pass their share of the limits; fix: move old logs "
    "away, or give them their own --workqueue.log"
)
_BEHIND = "{} is not yet read to its end; fix: wait, or give a longer --refresh.timeout"
_GAP = (
    "{} was rotated, and lines may be lost; fix: keep all its pieces beside it, plain or "
    "compressed with gzip"
)
# What is left out: by sentence, the paths that it is about, each with the system's reason if any.
_Faults = defaultdict[str, dict[str, str]]


class Follower:
    """`read` blocks for about `time_limit` at most, so call it in a thread, one call at a time.

    A finished run is left out `retention` seconds after its last line. For a file that `pattern`
    names outright, that time starts at the first reading at the earliest. Only for a command,
    which has its user's own rights, do messages hold paths.
    """

    def __init__(
        self,
        pattern: str,
        retention: float = math.inf,
        name: str = "--workqueue.log",
        *,
        time_limit: float = math.inf,
        is_command: bool = False,
        is_nearby: bool = False,
    ) -> None:
        self._is_nearby = is_nearby  # as in `Search`
        self._pattern, self._retention, self._name = pattern, retention, name
        self._time_limit, self._is_command = time_limit, is_command
        self._files: dict[str, FollowedFile] = {}
        self._found: dict[str, FoundFile] = {}  # the followed files, as the last search saw them
        self._others: dict[str, FoundFile] = {}  # files that are no logs, likewise
        self._shown: set[str] = set()  # folders, whose logs stay however long they are silent
        self._originals: dict[tuple[float, int | None], int] = {}  # the owner of each run
        self._search_faults: _Faults = defaultdict(dict)
        self._left_out: set[str] = set()
        self._named_since: float | None = None
        self._next_search = self._started = 0.0
        self._logs: Logs | None = None

    def read(self) -> Reading[Logs]:
        """The same `Logs` for as long as nothing is new."""
        now, self._started = time.time(), time.monotonic()
        try:
            if self._started >= self._next_search:
                self._search(now)
            faults: _Faults = defaultdict(
                dict, {k: dict(v) for k, v in self._search_faults.items()}
            )
            skipped = self._update(faults)
        except OSError as error:
            raise SourceError(f"{self._name} cannot be read: {error.strerror}") from None
        except SourceError as error:
            raise SourceError(f"{self._name} {error}") from None
        files, known, self._originals = self._files.values(), self._originals, {}
        runs = self._without_copies([run for file in files for run in file.runs], known)
        workflows = self._without_copies([each for file in files for each in file.workflows], known)
        shown = (each for each in workflows if self._has_workflow(each, now))
        logs = Logs([], [_judged_workflow(each, now) for each in shown], [])
        for run in with_apps(with_performance(runs)):
            (logs.runs if self._has_run(run, now) else logs.expired).append(_judged(run, now))
        if self._logs is None and not (logs.runs or logs.workflows or faults):
            log.warning("%s %s", self._name, NO_RUN)
        self._shown = {os.path.dirname(run.path) for run in logs.runs}
        self._shown.update(os.path.dirname(each.path) for each in logs.workflows)
        if self._logs is None or logs != self._logs:
            self._logs = logs
        left_out = {*faults.get(_FORBIDDEN, ()), *faults.get(_NO_ROOM, ())}
        skipped += len(left_out - self._left_out)
        self._left_out = left_out
        return Reading(self._logs, skipped, bool(faults), tuple(self._sentences(faults)))

    def _sentences(self, faults: _Faults) -> Iterator[str]:
        for sentence, paths in faults.items():
            named = sorted(paths)[:_MAX_NAMED] if self._is_command else []
            for path in named:
                yield sentence.format(f"{path!r} ({paths[path]})" if paths[path] else repr(path))
            if more := len(paths) - len(named):
                what = f"each of {more:,} files or folders" if more > 1 else "a file or folder"
                hint = "not named here" if named else "'hpc-exporter check' gives names"
                yield sentence.format(f"{what} ({hint})")

    def _search(self, now: float) -> None:
        """Looks for new logs, less often where that is slow."""
        search, faults = Search(self._pattern, is_nearby=self._is_nearby), _Faults(dict)
        for folder, reason in search.unreadable.items():
            faults[_FORBIDDEN][folder] = reason
        for folder in search.cut:
            faults[_CUT][folder] = ""
        is_named = os.path.isfile(self._pattern)
        self._named_since = (self._named_since or now) if is_named else None
        oldest = -math.inf if is_named else now - max(self._retention, UNFINISHED_SECONDS)
        found = search.files
        if search.cut:  # a run that is followed stays, although the search did not get to it
            found |= {p: f for p, f in self._found.items() if p not in found and os.path.exists(p)}
        recent = {
            path: each
            for path, each in found.items()
            if each.modified > oldest or (path in self._files and self._is_shown(path))
        }
        logs = list(recent) if is_named else self._logs_among(recent, faults)
        logs.sort(key=lambda path: self._rank(path, recent[path]))
        kept = share_out(logs, MAX_FILES, lambda path: recent[path].owner)
        for path in set(logs).difference(kept):
            faults[_NO_ROOM][path] = ""
        self._found, self._search_faults = {path: recent[path] for path in kept}, faults
        self._files = {path: self._files.get(path) or FollowedFile(path) for path in sorted(kept)}
        duration = time.monotonic() - self._started
        if duration > _QUICK_SEARCH_SECONDS and _BEHIND not in faults:
            self._next_search = self._started + _SEARCH_PAUSE_FACTOR * duration

    def _is_shown(self, path: str) -> bool:
        return os.path.dirname(path) in self._shown or any(
            run.is_alive for run in self._files[path].runs
        )

    def _rank(self, path: str, found: FoundFile) -> tuple[bool, float]:
        """Logs of runs that go on come first, and then the newest."""
        file = self._files.get(path)
        is_live = file and (
            any(run.is_alive or (not run.end_time and _has_work(run)) for run in file.runs)
            or any(each.reporting for each in file.workflows)
        )
        return not is_live, -found.modified

    def _logs_among(self, recent: dict[str, FoundFile], faults: _Faults) -> list[str]:
        """Looks into each file that is new or has changed. A rotated log is there once."""
        others, self._others = self._others, {}
        rotated = {base for path in recent if (base := before_rotation(path)) and base in recent}
        logs, pieces, unknown = [], set[str](), []
        for path, found in recent.items():
            if is_compressed(path):
                continue  # it is read only as a piece of its log
            if path in rotated or (found.size and others.get(path) != found):
                unknown.append(path)
            elif path in self._files:
                logs.append(path)
            elif found.size:
                self._others[path] = found
        unknown.sort(key=lambda path: -recent[path].modified)
        for _, paths, until in self._in_turn(unknown, recent, lambda _: 1, share=0.5):
            for path in paths:
                if path not in self._files and time.monotonic() > until:
                    faults[_BEHIND][path] = ""
                    continue
                try:
                    own = pieces_of(path) if path in rotated else [path]
                    if path in self._files or any(map(_is_log, own)):
                        logs.append(path)
                        pieces.update(each for each in own if each != path)
                    else:
                        self._others[path] = recent[path]
                except FileNotFoundError:
                    continue
                except OSError as error:
                    faults[_FORBIDDEN][path] = error.strerror or ""
        return [path for path in logs if path not in pieces]

    def _in_turn(
        self,
        paths: Iterable[str],
        found: dict[str, FoundFile],
        work: Callable[[str], int],
        share: float = 1,
    ) -> Iterator[tuple[int, list[str], float]]:
        """Each owner with its paths, and the time (monotonic) at which its turn ends.

        Those with the least work go first, and leave their spare time to the others.
        """
        by_owner = defaultdict(list)
        for path in paths:
            by_owner[found[path].owner].append(path)
        seconds = self._started + self._time_limit - time.monotonic()
        if not self._is_command and len({each.owner for each in found.values()}) > 1:
            seconds = min(seconds, SHARED_SECONDS)
        end = time.monotonic() + share * seconds
        owners = sorted(by_owner, key=lambda owner: sum(map(work, by_owner[owner])))
        for place, owner in enumerate(owners):
            now = time.monotonic()
            yield owner, by_owner[owner], now + (end - now) / (len(owners) - place)

    def _update(self, faults: _Faults) -> int:
        """Reads the logs, each owner's within that owner's share of time and memory."""
        found, files, skipped = self._found, self._files, 0
        sizes: Counter[int] = Counter()
        for path, file in files.items():
            sizes[found[path].owner] += file.size
        categories = sum(file.categories for file in files.values())
        # Parsl's log goes first, because without it a failed app looks like a success.
        ranked = sorted(
            files, key=lambda p: (not p.endswith("/parsl.log"), self._rank(p, found[p]))
        )
        for owner, paths, until in self._in_turn(
            ranked, found, lambda path: found[path].size - files[path].position
        ):
            share = room = max(MAX_SIZE // len(sizes), MAX_SIZE - sizes.total() + sizes[owner])
            allowed = max(_FEWEST_CATEGORIES, ALL_CATEGORIES // len(sizes) // len(paths))
            for place, path in enumerate(paths):
                file = files[path]
                categories -= file.categories
                most = allowed if categories >= ALL_CATEGORIES else MAX_CATEGORIES
                if place and time.monotonic() > until:
                    if file.position != found[path].size:
                        faults[_BEHIND][path] = ""
                # With twice the room, so that a log is not read in vain again and again.
                elif 2 * file.needed <= room or found[path].size < file.needed_at:
                    skipped += self._read(file, until, room, min(most, MAX_CATEGORIES), faults)
                if file.size > room:
                    file.put_aside()
                if file.needed:
                    faults[_NO_ROOM][path] = ""
                room -= file.size
                categories += file.categories
            sizes[owner] = share - room
        return skipped

    def _read(
        self, file: FollowedFile, until: float, room: int, max_categories: int, faults: _Faults
    ) -> int:
        """One bad file among many costs the others nothing."""
        try:
            skipped = file.update(until, room, max_categories)
        except (OSError, SourceError) as error:
            if self._named_since:
                raise
            file.runs, file.workflows = [], []
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                faults[_FORBIDDEN][file.path] = error.strerror or ""
            return isinstance(error, SourceError)
        if file.is_behind and file.size <= room:
            faults[_BEHIND][file.path] = ""
        if file.has_gap and any(self._has_run(run, time.time()) for run in file.runs):
            faults[_GAP][file.path] = ""
        return skipped

    def _without_copies(
        self, records: list[Record], known: dict[tuple[float, int | None], int]
    ) -> list[Record]:
        """A run stays with its owner, although another account has a copy of its log.

        The original is the file that its process holds, or else the one that last changed when
        its last line was written. Nobody can set that time of a file.
        """

        def key(record: Record) -> tuple[float, int | None]:
            return record.start_time, record.pid if isinstance(record, RunLog) else None

        def original_first(record: Record) -> tuple[bool, bool, float]:
            is_known = known.get(key(record)) == self._found[record.path].owner
            delay = abs(self._files[record.path].changed - last_time_of(record))
            return not is_known, not record.is_alive, delay

        for record in sorted(records, key=original_first):
            self._originals.setdefault(key(record), self._found[record.path].owner)
        return [r for r in records if self._originals[key(r)] == self._found[r.path].owner]

    def _has_run(self, run: RunLog, now: float) -> bool:
        is_last = run.start_time >= self._files[run.path].runs[-1].start_time
        is_over = (run.end_time is not None and not run.has_died) or not _has_work(run)
        last_time = run.end_time or run.last_time
        return run.is_alive or self._is_recent(run.path if is_last else "", last_time, is_over, now)

    def _has_workflow(self, workflow: Workflow, now: float) -> bool:
        is_over = bool(workflow.outcome)
        return workflow.is_alive or self._is_recent(
            workflow.path, workflow.report_time, is_over, now
        )

    def _is_recent(self, path: str, last_time: float, is_over: bool, now: float) -> bool:
        if path:  # the file's time, so that a fresh copy of an old log is shown
            last_time = max(last_time, self._files[path].modified, self._named_since or 0)
        limit = self._retention if is_over else max(self._retention, UNFINISHED_SECONDS)
        return now - last_time < limit


def _has_work(run: RunLog) -> bool:
    return Figures.of(run.numbers).tasks_unfinished != 0


def _is_log(path: str) -> bool:
    try:
        with open_piece(path) as file:
            return parser_for(file) is not None
    except SourceError:
        return False
    except OSError:
        if is_compressed(path):
            return False
        raise


def _judged_workflow(workflow: Workflow, now: float) -> Workflow:
    is_quiet = now - workflow.report_time > SILENCE_SECONDS and not workflow.is_alive
    return replace(workflow, may_be_dead=is_quiet)


def _judged(run: RunLog, now: float) -> RunLog:
    """Silence means something only where lines are due: TaskVine logs each worker's keepalive."""
    own = Figures.of(run.numbers)
    has_keepalives = run.engine == "taskvine" and run.tasks and own.workers_connected
    is_silent = now - run.last_time > SILENCE_SECONDS and not run.is_alive
    is_gone = is_silent and (has_keepalives or not own.tasks_unfinished)
    reporting = run.end_time is None and not is_gone
    return replace(run, reporting=reporting, read_time=now if reporting else None)


# A long first reading says nothing about the next, which has only the new lines.
_POLICY = Policy(pace=lambda _: DEFAULT_INTERVAL)
_PART_OF_TIMEOUT = 0.8  # a reading that ends in time serves the logs that are read


def add_logs(sources: Sources, settings: WorkQueueSettings) -> list[Source[Logs]]:
    """Sources are numbered, because a path is private. SettingsError for a file of another kind."""
    added = []
    named = [os.path.expanduser(path) for path in dict.fromkeys(settings.log)]
    for number, pattern in enumerate([*named, *([os.curdir] if settings.nearby_logs else [])], 1):
        is_nearby = number > len(named)
        _refuse_other_kinds(pattern)
        follower = Follower(
            pattern,
            settings.log_retention,
            "the current folder" if is_nearby else f"--workqueue.log number {number}",
            time_limit=_PART_OF_TIMEOUT * sources.settings.timeout,
            is_command=sources.once,
            is_nearby=is_nearby,
        )
        read = functools.partial(SerialThread().run, follower.read)
        added.append(sources.add(f"log:{number}", read, _POLICY))
    return added


def _refuse_other_kinds(path: str) -> None:
    try:
        piece = pieces_of(path)[0]
        with open_plain(path) if piece == path else open_piece(piece) as file:
            parser_for(file)
    except SourceError as error:
        raise SettingsError(f"--workqueue.log: {path} {error}") from None
    except ValueError as error:
        raise SettingsError(f"--workqueue.log: {error}") from None
    except OSError:
        pass  # a folder, a glob, or a file that a run has yet to write
