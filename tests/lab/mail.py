"""An SMTP server on loopback that keeps what it is sent."""

import contextlib
import email
import email.policy
import itertools
import socketserver
import threading


class Mailbox(contextlib.AbstractContextManager):
    """`received` has the recipients and the message of each mail."""

    def __init__(self):
        self.received = received = []

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                recipients = []
                self.wfile.write(b"220 ready\r\n")
                for line in self.rfile:
                    verb = line[:4].upper()
                    if verb == b"RCPT":
                        recipients.append(line.decode().partition("<")[2].partition(">")[0])
                    elif verb == b"DATA":
                        self.wfile.write(b"354 go on\r\n")
                        lines = itertools.takewhile(b".\r\n".__ne__, self.rfile)
                        data = b"".join(each.removeprefix(b".") for each in lines)
                        message = email.message_from_bytes(data, policy=email.policy.default)
                        received.append((recipients, message))
                    self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def texts(self, recipient):
        return [
            message.get_body(["plain"]).get_content().replace("\r\n", "\n")
            for recipients, message in list(self.received)
            if recipient in recipients
        ]

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
