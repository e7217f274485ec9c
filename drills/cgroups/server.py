"""A stand-in for the server on loopback, since a real one would take minutes under emulation."""

import base64
import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, TypeVar

from shunter.common.node_protocol import Ending, Order, Reply, Report, Spec

T = TypeVar("T")
TIMEOUT_S = 180


def until(check: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + TIMEOUT_S
    while not (answer := check()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.2)
    return answer


@dataclass
class Attempt:
    id: str
    spec: Spec | None
    stop: bool = False
    output: bytes = b""
    ending: Ending | None = None

    def first_line(self) -> str:
        until(lambda: b"\n" in self.output or self.ending)
        return self.output.decode().partition("\n")[0]

    def wait(self) -> Ending:
        return until(lambda: self.ending)

    def cancel(self) -> Ending:
        self.stop = True
        return self.wait()


class StandInServer:
    def __init__(self) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.last_report: Report | None = None
        sync = self.sync

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply = {"token": "shunter_node_trial"} if "join" in self.path else sync(body)
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_: Any) -> None:
                """Keep the console for the results."""

        http = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, daemon=True).start()

    def start(self, script: str, cpus: int = 1, **fields: Any) -> Attempt:
        """Order a confined job, which runs as the account `daemon` if the worker is root."""
        job = len(self.attempts) + 1
        spec: Any = {"job": job, "script": script, "workdir": "/tmp", "env": {}, "gpus": []}
        spec |= {"time_limit_s": None, "grace_s": 5, "output_limit": 10_000}
        spec |= {"account": "daemon", "may_use_own_account": True, "confine_to_cpus": cpus}
        attempt = self.attempts[f"a{job}"] = Attempt(f"a{job}", spec | fields)
        return attempt

    def sync(self, report: Report) -> Reply:
        for each in report["attempts"]:
            attempt = self.attempts[each["id"]]
            output = attempt.output[: each["output_offset"]] + base64.b64decode(each["output"])
            attempt.spec, attempt.output, attempt.ending = None, output, each["ending"]
        self.last_report = report
        orders = [
            Order(id=each.id, stop=each.stop, output_size=len(each.output), spec=each.spec)
            for each in list(self.attempts.values())
            if not each.ending
        ]
        return Reply(interval_s=0.5, queue="", orders=orders)
