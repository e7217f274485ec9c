"""A year's usage over a million jobs, on each database. docs/performance.md gives the method."""

import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path

from benchmarks.django_setup import set_up_django
from benchmarks.figure import Figure
from tests.support import servers
from tests.support.service import Service

JOBS, LOADS = 1_000_000, 9
PASSWORD = "for the benchmark"
QUERIES = {
    "by user": "group_by=user&tz=Europe/Paris",
    "by group": "group_by=group&tz=Europe/Paris",
    "by node": "group_by=node&tz=Europe/Paris",
    "by day": "group_by=day&tz=Europe/Paris",
    "by user, half an hour off UTC's hours": "group_by=user&tz=Asia/Kolkata",
}


def measure() -> Iterator[Figure]:
    yield from _on("SQLite")
    with servers.postgres() as database:
        yield from _on("PostgreSQL", DATABASE_URL=database)


def _on(name: str, **variables: str) -> Iterator[Figure]:
    since = datetime.now(UTC).date() - timedelta(days=365)
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1, get_context("spawn")) as child:
            rate = child.submit(_fill, Path(folder, "home"), variables).result()
        yield Figure(f"{name}: storing past jobs' usage", rate, "jobs/s", higher_is_better=True)
        with Service(Path(folder), **variables) as service:
            assert service.get(f"usage/?since={since}")["total"]["starts"] == JOBS
            browser = service.sign_in("user0", PASSWORD)
            for label, query in QUERIES.items():
                answers = [browser.get(f"/usage/?since={since}&{query}") for _ in range(LOADS)]
                took = statistics.median(
                    a.raise_for_status().elapsed.total_seconds() for a in answers
                )
                yield Figure(f"{name}: a year {label}", took, at_most=0.5)


def _fill(home: Path, variables: dict[str, str]) -> float:
    set_up_django(home, **variables)
    from benchmarks import past_year

    return past_year.fill(JOBS, PASSWORD)
