"""An HTTP proxy on loopback, between a client and the real service, that a test can make fail."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Relay(ThreadingHTTPServer):
    """Forwards requests while `fault` is None.

    `fault` may be a status or an `httpx.Response` to answer with, "hang", or "lose" to drop the
    answer to the next POST. `failed` lists the paths of the requests that met a fault.
    """

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = httpx.Client(base_url=target, trust_env=False)
        self.fault, self.failed, self.closing = None, [], threading.Event()
        self.on_response = lambda response: None
        """Called with each of the service's responses before it is passed on."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = relay.fault
        if isinstance(fault, int):
            fault = httpx.Response(fault, headers={"Location": f"{relay.url}/elsewhere/"})
        if fault == "hang":
            relay.failed.append(self.path)
            relay.closing.wait()
        elif isinstance(fault, httpx.Response):
            relay.failed.append(self.path)
            self.answer(fault)
        else:
            headers = dict(self.headers)
            response = relay.target.request(self.command, self.path, headers=headers, content=body)
            if fault == "lose" and self.command == "POST":
                relay.fault = None
                relay.failed.append(self.path)
            else:
                relay.on_response(response)
                self.answer(response)

    do_POST = do_GET

    def answer(self, response):
        with suppress(ConnectionError):  # The client may have timed out.
            self.send_response(response.status_code)
            for name, value in response.headers.items():
                if name == "location" or name.startswith(("shunter-", "x-influxdb-")):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.content)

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
