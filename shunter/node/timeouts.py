"""How long a node waits for a reply, and how long it may launch jobs from one."""

import time
from collections import deque

DEFAULT_HEARTBEAT_TIMEOUT_S = 60.0
"""Assumed until the server gives its own, which release 0.1.0 never does."""
MIN_REQUEST_TIMEOUT_S = 1.0
MAX_REQUEST_TIMEOUT_S = 30.0
MIN_REPLY_LIFETIME_S = 2.0


def now() -> float:
    """Read a clock that all processes share, and that runs on while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class SyncTimeouts:
    def __init__(self) -> None:
        self.heartbeat_timeout_s = DEFAULT_HEARTBEAT_TIMEOUT_S
        self.answered_at = now()
        self.round_trips_s = deque([0.0], maxlen=3)

    def record_reply(self, sent_at: float, heartbeat_timeout_s: float | None) -> None:
        self.answered_at = now()
        self.round_trips_s.append(self.answered_at - sent_at)
        self.heartbeat_timeout_s = heartbeat_timeout_s or DEFAULT_HEARTBEAT_TIMEOUT_S

    def request_timeout_s(self) -> float:
        """Allow half the time that is left until the server would mark the node as down.

        A slow server gets a long first wait, and a hung request always leaves time for another.
        Once that moment has passed, the waits grow again.
        """
        left_s = self.answered_at + self.heartbeat_timeout_s - now()
        timeout_s = max(abs(left_s) / 2, self._link_allowance_s(), MIN_REQUEST_TIMEOUT_S)
        return min(timeout_s, MAX_REQUEST_TIMEOUT_S)

    def reply_lifetime_s(self) -> float:
        """Say for how long after its request a reply may start jobs.

        The job may have been cancelled since. After the heartbeat timeout it may even be running
        elsewhere, so no link is slow enough to be allowed more.
        """
        return min(max(self._link_allowance_s(), MIN_REPLY_LIFETIME_S), self.heartbeat_timeout_s)

    def _link_allowance_s(self) -> float:
        """Double the quickest recent round trip, so that only a link that stays slow gets more."""
        return 2 * min(self.round_trips_s)
