"""When each pool may have its next cycle, so that one worker serves them all."""

import math

BACK_TO_BACK_S = 0.015
BATCH_DELAY_S = 0.08
"""A pool whose cycles come back to back, and start nothing, waits this long to gather changes."""
SLOW_CYCLE_S = 0.05
DELAY_PER_CYCLE = 3
"""After a slow cycle, a pool waits this many times as long, if another pool is in use."""
IN_USE_FOR_S = 10
"""A pool counts as in use for this long after it has started a job."""


class Turns:
    """Delays busy pools' cycles. A cycle cannot be interrupted, so one pool could stall all."""

    def __init__(self) -> None:
        self._ready_at: dict[int, float] = {}
        self._ended_at: dict[int, float] = {}
        self._started_jobs_at: dict[int, float] = {}

    def record(self, pool_id: int, *, began: float, ended: float, started_jobs: bool) -> None:
        if not started_jobs and began - self._ended_at.get(pool_id, -math.inf) < BACK_TO_BACK_S:
            self._ready_at[pool_id] = ended + BATCH_DELAY_S
        self._ended_at[pool_id] = ended
        if started_jobs:
            self._started_jobs_at[pool_id] = ended
        others = (at for other, at in self._started_jobs_at.items() if other != pool_id)
        if ended - began > SLOW_CYCLE_S and any(at > ended - IN_USE_FOR_S for at in others):
            self._ready_at[pool_id] = ended + DELAY_PER_CYCLE * (ended - began)

    def delay_s(self, pool_id: int, now: float) -> float:
        """Return how long the pool must still wait for its next cycle."""
        return max(self._ready_at.get(pool_id, now) - now, 0)
