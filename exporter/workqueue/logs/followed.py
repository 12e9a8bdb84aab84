"""One log file, read as it grows."""

import os
import time
from typing import BinaryIO

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.workqueue.logs.files import Parser, open_plain, parser_for
from exporter.workqueue.logs.model import RunLog, Workflow
from exporter.workqueue.logs.tail import Tail
from exporter.workqueue.logs.writer import Writer, user_name


class FollowedFile:
    """`runs` and `workflows` are what the file held at the last `update`, the oldest first."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.modified = 0.0
        self._start_again()

    def _start_again(self) -> None:
        self.runs: list[RunLog] = []
        self.workflows: list[Workflow] = []
        self._records: list[RunLog | Workflow] = []
        self._tail = Tail()
        self._parser: Parser | None = None
        self._refusal = self._user = ""
        self._writers: dict[float, Writer] = {}  # by the run's start
        self._gone: dict[float, float] = {}  # when a writer was found to have gone, likewise

    def update(self) -> int:
        """Reads what is new, and returns how many lines it skipped. OSError or SourceError."""
        # Asked before reading, so that the last lines of a process that has gone are not missed.
        for start_time, writer in self._writers.items():
            if writer.was_seen and not writer.is_alive():
                self._gone.setdefault(start_time, time.time())
        with open_plain(self.path) as file:
            status = os.fstat(file.fileno())
            self.modified = status.st_mtime
            if not self._tail.fits(file):
                self._start_again()
            if self._refusal:
                raise SourceError(self._refusal)
            skipped = self._read(file, status)
        self.runs = [self._run_now(each) for each in self._records if isinstance(each, RunLog)]
        self.workflows = [
            self._workflow_now(each) for each in self._records if isinstance(each, Workflow)
        ]
        return skipped

    def _read(self, file: BinaryIO, status: os.stat_result) -> int:
        parser = self._parser = self._parser or parser_for(file)
        if not parser:
            return 0
        skipped, is_changed = parser.skipped + self._tail.overlong, False
        try:
            for text in self._tail.blocks(file, status.st_size):
                parser.feed(text)
                is_changed = True
        except SourceError as error:
            self._parser, self._refusal = None, str(error)
            raise
        if is_changed:
            self._user = self._user or user_name(status.st_uid)
            self._records = [
                replace(each, user=self._user, path=self.path) for each in parser.records()
            ]
        return parser.skipped + self._tail.overlong - skipped

    def _writer(self, start_time: float, pid: int | None) -> Writer:
        known = self._writers.get(start_time)
        # The kernel's table of sockets can miss one while others open and close.
        if not known or (pid and not known.ports and known.is_alive()):
            self._writers[start_time] = Writer(self.path, pid)
        return self._writers[start_time]

    def _run_now(self, run: RunLog) -> RunLog:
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
