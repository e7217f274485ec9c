"""The crash drill: run jobs while injecting faults, wait until idle, check the invariants."""

import os
import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from drills import invariants, life_cycle, process_tree
from drills.deployments import (
    CPUS,
    DEPLOYMENTS,
    GPUS,
    HEARTBEAT_TIMEOUT_S,
    MEMORY_MB,
    TIMEOUT_S,
    Deployment,
)
from drills.faults import FaultInjector
from drills.job_log import JobLog
from drills.report import DrillReport
from drills.workload import Workload
from tests.support.waiting import until

JOBS_PER_ROUND = 350


@dataclass(frozen=True)
class CrashOptions:
    seed: int
    jobs: int
    max_at_once: int
    max_outage_s: float


def run(set_up: str, options: CrashOptions, folder: Path) -> DrillReport:
    report = DrillReport(f"Crashes: {set_up} set-up, {options.jobs:,} jobs, seed {options.seed}")
    job_log = JobLog(folder / "job-log")
    with process_tree.adopting_orphans():
        with (
            DEPLOYMENTS[set_up](folder) as deployment,
            Workload(deployment, job_log, options.seed) as workload,
        ):
            report.log(f"started {', '.join(deployment.components)}")
            stalls = list(_inject_faults(deployment, workload, options, report))
            workload.allowed = options.jobs
            if _wait_until_idle(deployment, workload):
                # It can start only if nothing at all is reserved, even in a worker's memory.
                whole = {"cpus": CPUS, "memory_mb": MEMORY_MB, "gpus": GPUS}
                workload.submit_extra(":", nodes=len(deployment.nodes), **whole)
                _wait_until_idle(deployment, workload)
            _summarize(deployment, workload, report)
            report.check(
                "The service recovered from each fault", stalls + deployment.unexpected_exits()
            )
            _check_invariants(deployment, workload, report)
        report.check("No process is left", process_tree.survivors(os.getpid(), timeout_s=20))
    return report


def _inject_faults(
    deployment: Deployment, workload: Workload, options: CrashOptions, report: DrillReport
) -> Iterator[str]:
    """Yield what did not recover. Each fault is checked at once, or a later one may hide it."""
    rng = random.Random(f"faults {options.seed}")
    injector = FaultInjector(deployment, workload, rng, options.max_at_once, options.max_outage_s)
    faults = [
        each for _ in range(-(-options.jobs // JOBS_PER_ROUND)) for each in injector.one_round()
    ]
    try:
        for number, fault in enumerate(faults, 1):
            workload.allowed = options.jobs * number // len(faults)
            _await_work(workload)
            time.sleep(rng.random() / 2)
            report.log(fault())
            _await_recovery(deployment, workload)
    except AssertionError as error:
        yield str(error)


def _await_work(workload: Workload) -> None:
    probe = workload.submit_extra("work 5", priority=1, retries=9)
    until(lambda: workload.job_log.has_begun(probe), f"job {probe} to start", TIMEOUT_S, 0.2)


def _await_recovery(deployment: Deployment, workload: Workload) -> None:
    since, database = time.time(), deployment.database

    def wait_for(what: str, check: Callable[[], object], every_s: float = 0.2) -> None:
        until(check, what, TIMEOUT_S, every_s)

    wait_for("the web server and each worker", deployment.is_healthy)
    wait_for("a tick", lambda: database.ticked_at() > since)
    wait_for("every node", lambda: all(n.last_seen_at > since for n in database.nodes().values()))
    checks: list[str] = []

    def is_a_check_done() -> bool:
        """Start a new check each time, since a lost wake-up is repeated only after ten seconds."""
        done = "SELECT 1 FROM topology_routecheck WHERE state = 'done' AND id IN ({})"
        if checks and database.select(done.format(", ".join(checks))):
            return True
        if check := workload.start_run("route-checks/"):
            checks.append(str(check["id"]))
        return False

    wait_for("the background worker", is_a_check_done, every_s=0.4)


def _wait_until_idle(deployment: Deployment, workload: Workload) -> bool:
    """Wait until all work has ended, and return True; or False if it stops progressing."""
    before: list[str] = []
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        workload.cancel_unsatisfiable()
        is_done, rows = workload.is_done, deployment.database.rows()
        left = [
            *invariants.unfinished_jobs(rows, ()),
            *invariants.leftovers(rows, deployment.node_folders),
            *(f"{run.table} {run.id}" for run in rows.runs if run.state in ("queued", "running")),
        ]
        if is_done and not left:
            return True
        if set(before) - set(left):
            deadline = time.monotonic() + TIMEOUT_S
        before = left
        time.sleep(0.5)
    return False


def _summarize(deployment: Deployment, workload: Workload, report: DrillReport) -> None:
    rows, events = deployment.database.rows(), deployment.database.events
    report.count("jobs accepted", workload.kinds.elements())
    report.count("jobs in all", (job.state for job in rows.jobs.values()))
    report.count("background runs", (run.state for run in rows.runs))
    retries = sum(map(rows.retries, rows.jobs))
    preemptions = sum(map(rows.preemptions, rows.jobs))
    after_loss = [
        m.to_state for moves in rows.moves.values() for m in moves if m.from_state == "lost"
    ]
    came_back = sum(state not in ("lost", "cancelled", "queued") for state in after_loss)
    report.log(
        f"{len(workload.job_log.executions()):,} scripts ran, {retries - preemptions:,} retries, "
        f"{preemptions:,} preemptions, "
        f"{events('node_down')} times a node was down, {came_back} lost jobs came back, "
        f"{sum(run.tries > 1 for run in rows.runs)} runs were taken over"
    )


def _check_invariants(deployment: Deployment, workload: Workload, report: DrillReport) -> None:
    rows, executions = deployment.database.rows(), workload.job_log.executions()
    unaccepted = workload.allowed - len(workload.accepted)
    violations_by_invariant: dict[str, Iterable[str]] = {
        "Every job was accepted": [f"{unaccepted} were not"] if unaccepted else [],
        "Every accepted job has ended finally": invariants.unfinished_jobs(rows, workload.accepted),
        "Each job's events form an unbroken chain": life_cycle.broken_chains(rows),
        "Each has one final ending, and no move after it": life_cycle.wrong_final_endings(rows),
        "No dependant started early, by the events": life_cycle.early_dependants(rows),
        "No dependant started early, by the jobs": life_cycle.overlapping_dependants(
            rows, executions
        ),
        "None ran twice without a recorded retry": invariants.unrecorded_runs(rows, executions),
        "Only the right jobs were preempted, and queued again": invariants.wrong_preemptions(rows),
        "Each that succeeded ran to its end": invariants.false_successes(rows, executions),
        "None began long after its cancel": invariants.late_starts(
            executions, workload.cancelled_at, HEARTBEAT_TIMEOUT_S
        ),
        "No node was oversubscribed, by the rows": invariants.oversubscription_by_rows(rows),
        "No node was oversubscribed, by the jobs": invariants.oversubscription_by_jobs(
            rows, executions
        ),
        "No reservation or record is left": invariants.leftovers(rows, deployment.node_folders),
        "No background run is stuck": invariants.stuck_runs(rows),
    }
    for invariant, violations in violations_by_invariant.items():
        report.check(invariant, violations)
