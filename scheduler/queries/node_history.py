"""How a map's tiles were used over the last day, in steps of a quarter of an hour."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from django.db.models import F

from profiling.series.digests import WINDOW_S
from scheduler.models import Attempt, Event, EventKind, Job, NodeState
from scheduler.queries import idle_gpus
from scheduler.queries.idle_gpus import Span
from scheduler.queries.node_map import NodeMap, NodeRow, Tile, Use

SPAN, STEPS = timedelta(days=1), 96
MAX_ATTEMPTS, MAX_WINDOWS = 50_000, 30_000
USES = (Use.HELD, Use.IDLE, Use.DOWN, Use.DRAINED)
"""No history is kept of the others."""
OUTAGES = {
    EventKind.NODE_DOWN: (Use.DOWN, True),
    EventKind.NODE_UP: (Use.DOWN, False),
    EventKind.NODE_DRAINED: (Use.DRAINED, True),
    EventKind.NODE_RESUMED: (Use.DRAINED, False),
}

Series = dict[Use, list[float]]
"""For each use, the mean number of GPUs or CPUs in each step."""


class Holding(NamedTuple):
    node_id: int
    job_id: int
    started_at: datetime
    ended_at: datetime | None
    cpus: int
    gpus: int
    nodes: int


@dataclass(frozen=True)
class History:
    since: datetime
    """Less than a day ago if the day had more than MAX_ATTEMPTS."""
    step_s: float
    tiles: list[Series]
    whole: Series
    idle_by_whole_run: bool
    """There were too many samples to read, so each job counts as idle throughout or not at all."""


def of(node_map: NodeMap) -> History | None:
    """Return the map's history, unless an outside system places the pool's jobs."""
    if not (node_map.whole and node_map.pool.kind.places_jobs):
        return None
    holdings, since = _holdings(node_map, node_map.whole.nodes)
    start, end = since.timestamp(), node_map.at.timestamp()
    spans = [
        (max(h.started_at.timestamp(), start), h.ended_at.timestamp() if h.ended_at else end)
        for h in holdings
    ]
    sampled = node_map.pool.kind.has_profiles
    gpus_by_job = {h.job_id: h.gpus * h.nodes for h in holdings if h.gpus and sampled}
    windows = sum(
        1 + (b - a) / WINDOW_S for h, (a, b) in zip(holdings, spans, strict=True) if h.gpus
    )
    is_coarse = sampled and windows > MAX_WINDOWS
    idle = (
        idle_gpus.by_whole_run(gpus_by_job)
        if is_coarse
        else idle_gpus.by_window(gpus_by_job, start)
    )

    sums = [_Sums(tile, start, end) for tile in node_map.tiles]
    sums_of = {node.id: each for each in sums for node in each.tile.nodes}
    for holding, (began, ended) in zip(holdings, spans, strict=True):
        own = sums_of[holding.node_id]
        own.add(Use.HELD, (began, ended), getattr(holding, own.tile.resource))
        for first, last in idle.get(holding.job_id, ()):
            own.add(Use.IDLE, (max(first, began), min(last, ended)), holding.gpus)
    for node, use, span in _outages(node_map, node_map.whole.nodes, since):
        sums_of[node.id].add(use, span, getattr(node, sums_of[node.id].tile.resource))

    tiles = [each.series() for each in sums]
    alike = [
        s
        for s, t in zip(tiles, node_map.tiles, strict=True)
        if t.resource == node_map.whole.resource
    ]
    whole = {
        use: [round(sum(step), 3) for step in zip(*(each[use] for each in alike), strict=True)]
        for use in USES
    }
    return History(since, (end - start) / STEPS, tiles, whole, is_coarse)


def _holdings(node_map: NodeMap, nodes: Sequence[NodeRow]) -> tuple[list[Holding], datetime]:
    """Return the attempts of the last day, and the time since which none is missing."""
    since, ids = node_map.at - SPAN, {node.id for node in nodes}
    columns = ("node", "job", "started_at", "ended_at", "job__cpus", "job__gpus", "job__nodes")
    # Only jobs have an index on their ending. Adding 0 keeps the search from starting at the nodes,
    # which would read every attempt that they have ever had.
    finished = Job.objects.filter(finished_at__gte=since).order_by("-finished_at")
    own = finished.alias(on=F("attempts__node_id") + 0).filter(on__range=(min(ids), max(ids)))
    names = [c.removeprefix("job__") if "__" in c else f"attempts__{c}" for c in columns]
    rows = list(own.values_list(*names, "finished_at")[:MAX_ATTEMPTS])
    if len(rows) == MAX_ATTEMPTS:
        since = min(rows[-1][-1], node_map.at - timedelta(seconds=STEPS))
    active = Attempt.objects.filter(job__in=node_map.pool.jobs.active()).order_by()
    found = (Holding._make(row[: len(columns)]) for row in [*rows, *active.values_list(*columns)])
    return [h for h in found if h.node_id in ids and (h.ended_at or node_map.at) > since], since


def _outages(
    node_map: NodeMap, nodes: Sequence[NodeRow], since: datetime
) -> Iterator[tuple[NodeRow, Use, Span]]:
    """Yield when each node was down or drained, going back by its events from how it is now."""
    events = Event.objects.filter(node__pool=node_map.pool, kind__in=OUTAGES, at__gte=since)
    latest_first = defaultdict(list)
    for node_id, kind, at in events.order_by("-id").values_list("node", "kind", "at"):
        latest_first[node_id].append((at, *OUTAGES[EventKind(kind)]))
    for node in nodes:
        is_so = {Use.DOWN: node.state != NodeState.UP, Use.DRAINED: node.drained}
        until = node_map.at
        for at, use, began in [*latest_first[node.id], (since, Use.DOWN, False)]:
            if outage := next((each for each in is_so if is_so[each]), None):
                yield node, outage, (at.timestamp(), until.timestamp())
            is_so[use], until = not began, at


class _Sums:
    """Adds spans to a tile's steps, each in constant time."""

    def __init__(self, tile: Tile, start: float, end: float) -> None:
        self.tile, self.start, self.end = tile, start, end
        self.changes = {use: [0.0] * (STEPS + 2) for use in USES}

    def add(self, use: Use, span: Span, amount: int) -> None:
        if span[0] >= span[1]:
            return
        for moment, change in zip(span, (amount, -amount), strict=True):
            share = min(max((moment - self.start) / (self.end - self.start), 0), 1)
            step, part = divmod(share * STEPS, 1)
            self.changes[use][int(step)] += change * (1 - part)
            self.changes[use][int(step) + 1] += change * part

    def series(self) -> Series:
        """Idle is taken out of held. An outage counts only what no job held meanwhile."""
        means = {use: list(accumulate(self.changes[use]))[:STEPS] for use in USES}
        found: Series = {use: [] for use in USES}
        for step in range(STEPS):
            means[Use.HELD][step] -= means[Use.IDLE][step]
            left = float(self.tile.total)
            for use in USES:
                left -= (amount := max(min(means[use][step], left), 0))
                found[use].append(round(amount, 3))
        return found
