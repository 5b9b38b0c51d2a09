"""What the mock models share: a server on loopback, and a log of request bodies.

Usage: MOCK.py LOG. The port is printed on the first line of stdout.
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_log_lock = threading.Lock()


class Model(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, so closing the connection ends a stream."""

    quota_resets_at = 0

    def use_up_quota(self, seconds: int) -> None:
        Model.quota_resets_at = int(time.time()) + seconds

    def quota(self, usual_percent: float) -> tuple[float, int]:
        """Return how much of the five-hour window is used, and when it resets."""
        now = int(time.time())
        return (100, Model.quota_resets_at) if now < Model.quota_resets_at else (usual_percent, now + 5 * 3600)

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
