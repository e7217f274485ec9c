"""`shunter replay`."""

import json
from typing import BinaryIO

import typer

from core.words import duration
from scheduler.engine import swf
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.replay import ReplayMetrics, replay
from shunter.cli import terminal

COLUMNS = "{:<10}{:>14}{:>14}{:>14}{:>11}{:>13}"
HEADINGS = ("Policy", "Mean wait", "Median", "95% within", "Slowdown", "Utilisation")


def run(trace: BinaryIO, policy: str | None, cpus: int | None, *, as_json: bool) -> None:
    try:
        workload = swf.read(trace.read(swf.MAX_BYTES + 1), processors=cpus or 0)
    except swf.BadTrace as error:
        raise typer.BadParameter(str(error), param_hint="TRACE") from None
    for note in workload.notes:
        terminal.note(note)
    policies = [policy] if policy else list(POLICIES)
    if as_json:
        rows = [{"policy": name, **replay(PoolChain(name), workload)} for name in policies]
        print(json.dumps(rows[0] if policy else rows))
        return
    size = workload.machine.nodes[0].cpus
    print(f"{len(workload.jobs):,} jobs on {size:,} CPUs; {workload.skipped:,} skipped.")
    print(COLUMNS.format(*HEADINGS))
    for name in policies:
        print(_row(name, replay(PoolChain(name), workload)), flush=True)


def _row(policy: str, found: ReplayMetrics) -> str:
    percentiles = found["wait_percentiles_s"]
    waits = map(duration, [found["mean_wait_s"] or 0, percentiles[50], percentiles[95]])
    slowdown, utilisation = found["mean_bounded_slowdown"], found["utilisation"]
    return COLUMNS.format(policy, *waits, f"{slowdown:,.1f}", f"{utilisation:.1%}")
