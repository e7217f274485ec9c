"""A long queue in a real control plane. docs/performance.md gives the method."""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.figure import Figure
from scheduler.executors.kubernetes.formats.names import JOBS, PODS
from tests.support import kubernetes
from tests.support.kubernetes_site import Site
from tests.support.service import Service
from tests.support.waiting import until

NODES, WAITING, ROUNDS = 200, 2000, 20
QUIET_S = 70
"""Longer than a forecast is kept, so that a fresh one is among what must change nothing."""
support: Any = kubernetes


def measure() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        support.Kubernetes(Path(folder)) as cluster,
        Service(Path(folder)).migrated() as service,
    ):
        _fill(Site(service, cluster, "bench"))  # type: ignore[no-untyped-call]
        began = time.monotonic()
        until(lambda: not _writes_in(cluster, 20), "the explanations", timeout_s=900)
        yield Figure(f"Explaining {NODES + WAITING:,} new Jobs", time.monotonic() - began - 20)
        writes = _writes_in(cluster, QUIET_S)
        yield Figure(f"Writes for an unchanged queue in {QUIET_S} s", writes, "", at_most=0)
        delays = [_next_admission_s(cluster, pod) for pod in cluster.list(PODS, limit=ROUNDS)]
        name = f"A freed node's next Job, of {WAITING:,} on {NODES} nodes"
        yield Figure(f"{name}: median", statistics.median(delays), at_most=1)
        yield Figure(f"{name}: slowest", max(delays), at_most=1)


def _fill(site: Any) -> None:
    site.add_nodes(NODES, cpus=1)
    limit = {"activeDeadlineSeconds": 3600}
    jobs = (support.job(f"job-{n}", site.name, spec=limit) for n in range(NODES + WAITING))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(site.cluster.create, jobs))

    def is_full() -> bool:
        return sum("nodeName" in pod["spec"] for pod in site.cluster.list(PODS)) == NODES

    until(is_full, "a pod on each node", every_s=1)


def _writes_in(cluster: Any, seconds: float) -> int:
    """Count, by the API server's own metrics, anyone's writes to Jobs, pods and Events."""

    def total() -> int:
        families = text_string_to_metric_families(cluster.api.get("/metrics").text)
        return sum(
            int(each.value)
            for family in families
            for each in family.samples
            if each.name == "apiserver_request_total"
            and each.labels["resource"] in ("jobs", "pods", "events")
            and each.labels["verb"] not in ("GET", "LIST", "WATCH")
        )

    before = total()
    time.sleep(seconds)
    return total() - before


def _next_admission_s(cluster: Any, pod: Any) -> float:
    """Time from just before a pod is reported as finished until a watch shows a new admission."""
    time.sleep(2)
    running = {each["metadata"]["labels"]["job-name"] for each in cluster.list(PODS)}
    version = cluster.api.get(JOBS.path(), params={"limit": 1}).json()["metadata"][
        "resourceVersion"
    ]
    query = {"watch": "true", "resourceVersion": version}
    with cluster.api.stream("GET", JOBS.path(), params=query) as changes:
        began = time.monotonic()
        cluster.end_pod(pod)
        jobs = (json.loads(line)["object"] for line in changes.iter_lines())
        next(j for j in jobs if not j["spec"]["suspend"] and j["metadata"]["name"] not in running)
        return time.monotonic() - began
