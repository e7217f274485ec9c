from collections import defaultdict
from collections.abc import Sequence

from scheduler.engine.snapshot import Running, Share, Snapshot
from scheduler.engine.usage import UsageWeights, accrued, decayed


class FairShareScheduler:
    """Ranks users by their recent use against their share. The ranks order each tier."""

    name = "FairShareScheduler"

    def __init__(self) -> None:
        self.ranks: dict[str, int] = {}
        """Each user's rank, from 1. A user who has used nothing has none, and goes first."""
        self.used: defaultdict[str, float] = defaultdict(float)
        """Each user's decayed CPU-seconds, running jobs included."""

    def refresh(self, snapshot: Snapshot) -> None:
        self.ranks = {}
        if not snapshot.pool.fair_share:
            return
        self._now, self._weights = snapshot.now, UsageWeights.of(snapshot.nodes)
        self.used = defaultdict(float, {user: s.used for user, s in snapshot.shares.items()})
        self._rates: defaultdict[str, float] = defaultdict(float)
        for each in snapshot.running:
            if each.started_at is not None:
                owner, seconds = each.job.owner, snapshot.now - each.started_at
                self._rates[owner] += (rate := self._weights.rate(each.job.request))
                self.used[owner] += accrued(rate, seconds, snapshot.pool.half_life_s)
        self._rank(snapshot)

    def follow(
        self, snapshot: Snapshot, started: Sequence[Running], ended: Sequence[Running]
    ) -> None:
        if not snapshot.pool.fair_share:
            return
        for each in started:
            self._rates[each.job.owner] += self._weights.rate(each.job.request)
        passed = snapshot.now - self._now, snapshot.pool.half_life_s
        kept, gained, self._now = decayed(1, *passed), accrued(1, *passed), snapshot.now
        for user in self.used.keys() | self._rates.keys():
            self.used[user] = self.used[user] * kept + self._rates[user] * gained
        for each in ended:
            if each.started_at is not None:
                self._rates[each.job.owner] -= self._weights.rate(each.job.request)
        self._rank(snapshot)

    def _rank(self, snapshot: Snapshot) -> None:
        shares, default = snapshot.shares, Share()
        loads = {
            u: used / shares.get(u, default).weight for u, used in self.used.items() if used > 0
        }
        rank_of = {load: rank for rank, load in enumerate(sorted(set(loads.values())), start=1)}
        self.ranks = {user: rank_of[load] for user, load in loads.items()}
