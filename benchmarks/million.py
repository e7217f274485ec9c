"""A million queued jobs on PostgreSQL. docs/performance.md gives the method."""

import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.django_setup import set_up_django
from benchmarks.figure import Figure
from tests.support import servers

JOBS, NODES, COPIES = 1_000_000, 10_000, 10


def measure() -> Iterator[Figure]:
    with (
        servers.postgres() as database,
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as child,
    ):
        child.submit(_fill, Path(folder, "home"), database).result()
        yield from child.submit(_time_cycles, Path(folder, "home"), database).result()


def _fill(home: Path, database: str) -> None:
    set_up_django(home, DATABASE_URL=database)
    from benchmarks import history
    from benchmarks.busy_pool import BusyPool

    BusyPool.create(JOBS // COPIES, NODES).cycle()
    history.multiply_queue(COPIES)


def _time_cycles(home: Path, database: str) -> list[Figure]:
    set_up_django(home, DATABASE_URL=database)
    from benchmarks.busy_pool import BusyPool

    pool, began = BusyPool(), time.perf_counter()
    pool.cycle()
    figures = [Figure(f"{pool.size}: a new worker's first cycle", time.perf_counter() - began)]
    figures += [pool.turn_over(policy, at_most=0.25) for policy in ("backfill", "strict", "fcfs")]
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [*figures, Figure("  the worker's peak memory", peak_gb, "GB", at_most=2)]
