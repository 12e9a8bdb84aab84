"""Recordings, and a stand-in for slurmrestd that serves them, or faults."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from exporter.core.encoding import Encoder
from exporter.slurm.system import DEMO
from tests.lab.exporter import Exposition

DATA = Path(__file__).parents[1] / "data" / "cluster"
MEBIBYTE = 1 << 20


def text(name):
    return (DEMO / "cluster" / f"{name}.txt").read_text()


def reply(name, version="v0.0.45"):
    return gzip.decompress((DATA / f"rest-{version}-{name}.json.gz").read_bytes())


def exposed(*samples):
    return Exposition(Encoder().encode(samples).content.decode())


def flat(exposition, *prefixes):
    """Each value by its name and labels."""
    return {
        (name, *sorted(labels.items())): value
        for name, series in exposition.series.items()
        if name.startswith(prefixes)
        for labels, value in series
    }


def recorded_routes(version="v0.0.45", private_data=()):
    meta = json.loads(reply("diag", version))["meta"]
    routes = {f"{name}/": reply(name, version) for name in ("jobs", "nodes", "diag")}
    small = {f"{name}/": {name: []} for name in ("partitions", "licenses", "reservations")}
    small["ping/"] = {"pings": [{"responding": True}], "meta": meta}
    if version == "v0.0.45":
        conf = {"PrivateData": private_data, "SlurmUser": "slurm", "MinJobAge": 300}
        small["conf"] = {"slurm_conf": conf, "meta": meta}
    routes |= {path: json.dumps(body).encode() for path, body in small.items()}
    return {f"/slurm/{version}/{path}": body for path, body in routes.items()}


class Replay(contextlib.AbstractContextManager):
    """`routes` gives each path a body, or a function that writes the whole response."""

    def __init__(self, routes):
        self.routes, self.asked = routes, []
        replay = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                replay.asked.append(self.path)
                answer = replay.routes.get(self.path.partition("?")[0])
                with contextlib.suppress(ConnectionError):
                    if callable(answer):
                        answer(self.wfile)
                    else:
                        self.wfile.write(head(200 if answer else 404) + (answer or b""))

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.flag = f"--slurm.rest-url={self.url}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def head(status, *headers):
    return "".join(f"{line}\r\n" for line in (f"HTTP/1.0 {status} -", *headers, "")).encode()
