"""A server on loopback that gives scripted responses, for what the real one does only rarely."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit


class Response(NamedTuple):
    status: int
    body: object
    """Bytes are sent as plain text, and anything else as JSON."""
    headers: dict[str, str] = {}


class StandIn(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts, self.requested = {}, []

    def script(self, path, *responses):
        """Give these in turn, and then the last one again. A bare body has the status 200."""
        self.scripts[f"/api/v1/{path}"] = [
            each if isinstance(each, Response) else Response(200, each) for each in responses
        ]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requested.append(self.path)
        no_route = [Response(404, {"detail": "There is no such route."})]
        script = self.server.scripts.get(urlsplit(self.path).path, no_route)
        status, body, headers = script.pop(0) if len(script) > 1 else script[0]
        is_text = isinstance(body, bytes)
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if is_text else json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
