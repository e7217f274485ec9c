"""What profiling costs, on the embedded set-up. docs/performance.md gives the method."""

import random
import shlex
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.figure import Figure
from core.batches import batches
from shunter.node.record import Record
from tests.support import servers
from tests.support.service import Service
from tests.support.waiting import until

WATCH_S = 60
WEEK_S = 7 * 86_400
LINES_PER_BODY = 5000
TEN_PROCESSES = """
import os, time
for _ in range(9):
    if not os.fork():
        break
held = b"x" * (410 << 20)
print("ready", flush=True)
time.sleep(600)
"""


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        yield Figure(
            "Sampling 10 processes with 4 GB",
            _sampling_cpu_percent(service),
            "% of a core",
            at_most=1,
        )
        began = int(time.time()) - WEEK_S
        week = (_line(1, 0, began + second) for second in range(WEEK_S))
        yield _write_rate(service, "one job", week)
        many = (
            _line(job, n, began + s) for s in range(250) for job in range(2, 102) for n in range(4)
        )
        yield _write_rate(service, "100 jobs in each body", many)
        yield from _week_page(service)
        yield _filter_a_million_runs(service)


def _sampling_cpu_percent(service: Service) -> float:
    """Measures all the CPU time of a job's supervisor, once the job holds its memory."""
    job = service.submit(shlex.join([sys.executable, "-c", TEN_PROCESSES]), memory_mb=8192)
    until(lambda: service.output(job).count("ready") == 10, "the job's memory", every_s=0.5)
    [record] = Record.active(next(service.home.glob("nodes/*/*")))
    supervisor = record.supervisor()
    assert supervisor

    def cpu_s() -> float:
        return int(Path(f"/proc/{supervisor.pid}/schedstat").read_text().split()[0]) / 1e9

    before = cpu_s()
    time.sleep(WATCH_S)
    percent = 100 * (cpu_s() - before) / WATCH_S
    run = service.get(f"jobs/{job}/profile/")
    assert run["samples"] >= WATCH_S, run
    assert 4000 < run["peak_memory_kib"] / 1024 < 4300, run
    service.post(f"jobs/{job}/cancel/")
    service.wait_for(job, "cancelled")
    return percent


def _line(job: int, task: int, second: int) -> str:
    """Makes a sample in line protocol, as Slurm 26.05 writes it with all the extra tags."""
    tags = f"cluster=bench,host=node1,job={job},sluid=sE3HMAPGT96H00,step=0,task={task},uid=1502"
    cpu, rss = random.random(), random.randrange(10**6, 2 * 10**6)
    return (
        f"task,{tags},user=bob CPUFrequency=1528i,CPUTime={cpu:.2f},CPUUtilization={cpu * 100:.0f},"
        f"GPUMemMB=0i,GPUUtilization=0,RSS={rss}i,VMSize={2 * rss}i,Pages=0i,"
        f"ReadMB={cpu * 9:.6f},WriteMB={cpu:.6f} {second}\n"
    )


def _write_rate(service: Service, what: str, lines: Iterator[str]) -> Figure:
    bodies = ["".join(some).encode() for some in batches(lines, LINES_PER_BODY)]
    began = time.perf_counter()
    for body in bodies:
        service.api.post(
            f"{service.url}/write?db=bench&precision=s", content=body
        ).raise_for_status()
    rate = sum(body.count(b"\n") for body in bodies) / (time.perf_counter() - began)
    return Figure(f"/write, {what}", rate, "lines/s", at_least=20_000, higher_is_better=True)


def _week_page(service: Service) -> Iterator[Figure]:
    def whole_week() -> int:
        [run] = service.get("profiles/?cluster=bench&job=1")["results"]
        return run["id"] if run["samples"] == WEEK_S else 0

    url = f"{service.url}/profiles/{until(whole_week, 'the summary', timeout_s=300)}/"
    with sync_playwright() as playwright:
        chromium = servers.chromium()
        page = playwright.chromium.launch(
            executable_path=chromium, args=servers.CHROMIUM_OPTIONS
        ).new_page()
        page.goto(url)
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(service.password)
        page.keyboard.press("Enter")
        page.wait_for_url(url)

        def draw() -> None:
            page.goto(url)
            page.wait_for_function(
                "document.querySelectorAll('.chart .scatterlayer .trace').length == 4"
            )

        yield Figure(
            "A week's page, from the server",
            _median_seconds(lambda: page.request.get(url)),
            at_most=1,
        )
        yield Figure("A week's page, until Chromium has drawn it", _median_seconds(draw), at_most=1)


def _filter_a_million_runs(service: Service) -> Figure:
    """Copies one run's row a million times, and times a filter that matches a tenth of them."""
    with closing(sqlite3.connect(service.home / "shunter.sqlite3", timeout=60)) as db, db:
        found = db.execute("SELECT * FROM profiling_profilerun WHERE cluster = 'shunter'")
        names = [column[0] for column in found.description]
        varied = {"id": "NULL", "job": "n + 1000", "cpu_efficiency": "(n * 7919 % 1000) / 500.0"}
        db.execute(f"""
            WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 1e6)
            INSERT INTO profiling_profilerun
            SELECT {", ".join(varied.get(name, f'"{name}"') for name in names)}
            FROM numbers, (SELECT * FROM profiling_profilerun WHERE cluster = 'shunter' LIMIT 1)
        """)
    path = "profiles/?cpu_efficiency_below=0.2"
    assert service.get(path)["count"] >= 100_000
    return Figure(
        "A million runs, filtered by CPU efficiency", _median_seconds(lambda: service.get(path))
    )


def _median_seconds(call: Callable[[], object]) -> float:
    seconds = []
    for _ in range(7):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)
