"""`shunter replay`."""

import csv
import json
from functools import partial
from typing import BinaryIO, TextIO

import typer

from core.words import duration
from scheduler.engine import swf
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.replay import ReplayMetrics, Workload, figures, replay, replayed_starts
from scheduler.engine.replay_forecasts import ArrivalForecast, Forecaster
from shunter.cli import terminal

COLUMNS = "{:<12}{:>14}{:>14}{:>14}{:>11}{:>13}"
HEADINGS = ("Policy", "Mean wait", "Median", "95% within", "Slowdown", "Utilisation")
JOB_COLUMNS = ("job", "submitted_s", "started_s", "expected_s", "likely_s", "early_s", "late_s")


def run(
    trace: BinaryIO,
    policy: str | None,
    cpus: int | None,
    *,
    as_json: bool,
    jobs: TextIO | None = None,
    forecast_every: int = 1,
) -> None:
    if jobs and not policy:
        raise typer.BadParameter("Choose one policy with --policy.", param_hint="--jobs")
    try:
        workload = swf.read(trace.read(swf.MAX_BYTES + 1), processors=cpus or 0)
    except swf.BadTrace as error:
        raise typer.BadParameter(str(error), param_hint="TRACE") from None
    for note in workload.notes:
        terminal.note(note)

    def metrics(name: str) -> ReplayMetrics:
        if jobs:
            return _write_jobs(jobs, workload, name, forecast_every)
        return replay(PoolChain(name), workload)

    policies = [policy] if policy else list(POLICIES)
    if as_json:
        rows = [{"policy": name, **metrics(name)} for name in policies]
        print(json.dumps(rows[0] if policy else rows))
        return
    size = workload.machine.nodes[0].cpus
    print(f"{len(workload.jobs):,} jobs on {size:,} CPUs; {workload.skipped:,} skipped.")
    print(COLUMNS.format(*HEADINGS))
    for name in policies:
        print(_row(name, metrics(name)), flush=True)


def _write_jobs(file: TextIO, workload: Workload, policy: str, every: int) -> ReplayMetrics:
    forecaster = Forecaster(partial(PoolChain, policy), every)
    starts = replayed_starts(PoolChain(policy), workload, on_arrival=forecaster.note_arrival)
    submitted, table = (
        {job.id: job.submitted_at for job in workload.jobs},
        csv.writer(file, lineterminator="\n"),
    )
    table.writerow(JOB_COLUMNS)
    for job_id, number in workload.numbers.items():
        times = (
            submitted[job_id],
            starts.get(job_id),
            *forecaster.forecasts.get(job_id, ArrivalForecast()),
        )
        table.writerow([number, *("" if t is None else f"{round(t, 3):.15g}" for t in times)])
    file.flush()
    return figures(workload, starts)


def _row(policy: str, found: ReplayMetrics) -> str:
    percentiles = found["wait_percentiles_s"]
    waits = map(duration, [found["mean_wait_s"] or 0, percentiles[50], percentiles[95]])
    slowdown, utilisation = found["mean_bounded_slowdown"], found["utilisation"]
    return COLUMNS.format(policy, *waits, f"{slowdown:,.1f}", f"{utilisation:.1%}")
