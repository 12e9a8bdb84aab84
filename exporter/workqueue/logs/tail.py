"""Reads a growing file, each whole line once."""

import bisect
import os
from collections.abc import Iterator
from typing import BinaryIO

BLOCK_BYTES = 1 << 18  # small enough for the processor's cache; also the limit of a line
_MARK_BYTES = 512


def text_start(file: BinaryIO) -> int:
    """TaskVine writes on at its old place in a truncated file, which then begins with NUL bytes."""

    def is_text(offset: int) -> bool:
        return os.pread(file.fileno(), 1, offset) != b"\0"

    if is_text(0) or is_text(1):
        return 0
    return bisect.bisect_left(range(os.fstat(file.fileno()).st_size), True, key=is_text)


class Tail:
    """A position in a file. `overlong` counts the lines that were passed over for their length."""

    def __init__(self, offset: int = 0) -> None:
        self.overlong = 0
        self.offset = offset
        self._mark = b""  # what stands before the offset; it holds times, so no other log has it
        self._is_in_long_line = False

    @property
    def has_begun(self) -> bool:
        return bool(self._mark)

    def fits(self, file: BinaryIO) -> bool:
        """Whether this is the file that was read. Not if it was truncated and has grown back."""
        found = os.pread(file.fileno(), len(self._mark), self.offset - len(self._mark))
        return self.has_begun and found == self._mark

    def blocks(self, file: BinaryIO, size: int) -> Iterator[str]:
        """Whole lines, up to about `size`. A last line without its end waits for the next call."""
        while self.offset < size:
            data = os.pread(file.fileno(), BLOCK_BYTES, self.offset)
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
            if not end and len(data) < BLOCK_BYTES:
                return
            if not end:
                self.overlong += not self._is_in_long_line
                self._is_in_long_line = True
                self._pass(data)
                continue
            self._pass(data := data[:end])
            text = data.decode("utf-8-sig", "replace")
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            if self._is_in_long_line:
                text, self._is_in_long_line = text.partition("\n")[2], False
            yield text

    def _pass(self, data: bytes) -> None:
        self.offset += len(data)
        self._mark = (self._mark + data[-_MARK_BYTES:])[-_MARK_BYTES:]
