"""Runs sstat for the exporter, so that only this file runs as SlurmUser.

systemd hands over a listening Unix socket. A request is one line with a job id (`123`) or a step id
(`123.batch`). The reply is JSON: sstat's `status`, `stdout` and `stderr`, or an `error`.
"""

import argparse
import collections
import contextlib
import json
import os
import pwd
import re
import socket
import struct
import subprocess
import threading
import time

COLUMNS = "JobID,NTasks,AveCPUFreq,MaxRSS,MaxVMSize,TRESUsageInTot,TRESUsageOutTot"
STEP_NAME = "[0-9]{1,9}|batch|extern|interactive"
REQUEST = re.compile(rf"([1-9][0-9]{{0,9}})(\.({STEP_NAME}))?\n")
EVERY_JOB = 0xFFFFFFFE  # what this id means to Slurm
TIMEOUT = 20


def command(*ids: str) -> list[str]:
    """For one job id, or for step ids."""
    options = ["--parsable2", "--noheader", "--noconvert", f"--format={COLUMNS}"]
    steps = [] if "." in ids[0] else ["--allsteps"]
    return ["sstat", *options, *steps, f"--jobs={','.join(ids)}"]


def answer(connection: socket.socket) -> None:
    try:
        with connection.makefile("rb") as stream:
            found = REQUEST.fullmatch(stream.readline(32).decode(errors="replace"))
        if not found or int(found[1]) >= EVERY_JOB:
            return reply(connection, error="it accepts only an id such as 123 or 123.batch")
        done = subprocess.run(
            command(found[0].strip()), capture_output=True, errors="replace", timeout=TIMEOUT
        )
        reply(connection, status=done.returncode, stdout=done.stdout, stderr=done.stderr)
    except FileNotFoundError:
        reply(connection, error="sstat is not found: set PATH in hpc-exporter-sstat.service")
    except (OSError, subprocess.TimeoutExpired) as error:
        reply(connection, error=f"it could not run sstat ({type(error).__name__})")


def reply(connection: socket.socket, **fields: str | int) -> None:
    with connection, contextlib.suppress(OSError):  # the caller may have left
        connection.sendall(json.dumps(fields).encode() + b"\n")


def serve(listener: socket.socket, account: str, calls_per_minute: int) -> None:
    allowed_uid = pwd.getpwnam(account).pw_uid
    calls: collections.deque[float] = collections.deque()
    while True:
        connection, _ = listener.accept()
        connection.settimeout(TIMEOUT)
        caller = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _, uid, _ = struct.unpack("iII", caller)
        while calls and calls[0] < time.monotonic() - 60:
            calls.popleft()
        if uid != allowed_uid:
            reply(connection, error=f"it answers only the account {account} (its --account)")
        elif len(calls) >= calls_per_minute:
            reply(connection, error=f"its limit is reached (--calls-per-minute={calls_per_minute})")
        else:
            calls.append(time.monotonic())
            threading.Thread(target=answer, args=[connection], daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser("hpc-exporter-sstat", description=__doc__)
    parser.add_argument("--account", default="hpc-exporter", help="the only account that may ask")
    parser.add_argument("--calls-per-minute", type=int, default=600, help="more are refused")
    arguments = parser.parse_args()
    if os.environ.get("LISTEN_FDS") != "1":
        parser.error("systemd starts this program: systemctl start hpc-exporter-sstat.socket")
    serve(socket.socket(fileno=3), arguments.account, arguments.calls_per_minute)


if __name__ == "__main__":
    main()
