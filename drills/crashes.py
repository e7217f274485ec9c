"""The crash drill: jobs and faults, then calm, then the verdicts."""

import os
import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from drills import family, invariants
from drills.faults import TIMEOUT_S, Saboteur
from drills.ledger import Ledger
from drills.report import Report
from drills.sites import CPUS, GPUS, MEMORY_MB, SET_UPS, Site
from drills.workload import Workload
from tests.support.waiting import until

JOBS_PER_ROUND = 350


@dataclass(frozen=True)
class Options:
    seed: int
    jobs: int
    most_at_once: int
    longest_outage_s: float


def run(set_up: str, options: Options, folder: Path) -> Report:
    report = Report(f"Crashes: {set_up} set-up, {options.jobs:,} jobs, seed {options.seed}")
    ledger = Ledger(folder / "ledger")
    with family.kept_together():
        with SET_UPS[set_up](folder) as site, Workload(site, ledger, options.seed) as workload:
            report.did(f"started {', '.join(site.parts)}")
            stalls = list(_strike(site, workload, options, report))
            workload.allowed = options.jobs
            if _settle(site, workload):
                # It can start only if nothing at all is reserved, even in a worker's memory.
                whole = {"cpus": CPUS, "memory_mb": MEMORY_MB, "gpus": GPUS}
                workload.submit_extra(":", nodes=len(site.nodes), **whole)
                _settle(site, workload)
            _tell(site, workload, report)
            report.judge("The service recovered from each fault", stalls + site.unasked_exits())
            _judge(site, workload, report)
        report.judge("No process is left", family.survivors(os.getpid(), timeout_s=20))
    return report


def _strike(site: Site, workload: Workload, options: Options, report: Report) -> Iterator[str]:
    """Yields what did not come back. Unless each fault is followed up, a later one may mend it."""
    chance = random.Random(f"faults {options.seed}")
    saboteur = Saboteur(site, workload, chance, options.most_at_once, options.longest_outage_s)
    faults = [each for _ in range(-(-options.jobs // JOBS_PER_ROUND)) for each in saboteur.round()]
    try:
        for number, fault in enumerate(faults, 1):
            workload.allowed = options.jobs * number // len(faults)
            _await_work(workload)
            time.sleep(chance.random() / 2)
            report.did(fault())
            _await_recovery(site, workload)
    except AssertionError as error:
        yield str(error)


def _await_work(workload: Workload) -> None:
    probe = workload.submit_extra("work 5", priority=1, retries=9)
    until(lambda: workload.ledger.has_begun(probe), f"job {probe} to start", TIMEOUT_S, 0.2)


def _await_recovery(site: Site, workload: Workload) -> None:
    since, database = time.time(), site.database

    def wait_for(what: str, check: Callable[[], object], every_s: float = 0.2) -> None:
        until(check, what, TIMEOUT_S, every_s)

    wait_for("the web server and each worker", site.is_healthy)
    wait_for("a tick", lambda: database.ticked_at() > since)
    wait_for("every node", lambda: all(n.last_seen_at > since for n in database.nodes().values()))
    checks: list[str] = []

    def is_a_check_done() -> bool:
        """A new one each time, since a lost wake-up is made up for only after ten seconds."""
        done = "SELECT 1 FROM topology_routecheck WHERE state = 'done' AND id IN ({})"
        if checks and database.select(done.format(", ".join(checks))):
            return True
        if check := workload.start_run("route-checks/"):
            checks.append(str(check["id"]))
        return False

    wait_for("the background worker", is_a_check_done, every_s=0.4)


def _settle(site: Site, workload: Workload) -> bool:
    """Wait until all is over, or has stood still for so long that it never will be."""
    before: list[str] = []
    give_up = time.monotonic() + TIMEOUT_S
    while time.monotonic() < give_up:
        workload.cancel_the_hopeless()
        is_done, rows = workload.is_done, site.database.rows()
        left = [
            *invariants.unended(rows, ()),
            *invariants.reservations(rows, site.node_folders),
            *(f"{run.table} {run.id}" for run in rows.runs if run.state in ("queued", "running")),
        ]
        if is_done and not left:
            return True
        if set(before) - set(left):
            give_up = time.monotonic() + TIMEOUT_S
        before = left
        time.sleep(0.5)
    return False


def _tell(site: Site, workload: Workload, report: Report) -> None:
    rows, events = site.database.rows(), site.database.events
    report.count("jobs accepted", workload.kinds.elements())
    report.count("jobs in all", (job.state for job in rows.jobs.values()))
    report.count("background runs", (run.state for run in rows.runs))
    report.did(
        f"{len(workload.ledger.lives()):,} scripts ran, {rows.retries.total():,} retries, "
        f"{events('node_down')} times a node was down, {events('found')} lost jobs came back, "
        f"{sum(run.tries > 1 for run in rows.runs)} runs were taken over"
    )


def _judge(site: Site, workload: Workload, report: Report) -> None:
    rows, lives = site.database.rows(), workload.ledger.lives()
    unaccepted = workload.allowed - len(workload.accepted)
    verdicts: dict[str, Iterable[str]] = {
        "Every job was accepted": [f"{unaccepted} were not"] if unaccepted else [],
        "Every accepted job has ended": invariants.unended(rows, workload.accepted),
        "None ran twice without a recorded retry": invariants.unrecorded_runs(rows, lives),
        "Each that succeeded ran to its end": invariants.false_successes(rows, lives),
        "No node was oversubscribed, by the rows": invariants.crowding_by_rows(rows),
        "No node was oversubscribed, by the jobs": invariants.crowding_by_jobs(rows, lives),
        "No reservation or record is left": invariants.reservations(rows, site.node_folders),
        "No background run is stuck": invariants.stuck_runs(rows),
    }
    for invariant, violations in verdicts.items():
        report.judge(invariant, violations)
