"""A job's time limit, which may change while it runs, and the signal that warns of it."""

import math
import time

from shunter.common.node_protocol import Spec, WarningSignal

DEADLINE_VARIABLE = "SHUNTER_DEADLINE"
DEADLINE_FILE_VARIABLE = "SHUNTER_DEADLINE_FILE"
MAX_LATE_WARNING_S = 30


class TimeLimit:
    """Counts on the monotonic clock from the moment that it is made."""

    def __init__(self, spec: Spec) -> None:
        self.started_at = time.monotonic()
        self.limit_s: float = spec["time_limit_s"] or math.inf
        self.warning = spec.get("warning_signal")
        self.has_warned = False

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self.started_at + self.limit_s

    @property
    def due_at(self) -> float:
        """The monotonic time of the warning, or of the limit if no warning is to come."""
        return self.started_at + min(self.limit_s, self._warning_delay_s())

    def deadline(self) -> int | None:
        """Return the Unix time at which the limit passes, rounded down, or None without a limit."""
        left_s = self.started_at + self.limit_s - time.monotonic()
        return None if math.isinf(left_s) else int(time.time() + left_s)

    def change(self, limit_s: int | None) -> None:
        """Replace the limit. A job that gains time is warned again."""
        before_s, self.limit_s = self.limit_s, limit_s or math.inf
        if self.limit_s > before_s:
            self.has_warned = False

    def take_due_warning(self) -> WarningSignal | None:
        """Return the warning signal if it should be sent now, and count it as sent."""
        if time.monotonic() < self.started_at + self._warning_delay_s():
            return None
        self.has_warned = True
        return self.warning

    def _warning_delay_s(self) -> float:
        if self.has_warned or not self.warning:
            return math.inf
        delay_s = self.limit_s - self.warning["before_s"]
        # Sent at once, it would kill the job before its handler is set. Slurm's comes as late.
        return delay_s if delay_s > 0 else min(MAX_LATE_WARNING_S, self.limit_s / 2)
