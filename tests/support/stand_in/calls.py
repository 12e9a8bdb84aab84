"""Scripts with the names of Slurm's commands, which a thread of the test answers."""

import contextlib
import itertools
import select
import socketserver
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

# bash starts in a tenth of Python's time, and every account can run it.
_SCRIPT = r"""#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/PORT || exit
for name in $(compgen -e); do variables+=("$name=${!name}"); done
printf '%s\0' $$ $EUID $# "${0##*/}" "$@" "${variables[@]}" "" >&3
IFS= read -rd '' status <&3 && IFS= read -rd '' errors <&3 || exit
printf %s "$errors" >&2
[ "$status" = 0 ] && exec /bin/cat <&3
/bin/cat <&3
exit "$status"
"""


class Reply(NamedTuple):
    """`stdout` is text, bytes, or pieces of either, which need not end."""

    stdout: str | bytes | Iterable = ""
    stderr: str = ""
    status: int = 0


@dataclass
class Call:
    """One run of a command. `time` is by the stand-in's clock, and `uid` is the real one."""

    program: str
    arguments: list[str]
    env: dict[str, str]
    pid: int
    uid: int
    time: int = 0
    running: bool = True
    sent_bytes: int = 0
    connection: object = field(default=None, repr=False)

    @property
    def words(self):
        """The arguments that are not options."""
        return [each for each in self.arguments if not each.startswith("-")]

    def has(self, *options):
        return any(each.partition("=")[0] in options for each in self.arguments)

    def option(self, *names):
        """The value in `--name=value`, `name=value` or `-n value`, or None."""
        for each, following in itertools.pairwise([*self.arguments, None]):
            name, equals, value = each.partition("=")
            if name in names:
                return value if equals else following
        return None

    def matches(self, pattern):
        """Whether it is the pattern's program, and each further word begins an argument."""
        program, *words = pattern.split()
        return program == self.program and all(
            any(each.startswith(word) for each in self.arguments) for word in words
        )

    def caller_left(self, timeout):
        return bool(select.select([self.connection], [], [], timeout)[0])


class Server(socketserver.ThreadingTCPServer):
    """Writes the scripts into `folder`, and sends each call the Reply of `answer(call)`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, folder, programs, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        for program in programs:
            (folder / program).write_text(_SCRIPT.replace("PORT", str(self.server_address[1])))
            (folder / program).chmod(0o755)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            call = self._read_call()
            try:
                stdout, stderr, status = self.server.answer(call)
                self.wfile.write(f"{status}\0{stderr}\0".encode())
                for piece in [stdout] if isinstance(stdout, str | bytes) else stdout:
                    data = piece.encode() if isinstance(piece, str) else piece
                    call.sent_bytes += self.wfile.write(data)
            finally:
                call.running = False

    def _read_call(self):
        pid, uid, count = (int(self._read_word()) for _ in range(3))
        program, *arguments = (self._read_word() for _ in range(count + 1))
        env = dict(each.split("=", 1) for each in iter(self._read_word, ""))
        return Call(program, arguments, env, pid, uid, connection=self.connection)

    def _read_word(self):
        word = bytearray()
        while (byte := self.rfile.read(1)) != b"\0":
            if not byte:
                raise ConnectionResetError
            word += byte
        return word.decode(errors="surrogateescape")
