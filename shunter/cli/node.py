"""`shunter worker`: runs this machine as a node of a pool."""

import logging
import os
import re
import signal
import socket
import sys
from pathlib import Path

from shunter.common import home
from shunter.common.broker import certificate_fault
from shunter.errors import ShunterError
from shunter.node.hardware import Machine
from shunter.node.retention import Retention
from shunter.node.server import ServerClient
from shunter.node.settings import NodeSettings
from shunter.node.worker import Worker

log = logging.getLogger(__name__)


def host_name() -> str:
    return socket.gethostname().partition(".")[0] or "localhost"


def node_folder(pool: str, name: str) -> Path:
    for text in (pool, name):
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", text, re.ASCII):
            raise ShunterError(f"{text!r} is not a name: use letters, digits, '.', '_' and '-'.")
    return home.private_folder(home.private_folder(home.location()) / "nodes" / pool / name)


def usable_broker(given: str | None) -> str | Path | None:
    """Return the broker to listen to, or None to poll, which keeps the node's jobs reported."""
    if not given:
        return None
    if fault := certificate_fault(given):
        log.error("%s Until then, this worker polls.", fault)
        return None
    return Path(given) if given.startswith("/") else given


def run(*, url: str, pool: str, name: str | None, broker: str | None, machine: Machine) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("shunter").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())

    name, retention = name or host_name(), Retention.from_environment()
    settings = NodeSettings.from_environment()
    folder = node_folder(pool, name)
    join_token = os.environ.get("SHUNTER_JOIN_TOKEN") or os.environ.get("SHUNTER_TOKEN")
    with home.locked(folder, "worker"):
        server = ServerClient(url, folder)
        worker = Worker(server, machine, usable_broker(broker), retention, settings)
        try:
            worker.run(pool=pool, name=name, join_token=join_token)
        except SystemExit:
            worker.report_shutdown()
