"""How much other work delays a job's start. docs/performance.md gives the method."""

import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import stopwatch
from benchmarks.figure import Figure
from tests.support.service import SHUNTER, Service
from tests.support.waiting import until

POOLS, WAITING, DEEP_QUEUE, FOLLOWERS = 200, 5, 100_000, 40
UNDELIVERED, SETTLE_S = 10_000, 8


def measure() -> Iterator[Figure]:
    for name, neighbour in (
        (f"{POOLS} waiting pools", _waiting_pools),
        (f"a draining queue of {DEEP_QUEUE:,}", _draining_queue),
        (f"{FOLLOWERS} followers", _followers),
        ("a webhook that never answers", _dead_receiver),
    ):
        with (
            tempfile.TemporaryDirectory() as folder,
            Service(Path(folder), "--cpus=8").migrated() as service,
        ):
            alone = stopwatch.median_lone_start(submit := stopwatch.to_shunter(service))
            with neighbour(service):
                time.sleep(SETTLE_S)
                beside = stopwatch.median_lone_start(submit)
        yield Figure(f"Submit to start beside {name}", beside)
        yield Figure(f"  against the same without {name}", beside / alone, "×", at_most=1.5)


def _lease_pool(service: Service, name: str, cpus: int, leases: int) -> None:
    service.post("pools/", {"name": name, "executor": "lease", "lease_ttl_s": 3600})
    service.post("nodes/", {"pool": name, "name": "rig", "cpus": cpus})
    for done in range(0, leases, 10_000):
        service.post("jobs/", [{"pool": name}] * min(leases - done, 10_000))


@contextmanager
def _waiting_pools(service: Service) -> Iterator[None]:
    for number in range(POOLS):
        _lease_pool(service, f"p{number}", cpus=1, leases=1 + WAITING)
    until(lambda: service.get("jobs/?state=running")["count"] == POOLS, "a lease in each pool")
    yield


@contextmanager
def _draining_queue(service: Service) -> Iterator[None]:
    """Give each lease of the deep pool back as soon as it is seen to be granted."""
    _lease_pool(service, "deep", cpus=8, leases=DEEP_QUEUE - 1)
    stopping, finished = threading.Event(), []

    def drain() -> None:
        while not stopping.wait(0.2):
            for job in service.get("jobs/?pool=deep&state=running")["results"]:
                finished.append(service.post(f"jobs/{job['id']}/finish/"))

    (thread := threading.Thread(target=drain)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
    assert len(finished) > 3 * 8, "the queue did not drain"


@contextmanager
def _followers(service: Service) -> Iterator[None]:
    job_id = service.submit("while sleep 1; do date; done")
    command = [*SHUNTER, "logs", "-f", str(job_id)]
    with ExitStack() as stack:
        for _ in range(FOLLOWERS):
            follower = subprocess.Popen(command, env=service.environment, stdout=subprocess.PIPE)
            stack.enter_context(follower)
            stack.callback(follower.terminate)
            assert follower.stdout and follower.stdout.readline()  # noqa: PT018
        yield
    service.post(f"jobs/{job_id}/cancel/")  # Or it would still write as its folder is deleted.
    service.wait_for(job_id, "cancelled")


@contextmanager
def _dead_receiver(service: Service) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        events = ["job.submitted", "job.started", "job.ended"]
        webhook = service.post("webhooks/", {"url": url, "events": events})
        _lease_pool(service, "told", cpus=1, leases=UNDELIVERED)
        yield
        assert service.get(f"webhooks/{webhook['id']}/deliveries/")["count"] > UNDELIVERED
