"""A reverse proxy that serves an exporter under a path prefix, and rewrites nothing else."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def prefix_proxy(prefix, port):
    """Gives the address of the exporter's `/`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(f"{prefix}/"):
                self.send_error(404)
                return
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as upstream:
                upstream.request("GET", self.path.removeprefix(prefix))
                response = upstream.getresponse()
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(response.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}/"
        finally:
            server.shutdown()
