"""A proxy on loopback, between a client and the real service, that a test can make fail."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Relay(ThreadingHTTPServer):
    """`fault` is None, a status to answer with, "hang", or "lose" for the next POST's answer."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = httpx.Client(base_url=target, trust_env=False)
        self.fault, self.failed, self.closing = None, [], threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (fault := relay.fault) == "hang":
            relay.closing.wait()
        elif isinstance(fault, int):
            relay.failed.append(self.path)
            self.answer(fault, {"Location": f"{relay.url}/elsewhere/"}, b"")
        else:
            headers = dict(self.headers)
            got = relay.target.request(self.command, self.path, headers=headers, content=body)
            if fault == "lose" and self.command == "POST":
                relay.fault = None
                relay.failed.append(self.path)
            else:
                self.answer(got.status_code, got.headers, got.content)

    do_POST = do_GET

    def answer(self, status, headers, content):
        self.send_response(status)
        for name in {"location", "shunter-output-size"} & {name.lower() for name in headers}:
            self.send_header(name, httpx.Headers(headers)[name])
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def relay_to(target):
    with Relay(target) as relay, relay.target:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield relay
        finally:
            relay.closing.set()
            relay.shutdown()
