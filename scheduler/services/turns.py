"""Shares a cycles worker between pools. A cycle cannot be interrupted, so a slow pool waits."""

SLOW_CYCLE_S = 0.05
DELAY_PER_CYCLE = 3
"""While other pools are in use, a slow pool waits so many times its cycle's length."""
IN_USE_FOR_S = 10


class Turns:
    def __init__(self) -> None:
        self._ready_at: dict[int, float] = {}
        self._started_jobs_at: dict[int, float] = {}

    def record(self, pool_id: int, *, began: float, ended: float, started_jobs: bool) -> None:
        if started_jobs:
            self._started_jobs_at[pool_id] = ended
        others = (at for other, at in self._started_jobs_at.items() if other != pool_id)
        if ended - began > SLOW_CYCLE_S and any(at > ended - IN_USE_FOR_S for at in others):
            self._ready_at[pool_id] = ended + DELAY_PER_CYCLE * (ended - began)

    def delay_s(self, pool_id: int, now: float) -> float:
        """Return how long the pool must still wait for its next cycle."""
        return max(self._ready_at.get(pool_id, now) - now, 0)
