"""A real SMTP server and a real webhook receiver, on loopback."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.support.service import free_port


class Inbox:
    """Takes mail, or gives each the answer in `refusal`."""

    def __init__(self):
        self.port, self.messages, self.refusal = free_port(), [], ""
        self.url = f"smtp://127.0.0.1:{self.port}"

    async def handle_DATA(self, server, session, envelope):
        if self.refusal:
            return self.refusal
        message = message_from_bytes(envelope.content, policy=policy.default)
        message.recipients = envelope.rcpt_tos
        self.messages.append(message)
        return "250 OK"

    @property
    def subjects(self):
        return [each["Subject"].strip().removeprefix("[Shunter] ") for each in self.messages]


@contextmanager
def smtp_server():
    inbox = Inbox()
    controller = Controller(inbox, hostname="127.0.0.1", port=inbox.port, ready_timeout=60)
    controller.start()
    try:
        yield inbox
    finally:
        controller.stop()


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Notes each request, and answers it with `status` as soon as `answers` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.requests, self.status, self.answers = [], 204, threading.Event()
        self.answers.set()

    @property
    def types(self):
        return [each.json["type"] for each in self.requests]

    def handle_error(self, request, client_address):
        """A sender that was killed has hung up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(Received(self.path, dict(self.headers), body))
        self.server.answers.wait()
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", "7")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook_receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.answers.set()
            receiver.shutdown()
