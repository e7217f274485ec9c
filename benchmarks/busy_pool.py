"""A full pool with a varied queue, in the database that Django has been set up with."""

import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from multiprocessing import get_context
from typing import Self

from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connections, transaction
from django.utils import timezone

from benchmarks.figure import Figure
from scheduler.forecasting import likely_starts, pool_forecasts
from scheduler.models import Attempt, Forecast, Job, LikelyForecast, Pool, Reason
from scheduler.queries import snapshots
from scheduler.services import cycles, nodes, pools, quotas, submissions
from scheduler.services import jobs as job_services
from scheduler.services.job_spec import JobSpec

USERS, ROUNDS, HOUR, HISTORY = 200, 7, 3600, 5000
LIMITS = [n * HOUR // 2 for n in (1, 2, 4, 8, 12, 16, 24, 48, 96)]
SHAPES = [
    *({"cpus": c, "memory_mb": c * m} for c in (8, 16, 32, 48, 64) for m in (1024, 2048, 4096)),
    *({"cpus": 8 * g, "gpus": g, "memory_mb": g * m} for g in (1, 2, 4, 8) for m in (16384, 65536)),
    *({"nodes": n, "cpus": 64} for n in (2, 8)),
    {"nodes": 4, "cpus": 64, "gpus": 8},
]


class BusyPool:
    def __init__(self) -> None:
        """Takes up the pool that `create` has made, with an empty cache."""
        self.rng, self.cache = random.Random(0), snapshots.QueueCache()
        self.admin, *self.users = User.objects.order_by("pk")
        self.pool = Pool.objects.get(name="large")

    @classmethod
    def create(cls, jobs: int, node_count: int) -> Self:
        call_command("migrate", verbosity=0)
        admin = User.objects.create_superuser("admin")
        for number in range(USERS):
            User.objects.create_user(f"user{number}")
        pool = pools.create(
            by=admin, name="large", executor="lease", lease_ttl_s=None, max_priority=9
        )
        with_gpus = node_count // 5
        for name, size in (
            (f"cpu[1-{node_count - with_gpus}]", {"memory_mb": 256 << 10}),
            (f"gpu[1-{with_gpus}]", {"memory_mb": 512 << 10, "gpus": 8}),
        ):
            nodes.add(by=admin, pool=pool, name=name, cpus=64, **size)
        (busy := cls()).fill(node_count)
        busy.submit(jobs - pool.jobs.queued().count())
        return busy

    @property
    def size(self) -> str:
        return f"{self.pool.jobs.queued().count():,} queued, {self.pool.nodes.count():,} nodes"

    def turn_over(self, policy: str, at_most: float | None) -> Figure:
        self.pool = pools.change(self.pool, by=self.admin, policy=policy)
        self.cycle()
        took = self._median(self._turn_over, self.cycle)
        return Figure(f"  {policy}: a cycle after an end and an arrival", took, at_most=at_most)

    def figures(self, *, has_targets: bool) -> Iterator[Figure]:
        one, all_new, ahead = (0.05, 3, 5) if has_targets else (None, None, None)
        yield Figure(f"{self.size}; jobs running", self.pool.jobs.running().count(), "")
        for policy in ("strict", "fcfs", "backfill"):
            yield self.turn_over(policy, at_most=one)
            took = self._median(self._forget_reasons, self.cycle, rounds=3)
            yield Figure(f"  {policy}: every reason new", took, at_most=all_new)
            took = self._median(self._restart, self.cycle, rounds=3)
            yield Figure(f"  {policy}: the same in a new worker", took, at_most=all_new)
            assert not self.pool.jobs.queued().filter(reason=None).exists()

            took = self._median(lambda: None, lambda: pool_forecasts.refresh(self.pool), rounds=3)
            assert set(map(str, self.line()[:1000])) <= Forecast.objects.get().starts.keys()
            yield Figure(f"  {policy}: forecasts for the first 1,000", took, at_most=ahead)

        if has_targets:
            yield self._likely_starts()
            yield self._cycles_beside_likely_starts()
            yield from self._with_every_rule()

    def _likely_starts(self) -> Figure:
        """Under backfill, with a history in which jobs used any share of their limit."""
        now, past = timezone.now(), []
        for _ in range(HISTORY):
            job = Job(pool=self.pool, owner=self.rng.choice(self.users), state="succeeded")
            job.time_limit_s, job.final, job.finished_at = self.rng.choice(LIMITS), True, now
            job.started_at = now - timedelta(seconds=self.rng.random() * job.time_limit_s)
            past.append(job)
        Job.objects.bulk_create(past)
        took = self._median(lambda: None, lambda: likely_starts.refresh(self.pool), rounds=3)
        assert set(map(str, self.line()[:200])) <= LikelyForecast.objects.get().starts.keys()
        return Figure("  backfill: likely starts for the first 200", took, at_most=10)

    def _cycles_beside_likely_starts(self) -> Figure:
        """Time cycles while another process makes likely starts without a pause, and without it."""
        context = get_context("fork")
        stopping = context.Event()

        def forecast_until_stopped() -> None:
            os.nice(10)  # As its worker does.
            while not stopping.is_set():
                likely_starts.refresh(self.pool)

        alone, beside = [], []
        for _ in range(3):
            alone.append(self._median(self._turn_over, self.cycle, rounds=60))
            stopping.clear()
            connections.close_all()
            (worker := context.Process(target=forecast_until_stopped)).start()
            beside.append(self._median(self._turn_over, self.cycle, rounds=60))
            stopping.set()
            worker.join()
            assert worker.exitcode == 0
        ratio = statistics.median(beside) / statistics.median(alone)
        return Figure("  a cycle beside those, against one without", ratio, "×", at_most=1.1)

    def _with_every_rule(self) -> Iterator[Figure]:
        quota = quotas.put(by=self.admin, pool=self.pool, max_cpus=4096)
        self.pool = pools.change(self.pool, by=self.admin, fair_share=True)
        self.cycle()
        took = self._median(self._turn_over, self.cycle, rounds=3)
        yield Figure("  backfill, fair share and a quota for each user: a cycle", took)
        took = self._median(lambda: None, lambda: pool_forecasts.refresh(self.pool), rounds=1)
        yield Figure("  the same: forecasts", took)
        quotas.remove(quota, by=self.admin)
        self.pool = pools.change(self.pool, by=self.admin, fair_share=False)
        self.cycle()

    def line(self) -> list[int]:
        return list(self.pool.jobs.in_line().in_queue_order(self.pool).values_list("pk", flat=True))

    def cycle(self) -> None:
        assert cycles.run(self.pool.pk, self.cache).decided

    def submit(self, count: int) -> None:
        for done in range(0, count, 100):
            specs = [self._spec() for _ in range(min(count - done, 100))]
            submissions.submit(specs, by=self.rng.choice(self.users))

    def _spec(self) -> JobSpec:
        return JobSpec(
            pool=self.pool,
            priority=self.rng.randrange(10),
            time_limit_s=self.rng.choice(LIMITS),
            **self.rng.choice(SHAPES),  # type: ignore[arg-type]
        )

    def fill(self, node_count: int) -> None:
        """Each running job is then put at a random point in the first nine tenths of its limit."""
        self.pool = pools.change(self.pool, by=self.admin, policy="backfill")
        self.submit(5 * node_count)
        self.cycle()
        with transaction.atomic():
            for pk, limit in list(self.pool.jobs.running().values_list("pk", "time_limit_s")):
                began = timezone.now() - timedelta(seconds=(limit or 0) * self.rng.uniform(0, 0.9))
                Job.objects.filter(pk=pk).update(started_at=began)
                Attempt.objects.filter(job=pk).update(started_at=began)
        self.cache = snapshots.QueueCache()

    def _turn_over(self) -> None:
        running = list(self.pool.jobs.running().values_list("pk", flat=True))
        job_services.finish(Job.objects.get(pk=self.rng.choice(running)), by=self.admin)
        self.submit(1)

    def _forget_reasons(self) -> None:
        self.cache.stored = {pk: (None, level) for pk, (_, level) in self.cache.stored.items()}
        self.cache.unchecked = set(self.cache.stored)
        Job.objects.update(reason=None)
        Reason.objects.all().delete()

    def _restart(self) -> None:
        self._forget_reasons()
        self.cache = snapshots.QueueCache()

    def _median(
        self, prepare: Callable[[], None], work: Callable[[], None], rounds: int = ROUNDS
    ) -> float:
        times = []
        for _ in range(rounds):
            prepare()
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        return statistics.median(times)
