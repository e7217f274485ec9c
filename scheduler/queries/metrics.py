"""Figures for Prometheus. All are read from rows, so any web process gives the same."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta
from operator import attrgetter

from django.db.models import Q
from django.utils import timezone
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector

from core import parts
from core.services import pulses
from scheduler import executors
from scheduler.models import Job, JobState, MoveCount, Pool
from scheduler.queries import load, queue_counts, status

RECENT = timedelta(hours=1)
QUANTILES = (0.5, 0.95, 1)

Values = Mapping[tuple[object, ...], float]


class Metrics(Collector):
    def collect(self) -> Iterator[Metric]:
        pools = list(Pool.objects.select_related("cluster"))
        yield from _health()
        yield from _capacity(load.of_pools(pools))
        yield from _queues(pools)
        yield from _cycles(pools)
        yield from _moves()
        yield from _clusters(pools)


def _health() -> Iterator[Metric]:
    running = pulses.scheduler_is_running()
    yield _gauge("scheduler_up", "Whether its timer runs.", "", {(): running})
    hosts: Values = {(role,): len(part.hosts) for role, part in parts.status_by_role().items()}
    yield _gauge("workers", "Machines on which a part of the server runs.", "role", hosts)
    answers: Values = {(each.name,): not each.error for each in status.backends()}
    yield _gauge("server_up", "Whether it answers.", "server", answers)


def _capacity(loads: list[load.Load]) -> Iterator[Metric]:
    running: Values = {(each.pool,): each.running for each in loads}
    yield _gauge("running_jobs", "Jobs that run.", "pool", running)
    nodes: Values = {
        (each.pool, state): count
        for each in loads
        for state, count in (("up", each.up), ("down", each.down))
    }
    yield _gauge("nodes", "Nodes.", "pool state", nodes)
    for name, text in (("used", "Held by jobs."), ("total", "On the nodes that are up.")):
        amounts: Values = {(e.pool, g.resource): getattr(g, name) for e in loads for g in e.gauges}
        yield _gauge(f"{name}_resources", text, "pool resource", amounts)


def _queues(pools: list[Pool]) -> Iterator[Metric]:
    now = timezone.now()
    waits = {
        (p, each.code or "none"): each
        for p in pools
        for each in queue_counts.waits(queue_counts.count(p))
    }
    depths: Values = {key: each.jobs for key, each in waits.items()}
    yield _gauge("queued_jobs", "Jobs that wait, by their reason's code.", "pool reason", depths)
    longest: Values = {key: (now - each.since).total_seconds() for key, each in waits.items()}
    yield _gauge("longest_wait_seconds", "Of those that wait.", "pool reason", longest)

    since, waited = now - RECENT, defaultdict(list)
    lately = Job.objects.filter(Q(state=JobState.RUNNING) | Q(finished_at__gt=since))
    times = lately.filter(started_at__gt=since).values_list("pool", "submitted_at", "started_at")
    for pool_id, submitted_at, started_at in times:
        waited[pool_id].append(((started_at or now) - submitted_at).total_seconds())
    ranked = {pool: sorted(waited[pool.pk]) for pool in pools if waited[pool.pk]}
    quantiles: Values = {
        (pool, share): each[round(share * (len(each) - 1))]
        for pool, each in ranked.items()
        for share in QUANTILES
    }
    yield _gauge(
        "wait_seconds", "Of the jobs started in the last hour.", "pool quantile", quantiles
    )


def _cycles(pools: list[Pool]) -> Iterator[Metric]:
    took = SummaryMetricFamily("shunter_cycle_seconds", "Time spent in cycles.", labels=["pool"])
    for pool in pools:
        took.add_metric([pool.name], pool.cycle_count, pool.cycle_total_s)
    yield took
    last: Values = {(p,): p.cycled_at.timestamp() for p in pools if p.cycled_at}
    yield _gauge("last_cycle_timestamp_seconds", "A pool cycles only as needed.", "pool", last)
    failing: Values = {(pool,): bool(pool.cycle_error) for pool in pools}
    yield _gauge("cycle_failing", "Whether the last cycle failed.", "pool", failing)
    text = "Cycles whose whole plan was stale by the time that it would have committed."
    discarded = CounterMetricFamily("shunter_discarded_cycles", text, labels=["pool"])
    for pool in pools:
        discarded.add_metric([pool.name], pool.discarded_cycles)
    yield discarded


def _moves() -> Iterator[Metric]:
    labels = ["pool", "from_state", "to_state", "cause", "final"]
    moves = CounterMetricFamily("shunter_job_moves", "Changes of a job's state.", labels=labels)
    for each in MoveCount.objects.select_related("pool").order_by("pk"):
        states, final = [each.from_state, each.to_state], str(each.final).lower()
        moves.add_metric([each.pool.name, *states, each.cause, final], each.count)
    yield moves


def _clusters(pools: list[Pool]) -> Iterator[Metric]:
    for kind in filter(attrgetter("system"), executors.registered()):
        clusters = {pool.cluster for pool in pools if pool.kind is kind and pool.cluster}
        stale: Values = {(cluster,): cluster.is_stale for cluster in clusters}
        text = f"Whether {kind.system}'s queue cannot be read."
        yield _gauge(f"{kind.name}_stale", text, "cluster", stale)


def _gauge(name: str, text: str, labels: str, values: Values) -> Metric:
    gauge = GaugeMetricFamily(f"shunter_{name}", text, labels=labels.split())
    for key, value in values.items():
        gauge.add_metric(list(map(str, key)), float(value))
    return gauge
