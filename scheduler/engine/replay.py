"""A workload, run through a pool's chain to see how long its jobs would have waited."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple, TypedDict

from scheduler.engine.policies import PoolChain
from scheduler.engine.run_times import RunTimes
from scheduler.engine.simulation import Simulation
from scheduler.engine.snapshot import NEVER, Job, Node, Request, Snapshot

MIN_RUN_S = 10
"""In a slowdown, a shorter run counts as this long."""
OnArrival = Callable[[Simulation, RunTimes, Job], None]


class Workload(NamedTuple):
    """An idle pool, the jobs that come to it, and how long each really runs."""

    machine: Snapshot
    jobs: Sequence[Job]
    """The jobs, in order of submission."""
    run_times: Mapping[int, float]
    skipped: int = 0
    notes: Sequence[str] = ()
    """What was assumed or left out in reading it, as sentences."""
    numbers: Mapping[int, int] = {}
    """Each job's number in its trace, by id and in the trace's order."""


class ReplayMetrics(TypedDict):
    jobs: int
    skipped: int
    mean_wait_s: float | None
    mean_bounded_slowdown: float | None
    utilisation: float | None
    gpu_utilisation: float | None
    mean_gpu_wait_s: float | None
    """Of the jobs that ask for GPUs."""
    wait_percentiles_s: list[float]
    """The 101 percentiles, from the 0th to the 100th."""


def replay(
    chain: PoolChain, workload: Workload, progress: Callable[[float], None] = lambda share: None
) -> ReplayMetrics:
    return figures(workload, replayed_starts(chain, workload, progress))


def replayed_starts(
    chain: PoolChain,
    workload: Workload,
    progress: Callable[[float], None] = lambda share: None,
    on_arrival: OnArrival = lambda *_: None,
) -> dict[int, float]:
    """Return each job's last start. A preempted try counts as waiting, as in a pool's history."""
    simulation = replayed(chain, workload, progress, on_arrival)
    last_starts = simulation.starts | simulation.restarts
    return {n: each.started_at or 0 for n, each in last_starts.items()}


def replayed(
    chain: PoolChain,
    workload: Workload,
    progress: Callable[[float], None] = lambda share: None,
    on_arrival: OnArrival = lambda *_: None,
) -> Simulation:
    """Run the workload, with a cycle after each arrival and each ending, even in one second."""
    arrivals = [job.submitted_at or 0 for job in workload.jobs]
    pool = workload.machine.pool._replace(short_first=chain.policy.orders_by_run_time)
    initial = replace(workload.machine, pool=pool, now=min(arrivals, default=0))
    simulation, history = Simulation(chain, initial, workload.run_times), RunTimes()

    def run(until: float) -> None:
        progress(len(simulation.starts) / (len(arrivals) or 1))
        while simulation.step(until, max_ends=1):
            progress(len(simulation.starts) / len(arrivals))

    for job, arrival in zip(workload.jobs, arrivals, strict=True):
        run(arrival)
        while simulation.ended:
            history.record(*simulation.ended.popleft())
        simulation.submit(
            job._replace(expected_s=history.expected_s(job)) if pool.short_first else job
        )
        simulation.cycle(arrival)
        on_arrival(simulation, history, job)
    run(NEVER)
    return simulation


def figures(workload: Workload, starts: Mapping[int, float]) -> ReplayMetrics:
    """Sum up the waits for the given start times. A job without one counts as skipped."""
    jobs = [job for job in workload.jobs if job.id in starts]
    found = ReplayMetrics(
        jobs=len(jobs),
        skipped=workload.skipped + len(workload.jobs) - len(jobs),
        mean_wait_s=None,
        mean_bounded_slowdown=None,
        utilisation=None,
        gpu_utilisation=None,
        mean_gpu_wait_s=None,
        wait_percentiles_s=[],
    )
    if not jobs:
        return found

    runs = [workload.run_times[job.id] for job in jobs]
    waits = [starts[job.id] - max(job.submitted_at or 0, job.not_before or 0) for job in jobs]
    found["mean_wait_s"] = statistics.fmean(waits)
    found["mean_bounded_slowdown"] = statistics.fmean(
        max(1, (wait + run) / max(MIN_RUN_S, run)) for wait, run in zip(waits, runs, strict=True)
    )
    if gpu_waits := [wait for job, wait in zip(jobs, waits, strict=True) if job.request.gpus]:
        found["mean_gpu_wait_s"] = statistics.fmean(gpu_waits)
    waits.sort()
    found["wait_percentiles_s"] = [waits[round(n / 100 * (len(waits) - 1))] for n in range(101)]

    pairs = list(zip(jobs, runs, strict=True))
    span = max(starts[job.id] + run for job, run in pairs) - (jobs[0].submitted_at or 0)

    def share_in_use(amount: Callable[[Request | Node], int]) -> float | None:
        used = sum(job.request.nodes * amount(job.request) * run for job, run in pairs)
        offered = span * sum(map(amount, workload.machine.nodes))
        return used / offered if offered else None

    found["utilisation"] = share_in_use(attrgetter("cpus"))
    found["gpu_utilisation"] = share_in_use(attrgetter("gpus"))
    return found
