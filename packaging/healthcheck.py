"""The image's health check. It needs no password or certificate, whatever the exporter demands."""

import http.client
import os
import re
import sys
from pathlib import Path


def listen_address() -> str:
    command = Path("/proc/1/cmdline").read_text(errors="replace")
    given: list[str] = re.findall(r"\0--web\.listen-address[=\0]([^\0]+)", command)
    return given[-1] if given else os.environ["HPC_EXPORTER_WEB_LISTEN_ADDRESS"]


def is_alive(address: str) -> bool:
    connection = http.client.HTTPConnection(re.sub("^:", "127.0.0.1:", address), timeout=10)
    connection.request("GET", "/-/healthy")
    try:
        return connection.getresponse().status == 200
    except (ConnectionResetError, http.client.BadStatusLine):
        return True  # a TLS server hangs up on plain HTTP, which a stuck one could not


try:
    sys.exit(not is_alive(listen_address()))
except OSError as error:
    sys.exit(f"no answer: {error}")
