"""A real Alertmanager on loopback, and a webhook that keeps what it is sent."""

import contextlib
import json
import tempfile
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.lab import programs
from tests.lab.processes import Process, free_port, wait_for


def command(program):
    """Debian's Alertmanager and amtool read templates from /usr/share, so they get the tree's."""
    tree = programs.monitoring()
    script = f'mount --bind {tree.path}/usr/share /usr/share && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "-", *tree.command(program)]


class Webhook(contextlib.AbstractContextManager):
    """`received` has each notification, as Alertmanager sent it."""

    def __init__(self):
        self.received = received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def alerts(self, **labels):
        """The (receiver, alert) of each firing alert that was sent and has these labels."""
        return [
            (notification["receiver"], alert)
            for notification in list(self.received)
            for alert in notification["alerts"]
            if alert["status"] == "firing" and labels.items() <= alert["labels"].items()
        ]

    def wait_alert(self, timeout=60, **labels):
        return wait_for(lambda: self.alerts(**labels), timeout)[0]

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Alertmanager(Process):
    """`config` is the content of alertmanager.yml. It joins no peers."""

    def __init__(self, config):
        self._folder = tempfile.TemporaryDirectory()
        self.address = f"127.0.0.1:{free_port()}"
        path = Path(self._folder.name, "alertmanager.yml")
        path.write_text(json.dumps(config))
        super().__init__(
            [
                *command("prometheus-alertmanager"),
                f"--config.file={path}",
                f"--storage.path={self._folder.name}/data",
                f"--web.listen-address={self.address}",
                "--cluster.listen-address=",
            ]
        )
        wait_for(lambda: not self.running or self.api("status"))
        assert self.running, self.log

    def api(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        url, headers = f"http://{self.address}/api/v2/{path}", {"Content-Type": "application/json"}
        with urllib.request.urlopen(
            urllib.request.Request(url, data, headers), timeout=30
        ) as reply:
            return json.loads(reply.read() or "null")

    def stop(self):
        super().stop()
        self._folder.cleanup()
