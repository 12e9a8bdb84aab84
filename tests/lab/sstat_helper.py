"""The sstat helper, started by systemd's own socket activation as the lab's SlurmUser, root."""

import json
import subprocess
import sys

from tests.lab import programs, sandbox
from tests.lab.processes import Process, free_port, wait_for

FROM_CHECKOUT = (sys.executable, "-IB", sandbox.REPOSITORY / "exporter/sstat_helper.py")

_ASK = """
import contextlib, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
with contextlib.suppress(BrokenPipeError):
    connection.sendall(sys.stdin.buffer.read())
    connection.shutdown(socket.SHUT_WR)
print(connection.makefile().readline())
"""


class SstatHelper(Process):
    """Every account may connect to `socket`, so that only the helper's own checks refuse one."""

    def __init__(self, cluster, *arguments, command=FROM_CHECKOUT, env=None):
        tree = programs.debian("systemd", "trixie", "systemd")
        loader, option, libraries, program = tree.command("systemd-socket-activate")
        activate = [loader, option, f"{libraries}:{tree.libraries}/systemd", program]
        self.socket = cluster.folder / f"sstat{free_port()}.sock"
        self.flag = f"--slurm.sstat-socket={self.socket}"
        variables = [f"--setenv={name}={value}" for name, value in (env or cluster.env).items()]
        super().__init__([*activate, f"--listen={self.socket}", *variables, *command, *arguments])
        wait_for(lambda: "Listening on" in self.log or not self.running)
        assert self.running, self.log
        self.socket.chmod(0o666)

    def ask(self, request, user):
        """The reply to these bytes from `user<user>`, or from root for None."""
        command = [sys.executable, "-ISc", _ASK, self.socket]
        command = command if user is None else sandbox.as_user(user, *command)
        done = subprocess.run(command, input=request, capture_output=True, timeout=60, check=True)
        return json.loads(done.stdout)
