"""A very long queue on a very large pool. docs/performance.md gives the method."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.django_setup import set_up_django
from benchmarks.figure import Figure
from tests.support.service import Service

JOBS, NODES = 100_000, 10_000
WARM_UP_S = 10
POSITIONS = (1, 10, 500, 1000, 50_000)


def measure() -> Iterator[Figure]:
    for jobs, nodes in ((JOBS // 10, NODES // 10), (JOBS, NODES)):
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1, get_context("spawn")) as child:
                figures, queue = child.submit(
                    _time_cycles, Path(folder, "home"), jobs, nodes
                ).result()
            yield from figures
            if jobs == JOBS:
                with Service(Path(folder)) as service:
                    yield from _time_why(service, [queue[position - 1] for position in POSITIONS])


def _time_cycles(home: Path, jobs: int, nodes: int) -> tuple[list[Figure], list[int]]:
    set_up_django(home)
    from benchmarks.busy_pool import BusyPool

    pool = BusyPool.create(jobs, nodes)
    return list(pool.figures(has_targets=jobs == JOBS)), pool.line()


def _time_why(service: Service, job_ids: list[int]) -> Iterator[Figure]:
    """Times `why/` through the server, while it runs cycles and forecasts for the same pool."""
    response_times, suggestion_times = [], []
    time.sleep(WARM_UP_S)
    for job_id in job_ids:
        began = time.perf_counter()
        while True:
            asked = time.perf_counter()
            answer = service.get(f"jobs/{job_id}/why/")
            response_times.append(time.perf_counter() - asked)
            if answer["suggestions"] is not None:
                break
            time.sleep(0.4)
        suggestion_times.append(time.perf_counter() - began)
    yield Figure("`why` through the server, median", statistics.median(response_times), at_most=0.5)
    yield Figure("  slowest", max(response_times))
    yield Figure(
        f"Its suggestions, slowest of {len(suggestion_times)} jobs",
        max(suggestion_times),
        at_most=5,
    )
