"""One log file, read as it grows."""

import os
import time
from typing import BinaryIO

from msgspec.structs import replace

from exporter.workqueue.logs.files import (
    first_time,
    has_beginning,
    head,
    open_plain,
    parser_for,
    pieces_of,
)
from exporter.workqueue.logs.model import RunLog, Workflow
from exporter.workqueue.logs.tail import Tail, text_start
from exporter.workqueue.logs.values import Parser
from exporter.workqueue.logs.writer import Writer, user_name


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
        self.is_behind = self.has_gap = False
        self._records: list[RunLog | Workflow] = []
        self._tail = Tail()
        self._parser: Parser | None = None
        self._is_changed = False
        self._user = ""
        self._writers: dict[float, Writer] = {}  # by the run's start
        self._gone: dict[float, float] = {}  # when a writer was found to have gone, likewise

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
        # Asked before reading, so that the last lines of a process that has gone are not missed.
        for start_time, writer in self._writers.items():
            if writer.was_seen and not writer.is_alive():
                self._gone.setdefault(start_time, time.time())
        skipped = self.needed = self.needed_at = 0
        for place, piece in enumerate(self._unread_pieces()):
            with open_plain(piece) as file:
                if place or not self._tail.has_begun:
                    self._tail = Tail(text_start(file))
                skipped += self._read(file, until, room, max_categories)
            if self.is_behind:
                return skipped
        if self._parser and self._is_changed:
            self._is_changed, records = False, self._parser.records()
            self._user = self._user or user_name(os.stat(self.path).st_uid)
            self._records = [replace(each, user=self._user, path=self.path) for each in records]
        self.runs = [self._run_now(each) for each in self._records if isinstance(each, RunLog)]
        self.workflows = [
            self._workflow_now(each) for each in self._records if isinstance(each, Workflow)
        ]
        return skipped

    def _unread_pieces(self) -> list[str]:
        """From the piece in which the last reading stopped."""
        if self._parser and self._is_in(self.path):
            return [self.path]
        pieces = pieces_of(self.path)
        for place, piece in enumerate(pieces):
            if self._is_in(piece):
                return pieces[place:]
        if not self._parser:
            return pieces
        # What was read has gone: its copy is compressed or elsewhere, or there is none.
        last_time = max(map(last_time_of, self._parser.records()), default=0)
        with open_plain(self.path) as file:
            first, start = first_time(file), text_start(file)
            if first is None and not head(file).strip():
                return []  # the next line will tell whether the same run goes on
            if has_beginning(file) or not first or first < last_time:
                self._start_again()
                return pieces
        if start != self._tail.offset:
            self._parser.lose_track()
            self.has_gap = True
        self._tail = Tail()
        return [self.path]

    def _is_in(self, piece: str) -> bool:
        with open_plain(piece) as file:
            return self._tail.fits(file)

    def _read(self, file: BinaryIO, until: float, room: int, max_categories: int) -> int:
        status = os.fstat(file.fileno())
        self.modified, self.changed = status.st_mtime, status.st_ctime
        self.is_behind = False
        parser = self._parser = self._parser or parser_for(file)
        if not parser:
            return 0
        parser.max_categories = max_categories
        skipped = parser.skipped + self._tail.overlong
        for text in self._tail.blocks(file, status.st_size):
            parser.feed(text)
            self._is_changed, self.size = True, parser.size
            is_late = time.monotonic() > until and self._tail.offset < status.st_size
            if is_late or self.size > room:
                self.is_behind = True
                break
        return parser.skipped + self._tail.overlong - skipped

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
        writer = self._writer(run.start_time, run.pid)
        end_time = run.end_time or self._gone.get(run.start_time)
        return replace(
            run,
            ports=writer.ports,
            version=writer.version,
            end_time=end_time,
            is_alive=writer.was_seen and not end_time,
        )

    def _workflow_now(self, workflow: Workflow) -> Workflow:
        if workflow.outcome:
            return workflow
        if workflow.start_time in self._gone:
            return replace(workflow, reporting=False)
        writer = self._writer(workflow.start_time, None)
        return replace(workflow, is_alive=writer.was_seen, pid=writer.pid)
