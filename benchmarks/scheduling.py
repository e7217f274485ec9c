"""How quickly the embedded set-up starts real jobs. docs/performance.md gives the method."""

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure
from tests.support.service import Service
from tests.support.waiting import until

CPUS = 8
SINGLE_JOBS = 50
BURST_JOBS = 300


def measure() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), f"--cpus={CPUS}") as service,
    ):
        waits = [submit_to_start(service) for _ in range(SINGLE_JOBS)]
        yield Figure("Submit to start, median", statistics.median(waits), at_most=0.15)
        yield Figure("Submit to start, 95th percentile", statistics.quantiles(waits, n=20)[-1])
        for label, together in (("one request each", False), ("one request", True)):
            name = f"{BURST_JOBS} `true` jobs on {CPUS} CPUs, {label}"
            yield Figure(name, _burst(service, together=together), at_most=12)


def submit_to_start(service: Service) -> float:
    """Measures from just before the request to when the script's first line runs."""
    time.sleep(random.uniform(0.1, 0.2))  # Out of step with every timer.
    submitted = time.time()
    job_id = service.submit("echo $EPOCHREALTIME")
    service.wait_for(job_id, "succeeded")
    return float(service.output(job_id).replace(",", ".")) - submitted


def _burst(service: Service, *, together: bool) -> float:
    """Measures from before the first request until the API shows every job as succeeded."""

    def count(state: str) -> int:
        return int(service.get(f"jobs/?state={state}&page_size=1")["count"])

    jobs = [{"pool": "default", "command": "true"}] * BURST_JOBS
    wanted, began = count("succeeded") + BURST_JOBS, time.perf_counter()
    for body in [jobs] if together else jobs:
        service.post("jobs/", body)
    until(lambda: count("succeeded") == wanted, "the jobs to succeed", timeout_s=300, every_s=0.2)
    return time.perf_counter() - began
