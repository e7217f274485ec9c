"""The client's side of an interactive job: it submits the job, waits, and stays connected to it."""

import os
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from shunter.channels import websocket
from shunter.channels.link import Link
from shunter.cli.jobs import following, wording
from shunter.cli.jobs.outages import OutageReporter
from shunter.client import Client
from shunter.client.shapes import Job, JobFields, Pool, is_final
from shunter.common.node_protocol import ChannelTarget
from shunter.errors import Refused, ShunterError, Unreachable
from shunter.steps.control import HANDLED, Control, Remote, terminal_size
from shunter.steps.printing import Printer
from shunter.steps.wire import Order, TaskOrder, Wire

RECONNECT_S, MAX_RECONNECT_S = 60, 7 * 86_400
ENDING_TIMEOUT_S = 5
STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class Session:
    def __init__(self, client: Client, say: Callable[[str], None], reconnect_s: int) -> None:
        self.client, self.say, self.reconnect_s = client, say, reconnect_s
        self.check: Callable[[Job], None] = lambda job: None
        """Gets the new job, and raises if it should not be waited for."""

    def run(
        self, pool: Pool, fields: JobFields, command: Sequence[str], *, has_terminal: bool
    ) -> int:
        """Run the command in a new job as if it ran here, and return its exit status."""
        if not pool.get("controls_processes"):
            raise ShunterError(f"{pool['name']}, a {pool['executor']} pool, offers no terminals.")
        script = ["exec", "shunter", "session", f"--timeout={self.reconnect_s}", "--", *command]
        ours = JobFields(pool=pool["name"], command=shlex.join(script), launch="once", retries=0)
        if "mail-type" not in (fields.get("sbatch") or {}):
            ours["mail_type"] = "NONE"  # Its user is watching.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        job = self.client.submit(**fields | ours)
        try:
            for warning in job.get("warnings", []):
                self.say(f"warning: {warning}")
            self.check(job)
            self._wait_for_start(job)
            return self._relay(job["id"], has_terminal=has_terminal)
        except BaseException:
            with suppress(ShunterError):
                self.client.cancel(job["id"])
            raise

    def _wait_for_start(self, job: Job) -> None:
        outages, delay_s, told = OutageReporter(), 0.05, ""
        while job["state"] == "queued":
            with outages.tolerate():
                if (reason := job["reason"]) and reason["message"] != told:
                    self.say(f"Job {job['id']} waits: {wording.reason_and_remedy(job)}")
                    if not told:
                        self._tell_forecast(job["id"])
                    told = reason["message"]
                time.sleep(delay_s := min(delay_s * 1.2, following.MAX_POLL_INTERVAL_S))
                job = self.client.job(job["id"])
        if told and job["state"] == "running":
            self.say(f"Job {job['id']} has started on {wording.nodes(job)}.")

    def _tell_forecast(self, job_id: int) -> None:
        if (why := self.client.why(job_id, patience_s=1))["expected_start"]:
            self.say(wording.forecast_sentence(why))

    def _relay(self, job_id: int, *, has_terminal: bool) -> int:
        ours, theirs = socket.socketpair()
        control = _control_over(ours, [], has_terminal=has_terminal)
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)  # For the thread too: they are passed on.
        linking = threading.Thread(target=self._keep, args=[job_id, Link(theirs)], daemon=True)
        linking.start()
        status = control.run()
        if control.lost:
            raise _broken_off(self.client, job_id)
        linking.join(ENDING_TIMEOUT_S)
        if ending := _stopped_by_shunter(self.client, job_id, status, ENDING_TIMEOUT_S):
            self.say(f"Job {job_id} {wording.status_phrase(ending)}.")
        return status

    def _keep(self, job_id: int, link: Link) -> None:
        """Carry the link over one channel after another, for as long as the job would wait."""
        is_over, problem = False, ""
        try:
            while not is_over and time.monotonic() < link.heard_at + self.reconnect_s:
                try:
                    is_over = link.carry(open_channel(self.client, job_id, "session"))
                    problem = ""
                except Unreachable as error:
                    if not problem:  # The terminal may be raw, and need the carriage returns.
                        os.write(2, f"\r\n[{(problem := str(error))} Trying again.]\r\n".encode())
                except Refused:
                    if is_final(job := self.client.job(job_id)) or job["state"] == "queued":
                        return
                time.sleep(0 if is_over else 1)
        except ShunterError:
            pass  # The command reports how the job stands.
        finally:
            link.close()


def attach(
    client: Client, job_id: int, command: Sequence[str], node: str = "", *, has_terminal: bool
) -> int:
    """Run a command in a running job as if it ran here, and return its exit status."""
    signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)  # For the channel's threads too.
    channel = open_channel(client, job_id, "terminal", node=node)
    status = (control := _control_over(channel, command, has_terminal=has_terminal)).run()
    if control.lost:
        raise _broken_off(client, job_id)
    if ending := _stopped_by_shunter(client, job_id, status, timeout_s=1):
        raise ShunterError(f"Job {job_id} {wording.status_phrase(ending)}.")
    return status


def open_channel(
    client: Client, job_id: int, to: ChannelTarget, *, port: int | None = None, node: str = ""
) -> socket.socket:
    return websocket.open_socket(client.url, client.open_channel(job_id, to, port=port, node=node))


def _control_over(channel: socket.socket, command: Sequence[str], *, has_terminal: bool) -> Control:
    """Return the control of one task at the far end of the channel, with this process's streams."""
    terminal = {name: os.environ[name] for name in ("TERM", "COLORTERM") if name in os.environ}
    order = Order(tasks=[TaskOrder(rank=0, env=terminal, takes_input=True)], command=list(command))
    if has_terminal:
        order["terminal"] = terminal_size()
    stdout, stderr = Printer(lambda _: 1, by_lines=False), Printer(lambda _: 2, by_lines=False)
    return Control([Remote("its node", Wire(channel), order)], stdout, stderr)


def _broken_off(client: Client, job_id: int) -> ShunterError:
    """Return the error for a channel that has ended before its command did."""
    with suppress(TimeoutError, ShunterError):
        return ShunterError(f"Job {job_id} {wording.status_phrase(client.wait(job_id, 2))}.")
    return ShunterError(f"The connection to job {job_id} was lost.")


def _stopped_by_shunter(client: Client, job_id: int, status: int, timeout_s: float) -> Job | None:
    """Return the job if its command did not end by itself. A signal shows that it may not have."""
    with suppress(TimeoutError, ShunterError):
        if status > 128 and (job := client.wait(job_id, timeout_s)).get("cause") != "exited":
            return job
    return None
