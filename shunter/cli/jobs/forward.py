"""`shunter forward`."""

import errno
import select
import socket
import threading
import time
from typing import Annotated

import typer

from shunter.channels.ports import Tunnel
from shunter.cli import terminal
from shunter.cli.jobs import options, sessions, wording
from shunter.cli.jobs.outages import OutageReporter
from shunter.client import Client
from shunter.client.shapes import is_final
from shunter.errors import ShunterError

LOOPBACK = "127.0.0.1"
POLL_S = 0.2


def forward(
    job: options.JobId,
    port: Annotated[int, typer.Argument(min=1, max=65_535, help="The port on the job's node.")],
    local_port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="If not the same. 0 picks a free one.")
    ] = None,
    node: options.NodeOfJob = "",
) -> None:
    """Reach a port in a running job of yours, such as Jupyter's, until the job ends or Ctrl-C."""
    client, job_id, outages = Client(), options.job_id(job), OutageReporter()
    with options.errors_named_by_option():
        channel = sessions.open_channel(client, job_id, "port", port=port, node=node)
    with _listen(port, local_port) as listener:
        here = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        print(f"Port {port} of job {job_id} is at {here}. Ctrl-C stops this.", flush=True)
        _serve(listener, channel, port)
        while True:
            time.sleep(1)
            with outages.tolerate():
                if is_final(now := client.job(job_id)):
                    terminal.note(f"Job {job_id} {wording.status_phrase(now)}.")
                    return
                if now["state"] == "running" and not now["cancel_requested"]:
                    again = sessions.open_channel(client, job_id, "port", port=port, node=node)
                    _serve(listener, again, port)


def _listen(port: int, chosen: int | None) -> socket.socket:
    """Listen on the chosen port, or else on the job's own number, or any if that is taken."""
    try:
        return socket.create_server((LOOPBACK, port if chosen is None else chosen))
    except OSError as error:
        if chosen is None and error.errno in (errno.EADDRINUSE, errno.EACCES):
            return socket.create_server((LOOPBACK, 0))
        raise ShunterError(f"Cannot listen on port {chosen}: {error.strerror}.") from None


def _serve(listener: socket.socket, channel: socket.socket, port: int) -> None:
    """Pass connections into the channel for as long as that lasts."""

    def tell(why: str) -> None:
        terminal.warn(f"Cannot connect to port {port} on the job's node: {why}.")

    tunnel = Tunnel(channel)
    serving = threading.Thread(target=tunnel.run, kwargs={"on_refusal": tell}, daemon=True)
    serving.start()
    with channel:
        while serving.is_alive():
            if select.select([listener], [], [], POLL_S)[0]:
                tunnel.add(listener.accept()[0])
