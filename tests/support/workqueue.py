"""Recorded replies, records to alter, and servers for faults that real programs cannot show."""

import contextlib
import json
import socketserver
import threading
import time
from pathlib import Path

from exporter.core.encoding import Encoder
from exporter.workqueue.collectors.workqueue import build
from exporter.workqueue.parse.replies import EVERYTHING, parse_saved
from exporter.workqueue.roster import Merger
from exporter.workqueue.settings import Selection, WorkQueueSettings
from tests.lab.exporter import Exposition

DATA = Path(__file__).parents[1] / "data" / "workqueue"
REFERENCE = DATA.parent / "reference" / "manager-record.txt"
MIB = 1 << 20
HEADERS = "HTTP/1.1 200 OK\nContent-type: text/plain\n\n"

_FULL = json.loads((DATA / "7.16.4-wq-queue_status.json").read_text())[0]


def sample(name):
    return (DATA / name).read_text()


def record(**changes):
    """A real manager's full record, as a catalog would list it now. None removes a field."""
    listed = {"name": "host1", "address": "192.0.2.1", "lastheardfrom": int(time.time())}
    return {name: value for name, value in (listed | _FULL | changes).items() if value is not None}


def listing(*records):
    lines = [each if isinstance(each, str) else json.dumps(each) for each in records]
    return "[\n" + ",\n".join(lines) + "\n]\n"


def listings(text, selection=EVERYTHING):
    return parse_saved(text, 1_800_000_000, selection).value


def exposition(*parts):
    return Exposition(Encoder().encode(parts).content.decode())


def series(text, **settings):
    """What a saved file with this text gives."""
    settings = WorkQueueSettings(**settings)
    selection = Selection(settings.project, settings.user, settings.max_categories)
    roster = Merger().merge([listings(text, selection)], [])
    return exposition(build(roster, settings, selection))


def figures(got):
    """The series that come straight from records."""
    ours = (name for name in got.series if name.startswith("workqueue_") and "_cause_" not in name)
    return {name: got.series[name] for name in ours}


class Server(socketserver.ThreadingTCPServer):
    """Answers each connection's first line with `reply`. None hangs until the client leaves."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, reply, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.reply, self.requests = reply, []
        self.port = self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            request = self.rfile.readline().decode(errors="replace").strip()
            self.server.requests.append(request)
            while request.startswith("GET") and self.rfile.readline().strip():
                pass
            reply = self.server.reply
            reply = reply(request) if callable(reply) else reply
            if reply is None:
                self.rfile.read()
            else:
                self.wfile.write(reply.encode())
