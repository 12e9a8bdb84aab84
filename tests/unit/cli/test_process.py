"""How each command ends when its output fails or a signal arrives."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.lab.processes import Process, held_port, wait_for

ENDLESS_ENCODING = """
import sys, time
from exporter.cli import main
from exporter.core.encoding import Encoder

def encode(*_):
    print("encoding", file=sys.stderr, flush=True)
    time.sleep(600)

Encoder.encode = encode
main()
"""


def started(command, env=None):
    variables = [f"{name}={value}" for name, value in exporter.environment(env).items()]
    return Process(["env", "-i", *variables, *command])


def run_into(output, *arguments):
    command = [*exporter.COMMAND, *arguments]
    options = {"env": exporter.environment(), "input": "secret", "text": True, "timeout": 60}
    done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, **options)
    return done.returncode, done.stderr


@pytest.mark.parametrize("command", ["once --demo", "--help"])
def test_a_full_disk_gives_one_line(command):
    with open("/dev/full", "w") as full:
        status, message = run_into(full, *command.split())
    assert message == "hpc-exporter: cannot write to standard output: No space left on device\n"
    assert status == 2


@pytest.mark.parametrize("command", ["once", "check"])
def test_a_closed_pipe_ends_the_command_as_it_ends_others(command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        assert run_into(pipe, command, "--demo") == (128 + signal.SIGPIPE, "")


def test_the_server_keeps_serving_after_sighup():
    with Exporter("--demo") as serving:
        serving.signal(signal.SIGHUP)
        wait_for(lambda: "SIGHUP" in serving.log or not serving.running, interval=0.02)
        assert serving.get("/-/healthy")[0] == 200


@pytest.mark.parametrize(
    ("command", "number"), [("once", signal.SIGHUP), ("check", signal.SIGTERM)]
)
def test_a_signal_leaves_no_slurm_command_behind(slurm, command, number):
    slurm.hang("squeue")
    with started([*exporter.COMMAND, command], slurm.env) as running:
        call = wait_for(lambda: slurm.calls("squeue"), interval=0.02)[0]
        running.signal(number)
        assert running.wait() == 128 + number
        assert "Traceback" not in running.log
        assert not os.path.exists(f"/proc/{call.pid}")


def test_sigterm_ends_the_server_while_a_thread_is_busy():
    port = held_port()
    arguments = ["--demo", f"--web.listen-address=127.0.0.1:{port}"]
    command = [sys.executable, "-c", ENDLESS_ENCODING, *arguments]
    with started(command) as serving:
        wait_for(lambda: " serves " in serving.log or not serving.running, interval=0.02)
        assert serving.running, serving.log
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")
            wait_for(lambda: "encoding" in serving.log, interval=0.02)
            serving.signal(signal.SIGTERM)
            assert serving.wait(20) == 0
        assert "Traceback" not in serving.log
