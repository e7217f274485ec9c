"""A lease from start to end: wait for it, run the command under it, give it back."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass, field

from core.words import duration
from shunter.cli import terminal
from shunter.cli.jobs import executors, options, wording
from shunter.cli.jobs.outages import Outages
from shunter.cli.leasing.claim import LONGEST_CALL_S, Claim, clock
from shunter.cli.leasing.front import Front
from shunter.cli.leasing.tree import Tree
from shunter.client import Client
from shunter.client.shapes import Job, JobFields
from shunter.errors import Refused, ShunterError

TIMED_OUT, LOST = 124, 125
TICK_S = 0.1
LINGER_S = 0.5
SLOWEST_POLL_S = 1.5
FIRST_ANSWER_S = 300
RETURN_S, HURRIED_RETURN_S = 600, 5
UNKILLABLE_S = 5


class GaveUp(ShunterError):
    def __init__(self, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.exit_status = exit_status


@dataclass
class Holder:
    client: Client
    front: Front
    grace_s: float
    max_wait_s: float
    outages: Outages = field(default_factory=Outages)
    began: float = field(default_factory=clock)
    is_hurried: bool = False
    """Someone is waiting for it to exit."""

    def ask(self, request: JobFields) -> Claim:
        self.client.timeout_s, key = LONGEST_CALL_S, os.urandom(16).hex()
        while True:
            with self.outages.endured(), options.faults_by_option():
                pool = executors.choose_pool(self.client, request.get("pool"), for_lease=True)
                request["pool"] = pool["name"]
                return Claim(self.client, self.client.submit(key=key, **request), self.outages)
            if clock() > self.began + FIRST_ANSWER_S:  # The address may simply be wrong.
                raise GaveUp(str(self.outages.cause), LOST)
            self._pause(SLOWEST_POLL_S)

    def await_grant(self, claim: Claim) -> None:
        told, pause_s = "", TICK_S / 2
        while True:
            self._pause(pause_s := min(pause_s * 1.3, SLOWEST_POLL_S, claim.pause_s))
            try:
                with self.outages.endured():
                    claim.renew()
            except Refused as refusal:
                raise GaveUp(str(refusal), LOST) from None
            job = claim.job
            # An answer may have been so long on its way that it promises nothing.
            if job["state"] == "running" and clock() < claim.expiry.stop_at(self.grace_s):
                self._heed(0)
                terminal.note(f"Lease {job['id']} is granted on {wording.nodes(job)}.")
                return
            if job["reason"] and told != (told := job["reason"]["code"]):
                terminal.note(f"Lease {job['id']} waits in {job['pool']}: {wording.reason(job)}.")

    def supervise(self, claim: Claim, tree: Tree) -> int:
        """Returns the exit status, once every process is gone."""
        claim.keep()
        number, verdict = self._watch(claim, tree)
        if not number:  # What the command left behind, such as a tee, may need a moment.
            self._empties(tree, claim, LINGER_S)
        tree.signal(number or signal.SIGTERM)
        if not self._empties(tree, claim, self.grace_s):
            self._kill(tree)
        return verdict or (128 + signal.SIGKILL if tree.status is None else tree.status)

    def give_back(self, claim: Claim, status: int) -> Job:
        """It tries for as long as the lease could keep others waiting."""
        claim.stop_keeping()
        job_id, timeout_s = claim.job["id"], HURRIED_RETURN_S if self.is_hurried else RETURN_S
        give_up = min(claim.expiry.at, clock() + timeout_s)
        while True:
            try:
                with self.outages.endured():
                    return self._finish(job_id, status)
            except Refused:
                break
            if clock() >= give_up or self.front.wait(min(SLOWEST_POLL_S, claim.pause_s)):
                break
        terminal.warn(f"Lease {job_id} could not be given back. `shunter cancel {job_id}` ends it.")
        return claim.job

    def _finish(self, job_id: int, status: int) -> Job:
        with suppress(Refused):  # It may have ended already.
            return self.client.finish(job_id, status)
        job = self.client.job(job_id)
        terminal.note(f"Lease {job_id} {wording.standing(job)}.")
        return job

    def _pause(self, seconds: float) -> None:
        self._heed(seconds)
        if clock() > self.began + self.max_wait_s:
            self.is_hurried = True
            raise GaveUp(f"No lease was granted within {duration(self.max_wait_s)}.", TIMED_OUT)

    def _heed(self, seconds: float) -> None:
        if stop := self.front.wait(seconds):
            self.is_hurried = True
            name = wording.signal_name(stop.number)
            raise GaveUp(f"Stopped by {name} while waiting.", 128 + stop.number)

    def _watch(self, claim: Claim, tree: Tree) -> tuple[int, int]:
        """Until the command ends or has to. Returns the signal to send, and any status of ours."""
        while tree.reap() and tree.status is None:
            if why := self._must_stop(claim):
                terminal.complain(why)
                return signal.SIGTERM, why.exit_status
            if (stop := self.front.wait(TICK_S)) and not stop.is_typed:
                self.is_hurried = True
                return stop.number, 0
        return 0, 0

    def _must_stop(self, claim: Claim) -> GaveUp | None:
        lease = f"lease {claim.job['id']}"
        if clock() >= claim.limit.stop_at(self.grace_s):
            return GaveUp(f"Stopping the command, as {lease} is near its time limit.", TIMED_OUT)
        if claim.refusal:
            return GaveUp(f"{claim.refusal} Stopping the command.", LOST)
        if clock() >= claim.expiry.stop_at(self.grace_s):
            return GaveUp(f"Stopping the command, as {lease} could not be renewed in time.", LOST)
        return None

    def _empties(self, tree: Tree, claim: Claim, within_s: float) -> bool:
        give_up = clock() + within_s
        while tree.reap():
            if (left_s := min(give_up, claim.expiry.kill_at, claim.limit.kill_at) - clock()) <= 0:
                return False
            self.is_hurried |= bool(self.front.wait(min(left_s, TICK_S)))
        return True

    def _kill(self, tree: Tree) -> None:
        give_up = clock() + UNKILLABLE_S
        while tree.reap():
            if clock() > give_up:
                terminal.warn("Some of the command's processes cannot be killed.")
                return
            tree.signal(signal.SIGKILL)
            self.front.wait(TICK_S)
