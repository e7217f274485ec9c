"""Renews a lease, and tracks the time until which it is certainly held."""

import math
import threading
import time
from typing import NamedTuple

from shunter.cli.jobs.outages import OutageReporter
from shunter.cli.jobs.wording import seconds_between
from shunter.client import Client
from shunter.client.shapes import Job
from shunter.errors import ShunterError

MAX_CALL_S = 10
RENEW_EVERY_S = 5
"""The longest interval between renewals, since only a renewal tells the holder of a cancel."""


def clock() -> float:
    """Return monotonic seconds that, unlike `time.monotonic`, count while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Deadline(NamedTuple):
    """A time by which the command must be gone."""

    at: float
    span_s: float
    """The length of the time to live or the time limit, which sets the safety margins."""

    @property
    def kill_at(self) -> float:
        return self.at - min(self.span_s / 10, 1)

    def stop_at(self, grace_s: float) -> float:
        return self.kill_at - min(self.span_s / 5, grace_s)


NEVER = Deadline(math.inf, math.inf)


class Lease:
    def __init__(self, client: Client, job: Job, outages: OutageReporter) -> None:
        self.client, self.job, self.outages = client, job, outages
        self.expiry = self.limit = NEVER
        self.refusal: ShunterError | None = None
        self._is_done = threading.Event()

    @property
    def delay_s(self) -> float:
        interval_s = min(self.expiry.span_s / 5, RENEW_EVERY_S)
        return interval_s / 4 if self.outages.cause else interval_s

    def renew(self) -> None:
        ttl_s = self.client.pool(self.job["pool"])["lease_ttl_s"] or math.inf
        self.client.timeout_s = min(max(ttl_s / 3, 1), MAX_CALL_S)
        # The server counts from some moment after this, so a slow answer errs on the safe side.
        sent_at = clock()
        self.job = job = self.client.renew(self.job["id"])
        self.expiry = Deadline(sent_at + ttl_s, ttl_s)
        if job["started_at"] and (limit_s := job["time_limit_s"]) and self.limit is NEVER:
            self.limit = Deadline(sent_at - _held_for_s(job, ttl_s) + limit_s, limit_s)

    def start_renewing(self) -> None:
        """Renew in a thread, so that a call that hangs cannot make anyone miss a deadline."""
        threading.Thread(target=self._renew_until_done, daemon=True).start()

    def stop_renewing(self) -> None:
        self._is_done.set()

    def _renew_until_done(self) -> None:
        while not self._is_done.wait(self.delay_s):
            try:
                with self.outages.tolerate():
                    self.renew()
            except ShunterError as error:
                self.refusal = error
                return


def _held_for_s(job: Job, ttl_s: float) -> float:
    """Return how long the lease had been held at its renewal, by the server's own clock."""
    if not job["lease_expires_at"]:
        return 0
    return max(seconds_between(job["started_at"], job["lease_expires_at"]) - ttl_s, 0)
