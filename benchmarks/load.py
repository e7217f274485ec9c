"""A large site on PostgreSQL and Redis. docs/performance.md gives the method."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.django_setup import set_up_django
from benchmarks.figure import Figure
from benchmarks.scheduling import submit_to_start
from benchmarks.traffic import HARDWARE, Dashboard, Traffic
from tests.support import servers
from tests.support.service import Service

FINISHED, QUEUED = 1_000_000, 100_000
DASHBOARDS, IDLE_NODES, BULK = 50, 500, 10_000
LOADS, STARTS, SETTLE_S = 20, 60, 40
PASSWORD = "for the benchmark"

LIVE_PAGES = ("/", "/pools/large/", "/jobs/", "/jobs/{queued}/", "/pools/idle/")
JOB_QUERIES = (
    *("", "state=active", "state=queued", "state=failed", "owner=user7", "pool=large"),
    *("reason=priority", "q=train-4321", "q=nothing", "page=200"),
    *(f"sort={name}" for name in ("name", "-owner", "-priority", "-cpus", "submitted", "turn")),
)
PROFILE_QUERIES = (
    *("", "user=user7", "cpu_efficiency_below=0.2", "q=train-4321", "sort=-cpu_time"),
    "sort=cpu_efficiency",
)
PATHS = (
    *("/", "/pools/large/", "/pools/large/?state=all", "/pools/large/limits/", "/status/"),
    *("/jobs/{queued}/", "/jobs/{running}/", "/jobs/7/", "/submit/", "/replays/", "/datasets/"),
    *("/topologies/", "/profiles/7/", "/profiles/waste/", "/metrics", "/api/v1/pools/"),
    *("/api/v1/nodes/", "/api/v1/jobs/{queued}/why/", "/api/v1/jobs/{queued}/blockers/"),
    "/api/v1/profiles/waste-by-user/?days=30",
    *(f"{root}/jobs/?{query}" for root in ("", "/api/v1") for query in JOB_QUERIES),
    *(f"{root}/profiles/?{query}" for root in ("", "/api/v1") for query in PROFILE_QUERIES),
)
ADMIN_PATHS = (
    *(f"/admin/scheduler/{name}/" for name in ("job", "attempt", "event", "node", "reason")),
    "/admin/profiling/profilerun/",
)


def measure() -> Iterator[Figure]:
    with (
        servers.postgres() as database,
        servers.redis() as redis,
        tempfile.TemporaryDirectory() as folder,
    ):
        with ProcessPoolExecutor(1, get_context("spawn")) as child:
            child.submit(_fill, Path(folder, "filling"), database).result()
        with Service(Path(folder), DATABASE_URL=database, REDIS_URL=redis) as service:
            yield from page_times(service)
            yield from starts_under_traffic(service)
            yield from bulk_submission(service)


def page_times(service: Service) -> Iterator[Figure]:
    ids, times, sizes = _ids(service), {}, []
    for name, paths in (("user0", PATHS), ("admin", ADMIN_PATHS)):
        browser = service.sign_in(name, PASSWORD)
        for path in paths:
            answers = [browser.get(path.format(**ids)) for _ in range(LOADS + 4)][4:]
            times[path] = [each.raise_for_status().elapsed.total_seconds() for each in answers]
            sizes.append(len(answers[-1].content) / 1000)
    slowest = sorted(((_p95(each), path) for path, each in times.items()), reverse=True)
    yield Figure(
        f"{len(times)} pages and lists, the median one's 95th percentile",
        statistics.median(s for s, _ in slowest),
    )
    for rank, (seconds, path) in enumerate(slowest):
        if rank < 5 or seconds > 0.3:
            yield Figure(f"  {path}", seconds, at_most=0.3)
    yield Figure("The largest of them", max(sizes), "KB", at_most=500)


def starts_under_traffic(service: Service) -> Iterator[Figure]:
    service.post("pools/", {"name": "idle"})
    joining = ({"pool": "idle", "name": f"n{n}", "hardware": HARDWARE} for n in range(IDLE_NODES))
    tokens = [service.post("node/join/", each)["token"] for each in joining]
    browsers = (service.sign_in(f"user{n}", PASSWORD) for n in range(DASHBOARDS))
    sessions = [browser.cookies["shunter_session"] for browser in browsers]
    live_pages = [path.format(**_ids(service)) for path in LIVE_PAGES]
    open_pages = list(map(Dashboard, itertools.cycle(live_pages), sessions))

    quiet = [submit_to_start(service) for _ in range(STARTS)]
    with Traffic(service.port, open_pages, tokens):
        time.sleep(SETTLE_S)
        busy = [submit_to_start(service) for _ in range(STARTS)]
        assert service.get("nodes/?pool=idle&state=up")["count"] == IDLE_NODES
    quiet_s, busy_s = statistics.median(quiet), statistics.median(busy)
    yield Figure("Submit to start, median", quiet_s)
    yield Figure("  95th percentile", _p95(quiet))
    yield Figure(f"With {DASHBOARDS} dashboards and {IDLE_NODES} idle nodes, median", busy_s)
    yield Figure("  95th percentile", _p95(busy))
    yield Figure("  the median, against that without them", busy_s / quiet_s, "×", at_most=2)


def bulk_submission(service: Service) -> Iterator[Figure]:
    jobs = [
        {"pool": "large", "name": f"sweep-{n}", "env": {"SEED": str(n)}, "cpus": 1 + n % 8}
        for n in range(BULK)
    ]
    array = {"pool": "large", "array": BULK}
    for label, body in (("a list", jobs), ("an array", array)):
        answers = [service.api.post("jobs/", json=body).raise_for_status() for _ in range(3)]
        rate = BULK / statistics.median(each.elapsed.total_seconds() for each in answers)
        name = f"Submitting {BULK:,} jobs as {label}"
        yield Figure(name, rate, "jobs/s", at_least=3000, higher_is_better=True)


def _fill(home: Path, database: str) -> None:
    set_up_django(home, DATABASE_URL=database)
    from benchmarks import history

    history.fill(FINISHED, QUEUED, PASSWORD)


def _ids(service: Service) -> dict[str, int]:
    return {
        state: service.get(f"jobs/?pool=large&state={state}&page_size=1")["results"][0]["id"]
        for state in ("queued", "running")
    }


def _p95(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=20, method="inclusive")[-1]
