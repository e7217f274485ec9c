"""How soon open pages show that a job has ended. docs/performance.md gives the method."""

import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.traffic import Dashboard, Traffic
from tests.support.service import Service
from tests.support.waiting import until

DASHBOARDS, ENDS, WAITING = 50, 7, 20
PAGES = ("/", "/pools/rigs/?state=all", "/jobs/", "/events/", "/jobs/?pool=rigs&state=failed")
BETWEEN_ENDS_S = 8, 12


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)).migrated() as service:
        service.post("pools/", {"name": "rigs", "executor": "lease", "lease_ttl_s": 3600})
        service.post("nodes/", {"pool": "rigs", "name": "rig", "cpus": ENDS})
        service.post("jobs/", [{"pool": "rigs", "held": True}] * WAITING)
        leases = [job["id"] for job in service.post("jobs/", [{"pool": "rigs"}] * ENDS)]
        cookie = service.sign_in("admin", service.password).cookies["shunter_session"]
        paths = itertools.islice(itertools.cycle(PAGES), DASHBOARDS)
        dashboards = [Dashboard(path, cookie) for path in paths]
        with Traffic(service.port, dashboards, tokens=()):
            until(lambda: all(each.html for each in dashboards), "the pages to open")
            times = [
                _until_shown(service, dashboards, job_id, exit_code)
                for exit_code, job_id in enumerate(leases, start=101)
            ]
    name = f"From a job's end until {DASHBOARDS} dashboards show it"
    yield Figure(f"{name}, median", statistics.median(times), at_most=2)
    yield Figure("  slowest", max(times))


def _until_shown(service: Service, pages: list[Dashboard], job_id: int, exit_code: int) -> float:
    time.sleep(random.uniform(*BETWEEN_ENDS_S))
    began, words = time.monotonic(), f"exit code {exit_code}".encode()
    service.post(f"jobs/{job_id}/finish/", {"exit_code": exit_code})
    until(lambda: all(words in each.html for each in pages), "the pages to show it", every_s=0.02)
    return time.monotonic() - began
