"""An HTTP server on loopback that answers as a test tells it to."""

import json
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def serving(respond, host="127.0.0.1", protocol="HTTP/1.0"):
    """`respond(request)` gives a status, a body and optionally headers. Requests are kept."""
    faults = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = protocol

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            server.peers.add(self.client_address)
            status, reply, *headers = respond(server.requests[-1])
            reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in {"Content-Length": len(reply), **dict(*headers)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """To the box, a fault in `respond` looks like an outage, which a test may expect."""
            if not isinstance(sys.exception(), ConnectionError):
                faults.append(sys.exception())

    with Server((host, 0), Handler) as server:
        server.url, server.requests = f"http://{host}:{server.server_port}", []
        server.peers = set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
    if faults:
        raise faults[0]
