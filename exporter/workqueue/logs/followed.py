"""One log file, read as it grows."""

import os
import time
from typing import BinaryIO

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.workqueue.logs.files import Parser, open_plain, parser_for
from exporter.workqueue.logs.model import RunLog, Workflow
from exporter.workqueue.logs.tail import Tail
from exporter.workqueue.logs.writer import Writer, port_and_version, user_name


class FollowedFile:
    """`runs` and `workflows` are what the file held at the last `update`, the oldest first."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.modified = 0.0
        self._start_again()

    def _start_again(self) -> None:
        self.runs: list[RunLog] = []
        self.workflows: list[Workflow] = []
        self._runs: list[RunLog] = []
        self._tail = Tail()
        self._parser: Parser | None = None
        self._refusal = self._user = ""
        self._writers: dict[float, Writer] = {}  # by the run's start
        self._gone: dict[float, float] = {}  # when that was noticed, likewise
        self._port_and_version: tuple[int | None, str] = (None, "")

    def update(self) -> int:
        """Reads what is new, and returns how many lines it skipped. OSError or SourceError."""
        # Asked before reading, so that the last lines of a process that has gone are not missed.
        alive = {start: writer.is_alive() for start, writer in self._writers.items()}
        with open_plain(self.path) as file:
            status = os.fstat(file.fileno())
            self.modified = status.st_mtime
            if not self._tail.fits(file):
                self._start_again()
            if self._refusal:
                raise SourceError(self._refusal)
            skipped = self._read(file, status)
        self.runs = [self._with_process(run, alive.get(run.start_time)) for run in self._runs]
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
            records = [replace(each, user=self._user, path=self.path) for each in parser.records()]
            self._runs = [each for each in records if isinstance(each, RunLog)]
            self.workflows = [each for each in records if isinstance(each, Workflow)]
        return parser.skipped + self._tail.overlong - skipped

    def _with_process(self, run: RunLog, is_alive: bool | None) -> RunLog:
        if (pid := run.pid) is None:
            return run
        if run.engine == "taskvine":
            if self._port_and_version[0] is None:
                self._port_and_version = port_and_version(self.path, pid)
            run = replace(run, port=self._port_and_version[0], version=self._port_and_version[1])
        if run.end_time is not None:
            self._writers.pop(run.start_time, None)
            return run
        if is_alive is None:
            writer = self._writers[run.start_time] = Writer(pid, self.path)
            is_alive = writer.was_seen
        if is_alive or not self._writers[run.start_time].was_seen:
            return replace(run, is_alive=is_alive)
        return replace(run, end_time=self._gone.setdefault(run.start_time, time.time()))
