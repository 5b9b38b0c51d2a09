"""What the mock models share: a server on loopback, and a log of request bodies.

Usage: MOCK.py LOG. The port is printed on the first line of stdout.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_log_lock = threading.Lock()


class Model(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, so closing the connection ends a stream."""

    def log_message(self, format, *args):
        """Keep stderr quiet."""

    def read_request(self):
        request = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
        with _log_lock, open(sys.argv[1], "a", encoding="utf-8") as log:
            log.write(json.dumps(request) + "\n")
        return request

    @classmethod
    def serve(cls):
        with ThreadingHTTPServer(("127.0.0.1", 0), cls) as server:
            print(server.server_port, flush=True)
            server.serve_forever()
