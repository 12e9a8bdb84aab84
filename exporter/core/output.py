"""The end of a program's output, and the line in it that tells what went wrong.

This text is private, so only commands may have it. Nothing but an `OutputReader` reads it, and
only `exporter/cli` makes one. A server has none, and so has nothing to put into a page, a series
or a log.
"""

import os
import pwd
import re
import stat
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

END_BYTES = 64 << 10
SEARCHED_LINES = 200  # launchers print a long summary after the error of their program
LAST_LINES = 5
LONGEST_LINE = 400
SECONDS = 3  # for all files together
_AT_ONCE = 8  # a file on a network takes milliseconds to open


class KnownError(NamedTuple):
    """A kind of line that tells why a program failed."""

    code: str
    pattern: str
    next_step: str = ""
    names_differ: bool = False  # another name in such a line makes it another error


# The first entry that a line matches is its kind.
KNOWN_ERRORS = (
    KnownError(
        "gpu_out_of_memory",
        r"(?:CUDA|HIP|XPU)(?: error:)? out of memory|CUDA_ERROR_OUT_OF_MEMORY|OOM when allocating"
        r"|cudaErrorMemoryAllocation|CUBLAS_STATUS_ALLOC_FAILED|RESOURCE_EXHAUSTED: Out of memory",
        "The memory of the GPU was full, and more main memory does not help. Use smaller batches, "
        "or a GPU with more memory.",
    ),
    KnownError(
        "out_of_memory",
        r"MemoryError\b|std::bad_alloc|[Cc]annot allocate (?:memory|vector)|[Oo]ut of memory"
        r"|exceeded memory limit|Exceeded job memory limit|oom[-_]kill event",
        "Give it more memory, or make the program use less.",
    ),
    KnownError(
        "missing_folder",
        r"couldn't chdir to .*going to /tmp instead",
        "It ran in /tmp, because its working folder was not there. Submit it from a folder that "
        "the nodes can see, or name one with --chdir.",
    ),
    KnownError(
        "disk_quota",
        r"[Dd]isk quota exceeded",
        "Delete files or ask for a higher quota. A quota can also limit the number of files.",
    ),
    KnownError(
        "disk_full", r"No space left on device", "Free some space, or write to another file system."
    ),
    KnownError(
        "bad_script",
        r"bad interpreter|cannot execute: required file not found|\\r': command not found",
        "Check the program that the script's first line names. If the script was saved on Windows, "
        "change its line ends with dos2unix.",
    ),
    KnownError(
        "step_too_large",
        r"Unable to create step .*(?:More processors requested|Memory required by task)",
        "Make that srun ask for no more than the job has, or ask for more in the job.",
    ),
    KnownError(
        "command_not_found",
        r"command not found|: \d+: \S+: not found$|execve\(\): .*No such file",
        "Check the name of the command, and load its module or environment in the script.",
        names_differ=True,
    ),
    KnownError(
        "missing_software",
        r"ModuleNotFoundError|No module named|there is no package called|Can't locate \S+ in @INC"
        r"|error while loading shared libraries|cannot open shared object|version `\S+' not found"
        r"|module\(s\) are unknown|Unable to locate a modulefile",
        "Load or install it in the environment that the script uses.",
        names_differ=True,
    ),
    KnownError(
        "no_gpu",
        r"no CUDA-capable device|No CUDA GPUs are available|Found no NVIDIA driver",
        "Ask for a GPU, or run the program without one.",
    ),
    KnownError(
        "permission_denied",
        r"Permission denied|Read-only file system",
        "Check who may read, write or run that file and its folders.",
    ),
    KnownError(
        "missing_file",
        r"No such file or directory",
        "Check the path, and that the machine that runs the program can see that file system.",
    ),
    KnownError(
        "illegal_instruction",
        r"Illegal instruction",
        "Build the program for this kind of CPU, or run it on the kind that it was built for.",
    ),
    KnownError(
        "crash",
        r"Segmentation fault|Bus error|Floating point exception|double free|Assertion .* failed",
    ),
    KnownError(
        "exception",
        r"^(?:\[?\w+\]?: +)?(?:\w+\.)*\w*(?:Error|Exception)(?::|$)|^Exception in thread "
        r"|^Error in |^ *what\(\): |^panic: |panicked at |^forrtl: severe|Fortran runtime error",
    ),
    KnownError(
        "error",
        r"(?i:\b(?:error|fatal)\]?:)|\b(?:ERROR|FATAL)\b|syntax error|unbound variable|\bKilled\b",
    ),
)
_PATTERNS = [(re.compile(each.pattern), each) for each in KNOWN_ERRORS]
_ANY_KNOWN = re.compile("|".join(each.pattern for each in KNOWN_ERRORS))
_EXCEPTION, _VAGUE = KNOWN_ERRORS[-2:]
_MISSING_FOLDER = next(each for each in KNOWN_ERRORS if each.code == "missing_folder")
# A launcher says that its program failed. The program's own line, above it, says why.
_ECHO = re.compile(
    r"CalledProcessError|ChildFailedError|Exited with exit code|\*\*\* .*Error \d|\(exitcode: "
    r"|BAD TERMINATION|mpi(?:run|exec) (?:detected|noticed)|MPI_ABORT|MPI_Abort"
)
# When one task fails, the launcher stops the others.
_AFTERMATH = re.compile(r": Terminated$|error: \*\*\* (?:JOB|STEP) .* CANCELLED AT")
_WARNING = re.compile(r"(?i:warning)\b|\bWARN\b|^W\d{4} |: W ")
# It follows a progress bar on the same line. After `[rank1]: `, its lines do not seem indented.
_TRACEBACK = re.compile(r"(?:^|\S)Traceback \(most recent call last\)")
_GROUP_MARGIN = re.compile(r"^ +\| ", re.MULTILINE)  # of the tracebacks in an ExceptionGroup
_FRAME = re.compile(r' File ".*", line \d')
_DIRECT_CAUSE = "was the direct cause of the following exception"
_IGNORED = "Exception ignored "  # as in a destructor, while Python ends
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a]")
_NOT_TEXT = "(bytes that are not text)"
_PATH_OR_NUMBER = re.compile(r"\S*/\S*|0x[0-9a-f]+|[0-9][0-9.,]*")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


@dataclass(frozen=True)
class Quote:
    """What the end of one output says. Its repr has none of the text, so no traceback has.

    The text is as it was written: whoever shows it must escape it, as `words.printable` does.
    """

    last_lines: tuple[str, ...] = field(default=(), repr=False)
    error_line: str = field(default="", repr=False)  # empty if no line is known as an error
    error: KnownError | None = None
    modified: float | None = None
    frame: str = field(default="", repr=False)  # where a Python exception was raised
    root_line: str = field(default="", repr=False)  # the exception that it was raised from
    went_on: bool = False  # much followed the error, so it may not be what ended the program
    unread: str = ""  # why the file was not read, such as "it does not exist"

    @property
    def line(self) -> str:
        """The one line that says the most."""
        return self.error_line or "".join(self.last_lines[-1:])

    @property
    def lines(self) -> tuple[str, ...]:
        """The error, where it came from and what follows it. Without one, the last few lines."""
        if not self.error:
            return self.last_lines
        origin = (*(self.root_line, "...") * bool(self.root_line), *filter(None, [self.frame]))
        for place, line in enumerate(self.last_lines):
            if self.error_line.startswith(line):
                return (*origin, *self.last_lines[place:])
        return (*origin, self.error_line, "...", *self.last_lines[-2:])

    @property
    def ends_with_error(self) -> bool:
        """Whether a line that is surely an error is among the last."""
        is_late = any(map(self.error_line.startswith, self.last_lines))
        return is_late and self.rank[0]

    @property
    def is_echo(self) -> bool:
        """Whether it has only a launcher's word that its program failed."""
        return bool(_ECHO.search(self.error_line))

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """Of the files of one program, that with the highest tells the most."""
        is_exact, is_own = _is_exact(self.error_line, self.error) if self.error else (False, False)
        return is_exact, is_own, bool(self.line)

    @property
    def signature(self) -> str:
        """The same for errors that differ only in their numbers, paths and values."""
        shape = _PATH_OR_NUMBER.sub("#", self.root_line or self.line)
        return shape if self.error and self.error.names_differ else _QUOTED.sub("#", shape)


class _Raised(NamedTuple):
    """The traceback of one exception."""

    frame: str
    root_line: str
    is_ignored: bool


def quote(text: str, modified: float | None = None) -> Quote:
    """The last line that names an error wins. One that only says that there was one comes next."""
    if "Exception Group Traceback" in text:
        text = _GROUP_MARGIN.sub("", text)
    written = text.rstrip().rsplit("\n", SEARCHED_LINES)[-SEARCHED_LINES:]
    # A progress bar draws itself again after a carriage return. Only its last state is shown, but
    # it may have drawn over an error.
    states = [line.rstrip().split("\r")[-SEARCHED_LINES:] for line in written]
    last_lines = tuple(_cleaned(each[-1] for each in states)[-LAST_LINES:])
    lines = _cleaned(state for each in states for state in each)
    exceptions = _exceptions(lines)
    if not (errors := list(_errors_from_last(lines, exceptions))):
        return Quote(last_lines, modified=modified)
    place, kind = max(errors, key=lambda each: _is_exact(lines[each[0]], each[1]))
    line, later = lines[place], lines[place + 1 :]
    if kind.code in ("command_not_found", "missing_file"):  # as they are from the wrong folder
        for each in lines:
            if re.search(_MISSING_FOLDER.pattern, each):
                return Quote(last_lines, each, _MISSING_FOLDER, modified)
    if line.rstrip().endswith(":") and later[:1] and later[0].startswith(" "):
        line = f"{line.rstrip()} {later[0].strip()}"  # R and others go on in the next line
    frame, root_line, _ = exceptions.get(place, ("", "", False))
    if not kind.next_step:
        kind = max(kind, _kind_of(root_line), _kind_of(line), key=lambda each: bool(each.next_step))
    return Quote(last_lines, line, kind, modified, frame, root_line, _went_on(later))


def _went_on(later: list[str]) -> bool:
    """A stack and a launcher's summary follow a fatal error too."""
    own = [line for line in later if not line.startswith(" ") and not _ANY_KNOWN.search(line)]
    return len(own) > LAST_LINES and not any(map(_ECHO.search, later))


def _cleaned(lines: Iterable[str]) -> list[str]:
    plain = (_TERMINAL_CODE.sub("", line) for line in lines)
    return [
        _NOT_TEXT if _is_binary(line) else _shortened(line.expandtabs())
        for line in plain
        if line.strip()
    ]


def _is_binary(line: str) -> bool:
    """Text in another encoding has no control characters. A message can follow binary data."""
    return "\ufffd" in line and bool(_CONTROL.search(line)) and not _ANY_KNOWN.search(line)


def _shortened(line: str) -> str:
    """An error can follow a long line that had no end, so both ends are kept."""
    half = LONGEST_LINE // 2
    return line if len(line) <= LONGEST_LINE else f"{line[:half]} ... {line[-half:]}"


def _errors_from_last(
    lines: list[str], exceptions: Mapping[int, _Raised]
) -> Iterator[tuple[int, KnownError]]:
    for place, line in reversed(list(enumerate(lines))):
        if raised := exceptions.get(place):
            if raised.is_ignored:
                continue
        elif not _ANY_KNOWN.search(line) or _WARNING.search(line) or _AFTERMATH.search(line):
            continue
        kind = _kind_of(line)
        kind = _EXCEPTION if raised and kind is _VAGUE else kind
        yield place, kind
        if _is_exact(line, kind)[0]:
            return


def _kind_of(line: str) -> KnownError:
    return next((kind for pattern, kind in _PATTERNS if pattern.search(line)), _VAGUE)


def _exceptions(lines: list[str]) -> dict[int, _Raised]:
    """By place. A Python exception can have any name: it is the first line that is not indented."""
    found, begin, root_line = {}, None, ""
    for place, line in enumerate(lines):
        if _TRACEBACK.search(line):
            begin = place
        elif begin is not None and not line.startswith(" "):
            before = lines[begin - 1] if begin else ""
            root_line = root_line if _DIRECT_CAUSE in before else ""
            frames = [each for each in lines[begin:place] if _FRAME.search(each)]
            found[place] = _Raised("".join(frames[-1:]), root_line, _IGNORED in before)
            begin, root_line = None, root_line or line
    return found


def _is_exact(line: str, kind: KnownError) -> tuple[bool, bool]:
    is_own = not _ECHO.search(line)
    return is_own and kind is not _VAGUE, is_own


class OutputFile(NamedTuple):
    path: str
    owner: str  # the name or the number of the account whose program wrote it


class OutputReader:
    """Reads with the rights of this process, and only regular files of the stated owner.

    So a user cannot make an administrator's command show another file, by a link or by a name.
    """

    def __init__(self, seconds: float = SECONDS) -> None:
        self._seconds = seconds

    def read(self, files: Iterable[OutputFile]) -> dict[OutputFile, Quote]:
        """A quote for each file, in time: a file system that hangs holds only a daemon thread."""
        late = Quote(unread=f"it was not read within {self._seconds:g} seconds")
        found = dict.fromkeys(files, late)
        waiting, deadline = iter(list(found)), time.monotonic() + self._seconds

        def work() -> None:
            while time.monotonic() < deadline and (file := next(waiting, None)):
                found[file] = _read(file)

        threads = [threading.Thread(target=work, daemon=True) for _ in list(found)[:_AT_ONCE]]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(deadline - time.monotonic())
        return dict(found)


def _read(file: OutputFile) -> Quote:
    try:
        # Opening a device can act on it, so look first. Look again, as the name may have moved.
        if refusal := _refusal(os.stat(file.path), file.owner):
            return Quote(unread=refusal)
        with open(os.open(file.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as opened:
            status = os.fstat(opened.fileno())
            if refusal := _refusal(status, file.owner):
                return Quote(unread=refusal)
            opened.seek(max(0, status.st_size - END_BYTES))
            end = opened.read(min(status.st_size, END_BYTES))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return Quote(unread="it does not exist on this machine")
    except PermissionError:
        return Quote(unread="you may not read it")
    except OSError as error:
        return Quote(unread=f'the system says "{error.strerror}"')
    return quote(end.decode("utf-8-sig", errors="replace"), status.st_mtime)


def _refusal(status: os.stat_result, owner: str) -> str:
    if not stat.S_ISREG(status.st_mode):
        return "it is not a regular file"
    try:
        is_own = owner == str(status.st_uid) or pwd.getpwnam(owner).pw_uid == status.st_uid
    except KeyError:
        is_own = False
    return "" if is_own else f"it does not belong to {owner}"
