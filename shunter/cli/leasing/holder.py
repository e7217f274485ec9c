"""A lease from start to end: wait for it, run the command under it, give it back."""

import math
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TypeVar

from core.words import duration, signal_name
from shunter.cli import terminal
from shunter.cli.jobs import executors, options, origin, wording
from shunter.cli.jobs.outages import OutageReporter
from shunter.cli.leasing.parent import ParentProcess
from shunter.cli.leasing.renewal import MAX_CALL_S, Lease, clock
from shunter.cli.leasing.tree import ProcessTree
from shunter.client import Client
from shunter.client.shapes import Job, JobFields
from shunter.errors import Refused, ShunterError

T = TypeVar("T")
TIMED_OUT, LOST = 124, 125
TICK_S = 0.1
LINGER_S = 0.5
MAX_POLL_INTERVAL_S = 1.5
FIRST_RESPONSE_TIMEOUT_S = 300
RELEASE_TIMEOUT_S, PROMPT_RELEASE_TIMEOUT_S = 600, 5
KILL_TIMEOUT_S = 5


class GaveUp(ShunterError):
    def __init__(self, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.exit_status = exit_status


@dataclass
class LeaseHolder:
    client: Client
    parent: ParentProcess
    grace_s: float = 10
    max_wait_s: float = math.inf
    outages: OutageReporter = field(default_factory=OutageReporter)
    began: float = field(default_factory=clock)
    exit_promptly: bool = False
    """Set once someone is waiting for this process to exit."""

    def request_lease(self, request: JobFields, from_ci: JobFields) -> Lease:
        """Submit the lease, trying again while the server is unreachable."""
        key = os.urandom(16).hex()

        def submit() -> Job:
            with options.errors_named_by_option():
                pool = executors.choose_pool(self.client, request.get("pool"), for_lease=True)
                request["pool"] = pool["name"]
                return origin.submit(self.client, request, from_ci, key=key)

        return Lease(self.client, self._first_answer(submit), self.outages)

    def take_over(self, job_id: int) -> Lease:
        """Renew a lease that an earlier command has acquired."""
        lease = Lease(
            self.client, self._first_answer(lambda: self.client.job(job_id)), self.outages
        )
        try:
            self._first_answer(lease.renew)
        except Refused as refusal:
            raise GaveUp(str(refusal), LOST) from None
        return lease

    def give_back(self, job_id: int, status: int) -> Job:
        """Finish a lease that an earlier command has acquired, and return it as it ended."""
        try:
            return self._first_answer(lambda: self.client.finish(job_id, status))
        except Refused as refusal:
            if refusal.status == HTTPStatus.CONFLICT:
                job = self._first_answer(lambda: self.client.job(job_id))
                if executors.grants_leases(self.client.pool(job["pool"])):
                    return job
            raise

    def await_grant(self, lease: Lease) -> None:
        last_code, delay_s = "", TICK_S / 2
        while True:
            self._pause(delay_s := min(delay_s * 1.3, MAX_POLL_INTERVAL_S, lease.delay_s))
            try:
                with self.outages.tolerate():
                    lease.renew()
            except Refused as refusal:
                raise GaveUp(str(refusal), LOST) from None
            job = lease.job
            # A response may have been delayed so long that the lease is about to expire.
            if job["state"] == "running" and clock() < lease.expiry.stop_at(self.grace_s):
                self._raise_on_signal(0)
                terminal.note(f"Lease {job['id']} is granted on {wording.nodes(job)}.")
                return
            if job["reason"] and last_code != (last_code := job["reason"]["code"]):
                terminal.note(f"Lease {job['id']} waits in {job['pool']}: {wording.reason(job)}.")

    def supervise(self, lease: Lease, tree: ProcessTree) -> int:
        """Watch the command, and return the exit status once all its processes are gone."""
        lease.start_renewing()
        number, forced_status = self._watch(lease, tree)
        if not number:  # What the command left behind, such as a tee, may need a moment.
            self._wait_until_empty(tree, lease, LINGER_S)
        tree.signal(number or signal.SIGTERM)
        if not self._wait_until_empty(tree, lease, self.grace_s):
            self._kill(tree)
        return forced_status or (128 + signal.SIGKILL if tree.status is None else tree.status)

    def release_lease(self, lease: Lease, status: int) -> Job:
        """Give the lease back, trying again for as long as it could keep others waiting."""
        lease.stop_renewing()
        job_id, timeout_s = (
            lease.job["id"],
            PROMPT_RELEASE_TIMEOUT_S if self.exit_promptly else RELEASE_TIMEOUT_S,
        )
        deadline = min(lease.expiry.at, clock() + timeout_s)
        while True:
            try:
                with self.outages.tolerate():
                    return self._finish(job_id, status)
            except Refused:
                break
            if clock() >= deadline or self.parent.wait(min(MAX_POLL_INTERVAL_S, lease.delay_s)):
                break
        terminal.warn(f"Lease {job_id} could not be given back. `shunter cancel {job_id}` ends it.")
        return lease.job

    def _first_answer(self, call: Callable[[], T]) -> T:
        self.client.timeout_s = MAX_CALL_S
        while True:
            with self.outages.tolerate():
                return call()
            if clock() > self.began + FIRST_RESPONSE_TIMEOUT_S:  # The address may simply be wrong.
                raise GaveUp(str(self.outages.cause), LOST)
            self._pause(MAX_POLL_INTERVAL_S)

    def _finish(self, job_id: int, status: int) -> Job:
        with suppress(Refused):  # It may have ended already.
            return self.client.finish(job_id, status)
        job = self.client.job(job_id)
        terminal.note(f"Lease {job_id} {wording.status_phrase(job)}.")
        return job

    def _pause(self, seconds: float) -> None:
        self._raise_on_signal(seconds)
        if clock() > self.began + self.max_wait_s:
            self.exit_promptly = True
            raise GaveUp(f"No lease was granted within {duration(self.max_wait_s)}.", TIMED_OUT)

    def _raise_on_signal(self, seconds: float) -> None:
        if stop := self.parent.wait(seconds):
            self.exit_promptly = True
            name = signal_name(stop.number)
            raise GaveUp(f"Stopped by {name} while waiting.", 128 + stop.number)

    def _watch(self, lease: Lease, tree: ProcessTree) -> tuple[int, int]:
        """Wait until the command ends or must be stopped.

        Returns the signal to send it, and the exit status that overrides its own. Each may be 0.
        """
        while tree.reap() and tree.status is None:
            if why := self._reason_to_stop(lease):
                terminal.print_error(why)
                return signal.SIGTERM, why.exit_status
            if (stop := self.parent.wait(TICK_S)) and not stop.from_keyboard:
                self.exit_promptly = True
                return stop.number, 0
        return 0, 0

    def _reason_to_stop(self, lease: Lease) -> GaveUp | None:
        name = f"lease {lease.job['id']}"
        if clock() >= lease.limit.stop_at(self.grace_s):
            return GaveUp(f"Stopping the command, as {name} is near its time limit.", TIMED_OUT)
        if lease.refusal:
            return GaveUp(f"{lease.refusal} Stopping the command.", LOST)
        if clock() >= lease.expiry.stop_at(self.grace_s):
            return GaveUp(f"Stopping the command, as {name} could not be renewed in time.", LOST)
        return None

    def _wait_until_empty(self, tree: ProcessTree, lease: Lease, within_s: float) -> bool:
        deadline = clock() + within_s
        while tree.reap():
            if (left_s := min(deadline, lease.expiry.kill_at, lease.limit.kill_at) - clock()) <= 0:
                return False
            self.exit_promptly |= bool(self.parent.wait(min(left_s, TICK_S)))
        return True

    def _kill(self, tree: ProcessTree) -> None:
        deadline = clock() + KILL_TIMEOUT_S
        while tree.reap():
            if clock() > deadline:
                terminal.warn("Some of the command's processes cannot be killed.")
                return
            tree.signal(signal.SIGKILL)
            self.parent.wait(TICK_S)
